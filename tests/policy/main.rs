//! The policy through its public operations, over a cluster in memory. These also run on wasm32.

#[path = "../../harness/src/host/masks.rs"]
mod masks;
#[path = "../../harness/src/objects.rs"]
mod objects;
mod support;

mod admission;
mod advice;
mod autoscalers;
mod capacity;
mod controller;
mod defaults;
mod devices;
mod drain;
mod eligibility;
mod evidence;
mod extremes;
mod gpu;
mod kept_count;
mod last_pod;
mod lookups;
mod modes;
mod priority;
mod properties;
mod replicas;
mod rescues;
mod rights;
mod rollbacks;
mod sequences;
mod settings;
mod shutdown;
mod size;
mod spread;
mod strangers;
mod surge;
mod updates;
mod volumes;
mod warnings;
mod webhooks;
