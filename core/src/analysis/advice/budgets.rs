//! PodDisruptionBudgets that no drain can get past.

use serde_json::Value;

use super::advise;
use crate::{
    analysis::Manifest,
    api::{BUDGET, Budget, CLAIM, Claim, Deployment, STATEFUL_SET, TemplateMetadata},
    capacity::limits::volumes::{Sharing, sharing},
    cluster::Snapshot,
    finding::{Code, Finding, counted, shown},
    json,
    predicates::labels,
    workload::strategy::{IntOrPercent, Strategy},
};

/// Whether none of `pods` may be evicted even while all are Ready. Percentages round up.
fn allows_none(budget: &Budget, pods: i32) -> bool {
    let count = |value: &Option<Value>| Some(IntOrPercent::from_json(value.as_ref()?)?.resolve(pods, 99));
    count(&budget.spec.max_unavailable) == Some(0) || count(&budget.spec.min_available) >= Some(pods.into())
}

pub(super) fn covers(budget: &Budget, pod: &TemplateMetadata) -> bool {
    budget.spec.selector.as_ref().is_some_and(|it| labels::selects(it, &pod.labels))
}

impl Manifest<'_> {
    pub(super) fn blocked_drain(&self, cluster: &Snapshot, others: &mut dyn Iterator<Item = &str>) -> Option<Finding> {
        let autoscaler = self.autoscaler(cluster);
        let fewest = autoscaler.as_ref().map_or(self.0.replicas, |it| it.spec.min_replicas.max(1));
        let mut budgets =
            self.around::<Budget>(cluster, BUDGET, |_| true).filter(|budget| covers(budget, &self.0.template));
        let budget = budgets.next()?;
        // The API server refuses to evict a pod that has more than one budget, whatever they allow.
        if let Some(second) = budgets.next() {
            let (first, second) = (shown(&budget.metadata.name), shown(&second.metadata.name));
            let problem =
                format!("PodDisruptionBudgets {first} and {second} both select its pods, so no eviction can pass");
            return Some(advise(Code::BudgetBlocksDrain, problem, "delete one of them, or narrow its selector"));
        }
        allows_none(&budget, fewest).then_some(())?;
        // A budget counts all the pods that it selects. Its status knows those of any kind of workload.
        let wanted = &budget.spec.selector.as_ref()?.labels;
        let others = others.filter(|json| wanted.iter().all(|(_, value)| json.contains(&**value)));
        let others =
            others
                .filter_map(|it| json::read::<Deployment>(it).ok())
                .chain(self.around(cluster, STATEFUL_SET, |_| true));
        let others = others
            .filter_map(|it| it.spec)
            .filter(|it| it.template.as_ref().is_some_and(|it| covers(&budget, &it.metadata)));
        let shared = others.map(|it| it.replicas.unwrap_or(1)).fold(0, i32::saturating_add);
        let shared = shared.max(budget.status.pods.saturating_sub(self.count(cluster)));
        allows_none(&budget, fewest.saturating_add(shared)).then(|| {
            let at = if autoscaler.is_some() { "the HPA's minimum of " } else { "" };
            let (name, count) = (shown(&budget.metadata.name), counted(fewest, "replica"));
            let problem =
                format!("PodDisruptionBudget {name} allows no eviction at {at}{count}, so a node drain hangs");
            let more = match fewest {
                1 if self.may_run_twice(cluster) => ", and run 2 replicas to keep one serving",
                1 => ", and accept that a drain then stops the only pod",
                _ => "",
            };
            advise(Code::BudgetBlocksDrain, problem, format!("give it maxUnavailable: 1 as its only limit{more}"))
        })
    }

    /// Whether neither a volume nor the strategy suggests that a second pod could not run.
    fn may_run_twice(&self, cluster: &Snapshot) -> bool {
        let claims = Vec::from_iter(self.around::<Claim>(cluster, CLAIM, |_| true));
        sharing(&self.0.pod, Some(&claims)) == Sharing::Free && self.0.strategy.resolved() != Strategy::Recreate
    }
}
