//! A Kubewarden policy that makes Deployment rollouts finish and keep their capacity.
//!
//! [`validate`] and [`validate_settings`] are the module's two operations, over any [`Host`]. [`offline`] runs the same
//! rules over manifests.

// A panic is a trap, and a trap denies the write whatever the failure policy says.
#![cfg_attr(
    not(test),
    deny(clippy::unwrap_used, clippy::expect_used, clippy::panic, clippy::indexing_slicing, clippy::string_slice)
)]

mod admission;
mod api;
mod capacity;
mod cluster;
mod facts;
mod finding;
#[cfg(all(target_os = "wasi", not(test)))]
mod guest;
mod history;
mod json;
mod known;
pub mod offline;
mod pattern;
mod planner;
mod predicates;
mod rules;
mod settings;
mod workload;

pub use admission::{validate, validate_settings};
pub use cluster::Host;
pub use finding::FINDING_CODES;
pub use settings::{InvalidSettings, Settings};
