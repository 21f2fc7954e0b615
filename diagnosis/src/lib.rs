//! Why a Deployment's rollout stands where it does.
//!
//! The crate is pure. A [`Rollout`] holds a Deployment with its ReplicaSets and pods, a [`Cluster`] answers for all
//! else, and [`diagnose`] gives one [`Diagnosis`]. `explain` renders that, and `wait` and the controller match on it.
//!
//! All times are in seconds since 1970, and all durations in seconds.

pub mod messages;
pub mod objects;

mod cluster;
mod duration;
mod rollout;

mod cause;
mod diagnosis;
mod question;

mod faults;
mod room;
mod webhook;

mod diagnose;
mod revision;

pub use cause::{Cause, Code, Ending, Fault, FaultKind, Lingering, NeededStrategy, Step};
pub use cluster::{Cluster, EVENT_REASONS, Inventory, NodeState, PodEvent, Readiness};
pub use diagnose::diagnose;
pub use diagnosis::{Delay, Diagnosis, DueCorrection, Outlook, Room, StoppingOldPods};
pub use duration::duration;
pub use faults::{container_fault, diagnose_crash, probe_allowance};
pub use question::Question;
pub use revision::shortage_of_revision;
pub use rollout::{Clock, FailedCreate, PodCounts, Rollout};
pub use webhook::spare_own_webhook;
