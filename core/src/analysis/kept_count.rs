//! What the controller writes when a release has taken away the autoscaler whose count the policy kept.

use super::{Action, Correction, Manifest};
use crate::{
    api::{AUTOSCALER, Autoscaler, FieldManager, time::seconds},
    cluster::Snapshot,
    finding::Rule,
    history::{CountNote, Record},
    json::value_at,
    rules::scope::Scope,
    settings::{Mode, Settings},
};

/// How long after the Deployment a release may still write its autoscaler. Someone who deletes an autoscaler later than
/// that expects the count to stay, as it would with no policy.
const RELEASE_SECONDS: i64 = 300;

impl Manifest<'_> {
    /// The manifest's own count, if the policy kept another for an autoscaler that the same release then retargeted or
    /// deleted. `now` is in seconds since 1970.
    pub fn release_kept_count(&self, settings: &Settings, cluster: &Snapshot, now: i64) -> Option<Correction> {
        let (workload, record) = (&self.0, Record::of(&self.0));
        let note = record.count.filter(|note| note.kept == Some(workload.replicas))?;
        let count = note.manifest.filter(|count| (1..workload.replicas).contains(count))?;
        let may_write = settings.surge.mode == Mode::Mutate
            && Scope::of(workload, settings).has(Rule::Surge)
            && workload.metadata.deletion_timestamp.is_none();
        let is_of_this_release = self.count_written_at().is_some_and(|then| now - then <= RELEASE_SECONDS);
        if !may_write || !is_of_this_release || !self.has_no_autoscaler(cluster) {
            return None;
        }
        let record = Record { count: Some(CountNote { kept: None, ..note }), ..record };
        Some(Correction::scale(Action::ScaleDown, count, self.record(record)))
    }

    /// When a manifest last wrote the count. `None` if someone has scaled the Deployment since.
    fn count_written_at(&self) -> Option<i64> {
        let wrote_count = |manager: &&FieldManager| {
            let owns = manager.fields.and_then(|fields| value_at(fields.get(), &["f:spec", "f:replicas"])).is_some();
            owns && manager.subresource.is_empty()
        };
        self.0.field_managers().iter().filter(wrote_count).filter_map(|manager| seconds(&manager.time)).max()
    }

    /// Whether the cluster is known to have no autoscaler for it.
    fn has_no_autoscaler(&self, cluster: &Snapshot) -> bool {
        let name = &*self.0.metadata.name;
        let mut autoscalers = self.around::<Autoscaler>(cluster, AUTOSCALER, |json| json.contains(name));
        cluster.store.knows(AUTOSCALER) && !autoscalers.any(|autoscaler| autoscaler.targets(name))
    }
}
