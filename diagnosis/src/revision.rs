//! Whether an earlier revision would find room, if the Deployment were rolled back to it.

use std::sync::Arc;

use anyhow::{Result, anyhow};
use k8s_openapi::api::apps::v1::ReplicaSet;
use rollout_guard_core::{Manifest, Stall, Symptom};

use crate::{
    cluster::Readiness,
    objects::{ObjectExt, PodExt, ReplicaSetExt},
    question::Question,
    rollout::{Rollout, without_hash},
    room,
};

/// How many pods of an old ReplicaSet fit on today's nodes, if it is proven that not all replicas do.
pub fn shortage_of_revision(question: Question, set: &ReplicaSet) -> Result<Option<i64>> {
    let present = question.rollout;
    let mut deployment = (*present.deployment).clone();
    let Some((spec, template)) = deployment.spec.as_mut().zip(set.template()) else { return Ok(None) };
    spec.template = without_hash(template);
    let json = serde_json::to_string(&deployment)?;
    let manifest =
        &Manifest::read(&json, present.namespace()).map_err(|error| anyhow!("ReplicaSet {}: {error}", set.name()))?;
    let sets = present.old_sets.iter().chain(&present.new_set).cloned().collect();
    let pods = present.old_pods.iter().chain(&present.new_pods).chain(&present.terminating).cloned().collect();
    let rollout = &Rollout::new(Arc::new(deployment), sets, Some(pods), present.clock);
    let is_in_place = rollout.pods().new_ready >= Some(rollout.replicas());
    if is_in_place || !present.sees_pods {
        return Ok(None);
    }
    let plan = room::plan(Question { rollout, manifest, ..question }, question.cluster.inventory()?, Symptom::NoRoom)?;
    // The planner takes a pod that has a node to stay there, but one on a dead node does not run.
    let mut stranded = 0;
    for node in rollout.unready().filter_map(PodExt::node) {
        stranded += i64::from(question.cluster.node(node)?.is_some_and(|state| state.readiness != Readiness::Ready));
    }
    let Some(plan) = plan else { return Ok(None) };
    let lacks_nodes = matches!(plan.stall, Some(Stall::NodesUnavailable | Stall::DoesNotFit));
    Ok(lacks_nodes.then_some(plan.fit - stranded))
}
