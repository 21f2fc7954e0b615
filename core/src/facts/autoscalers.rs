//! Looks for Karpenter and cluster-autoscaler.

use super::lookups::Lookups;
use crate::{
    api::{CONFIG_MAP, ConfigMap, NODE_POOL, NodePool, STATUS_NAME, STATUS_NAMESPACE},
    capacity::{
        autoscaling::{node_groups, scale_up::ScaleUp},
        nodes::scan::NodeScan,
        rollout::Rollout,
    },
    known::Missing,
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
            // The API server has stamped this very write, which is all the clock that the planner needs.
            let now = workload.field_managers().iter().filter_map(|it| node_groups::minute(&it.time)).max();
            let is_sure = map.metadata.namespace == STATUS_NAMESPACE && node_groups::acts_on(status, &rollout.new, now);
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
