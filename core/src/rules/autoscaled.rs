//! The part of the `surge` rule that keeps a manifest from resetting an autoscaler's count.

use crate::{
    api::{AUTOSCALER, Autoscaler},
    facts::Lookups,
    finding::{Code, Demand, Finding, shown},
    history::{CountNote, History, LAST_APPLIED, ManifestCount, Record, scaled_by},
    settings::Mode,
    workload::Workload,
};

/// The count that a manifest brings, and what becomes of it.
#[derive(Clone, Copy)]
pub struct Count {
    pub manifest: ManifestCount,
    /// The autoscaler's count, if that takes its place.
    pub kept: Option<i32>,
}

/// For a manifest that lowers the count of `stored`. It has a change if the stored count should stay.
///
/// A count that is new in the manifest passes. A release that retargets or deletes the autoscaler often brings one, and
/// writes the Deployment while the autoscaler is still there.
pub fn keep_count(stored: &Workload, manifest: ManifestCount, lookups: &Lookups, mode: Mode) -> Vec<Finding> {
    lookups.consult();
    let all = lookups.list::<Autoscaler>(AUTOSCALER, Some(&stored.metadata.namespace)).yes().unwrap_or_default();
    let is_in_charge = |autoscaler: &&Autoscaler| autoscaler.targets(&stored.metadata.name) && autoscaler.can_scale();
    let Some(autoscaler) = all.iter().find(is_in_charge) else {
        let asked = manifest.value().unwrap_or(1);
        return Vec::from_iter(scaled_by(stored).map(|manager| reset_of_count(stored.replicas, asked, &manager)));
    };
    let name = shown(&autoscaler.metadata.name);
    if let ManifestCount::Named(count) = manifest
        && ManifestCount::of_stored(stored, &Record::of(stored)).is_some_and(|earlier| earlier != manifest)
    {
        let problem =
            format!("replicas: {count} is new in the manifest, so it replaces the {} of HPA {name}", stored.replicas);
        return vec![Finding::note(
            Code::ReplicasBesideAutoscaler,
            problem,
            "if the HPA stays, remove replicas from the manifest",
        )];
    }
    let problem = format!("HPA {name} is in charge of the count");
    let change = Finding::change(Code::ReplicasKept, problem, format!("set replicas: {} again", stored.replicas));
    vec![
        change.demanding(Demand::GentleChange),
        Finding::note(Code::ReplicasKept, "this write lowers it", hand_over(stored, mode)),
    ]
}

/// For a manifest that lowers a count which something other than an HPA has set. Nothing shows whether that will scale
/// again, so the count is not kept.
pub fn reset_of_count(running: i32, asked: i32, manager: &str) -> Finding {
    let problem = format!("the manifest drops it from {running} pods, which {} set, to {asked}", shown(manager));
    Finding::note(
        Code::ReplicasBesideAutoscaler,
        problem,
        "put the right count in the manifest, or hand the field over",
    )
}

/// What the record should say of the count. `record` has all else that it will say, and `count` is `None` unless the
/// write applies a manifest.
pub fn note(new: &Workload, history: Option<&History>, record: &Record, count: Option<Count>) -> Option<CountNote> {
    let stored = history.and_then(|history| history.record.count);
    let is_count_unchanged = history.is_some_and(|history| history.old.replicas == new.replicas);
    let Some(Count { manifest, kept }) = count else {
        return stored.map(|note| CountNote { kept: note.kept.filter(|_| is_count_unchanged), ..note });
    };
    // A second webhook sees the kept count as if the manifest had named it.
    if kept.is_none() && is_count_unchanged && stored.is_some_and(|note| note.kept == Some(new.replicas)) {
        return stored
            .filter(|_| manifest != ManifestCount::Omitted)
            .or(Some(CountNote { manifest: None, kept: None }));
    }
    // The note alone is no reason to give a Deployment a record, or to change one on a re-apply.
    let is_written_anyway = || {
        Record { count: None, ..record.clone() } != Record::default()
            && history.is_none_or(|history| history.template.starts_rollout())
    };
    let is_noted_by_client = || ManifestCount::last_applied(new) == Some(manifest);
    let is_needed = kept.is_some() || stored.is_some() || (is_written_anyway() && !is_noted_by_client());
    is_needed.then_some(CountNote { manifest: manifest.value(), kept })
}

/// A client that owns the field deletes it, and the API server then fills in 1.
fn hand_over(stored: &Workload, mode: Mode) -> &'static str {
    match (stored.annotation(LAST_APPLIED), mode) {
        (Some(_), _) => "remove replicas from the manifest, and run kubectl apply set-last-applied on it first",
        (None, Mode::Mutate) => "remove replicas from the manifest; the count will stay",
        (None, _) => "remove replicas from the manifest by the steps that rollout-guard fix prints",
    }
}
