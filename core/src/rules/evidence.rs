//! How much the rules need to see. Listing pods is most of an admission's time, so they ask for those last.

use crate::{
    capacity::{
        blocker::{Blocker, Obstacle},
        estimate::Estimate,
        nodes::scan::NodeScan,
        rollout::Horizon,
    },
    cluster::Effort,
    facts::{Depth, Facts},
};

pub fn estimate(facts: &Facts, replicas: i32) -> Estimate {
    let may_list = || facts.settings.cluster.elastic || facts.lookups.may_list_pods().is_yes();
    let first =
        (facts.lookups.fetch.effort == Effort::Least && may_list()).then(|| facts.estimate(replicas, Depth::Nodes));
    first.filter(|first| is_enough(facts, first)).unwrap_or_else(|| facts.estimate(replicas, Depth::Pods))
}

/// Whether `is_stuck` will still hold of a rollout at `horizon`. Other pods only take room, so they are listed only if
/// the nodes alone leave that open.
pub fn stays_stuck(facts: &Facts, replicas: i32, horizon: Horizon, is_stuck: impl Fn(&Estimate) -> bool) -> bool {
    [Depth::Nodes, Depth::Pods].into_iter().any(|depth| is_stuck(&facts.estimate_at(horizon, replicas, depth)))
}

/// Whether no pod could change the strategy that follows from an estimate made without them.
fn is_enough(facts: &Facts, estimate: &Estimate) -> bool {
    let most = &estimate.fit.at_most;
    // The running pods may show tolerations that admission adds.
    let has_no_tainted_node = || facts.scan(false).yes().is_some_and(|scan| !scan.exclusions.has_tainted());
    let is_final = match &most.blocker {
        Some(Blocker { obstacle: Obstacle::Quota { .. } | Obstacle::Refused(_), .. }) => true,
        Some(Blocker {
            obstacle: Obstacle::AntiAffinity { .. } | Obstacle::HostPort { .. } | Obstacle::NoNode { .. },
            absent,
        }) => absent.unavailable == 0 && has_no_tainted_node(),
        _ => false,
    };
    // Each new pod is sure to fit where an old one was, unless that node takes none for now. A last pod is stopped only
    // after a look for Pending pods that would take its place.
    let one_by_one = || {
        (estimate.may_fit() && estimate.replicas > 1)
            && (most.needed, most.opening) == (1, 1)
            && facts.workload.takes_the_place_of(facts.old)
            && (facts.settings.cluster.elastic
                || !facts.scan(true).yes().is_some_and(NodeScan::has_an_unavailable_node))
    };
    estimate.has_room_to_surge() || (is_final && (most.fit == 0 || one_by_one()))
}
