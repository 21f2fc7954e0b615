//! The policy through its public operations, over a cluster in memory. These also run on wasm32.

#[path = "../../harness/src/objects.rs"]
mod objects;
mod support;

mod capacity;
mod eligibility;
mod extremes;
mod gpu;
mod lookups;
mod modes;
mod properties;
mod replicas;
mod settings;
mod spread;
mod surge;
mod updates;
