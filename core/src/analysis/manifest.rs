//! What the policy would do with a manifest. All that it holds is taken to be its author's own.

use crate::{
    api::{LabelSelector, NAMESPACE, Namespace, POD},
    cluster::{Fetch, Snapshot, Store},
    finding::{Code, Finding, Outcome, Rule, shown},
    history::{CONSTRAINTS, CONTAINERS, GRACE},
    json::{self, Edit, Unreadable, value_at},
    planner::{Scale, Verdict, Write},
    predicates::{
        labels,
        pod_affinity::{counts, may_select_namespace},
    },
    rules::scope::Scope,
    settings::{Mode, Reach, Settings},
    workload::{PodInfo, Workload, strategy::Strategy},
};

const ROLLOUT_RULES: [Rule; 4] = [Rule::Gpu, Rule::Surge, Rule::Spread, Rule::Shutdown];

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
    /// Where `cluster` lacks the namespace, requirements on other labels than its name are taken to hold.
    pub fn is_selected_by(&self, spec: &str, cluster: &Store) -> bool {
        let selector = |key| value_at(spec, &[key]).and_then(|text| json::read::<LabelSelector>(text).ok());
        let name = &*self.0.metadata.namespace;
        let known = cluster.text(NAMESPACE, "", name).and_then(|it| json::read::<Namespace>(it).ok());
        let selects = |it: LabelSelector| match &known {
            Some(namespace) => labels::selects(&it, &namespace.metadata.labels),
            None => may_select_namespace(&it, name),
        };
        selector("objectSelector").is_none_or(|it| labels::selects(&it, &self.0.metadata.labels))
            && selector("namespaceSelector").is_none_or(selects)
    }

    /// How many of its spread constraints select none of its own pods.
    pub fn stray_spreads(&self) -> usize {
        let pod = PodInfo::of(&self.0, "any revision");
        self.0.pod.spreads.iter().filter(|rule| !counts(rule, pod.identity(), pod.identity())).count()
    }

    /// What the module would say, with those of its lookups that `cluster` can answer.
    pub fn review(&self, settings: &Settings, cluster: &Snapshot) -> Vec<Finding> {
        let mut findings = self.judge(settings, cluster).findings;
        // The count is judged as it is written, and the rollout at the count that it will have.
        if let Some(scaled) = self.as_applied(cluster) {
            findings.retain(|it| it.rule == Some(Rule::Replicas));
            findings.extend(scaled.judge(&only(settings, &ROLLOUT_RULES), cluster).findings);
        }
        // What the policy would see is not known, so neither is whether it would be in doubt.
        let is_doubt = |it: &Finding| matches!(it.code, Code::SurgeUnknown | Code::SpreadSoft);
        findings.retain(|it| !(is_doubt(it) && cluster.store.hidden().contains(&POD)));
        let of_autoscaler = self.autoscaler_past_bound(settings, cluster);
        // The count of a Deployment that runs is then its autoscaler's, which is never rejected.
        findings.retain(|it| !(it.code == Code::ReplicasExceeded && of_autoscaler.is_some() && self.0.has_status()));
        // The `shutdown` rule never rejects, so it fails no pipeline either.
        let of_shutdown = findings.iter_mut().filter(|finding| finding.rule == Some(Rule::Shutdown));
        of_shutdown.for_each(|finding| finding.outcome = Outcome::Advised);
        findings.retain(|finding| finding.outcome != Outcome::Advised || self.0.replicas > 0);
        findings.into_iter().chain(of_autoscaler).collect()
    }

    /// What just these `rules` would change, whatever their modes. The edits leave out the policy's record, and fields
    /// that only repeat the API server's defaults.
    pub fn fix(&self, settings: &Settings, cluster: &Snapshot, rules: &[Rule]) -> Verdict {
        let mut settings = only(settings, rules);
        reaches(&mut settings).into_iter().for_each(|reach| reach.mode = Mode::Mutate);
        settings.shutdown.raises_named_grace = true;
        // No count belongs beside an autoscaler.
        let autoscaler = self.autoscaler(cluster);
        settings.replicas.reach.enabled &= autoscaler.is_none();
        let mut verdict = self.scaled(cluster).as_ref().unwrap_or(self).judge(&settings, cluster);
        verdict.findings.retain(|finding| finding.code != Code::NoReadinessProbe);
        // In Git, a `Recreate` for today's one replica would stop all that an autoscaler adds later.
        let is_for_one = |it: &&mut Finding| it.code == Code::GpuRecreate && it.is_change() && it.from_cluster;
        let may_grow = autoscaler.is_some_and(|it| it.spec.max_replicas > 1);
        if let Some(change) = verdict.findings.iter_mut().find(is_for_one).filter(|_| may_grow) {
            let (written, strategy) = (self.0.strategy, Strategy::stop_first(1));
            (change.code, change.fix) = (Code::StopFirst, strategy.describe_edit(written.resolved()));
            verdict.edits.retain(|edit| !edit.path.starts_with(&["spec", "strategy"]));
            verdict.edits.extend(written.edits(strategy));
        }
        let defaults = self.0.strategy.edits(Strategy::DEFAULT);
        let is_written = |edit: &Edit| value_at(self.0.json, edit.path).is_some();
        verdict
            .edits
            .retain(|edit| edit.path.first() == Some(&"spec") && (is_written(edit) || !defaults.contains(edit)));
        verdict
    }

    pub(super) fn judge(&self, settings: &Settings, cluster: &Snapshot) -> Verdict {
        Write { new: &self.0, old: None, running: self.stored(cluster).as_ref(), user: "", field_manager: "" }.judge(
            settings,
            cluster,
            &fetch(settings, cluster),
        )
    }

    /// An autoscaler drops the policy's warnings, so this is where its owner hears of the bound.
    fn autoscaler_past_bound(&self, settings: &Settings, cluster: &Snapshot) -> Option<Finding> {
        let it = self.autoscaler(cluster).filter(|_| Scope::of(&self.0, settings).has(Rule::Replicas))?;
        let scale = Scale { stored: &self.0, before: 1, asked: it.spec.max_replicas, from_autoscaler: true };
        let mut findings = scale.judge(settings, cluster, &fetch(settings, cluster)).findings.into_iter();
        let excess = findings.find(|it| matches!(it.code, Code::ReplicasExceeded | Code::ReplicasClamped))?;
        let outcome =
            if excess.outcome == Outcome::Changed { "onExcess: clamp holds it there" } else { "it may pass that" };
        let problem =
            format!("at the maximum of HorizontalPodAutoscaler {}, {}", shown(&it.metadata.name), excess.problem);
        let fix = "lower maxReplicas, add nodes, or have an administrator raise replicas.maxPerNode";
        let finding = Finding::note(Code::AutoscalerPastBound, problem, fix)
            .with_details([vec![outcome.into()], excess.details].concat());
        Some(Finding { rule: excess.rule, ..finding })
    }
}

/// In the order of [`Rule::ALL`].
fn reaches(settings: &mut Settings) -> [&mut Reach; 6] {
    let Settings { gpu, surge, spread, replicas, shutdown, drain, .. } = settings;
    [&mut gpu.reach, surge, &mut spread.reach, &mut replicas.reach, &mut shutdown.reach, &mut drain.reach]
}

/// With all other rules off.
fn only(settings: &Settings, rules: &[Rule]) -> Settings {
    let mut settings = settings.clone();
    for (rule, reach) in Rule::ALL.into_iter().zip(reaches(&mut settings)) {
        reach.enabled &= rules.contains(&rule);
    }
    settings
}

/// The policy's own lookups, as far as `cluster` can answer them or has hidden them.
fn fetch(settings: &Settings, cluster: &Snapshot) -> Fetch {
    let mut fetch = cluster.fetch(settings.lookups(), settings.max_nodes_for_pods());
    fetch.hidden.extend(cluster.store.hidden().iter().filter(|kind| settings.lookups().contains(kind)));
    fetch.kinds.extend(&fetch.hidden);
    fetch
}

impl Edit {
    /// Whether the edit changes the pod template, so that applying it starts a rollout.
    pub fn restarts_pods(&self) -> bool {
        [CONSTRAINTS, CONTAINERS, GRACE].contains(&self.path)
    }
}
