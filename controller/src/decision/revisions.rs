//! Which earlier revision served, where rollouts have interrupted one another.

use std::cmp::Reverse;

use k8s_openapi::api::apps::v1::ReplicaSet;
use rollout_guard_core::RevisionRecord;
use rollout_guard_diagnosis::objects::{ObjectExt, PodExt, ReplicaSetExt};

use super::decider::Decider;

/// The Deployment's replica count, which the Deployment controller notes on a ReplicaSet whenever it scales that.
pub fn desired_replicas(set: &ReplicaSet) -> i64 {
    set.annotation("deployment.kubernetes.io/desired-replicas").and_then(|replicas| replicas.parse().ok()).unwrap_or(0)
}

fn record_of(object: &impl ObjectExt) -> RevisionRecord {
    RevisionRecord::read(|key| object.annotation(key))
}

impl<'d> Decider<'d> {
    /// The old ReplicaSet that served before this rollout.
    pub(super) fn last_serving_set(&self) -> Option<&'d ReplicaSet> {
        let (rollout, interrupted) = (self.state.rollout, self.interrupted_sets());
        let rank = |set: &&ReplicaSet| {
            let has_ready_pods = rollout.old_pods.iter().any(|pod| pod.is_of(set) && pod.is_ready());
            let is_remembered = Some(set.name()) == self.memory.last_serving.as_deref();
            let may_work = !record_of(*set).was_broken() && !interrupted.iter().any(|other| other.name() == set.name());
            (has_ready_pods, is_remembered, may_work, set.revision())
        };
        self.earlier_sets().into_iter().filter(|set| desired_replicas(set) > 0).max_by_key(rank)
    }

    /// The record of an interrupted rollout for which we had stopped pods, if those have not been brought back since.
    pub(super) fn interrupted_stop(&self) -> Option<RevisionRecord> {
        let replicas = self.state.rollout.replicas().try_into().ok()?;
        let records = self.interrupted_sets().into_iter().map(record_of);
        records.take_while(|record| !record.was_broken()).find(|record| record.stopped_pods(replicas))
    }

    /// The ReplicaSets of the unbroken run of rollouts that never finished before this one, the newest first.
    fn interrupted_sets(&self) -> Vec<&'d ReplicaSet> {
        let mut interrupted = record_of(&*self.state.rollout.deployment).interrupts();
        let is_in_the_run =
            |set: &&ReplicaSet| std::mem::replace(&mut interrupted, record_of(*set).interrupts()) == set.revision();
        self.earlier_sets().into_iter().take_while(is_in_the_run).collect()
    }

    /// The ReplicaSets of the revisions before the Deployment's, the newest first.
    fn earlier_sets(&self) -> Vec<&'d ReplicaSet> {
        let rollout = self.state.rollout;
        let current = rollout.deployment.annotation("deployment.kubernetes.io/revision");
        let current = current.and_then(|number| number.parse().ok());
        let mut sets =
            Vec::from_iter(rollout.old_sets.iter().map(AsRef::as_ref).filter(|set| set.revision() < current));
        sets.sort_by_key(|set| Reverse(set.revision()));
        sets
    }
}
