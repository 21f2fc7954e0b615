//! A Deployment under a HorizontalPodAutoscaler.

use super::advise;
use crate::{
    analysis::{Forecast, Manifest, update::last_apply_names},
    api::{AUTOSCALER, Autoscaler},
    cluster::Snapshot,
    finding::{Code, Finding, Outcome, Rule, counted, shown},
    history::scaled_by,
    json::{Edit, value_at},
    rules::{autoscaled::reset_of_count, scope::Scope},
    settings::Settings,
    workload::{Workload, strategy::IntOrPercent},
};

const REPLICAS: &[&str] = &["spec", "replicas"];
/// A client that owns the field deletes it, and the API server then fills in 1.
const STEPS: &str = "unless the policy enforces, keep the next deploy from scaling to 1: first run kubectl apply \
                     set-last-applied -f on the new manifest, or with server-side apply or Helm 4 wait for the HPA to \
                     scale, or with Helm 3 choose a time of low load";

impl Manifest<'_> {
    /// A count of 0 switches it off.
    pub(in crate::analysis) fn autoscaler<'c>(&self, cluster: &'c Snapshot) -> Option<Autoscaler<'c>> {
        let name = &*self.0.metadata.name;
        let all = (self.0.replicas > 0).then(|| self.around::<Autoscaler>(cluster, AUTOSCALER, |it| it.contains(name)));
        all?.find(|it| it.targets(name))
    }

    /// The count that its next rollout will have: the higher of its own and its autoscaler's, within that one's range.
    pub fn count(&self, cluster: &Snapshot) -> i32 {
        let own = self.keeping("replicas", cluster).map_or(self.0.replicas, |stored| stored.replicas);
        self.autoscaler(cluster).map_or(own, |Autoscaler { spec, status, .. }| {
            own.max(status.replicas).min(spec.max_replicas).max(spec.min_replicas).max(1)
        })
    }

    /// The same Deployment with that count, if it is another.
    pub(in crate::analysis) fn scaled(&self, cluster: &Snapshot) -> Option<Manifest<'_>> {
        self.at(Some(self.count(cluster)).filter(|count| *count != self.0.replicas)?)
    }

    pub(in crate::analysis) fn at(&self, replicas: i32) -> Option<Manifest<'_>> {
        let same = Workload::read(self.0.json, &self.0.metadata.namespace).ok()?;
        Some(Manifest(Workload { replicas, strategy: self.0.strategy, ..same }))
    }

    pub(super) fn replicas_beside_autoscaler(&self, cluster: &Snapshot) -> Option<Finding> {
        let (workload, autoscaler) = (&self.0, self.autoscaler(cluster)?);
        // A stored object always has the field.
        let is_written = match workload.has_status() {
            true => last_apply_names(workload, "replicas") == Some(true),
            false => value_at(workload.json, REPLICAS).is_some_and(|it| it != "null"),
        };
        let is_fixed = [autoscaler.spec.min_replicas.max(1), autoscaler.spec.max_replicas] == [workload.replicas; 2];
        (is_written && !is_fixed && autoscaler.can_scale()).then(|| {
            let problem = match autoscaler.spec.max_replicas {
                0 => format!("each deploy starts {}, though KEDA is paused at 0", counted(workload.replicas, "pod")),
                _ => format!("each deploy resets the count that HPA {} has set", shown(&autoscaler.metadata.name)),
            };
            advise(Code::ReplicasBesideAutoscaler, problem, format!("remove replicas; {STEPS}"))
        })
    }

    /// The count that runs, and who set it, if this manifest will lower a count that came from no manifest and no HPA.
    pub(in crate::analysis) fn resets_count(&self, cluster: &Snapshot) -> Option<(i32, String)> {
        let stored = self.stored(cluster).filter(|_| self.autoscaler(cluster).is_none())?;
        let is_lowered = (1..stored.replicas).contains(&self.count(cluster));
        Some((stored.replicas, scaled_by(&stored).filter(|_| is_lowered)?))
    }

    pub(super) fn replicas_beside_other_scaler(&self, cluster: &Snapshot) -> Option<Finding> {
        let (running, manager) = self.resets_count(cluster)?;
        Some(Finding { outcome: Outcome::Advised, ..reset_of_count(running, self.count(cluster), &manager) })
    }

    /// The edit that takes `replicas` out of a manifest, as part of the `surge` rule.
    pub fn hand_over(&self, settings: &Settings, cluster: &Snapshot) -> Option<(Finding, Edit)> {
        let advice =
            self.replicas_beside_autoscaler(cluster).filter(|_| Scope::of(&self.0, settings).has(Rule::Surge))?;
        let (fix, details) = ("remove replicas".into(), vec![STEPS.into()]);
        Some((Finding { outcome: Outcome::Changed, fix, details, ..advice }, Edit { path: REPLICAS, value: None }))
    }

    /// Where more replicas stick, so do yet more. So halving finds the first such count.
    pub(super) fn stuck_in_range(&self, settings: &Settings, cluster: &Snapshot) -> Option<Finding> {
        let autoscaler = self.autoscaler(cluster)?;
        let why_stuck = |count| match self.at(count)?.forecast_of_room(settings, cluster) {
            Forecast::Stuck(why) => Some(why),
            _ => None,
        };
        let (mut good, mut bad) = (self.count(cluster), autoscaler.spec.max_replicas);
        let mut why = (good < bad).then(|| why_stuck(bad))?.filter(|_| why_stuck(good).is_none())?;
        while bad - good > 1 {
            let middle = good + (bad - good) / 2;
            match why_stuck(middle) {
                Some(reason) => (bad, why) = (middle, reason),
                None => good = middle,
            }
        }
        let (name, most) = (shown(&autoscaler.metadata.name), autoscaler.spec.max_replicas);
        let problem = format!("HPA {name} scales up to {most}, and a rollout of {} sticks", counted(bad, "replica"));
        let mut stopping = self.at(most)?;
        stopping.0.strategy.unavailable = Some(IntOrPercent::Pods(1));
        let fix = match stopping.forecast_of_room(settings, cluster) {
            Forecast::Finishes { .. } => "set maxUnavailable: 1, or remove that obstacle".into(),
            _ => format!("remove that obstacle, or lower the autoscaler's maximum to {good}"),
        };
        Some(advise(Code::AutoscalerRangeStuck, problem, fix).with_details(vec![why]))
    }
}
