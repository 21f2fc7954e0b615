//! Small writes that help a rollout along: they keep the freed room for it, and end Kubernetes' back-offs.

use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use rollout_guard_diagnosis::{
    Cause, Diagnosis, Step,
    objects::{PodExt, text},
};

use super::{
    decider::{Decider, SETTLE},
    effects::{Target, Write},
};

/// A scheduler that works has answered for a pod within this many seconds.
const SCHEDULER_SILENCE: i64 = 20;
/// How long the controller waits at first before it replaces a second Pending pod.
const REPLACE_AGAIN: Duration = Duration::from_secs(30);

impl Decider<'_> {
    /// Under the author's strategy, the controller only ends a wait for a quota that has room by now. The policy would
    /// have lowered that strategy's surge, had it not left the rollout to the controller.
    pub(super) fn help_along(&mut self, diagnosis: &Diagnosis, is_settled: bool) {
        let manifest = self.state.manifest;
        if manifest.is_in_our_hands() {
            self.hold_freed_room();
            let is_put_aside = is_settled && matches!(diagnosis.cause, Cause::SchedulerBackOff { .. });
            if is_settled || manifest.has_intervention() {
                self.end_back_offs(diagnosis, is_put_aside);
            }
        } else if is_settled && diagnosis.cause == Cause::ReplicaSetBackOff && !manifest.is_held_by_hand() {
            self.end_back_offs(diagnosis, false);
        }
    }

    /// Nominates each waiting pod for the node of a terminating one. The scheduler then gives that room to no pod of
    /// the same or a lower priority. It clears the nomination whenever it tries the pod in vain, so this is repeated.
    pub(super) fn hold_room<'p>(
        &mut self,
        waiting: impl Iterator<Item = &'p Pod>,
        outgoing: impl Iterator<Item = &'p Pod>,
    ) {
        // A queue may let another of the pods through first, which would then wait for ever for a gated pod's room.
        let is_next = |pod: &&Pod| {
            let scheduled = pod.condition("PodScheduled");
            scheduled.is_some_and(|it| text(&it.reason) != "SchedulingGated" || self.state.rollout.replicas() == 1)
        };
        let waiting = Vec::from_iter(waiting.filter(|pod| pod.node().is_none()).filter(is_next));
        let mut nodes = Vec::from_iter(outgoing.filter_map(PodExt::node));
        for taken in waiting.iter().filter_map(|pod| pod.nominated_node()) {
            nodes.iter().position(|node| *node == taken).map(|place| nodes.remove(place));
        }
        for (pod, node) in waiting.into_iter().filter(|pod| pod.nominated_node().is_none()).zip(nodes) {
            self.write(Write::Nominate { pod: Target::of(pod), node: node.into() });
        }
    }

    /// Holds the room of the pods that our strategy has stopped first, for the new pods.
    fn hold_freed_room(&mut self) {
        let rollout = self.state.rollout;
        if self.state.manifest.pace().unavailable > 0 {
            self.hold_room(rollout.unplaced(), rollout.leaving());
        }
    }

    /// Holds the room of the last pod before that is stopped, since it may go at once.
    pub(super) fn hold_room_of_last_pod(&mut self) {
        let rollout = self.state.rollout;
        self.hold_room(rollout.unplaced(), rollout.old_pods.iter().map(AsRef::as_ref));
    }

    /// A ReplicaSet whose pods were refused waits up to 1,000 s before it tries again. The scheduler waits 5 minutes
    /// before it tries a pod that it has put aside, or whose refusal it failed to write.
    fn end_back_offs(&mut self, diagnosis: &Diagnosis, is_put_aside: bool) {
        let rollout = self.state.rollout;
        if let Some(set) = rollout.new_set.as_deref().filter(|_| rollout.refusal().is_some()) {
            if self.memory.nudge.allows(SETTLE * 2, self.now) {
                self.write(Write::RetryReplicaSet(Target::of(set)));
            }
            return;
        }
        let is_unexplained = matches!(diagnosis.cause, Cause::Progressing(Step::Unexplained) | Cause::Unknown);
        let unanswered = || rollout.unanswered(SCHEDULER_SILENCE).filter(|_| is_unexplained);
        let forgotten = rollout.unschedulable().filter(|_| is_put_aside).or_else(unanswered);
        if let Some(pod) = forgotten.filter(|_| self.memory.nudge.allows(REPLACE_AGAIN, self.now)) {
            self.write(Write::DeletePod {
                pod: Target::of(pod),
                why: "replaced a Pending pod that the scheduler had put aside",
            });
        }
    }
}
