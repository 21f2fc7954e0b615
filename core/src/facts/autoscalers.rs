//! Looks for Karpenter and cluster-autoscaler.

use std::ops::ControlFlow;

use super::lookups::Lookups;
use crate::{
    api::{CONFIG_MAP, ConfigMap, NODE_POOL, NodePool, POD, STATUS_NAME, STATUS_NAMESPACE, time::seconds},
    capacity::{
        autoscaling::{node_groups, scale_up::ScaleUp},
        nodes::scan::NodeScan,
        pods::{index, related::MOST_PENDING, usage::could_host},
        rollout::Rollout,
    },
    known::{Known, Missing},
    predicates::{id, node_affinity::NodeFilter},
    settings::Settings,
    workload::Workload,
};

/// What the settings say of autoscalers wins.
pub fn are_looked_for(settings: &Settings, lookups: &Lookups) -> bool {
    let may_ask = lookups.is_enabled(NODE_POOL) || lookups.is_enabled(CONFIG_MAP);
    may_ask && !settings.cluster.elastic && settings.cluster.pools.is_empty()
}

/// Asking for NodePools where there is no Karpenter logs an error. So unless the answer would prevent a change or a
/// rejection, which `is_urgent` says, an autoscaler is asked only if some node looks like one of its own.
pub fn scale_up(
    scan: &NodeScan,
    rollout: &Rollout,
    workload: &Workload,
    lookups: &Lookups,
    is_urgent: bool,
) -> ScaleUp {
    let (mut scale_up, mut failure) = (ScaleUp::default(), None);
    if is_urgent || scan.has_karpenter_node {
        for pool in lookups.list::<NodePool>(NODE_POOL, None).noting(&mut failure).unwrap_or_default() {
            scale_up.add_node_pool(&pool, scan, rollout);
        }
    }
    if is_urgent || !scan.members.is_empty() {
        let maps = lookups.list::<ConfigMap>(CONFIG_MAP, None).noting(&mut failure).unwrap_or_default();
        for map in maps.iter().filter(|it| it.metadata.name == STATUS_NAME) {
            let Some(status) = map.data.text("status") else { continue };
            // The API server has stamped this very write, and a saved cluster has no other clock.
            let now = workload.field_managers().iter().filter_map(|it| seconds(&it.time)).max();
            let is_sure = map.metadata.namespace == STATUS_NAMESPACE
                && node_groups::acts_on(status, &rollout.new, now)
                // A rollout under way has a Pending pod of its own, and time will tell.
                && (rollout.underway.is_some() || !leaves_a_pod_waiting(scan, lookups));
            match node_groups::parse(status) {
                Some(groups) => groups.iter().for_each(|group| scale_up.add_node_group(group, is_sure, scan, rollout)),
                None => scale_up.add_unknown(Missing::Autoscaler),
            }
        }
    }
    scale_up.add_pools_on_demand(scan, rollout);
    failure.into_iter().for_each(|why| scale_up.add_unknown(why));
    scale_up
}

/// cluster-autoscaler's limits on the whole cluster are flags. Their only sign is a pod that a group's node would suit,
/// and that is still Pending.
fn leaves_a_pod_waiting(scan: &NodeScan, lookups: &Lookups) -> bool {
    let pending = match lookups.may_list_pods().and_then(|()| lookups.ask(POD, |cluster| cluster.pending_pods())) {
        Known::Yes(pending) => pending,
        other => return other.failure().is_some_and(|missing| missing.is_failed_lookup()),
    };
    let mut pods: Vec<_> = pending.into_iter().filter_map(index::read).collect();
    pods.retain(|pod| pod.wants_a_node() && pod.spec.priority >= node_groups::LEAST_PRIORITY);
    let mut is_waiting = pods.len() > MOST_PENDING;
    if !is_waiting && !pods.is_empty() {
        lookups.each_node(&mut |node| {
            let mut shapes = scan.members.iter().filter_map(|(_, member)| member.best.as_ref());
            is_waiting |= shapes.any(|it| it.node.id == id(&node.metadata.name))
                && pods.iter().any(|pod| could_host(node, pod, &NodeFilter::of(&pod.spec)));
            ControlFlow::Continue(())
        });
    }
    is_waiting
}
