//! A rollout's diagnosis for people, with the way out.

pub mod explanation;
mod managers;
mod subject;

mod nodes;
mod revisions;
mod ways;

mod advice;
mod rollback;

mod deployment;
pub mod releases;

pub use subject::Context;
