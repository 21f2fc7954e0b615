//! The planner: will a Deployment's rollout finish, at what cost, and what should change?
//!
//! It is pure. Objects come in as JSON, from [`Lists`] at admission or from a [`Store`], and findings and edits go out.

// In the wasm module a panic is a trap, and a trap denies the write whatever the failure policy says.
#![cfg_attr(
    not(test),
    deny(clippy::unwrap_used, clippy::expect_used, clippy::panic, clippy::indexing_slicing, clippy::string_slice)
)]

mod analysis;
mod api;
mod capacity;
mod cluster;
mod facts;
mod finding;
mod history;
pub mod json;
mod known;
mod pattern;
mod planner;
mod predicates;
mod rules;
mod settings;
mod workload;

pub use analysis::{
    Action, BRING_BACK_AFTER_WRITES, Correction, Duty, Forecast, Goal, Loss, Manifest, POLICY, Policy, Remainder,
    Removal, RevisionRecord, Underway,
};
pub use analysis::{Drainer, Eviction, Fate, Hold, MOVE, Move, Outlook, Phase, Placement, PodOutlook, Sign};
pub use api::{
    ADMISSION_POLICY, AUTOSCALER, BUDGET, CLAIM, CLUSTER_ROLE, CONFIG_MAP, ClusterRole, DEPLOYMENT, Descriptor, KINDS,
    Kind, LEASE, LEASE_SECONDS, LIMIT_RANGE, NAMESPACE, NODE, NODE_POOL, POD, QUOTA, Quantity, RESOURCE_CLAIM, ROLE,
    SERVICE, STATEFUL_SET, STOCK_ACCOUNT, is_held,
};
pub use api::{DEFAULT_GRACE, EVENT, REPLICA_SET, WEBHOOK_CONFIGURATIONS};
pub use capacity::estimate::{NodeRow, NodeTable, Stall};
pub use cluster::{Found, Lists, Snapshot, Store, Unavailable};
pub use finding::{Code, Finding, Outcome, Price, Rule, counted, is_active, plain, shown};
pub use history::Intervention;
pub use planner::{Request, Verdict};
pub use rules::choice::{Restraint, Symptom};
pub use settings::{InvalidSettings, Settings};
pub use workload::strategy::Pace;
