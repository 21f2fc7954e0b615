//! What a node drain does to a Deployment, given the `drain` rule.

use super::{advise, budgets::covers};
use crate::{
    analysis::{Drainer, Manifest},
    api::{BUDGET, Budget, SERVICE, Service},
    cluster::Snapshot,
    finding::{Code, Finding, shown},
    settings::Settings,
};

impl Manifest<'_> {
    /// `blocked` is the finding about a budget that allows no eviction, as it stands without the rule.
    pub(super) fn in_a_drain(
        &self,
        settings: &Settings,
        cluster: &Snapshot,
        blocked: Option<Finding>,
    ) -> Option<Finding> {
        let obstacle = self.never_moves(Some(Drainer::Cordon)).or_else(|| self.has_unshared_volume(cluster));
        let is_moved = self.has_its_pods_moved(settings) && obstacle.is_none();
        let budgets = self.around::<Budget>(cluster, BUDGET, |_| true);
        let budgets = Vec::from_iter(budgets.filter(|budget| covers(budget, &self.0.template)));
        match (blocked, &budgets[..]) {
            (Some(blocked), [budget]) if is_moved => {
                let problem = format!(
                    "PodDisruptionBudget {} allows no eviction until the drain rule has started a replacement, so \
                     Karpenter and cluster-autoscaler never choose its nodes",
                    shown(&budget.metadata.name)
                );
                Some(Finding { problem, fix: "give it maxUnavailable: 1 as its only limit".into(), ..blocked })
            }
            (Some(blocked), _) => Some(blocked),
            (None, _) if is_moved || !self.serves_alone(cluster) => None,
            (None, _) => {
                let problem = "a node drain stops its only pod before a replacement starts";
                let (problem, fix) = match obstacle {
                    Some(why) => (
                        format!("{problem}, and {why}"),
                        "make it possible for a second pod to run beside it, or accept the downtime",
                    ),
                    None => (problem.into(), "have the drain rule cover it, or run 2 replicas"),
                };
                Some(advise(Code::DrainDowntime, problem, fix))
            }
        }
    }

    /// Whether it may be down to one pod, and a Service sends that pod requests.
    fn serves_alone(&self, cluster: &Snapshot) -> bool {
        let fewest = self.autoscaler(cluster).map_or(self.0.replicas, |autoscaler| autoscaler.spec.min_replicas.max(1));
        let selects = |service: Service| {
            !service.spec.selector.is_empty() && self.0.template.labels.include(&service.spec.selector)
        };
        fewest == 1 && self.around(cluster, SERVICE, |_| true).any(selects)
    }
}
