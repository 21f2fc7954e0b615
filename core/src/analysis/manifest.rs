//! What the policy would do with a manifest. It is judged as a create: all that it holds is its author's own.

use crate::{
    api::LabelSelector,
    cluster::Snapshot,
    finding::{Finding, Rule},
    history::CONSTRAINTS,
    json::{self, Edit, Unreadable, value_at},
    planner::{Verdict, Write},
    predicates::{labels, pod_affinity::may_select_namespace},
    settings::{Mode, Settings},
    workload::{Workload, strategy::Strategy},
};

/// A Deployment as someone wrote it.
pub struct Manifest<'a>(pub(super) Workload<'a>);

impl<'a> Manifest<'a> {
    /// Reads JSON. A Deployment that names no namespace is in `namespace`.
    pub fn read(json: &'a str, namespace: &'a str) -> Result<Self, Unreadable> {
        let workload = Workload::read(json, namespace)?;
        if !workload.strategy.resolved().is_valid() {
            let cause = "maxUnavailable cannot be over 100%, or 0 when maxSurge is 0";
            return Err(Unreadable::new("spec.strategy.rollingUpdate", cause));
        }
        Ok(Self(workload))
    }

    /// Whether a webhook with the `objectSelector` and `namespaceSelector` of `spec`, a JSON object, would see it.
    ///
    /// Of a namespace only the name is known; requirements on its other labels are taken to hold.
    pub fn is_selected_by(&self, spec: &str) -> bool {
        let selector = |key| value_at(spec, &[key]).and_then(|text| json::read::<LabelSelector>(text).ok());
        selector("objectSelector").is_none_or(|it| labels::selects(&it, &self.0.metadata.labels))
            && selector("namespaceSelector").is_none_or(|it| may_select_namespace(&it, &self.0.metadata.namespace))
    }

    /// What the module would say, with those of its lookups that `cluster` can answer.
    pub fn review(&self, settings: &Settings, cluster: &Snapshot) -> Vec<Finding> {
        self.judge(settings, cluster).findings
    }

    /// What `only` these rules would change, whatever their modes. The edits leave out the policy's record, and fields
    /// that only repeat the API server's defaults.
    pub fn fix(&self, settings: &Settings, cluster: &Snapshot, only: &[Rule]) -> Verdict {
        let mut settings = settings.clone();
        let Settings { gpu, surge, spread, replicas, .. } = &mut settings;
        for (rule, reach) in Rule::ALL.into_iter().zip([&mut gpu.reach, surge, &mut spread.reach, &mut replicas.reach])
        {
            reach.mode = Mode::Mutate;
            reach.enabled &= only.contains(&rule);
        }
        let mut verdict = self.judge(&settings, cluster);
        let defaults = self.0.strategy.edits(Strategy::DEFAULT);
        let is_written = |edit: &Edit| value_at(self.0.json, edit.path).is_some();
        verdict
            .edits
            .retain(|edit| edit.path.first() == Some(&"spec") && (is_written(edit) || !defaults.contains(edit)));
        verdict
    }

    fn judge(&self, settings: &Settings, cluster: &Snapshot) -> Verdict {
        let fetch = cluster.fetch(&settings.cluster.lookups, settings.cluster.max_nodes_for_pods);
        Write { new: &self.0, old: None, user: "", field_manager: "" }.judge(settings, cluster, &fetch)
    }
}

impl Edit {
    /// Whether the edit changes the pod template, so that applying it starts a rollout.
    pub fn restarts_pods(&self) -> bool {
        self.path == CONSTRAINTS
    }
}
