//! The part of the `surge` rule that keeps a manifest from resetting an autoscaler's count.

use crate::{
    api::{AUTOSCALER, Autoscaler},
    facts::Lookups,
    finding::{Code, Demand, Finding, shown},
    workload::Workload,
};

/// The safe way to hand the count over. Without the second step, kubectl would delete the field and so set it to 1.
pub const HAND_OVER: &str =
    "remove replicas from the manifest, and run kubectl apply set-last-applied on that before applying it";

/// For a write that lowers the count of `stored`. Empty unless an autoscaler is in charge of that.
pub fn keep_count(stored: &Workload, lookups: &Lookups) -> Vec<Finding> {
    lookups.consult();
    let all = lookups.list::<Autoscaler>(AUTOSCALER, Some(&stored.metadata.namespace)).yes().unwrap_or_default();
    let Some(it) = all.iter().find(|it| it.targets(&stored.metadata.name) && it.can_scale()) else { return Vec::new() };
    let problem = format!("HPA {} is in charge of the count", shown(&it.metadata.name));
    let change = Finding::change(Code::ReplicasKept, problem, format!("set replicas: {} again", stored.replicas));
    vec![change.demanding(Demand::GentleChange), Finding::note(Code::ReplicasKept, "this write lowers it", HAND_OVER)]
}
