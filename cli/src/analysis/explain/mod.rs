//! Why a rollout is stuck now, and the way out.

pub mod diagnosis;
pub mod explanation;
pub mod faults;
mod managers;
pub mod releases;
mod revisions;
mod rollback;
mod room;
mod ways;
mod webhook;
