//! What we stopped, we bring back. If our strategy has stopped old pods and the new ones turn out broken, the Deployment
//! is put as it would be with no policy: stuck, and serving. Its template never changes.
//!
//! The first write gives the author's strategy back, and says so in the record. From then on each reconcile raises the
//! old ReplicaSet if it is short, and deletes a broken pod that is in an old one's way. The Deployment controller
//! leaves that state alone, since it scales an old ReplicaSet down only as new pods become available.

use std::time::Duration;

use k8s_openapi::api::{
    apps::v1::ReplicaSet,
    core::v1::{ContainerState, Pod, Volume},
};
use rollout_guard_core::{BRING_BACK_AFTER_WRITES, Intervention, shown};
use rollout_guard_diagnosis::{
    Diagnosis, FaultKind, container_fault,
    objects::{DeploymentExt, ObjectExt, PodExt, ReplicaSetExt, count, items, text},
    probe_allowance,
};

use super::{
    decider::{Decider, SETTLE, seconds},
    effects::{Target, Topic, Write},
    memory::Setback,
};

/// How long a container that never ran must look broken. A deploy may apply a Secret a moment after its Deployment.
const NEVER_RAN: Duration = Duration::from_secs(5);
/// How long the controller waits at first before it deletes a broken pod a second time.
const DELETE_AGAIN: Duration = Duration::from_secs(2);
/// The old ReplicaSet can lose the race for a quota, so that wait grows only slowly.
const DELETE_SLOWER: f64 = 1.25;
/// A slot in a quota goes to the ReplicaSet that asks first, so the old one is made to ask often.
const RETRY_AGAIN: Duration = Duration::from_millis(200);
/// The Deployment controller notes its replica count on a ReplicaSet whenever it scales that.
const DESIRED_REPLICAS: &str = "deployment.kubernetes.io/desired-replicas";

impl<'d> Decider<'d> {
    /// Gives the author's strategy back if ours has stopped pods for ones that do not work.
    pub(super) fn bring_back_if_broken(&mut self, diagnosis: &Diagnosis) {
        let (manifest, rollout) = (self.state.manifest, self.state.rollout);
        let wait = self.wait_for_evidence(diagnosis);
        let can_be_probed = diagnosis
            .fault()
            .is_some_and(|fault| matches!(fault.kind, FaultKind::ImagePull(_) | FaultKind::MissingConfig(_)));
        let correction =
            manifest.bring_back(can_be_probed).filter(|_| self.may_write() && self.stopped_set().is_some());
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

    /// How much longer things must stay as they are to show that the new pods do not work. It is `None` while nothing
    /// suggests that.
    fn wait_for_evidence(&mut self, diagnosis: &Diagnosis) -> Option<Duration> {
        let rollout = self.state.rollout;
        let patience = seconds(self.state.settings.patience());
        let is_down_for_room = rollout.pods().old == 0 && rollout.terminating.is_empty() && rollout.may_lack_room();
        let setback = match diagnosis.fault() {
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

    /// The volume whose data `pod` may have migrated, unless the author has said that the old version can run on that.
    fn volume_at_risk<'p>(&self, pod: &'p Pod) -> Option<&'p str> {
        written_volume(pod).filter(|_| !self.state.manifest.may_bring_back_after_writes())
    }

    /// Whether the record says that the old pods are brought back, and no new pod has become Ready since.
    pub(super) fn is_brought_back(&self) -> bool {
        matches!(self.state.manifest.intervention(), Some(Intervention::BroughtBack | Intervention::GivenUp))
            && self.state.rollout.pods().new_ready <= Some(0)
    }

    /// Whether the rollout may go on after the old pods were brought back.
    pub(super) fn may_retry(&self, diagnosis: &Diagnosis) -> bool {
        self.awaits_retry(diagnosis) && self.has_probe_passed()
    }

    /// Whether the old pods serve again, the cause may go away, and the rollout could not go on by itself if it did.
    fn awaits_retry(&self, diagnosis: &Diagnosis) -> bool {
        self.may_keep_old_version()
            && self.state.rollout.pods().old_ready >= Some(self.old_pods_wanted())
            && self.state.manifest.intervention() == Some(Intervention::BroughtBack)
            && diagnosis.correction.is_some()
    }

    fn may_keep_old_version(&self) -> bool {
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
        } else if self.may_keep_old_version() && self.state.rollout.pods().old_ready < Some(wanted) {
            self.decision.requeue_within(SETTLE);
            if let Some(set) = self.stopped_set() {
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
        let rollout = self.state.rollout;
        let has_never_run = diagnosis.fault().is_some_and(|fault| fault.pod == pod.name() && never_ran(&fault.kind));
        let is_overdue = rollout.has_lasted(pod.created(), rollout.deployment.progress_deadline());
        let allowance = if is_overdue { probe_allowance(pod) } else { i64::MAX };
        (has_never_run || self.has_had_its_chance(pod, allowance)) && self.volume_at_risk(pod).is_none()
    }

    /// The old ReplicaSet that served before this rollout.
    fn stopped_set(&self) -> Option<&'d ReplicaSet> {
        let rollout = self.state.rollout;
        let current =
            rollout.deployment.annotation("deployment.kubernetes.io/revision").and_then(|number| number.parse().ok());
        let was_stopped_by_a_rollout = |set: &&ReplicaSet| set.revision() < current && desired_replicas(set) > 0;
        let earlier = rollout.old_sets.iter().map(AsRef::as_ref).filter(was_stopped_by_a_rollout);
        let has_ready_pods = |set: &ReplicaSet| rollout.old_pods.iter().any(|pod| pod.is_of(set) && pod.is_ready());
        // The Deployment controller copies the record to each ReplicaSet while that is the new one.
        let was_broken = |set: &ReplicaSet| {
            let record = set.annotation("rollout-guard/applied").unwrap_or_default();
            rollout_guard_core::records_a_broken_revision(record)
                && Some(set.name()) != self.memory.last_serving.as_deref()
        };
        let rank = |set: &&ReplicaSet| {
            let is_remembered = Some(set.name()) == self.memory.last_serving.as_deref();
            (has_ready_pods(set), is_remembered, !was_broken(set), set.revision())
        };
        earlier.max_by_key(rank)
    }

    /// Raises `set` until the old ReplicaSets have `wanted` pods between them.
    fn raise(&mut self, set: &ReplicaSet, wanted: i64) {
        let replicas_of = |set: &ReplicaSet| count(set.spec.as_ref().and_then(|spec| spec.replicas));
        let missing = wanted - self.state.rollout.old_sets.iter().map(|set| replicas_of(set)).sum::<i64>();
        let replicas = (replicas_of(set) + missing).min(desired_replicas(set));
        if replicas > replicas_of(set) {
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
        if !rollout.terminating.is_empty() {
            return self.hold_room(waiting(), rollout.terminating.iter().map(AsRef::as_ref));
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
        let is_broken = |pod: &&Pod| pod.node().is_none() || self.is_known_to_be_broken(pod, diagnosis);
        let candidates = rollout.unready().filter(is_in_the_way).filter(is_broken);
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

fn desired_replicas(set: &ReplicaSet) -> i64 {
    set.annotation(DESIRED_REPLICAS).and_then(|replicas| replicas.parse().ok()).unwrap_or(0)
}

/// The name of a volume that outlives the pod, and that one of its containers has run with and could write to.
fn written_volume(pod: &Pod) -> Option<&str> {
    let has_run = |state: &Option<ContainerState>| {
        state.as_ref().is_some_and(|state| {
            state.running.is_some() || state.terminated.as_ref().is_some_and(|end| text(&end.reason) != "StartError")
        })
    };
    let containers = pod.statuses().filter(|status| has_run(&status.state) || has_run(&status.last_state));
    let mut writable = containers.filter_map(|status| pod.container(&status.name)).flat_map(|container| {
        let mounts = items(&container.volume_mounts).iter().filter(|mount| mount.read_only != Some(true));
        mounts.map(|mount| &*mount.name).chain(items(&container.volume_devices).iter().map(|device| &*device.name))
    });
    writable.find(|name| pod.volumes().iter().any(|volume| volume.name == *name && keeps_writes(volume)))
}

fn keeps_writes(volume: &Volume) -> bool {
    let ends_with_the_pod = volume.empty_dir.is_some() || volume.ephemeral.is_some();
    let is_configuration = volume.config_map.is_some()
        || volume.secret.is_some()
        || volume.projected.is_some()
        || volume.downward_api.is_some()
        || volume.image.is_some();
    let is_read_only = volume.persistent_volume_claim.as_ref().is_some_and(|claim| claim.read_only == Some(true))
        || volume.nfs.as_ref().is_some_and(|nfs| nfs.read_only == Some(true))
        || volume.csi.as_ref().is_some_and(|csi| csi.read_only == Some(true));
    !(ends_with_the_pod || is_configuration || is_read_only)
}
