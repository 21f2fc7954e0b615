//! Why a rollout is stuck now, and the way out.

pub mod diagnosis;
pub mod explanation;
mod faults;
mod managers;
mod room;
mod ways;
