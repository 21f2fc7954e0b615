//! A Deployment with its ReplicaSets and pods, sorted into old and new.

use std::{cmp::Reverse, sync::Arc};

use k8s_openapi::api::{
    apps::v1::{Deployment, ReplicaSet},
    core::v1::{Pod, PodTemplateSpec},
};
use serde::Serialize;

use crate::objects::{DeploymentExt, ObjectExt, PodExt, ReplicaSetExt, TEMPLATE_HASH, items, seconds, text};

/// How many seconds a pod may outlast its grace period.
pub(crate) const OVERSTAY: i64 = 60;

/// The time at which a rollout is looked at.
#[derive(Clone, Copy, Debug)]
pub struct Clock {
    /// In seconds since 1970.
    pub now: i64,
    /// False for a saved cluster, which shows only that it was saved no earlier than `now`.
    pub is_exact: bool,
}

/// How many pods a rollout has that have neither ended nor are terminating.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PodCounts {
    /// The wanted number.
    pub replicas: i64,
    /// The Ready pods of all revisions.
    pub ready: i64,
    /// The pods of earlier templates.
    pub old: i64,
    /// The pods of the current template.
    pub new: i64,
    /// The old pods that are Ready. `None` where the pods could not be read.
    pub old_ready: Option<i64>,
    /// The new pods that are Ready. `None` where the pods could not be read.
    pub new_ready: Option<i64>,
}

/// A ReplicaSet's complaint that the API server refuses its pods.
#[derive(Clone, Copy)]
pub struct FailedCreate<'r> {
    /// The API server's answer.
    pub message: &'r str,
    /// When the refusals began.
    pub since: Option<i64>,
}

/// A Deployment with its ReplicaSets and pods. Each list of pods is sorted by name.
///
/// Of a Ready pod it reads only the name, owner, node, phase and `Ready` status.
#[derive(Clone)]
pub struct Rollout {
    /// The Deployment.
    pub deployment: Arc<Deployment>,
    /// The ReplicaSet of the Deployment's template. `Recreate` makes it only once the old pods have gone.
    pub new_set: Option<Arc<ReplicaSet>>,
    /// The other ReplicaSets, the oldest first. One that has no template is always among these.
    pub old_sets: Vec<Arc<ReplicaSet>>,
    /// The pods of the new ReplicaSet that have neither ended nor are terminating.
    pub new_pods: Vec<Arc<Pod>>,
    /// The pods of the old ReplicaSets that have neither ended nor are terminating.
    pub old_pods: Vec<Arc<Pod>>,
    /// The pods of any revision that have been deleted, and still run.
    pub terminating: Vec<Arc<Pod>>,
    /// The pods of any revision that have succeeded or failed.
    pub ended: Vec<Arc<Pod>>,
    /// Whether the pods could be read.
    pub sees_pods: bool,
    /// Whether the pods changed while the rest of the cluster was being read, so that the two do not add up.
    pub has_moved: bool,
    /// The time of the look.
    pub clock: Clock,
}

/// A ReplicaSet's template as its Deployment has it.
pub fn without_hash(template: &PodTemplateSpec) -> PodTemplateSpec {
    let mut template = template.clone();
    template.metadata.get_or_insert_default().labels.get_or_insert_default().remove(TEMPLATE_HASH);
    template
}

fn count_ready<'p>(pods: impl IntoIterator<Item = &'p Arc<Pod>>) -> i64 {
    pods.into_iter().filter(|pod| pod.is_ready()).count() as i64
}

impl Rollout {
    /// `sets` are the ReplicaSets that the Deployment controls, and `pods` are theirs, or `None` if they may not be read.
    pub fn new(
        deployment: Arc<Deployment>,
        mut sets: Vec<Arc<ReplicaSet>>,
        pods: Option<Vec<Arc<Pod>>>,
        clock: Clock,
    ) -> Self {
        sets.sort_by_key(|set| set.created());
        let wanted = deployment.template().map(without_hash);
        let has_template = |set: &ReplicaSet| wanted.is_some() && set.template().map(without_hash) == wanted;
        // Two templates look alike if they differ only in a field that is newer than this program. The Deployment
        // controller gives the one that it chose the highest revision.
        let matching = sets.iter().enumerate().filter(|(_, set)| has_template(set));
        let position = matching.min_by_key(|(_, set)| Reverse(set.revision())).map(|(position, _)| position);
        let new_set = position.map(|position| sets.remove(position));

        let sees_pods = pods.is_some();
        let mut pods = pods.unwrap_or_default();
        pods.sort_by(|one, other| one.name().cmp(other.name()));
        let mut take = |test: &dyn Fn(&Pod) -> bool| pods.extract_if(.., |pod| test(pod)).collect();
        let ended = take(&Pod::has_ended);
        let terminating = take(&|pod| pod.metadata.deletion_timestamp.is_some());
        let new_pods = take(&|pod| new_set.as_ref().is_some_and(|set| pod.is_of(set)));
        Self {
            deployment,
            new_set,
            old_sets: sets,
            new_pods,
            old_pods: pods,
            terminating,
            ended,
            sees_pods,
            has_moved: false,
            clock,
        }
    }

    /// The Deployment's name.
    pub fn name(&self) -> &str {
        self.deployment.name()
    }

    /// The Deployment's namespace.
    pub fn namespace(&self) -> &str {
        self.deployment.namespace_name()
    }

    /// How many new pods have a node.
    pub fn placed(&self) -> i64 {
        self.new_pods.iter().filter(|pod| pod.node().is_some()).count() as i64
    }

    /// The wanted number of pods.
    pub fn replicas(&self) -> i64 {
        self.deployment.replicas()
    }

    /// The `pod-template-hash` of the new pods, once their ReplicaSet exists.
    pub fn hash(&self) -> Option<&str> {
        self.new_set.as_ref().map(|set| set.hash())
    }

    /// Counts the pods themselves if they could be read, and goes by the Deployment's status if not.
    pub fn pods(&self) -> PodCounts {
        let replicas = self.replicas();
        if self.sees_pods && !self.deployment.is_finished() {
            let (old_ready, new_ready) = (count_ready(&self.old_pods), count_ready(&self.new_pods));
            return PodCounts {
                replicas,
                ready: old_ready + new_ready,
                old: self.old_pods.len() as i64,
                new: self.new_pods.len() as i64,
                old_ready: Some(old_ready),
                new_ready: Some(new_ready),
            };
        }
        let status = self.deployment.counts();
        let old = (status.replicas - status.updated).max(0);
        let (old_ready, new_ready) = (old == 0).then_some((0, status.ready)).unzip();
        PodCounts { replicas, ready: status.ready, old, new: status.updated, old_ready, new_ready }
    }

    /// The fewest Ready pods from now on under that `maxUnavailable`.
    pub fn fewest_ready(&self, max_unavailable: i64) -> i64 {
        self.pods().ready.min(self.replicas() - max_unavailable).max(0)
    }

    /// The name of each pod that takes room, and its node.
    pub fn places(&self) -> Vec<(&str, Option<&str>)> {
        let pods = self.new_pods.iter().chain(&self.old_pods).chain(&self.terminating);
        pods.map(|pod| (pod.name(), pod.node())).collect()
    }

    /// Whether an old pod has a node, and so may hold something that a new one needs.
    pub fn has_placed_old_pods(&self) -> bool {
        self.old_pods.iter().any(|pod| pod.node().is_some())
    }

    /// The old ReplicaSets that have pods, with how many of those are Ready. The one with the most comes first.
    pub fn serving(&self) -> Vec<(&ReplicaSet, i64)> {
        let mut serving = Vec::new();
        for set in &self.old_sets {
            let mut pods = self.old_pods.iter().filter(|pod| pod.is_of(set)).peekable();
            if pods.peek().is_some() {
                serving.push((&**set, count_ready(pods)));
            }
        }
        serving.sort_by_key(|(set, ready)| Reverse((*ready, set.revision())));
        serving
    }

    /// The complaint that a new pod cannot be created.
    pub fn refusal(&self) -> Option<FailedCreate<'_>> {
        let (status, reason, message, since) = match &self.new_set {
            Some(set) => {
                let conditions = items(&set.status.as_ref()?.conditions);
                let failure = conditions.iter().find(|condition| condition.type_ == "ReplicaFailure")?;
                (&failure.status, &failure.reason, &failure.message, &failure.last_transition_time)
            }
            None => {
                let failure = self.deployment.condition("ReplicaFailure")?;
                (&failure.status, &failure.reason, &failure.message, &failure.last_transition_time)
            }
        };
        (status == "True" && text(reason) == "FailedCreate")
            .then(|| FailedCreate { message: text(message), since: seconds(since) })
    }

    /// The terminating pods that can be expected to go. One on a dead node stays for as long as that is down.
    pub fn leaving(&self) -> impl Iterator<Item = &Pod> {
        let is_overdue = |pod: &Pod| self.has_lasted(seconds(&pod.metadata.deletion_timestamp), OVERSTAY);
        self.terminating.iter().map(|pod| &**pod).filter(move |pod| !is_overdue(pod))
    }

    /// The new pods that have no node.
    pub fn unplaced(&self) -> impl Iterator<Item = &Pod> {
        self.new_pods.iter().map(|pod| &**pod).filter(|pod| pod.node().is_none())
    }

    /// The new pods that are not Ready, with or without a node.
    pub fn unready(&self) -> impl Iterator<Item = &Pod> {
        self.new_pods.iter().map(|pod| &**pod).filter(|pod| !pod.is_ready())
    }

    /// A new pod that the scheduler has turned away.
    pub fn unschedulable(&self) -> Option<&Pod> {
        self.unplaced()
            .find(|pod| pod.condition("PodScheduled").is_some_and(|verdict| text(&verdict.reason) == "Unschedulable"))
    }

    /// A new pod of which the default scheduler has said nothing for `duration`. If its write of a refusal fails, as
    /// while the API server restarts, it tries that pod again only after five minutes.
    pub fn unanswered(&self, duration: i64) -> Option<&Pod> {
        self.unplaced().find(|pod| {
            pod.condition("PodScheduled").is_none()
                && pod.pod_spec().is_some_and(|spec| text(&spec.scheduler_name) == "default-scheduler")
                && self.has_lasted(pod.created(), duration)
        })
    }

    /// A new pod that has a node, and is not Ready.
    pub fn starting(&self) -> Option<&Pod> {
        self.unready().find(|pod| pod.node().is_some())
    }

    /// Whether the scheduler is evicting other workloads' pods for a new one. A nomination to the node of one of the
    /// Deployment's own outgoing pods is not that: rollout-guard's controller sets it, to hold the room that it frees.
    pub fn is_preempting(&self) -> bool {
        let is_own = |node: &str| self.old_pods.iter().chain(&self.terminating).any(|pod| pod.node() == Some(node));
        self.unplaced().filter_map(Pod::nominated_node).any(|node| !is_own(node))
    }

    /// Whether a new pod is refused or has no node, while none is starting that could move the rollout on or show that
    /// it is broken.
    pub fn is_held_back(&self) -> bool {
        self.starting().is_none() && (self.refusal().is_some() || self.unplaced().next().is_some())
    }

    /// Whether the rollout is held back by the scheduler or the API server.
    pub fn may_lack_room(&self) -> bool {
        self.is_held_back() && (self.unschedulable().is_some() || self.refusal().is_some())
    }

    /// Whether the Deployment controller has reported that the progress deadline passed.
    pub fn is_past_deadline(&self) -> bool {
        self.deployment.progress_reason() == "ProgressDeadlineExceeded"
    }

    /// Whether the template was rolled out in full, and pods have gone missing or been added since.
    pub fn was_complete(&self) -> bool {
        self.deployment.progress_reason() == "NewReplicaSetAvailable" && self.pods().old == 0
    }

    /// When a pod was last made, stopped or became Ready.
    pub fn last_progress(&self) -> Option<i64> {
        let updated = self.deployment.condition("Progressing").and_then(|progress| seconds(&progress.last_update_time));
        // Reporting the missed deadline is itself an update of the condition.
        let deadline = if self.is_past_deadline() { self.deployment.progress_deadline() } else { 0 };
        let newest_pod = self.new_pods.iter().filter_map(|pod| pod.created()).max();
        updated.map(|time| time - deadline).max(newest_pod)
    }

    /// Whether `duration` is known to have passed since `then`.
    pub fn has_lasted(&self, then: Option<i64>, duration: i64) -> bool {
        then.is_some_and(|then| self.clock.now - then >= duration)
    }
}
