//! Looks for Karpenter and cluster-autoscaler.

use super::lookups::Lookups;
use crate::{
    api::{CONFIG_MAP, ConfigMap, NODE_POOL, NodePool, STATUS_NAME, STATUS_NAMESPACE},
    capacity::{
        autoscaling::{node_groups, scale_up::ScaleUp},
        nodes::scan::NodeScan,
        rollout::Rollout,
    },
    known::{Known, Missing},
    settings::Settings,
};

/// What the settings say of autoscalers wins.
pub fn are_looked_for(settings: &Settings, lookups: &Lookups) -> bool {
    let may_ask = lookups.is_enabled(NODE_POOL) || lookups.is_enabled(CONFIG_MAP);
    may_ask && !settings.cluster.elastic && settings.cluster.pools.is_empty()
}

/// Asking for NodePools where there is no Karpenter logs an error. So unless the answer would prevent a change or a
/// rejection, which `is_urgent` says, an autoscaler is asked only if some node looks like one of its own.
pub fn scale_up(scan: &NodeScan, rollout: &Rollout, lookups: &Lookups, is_urgent: bool) -> ScaleUp {
    let (mut scale_up, mut failure) = (ScaleUp::default(), None);
    if is_urgent || scan.has_karpenter_node {
        for pool in lookups.list::<NodePool>(NODE_POOL, None).noting(&mut failure).unwrap_or_default() {
            scale_up.add_node_pool(&pool, scan, rollout);
        }
    }
    if is_urgent || !scan.members.is_empty() {
        let groups = lookups.list::<ConfigMap>(CONFIG_MAP, Some(STATUS_NAMESPACE)).and_then(|maps| {
            let status = maps.iter().find(|it| it.metadata.name == STATUS_NAME).and_then(|it| it.data.text("status"));
            status.map_or(Some(Vec::new()), node_groups::parse).map_or(Known::Failed(Missing::Autoscaler), Known::Yes)
        });
        for group in groups.noting(&mut failure).unwrap_or_default() {
            scale_up.add_node_group(&group, scan, rollout);
        }
    }
    failure.into_iter().for_each(|why| scale_up.add_unknown(why));
    scale_up
}
