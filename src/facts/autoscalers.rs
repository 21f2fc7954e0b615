//! Looks for Karpenter and cluster-autoscaler.

use super::lookups::Lookups;
use crate::{
    api::{CONFIG_MAP, ConfigMap, NODE_POOL, NodePool, STATUS_NAME, STATUS_NAMESPACE},
    capacity::{growth::Growth, node_groups, rollout::Rollout, survey::Survey},
    known::{Known, Missing},
    settings::Settings,
};

/// What the settings say of autoscalers wins.
pub fn are_looked_for(settings: &Settings, lookups: &Lookups) -> bool {
    let may_have = |kind| {
        let is_known_empty =
            || lookups.ask(kind, |cluster| cluster.list(kind, None)).yes().is_some_and(|it| it.is_empty());
        lookups.is_enabled(kind) && !(lookups.is_at_hand() && is_known_empty())
    };
    !settings.cluster.elastic && settings.cluster.pools.is_empty() && (may_have(NODE_POOL) || may_have(CONFIG_MAP))
}

/// Asking for NodePools where there is no Karpenter logs an error. So unless the answer would prevent a change or a
/// rejection, which `is_urgent` says, an autoscaler is asked only if some node looks like one of its own.
pub fn growth(survey: &Survey, rollout: &Rollout, lookups: &Lookups, is_urgent: bool) -> Growth {
    let (mut growth, mut failure) = (Growth::default(), None);
    if is_urgent || survey.has_karpenter_node {
        for pool in lookups.list::<NodePool>(NODE_POOL, None).noting(&mut failure).unwrap_or_default() {
            growth.add_node_pool(&pool, survey, rollout);
        }
    }
    if is_urgent || !survey.members.is_empty() {
        let groups = lookups.list::<ConfigMap>(CONFIG_MAP, Some(STATUS_NAMESPACE)).and_then(|maps| {
            let status = maps.iter().find(|it| it.metadata.name == STATUS_NAME).and_then(|it| it.data.text("status"));
            status.map_or(Some(Vec::new()), node_groups::parse).map_or(Known::Failed(Missing::Autoscaler), Known::Yes)
        });
        for group in groups.noting(&mut failure).unwrap_or_default() {
            growth.add_node_group(&group, survey, rollout);
        }
    }
    failure.into_iter().for_each(|why| growth.add_unknown(why));
    growth
}
