//! The part of the `surge` rule that keeps a manifest from resetting an autoscaler's count.

use crate::{
    api::{AUTOSCALER, Autoscaler},
    facts::Lookups,
    finding::{Code, Demand, Finding, shown},
    history::LAST_APPLIED,
    settings::Mode,
    workload::Workload,
};

/// For a write that lowers the count of `stored`. Empty unless an autoscaler is in charge of that.
pub fn keep_count(stored: &Workload, lookups: &Lookups, mode: Mode) -> Vec<Finding> {
    lookups.consult();
    let all = lookups.list::<Autoscaler>(AUTOSCALER, Some(&stored.metadata.namespace)).yes().unwrap_or_default();
    let Some(it) = all.iter().find(|it| it.targets(&stored.metadata.name) && it.can_scale()) else { return Vec::new() };
    let problem = format!("HPA {} is in charge of the count", shown(&it.metadata.name));
    let change = Finding::change(Code::ReplicasKept, problem, format!("set replicas: {} again", stored.replicas));
    vec![
        change.demanding(Demand::GentleChange),
        Finding::note(Code::ReplicasKept, "this write lowers it", hand_over(stored, mode)),
    ]
}

/// A client that owns the field deletes it, and the API server then fills in 1.
fn hand_over(stored: &Workload, mode: Mode) -> &'static str {
    match (stored.annotation(LAST_APPLIED), mode) {
        (Some(_), _) => "remove replicas from the manifest, and run kubectl apply set-last-applied on it first",
        (None, Mode::Mutate) => "remove replicas from the manifest; the count will stay",
        (None, _) => "remove replicas from the manifest by the steps that rollout-guard fix prints",
    }
}
