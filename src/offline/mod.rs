//! The policy over manifests and a saved view of a cluster, for tools that run before admission.
//!
//! A manifest is judged as a create: all that it holds is its author's own.

mod applied;
mod forecast;
mod label_index;
mod node_table;
mod remainder;
mod snapshot;

/// Only for the `rollout-guard` command. It may change in any release.
#[doc(hidden)]
pub mod underway {
    pub use super::{
        applied::{Pace, changes, pace},
        node_table::{NodeRow, NodeTable},
        remainder::{Leeway, Remainder, Underway},
    };
}

pub use forecast::Forecast;
pub use snapshot::{Resource, Snapshot, resources};

pub use crate::{admission::verdict::Outcome, json::Edit};
use crate::{
    admission::verdict::Verdict,
    api::LabelSelector,
    history::CONSTRAINTS,
    json::{self, value_at},
    planner::{self, Plan, Write},
    predicates::{labels, pod_affinity::may_select_namespace},
    settings::{Mode, Rule, Settings},
    workload::{Workload, strategy::Strategy},
};

/// The names of the rules.
pub fn rules() -> impl Iterator<Item = &'static str> {
    Rule::ALL.into_iter().map(Rule::name)
}

/// A field that does not hold what Kubernetes allows there.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BadField {
    /// Such as `spec.template.spec.containers[0].ports`.
    pub path: String,
    /// The path and what is wrong, without the value.
    pub message: String,
}

impl From<json::Unreadable> for BadField {
    fn from(error: json::Unreadable) -> Self {
        Self { message: error.to_string(), path: error.path }
    }
}

/// One thing that the policy has to say.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    /// One of [`crate::FINDING_CODES`].
    pub code: &'static str,
    /// One of [`rules`], unless it concerns the whole object.
    pub rule: Option<&'static str>,
    /// What comes of it.
    pub outcome: Outcome,
    /// What is wrong, with the numbers.
    pub problem: String,
    /// What to do about it, or what the policy does. It may be empty.
    pub fix: String,
    /// Whether another cluster could have given another result.
    pub rests_on_cluster: bool,
}

/// The edits that make a manifest what the policy wants.
#[derive(Clone, Debug)]
pub struct Fix {
    /// Without the policy's record, and without fields that only repeat the API server's defaults.
    pub edits: Vec<Edit>,
    /// The reasons for the edits, and what no edit can put right.
    pub findings: Vec<Finding>,
}

/// A Deployment as someone wrote it.
pub struct Manifest<'a>(Workload<'a>);

impl<'a> Manifest<'a> {
    /// Reads JSON. A Deployment that names no namespace is in `namespace`.
    pub fn read(json: &'a str, namespace: &'a str) -> Result<Self, BadField> {
        let workload = Workload::read(json, namespace)?;
        if !workload.strategy.resolved().is_valid() {
            let cause = "maxUnavailable cannot be over 100%, or 0 when maxSurge is 0";
            return Err(json::Unreadable::new("spec.strategy.rollingUpdate", cause).into());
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
        findings(Verdict::of(self.plan(settings, cluster)))
    }

    /// What the rules named in `only` would change, whatever their modes.
    pub fn fix(&self, settings: &Settings, cluster: &Snapshot, only: &[&str]) -> Fix {
        let mut settings = settings.clone();
        let Settings { gpu, surge, spread, replicas, .. } = &mut settings;
        for (rule, reach) in Rule::ALL.into_iter().zip([&mut gpu.reach, surge, &mut spread.reach, &mut replicas.reach])
        {
            reach.mode = Mode::Mutate;
            reach.enabled &= only.contains(&rule.name());
        }
        let mut verdict = Verdict::of(self.plan(&settings, cluster));
        let mut edits = std::mem::take(&mut verdict.edits);
        let defaults = self.0.strategy.edits(Strategy::DEFAULT);
        let is_written = |edit: &Edit| value_at(self.0.json, edit.path).is_some();
        edits.retain(|edit| edit.path.first() == Some(&"spec") && (is_written(edit) || !defaults.contains(edit)));
        Fix { edits, findings: findings(verdict) }
    }

    /// What the next rollout would do as written, going by all that `cluster` holds.
    pub fn forecast(&self, settings: &Settings, cluster: &Snapshot) -> Forecast {
        forecast::forecast(&self.0, settings, cluster)
    }

    fn plan(&self, settings: &Settings, cluster: &Snapshot) -> Plan {
        let write = Write { new: &self.0, old: None, user: "", field_manager: "" };
        planner::plan(&write, settings, cluster, &cluster.kinds_among(&settings.cluster.lookups))
    }
}

impl Edit {
    /// Whether the edit changes the pod template, so that applying it starts a rollout.
    pub fn restarts_pods(&self) -> bool {
        self.path == CONSTRAINTS
    }
}

fn findings(verdict: Verdict) -> Vec<Finding> {
    let finding = |(rule, outcome, it): (Option<Rule>, _, crate::finding::Finding)| Finding {
        code: it.code.name(),
        rule: rule.map(Rule::name),
        outcome,
        problem: it.clauses().join("; "),
        fix: it.advice(),
        rests_on_cluster: it.from_cluster,
    };
    verdict.findings.into_iter().map(finding).collect()
}
