//! What we stopped, we bring back. If our strategy has stopped old pods and the new ones turn out broken, the Deployment
//! is put as it would be with no policy: stuck, and serving. Its template never changes.
//!
//! The first write gives the author's strategy back, and says so in the record. From then on each reconcile raises the
//! old ReplicaSet if it is short, and deletes a broken pod that is in an old one's way. The Deployment controller
//! leaves that state alone, since it scales an old ReplicaSet down only as new pods become available.

use std::time::Duration;

use k8s_openapi::api::{apps::v1::ReplicaSet, core::v1::Pod};
use rollout_guard_core::{BRING_BACK_AFTER_WRITES, Intervention, shown};
use rollout_guard_diagnosis::{
    Diagnosis, FaultKind, container_fault,
    objects::{DeploymentExt, ObjectExt, PodExt, ReplicaSetExt, items, text},
    probe_allowance,
};

use super::{
    decider::{Decider, SETTLE, seconds},
    effects::{Target, Topic, Write},
    memory::Setback,
    revisions::desired_replicas,
};

/// How long a container that never ran must look broken. A deploy may apply a Secret a moment after its Deployment.
const NEVER_RAN: Duration = Duration::from_secs(5);
/// How long the controller waits at first before it deletes a broken pod a second time.
const DELETE_AGAIN: Duration = Duration::from_secs(2);
/// The old ReplicaSet can lose the race for a quota, so that wait grows only slowly.
const DELETE_SLOWER: f64 = 1.25;
/// A slot in a quota goes to the ReplicaSet that asks first, so the old one is made to ask often.
const RETRY_AGAIN: Duration = Duration::from_millis(200);

impl Decider<'_> {
    /// Gives the author's strategy back if ours has stopped pods for ones that do not work.
    pub(super) fn bring_back_if_broken(&mut self, diagnosis: &Diagnosis) {
        let (manifest, rollout) = (self.state.manifest, self.state.rollout);
        let wait = self.wait_for_evidence(diagnosis);
        let can_be_probed = diagnosis
            .fault()
            .is_some_and(|fault| matches!(fault.kind, FaultKind::ImagePull(_) | FaultKind::MissingConfig(_)));
        let correction =
            manifest.bring_back(can_be_probed).filter(|_| self.may_write() && self.last_serving_set().is_some());
        let Some((correction, wait)) = correction.zip(wait) else { return };
        if !wait.is_zero() {
            return self.decision.requeue_within(wait);
        }
        let cause = diagnosis.words();
        if let Some(volume) = rollout.new_pods.iter().find_map(|pod| self.volume_at_risk(pod)) {
            let risk = format!(
                "the new version has run with writable volume {}, and may have migrated its data",
                shown(volume)
            );
            let way_out = format!("to allow that, annotate {BRING_BACK_AFTER_WRITES}=true");
            let message = format!("would bring the old pods back, but {risk}; {way_out}: {cause}");
            return self.publish(Topic::CorrectionWithheld(correction.goal), message);
        }
        let message = format!("bringing the old pods back, as the new ones do not work: {cause}");
        self.correct_with(correction, Topic::BroughtBack(rollout.deployment.metadata.generation), message);
    }

    /// Where a rollout that cannot work has interrupted one of ours, the broken pods of that one still stand in place of
    /// the pods that we stopped. Only its strategy lets them go, after which the old pods are brought back as usual.
    pub(super) fn clear_interrupted_rollout(&mut self, diagnosis: &Diagnosis) {
        let (manifest, rollout) = (self.state.manifest, self.state.rollout);
        let is_down_for_good = rollout.pods().ready == 0 && diagnosis.is_stuck() && diagnosis.correction.is_none();
        if !is_down_for_good {
            return;
        }
        let Some(interrupted) = self.interrupted_stop() else { return };
        let has_failed = |pod: &Pod| self.has_had_its_chance(pod, self.longest_start(pod));
        let may_clear = (self.may_write() && !manifest.has_intervention() && !self.is_inherited())
            && rollout.old_pods.iter().all(|pod| has_failed(pod))
            && rollout.new_pods.iter().chain(&rollout.old_pods).all(|pod| self.volume_at_risk(pod).is_none());
        if let Some(correction) = manifest.resume(&interrupted).filter(|_| may_clear) {
            let reason = format!("neither this revision nor the one before it works: {}", diagnosis.words());
            self.correct(correction, &reason);
        }
    }

    /// How much longer things must stay as they are to show that the new pods do not work. It is `None` while nothing
    /// suggests that.
    fn wait_for_evidence(&mut self, diagnosis: &Diagnosis) -> Option<Duration> {
        let rollout = self.state.rollout;
        let patience = seconds(self.state.settings.patience());
        let is_gated = diagnosis.fault().is_some_and(|fault| fault.kind == FaultKind::Gated);
        let is_down_for_room =
            rollout.pods().old == 0 && rollout.leaving().next().is_none() && (is_gated || rollout.may_lack_room());
        let setback = match diagnosis.fault().filter(|_| !is_gated) {
            _ if rollout.pods().new_ready != Some(0) => None,
            Some(fault) if fault.kind == FaultKind::Rejected => Some(Setback::Rejections),
            Some(fault) => Some(Setback::BrokenPod(fault.pod.clone())),
            None => is_down_for_room.then_some(Setback::NoRoom),
        };
        let age = self.memory.setback.age(setback.clone(), self.now);
        if setback? == Setback::NoRoom {
            return Some(patience.saturating_sub(age));
        }
        match &diagnosis.fault()?.kind {
            kind if never_ran(kind) => Some(NEVER_RAN.saturating_sub(age)),
            _ if self.has_starting_pod() => None,
            FaultKind::CrashLoop(_) => Some(patience.saturating_sub(self.time_without_progress())),
            // A model may take long to load under a plain readiness probe, so it gets the whole progress deadline.
            FaultKind::Unready | FaultKind::PodUnready | FaultKind::NotStarting => {
                rollout.is_past_deadline().then_some(Duration::ZERO)
            }
            _ => None,
        }
    }

    /// Whether the record says that the old pods are brought back, and no new pod has become Ready since.
    pub(super) fn keeps_old_version(&self) -> bool {
        matches!(self.state.manifest.intervention(), Some(Intervention::BroughtBack | Intervention::GivenUp))
            && self.state.rollout.pods().new_ready <= Some(0)
    }

    /// Whether the rollout may go on after the old pods were brought back.
    pub(super) fn may_retry(&self, diagnosis: &Diagnosis) -> bool {
        self.awaits_retry(diagnosis) && self.has_probe_passed()
    }

    /// Whether the old pods have their room again, the cause may go away, and the rollout could not go on by itself if it
    /// did. They need not be Ready, since the release may have taken away what they need, such as their ConfigMap.
    fn awaits_retry(&self, diagnosis: &Diagnosis) -> bool {
        let placed = self.state.rollout.old_pods.iter().filter(|pod| pod.node().is_some()).count();
        self.may_write_for_old_version()
            && placed as i64 >= self.old_pods_wanted()
            && self.state.manifest.intervention() == Some(Intervention::BroughtBack)
            && diagnosis.correction.is_some()
    }

    fn may_write_for_old_version(&self) -> bool {
        self.may_write() && self.state.manifest.is_in_our_hands() && self.state.rollout.deployment.is_observed()
    }

    /// How many old pods the strategy would have left while no new one is available.
    fn old_pods_wanted(&self) -> i64 {
        self.state.rollout.replicas() - self.state.manifest.pace().unavailable
    }

    /// Does what is left to do once the record says that the old pods are brought back.
    pub(super) fn keep_old_version_serving(&mut self, diagnosis: &Diagnosis) {
        let wanted = self.old_pods_wanted();
        if self.awaits_retry(diagnosis) {
            self.keep_probing();
        } else if self.may_write_for_old_version() && self.state.rollout.pods().old_ready < Some(wanted) {
            self.decision.requeue_within(SETTLE);
            if let Some(set) = self.last_serving_set() {
                self.raise(set, wanted);
                self.make_way_for(set, diagnosis);
            }
        }
    }

    /// Whether a new pod has not failed yet, and is still within what its probes allow.
    pub(super) fn has_starting_pod(&self) -> bool {
        let mut placed = self.state.rollout.unready().filter(|pod| pod.node().is_some());
        placed.any(|pod| !self.has_had_its_chance(pod, probe_allowance(pod)))
    }

    /// Whether `pod` has failed, or has had `allowance` seconds to start.
    fn has_had_its_chance(&self, pod: &Pod, allowance: i64) -> bool {
        let has_failed = container_fault(pod).is_some() || pod.statuses().any(|status| status.restart_count > 0);
        let started = pod.transition("Initialized").max(pod.transition("PodScheduled")).or(pod.created());
        has_failed || self.state.rollout.has_lasted(started, allowance)
    }

    /// A pod that has got room since the old ones were brought back may work, as the cause may have gone meanwhile.
    fn is_known_to_be_broken(&self, pod: &Pod, diagnosis: &Diagnosis) -> bool {
        let has_never_run = diagnosis.fault().is_some_and(|fault| fault.pod == pod.name() && never_ran(&fault.kind));
        has_never_run || self.has_had_its_chance(pod, self.longest_start(pod))
    }

    /// Whether an old pod may take the place of `pod`. Old pods that still serve show that they can run on its data.
    fn is_safe_to_replace(&self, pod: &Pod) -> bool {
        self.state.rollout.pods().old_ready > Some(0) || self.volume_at_risk(pod).is_none()
    }

    /// The seconds that `pod` may take to become Ready: the progress deadline, or longer if its probes allow that.
    fn longest_start(&self, pod: &Pod) -> i64 {
        probe_allowance(pod).max(self.state.rollout.deployment.progress_deadline())
    }

    /// Raises `set` until the old ReplicaSets have `wanted` pods between them.
    fn raise(&mut self, set: &ReplicaSet, wanted: i64) {
        let missing = wanted - self.state.rollout.old_sets.iter().map(|set| set.replicas()).sum::<i64>();
        let replicas = (set.replicas() + missing).min(desired_replicas(set));
        if replicas > set.replicas() {
            self.write(Write::ScaleReplicaSet { set: Target::of(set), replicas });
        }
    }

    /// Deletes a broken pod if an old pod waits for what that holds, and sees to it that the old pod gets the room.
    fn make_way_for(&mut self, set: &ReplicaSet, diagnosis: &Diagnosis) {
        let rollout = self.state.rollout;
        let waiting = || rollout.old_pods.iter().map(AsRef::as_ref).filter(|pod| pod.is_of(set) && !pod.is_ready());
        let conditions = set.status.as_ref().map_or(&[][..], |status| items(&status.conditions));
        let is_refused = conditions.iter().any(|condition| condition.type_ == "ReplicaFailure");
        if is_refused {
            if self.memory.nudge.allows(RETRY_AGAIN, self.now) {
                self.write(Write::RetryReplicaSet(Target::of(set)));
            }
            self.decision.requeue_within(self.memory.nudge.remaining(self.now));
        }
        if rollout.leaving().next().is_some() {
            return self.hold_room(waiting(), rollout.leaving());
        }
        let waits_for = |broken: &Pod, old: &Pod| match old.node() {
            None => old.condition("PodScheduled").is_some_and(|scheduled| text(&scheduled.reason) == "Unschedulable"),
            // A ReadWriteOnce volume stays attached to the broken pod's node.
            node => {
                let has_claim = old.volumes().iter().any(|volume| volume.persistent_volume_claim.is_some());
                has_claim && node != broken.node() && old.phase() == "Pending" && rollout.has_lasted(old.created(), 10)
            }
        };
        let is_in_the_way =
            |broken: &&Pod| is_refused || (broken.node().is_some() && waiting().any(|old| waits_for(broken, old)));
        let may_go = |pod: &&Pod| {
            pod.node().is_none() || (self.is_known_to_be_broken(pod, diagnosis) && self.is_safe_to_replace(pod))
        };
        let candidates = rollout.unready().filter(is_in_the_way).filter(may_go);
        let Some(broken) = candidates.max_by_key(|pod| pod.node().is_some()) else { return };
        if self.memory.making_way.allows_growing_by(DELETE_SLOWER, DELETE_AGAIN, self.now) {
            self.hold_room(waiting(), std::iter::once(broken));
            self.write(Write::DeletePod {
                pod: Target::of(broken),
                why: "deleted a broken pod, so that an old one can run",
            });
            if is_refused {
                self.write(Write::RaceForQuota { set: set.name().into(), leaving: broken.name().into() });
            }
        }
    }
}

/// Whether a fault of this kind keeps the container from running at all.
fn never_ran(kind: &FaultKind) -> bool {
    use FaultKind::{CreateError, ImagePull, MissingConfig, Rejected, StartError};
    matches!(kind, ImagePull(_) | MissingConfig(_) | CreateError | StartError | Rejected)
}
