//! The order in which causes are looked for. A fault of the new pods comes before a lack of room, for then stopping
//! old pods would gain nothing.

use anyhow::Result;
use k8s_openapi::api::core::v1::Pod;
use rollout_guard_core::Intervention;

use crate::{
    cause::{Cause, Code, FaultKind, Step},
    cluster::Readiness,
    diagnosis::{Delay, Diagnosis, DueCorrection, Outlook, StoppingOldPods},
    faults,
    messages::api_server::Refusal,
    objects::{DeploymentExt, ObjectExt, PodExt, seconds, text},
    question::Question,
    rollout::{OVERSTAY, Rollout},
    room,
    webhook::spare_own_webhook,
};

/// Why the rollout stands where it does. `None` if it has finished.
pub fn diagnose(question: Question) -> Result<Option<Diagnosis>> {
    let rollout = question.rollout;
    if rollout.deployment.is_finished() {
        return Ok(None);
    }
    let mut diagnosis = find_cause(question)?;
    diagnosis.since = diagnosis.since.or(rollout.last_progress());
    let needed = match &diagnosis.cause {
        Cause::NodesOut { then, .. } => then.as_ref(),
        other => other.needed_strategy(),
    };
    let needs_all_stopped = needed.is_some_and(|needed| rollout.fewest_ready(needed.unavailable) == 0);
    if needs_all_stopped || diagnosis.correction.as_ref().is_some_and(|due| due.correction.is_downtime) {
        spare_own_webhook(question, &mut diagnosis)?;
    }
    diagnosis.correction = choose_correction(question, &diagnosis);
    note_bring_back(question, &mut diagnosis);
    Ok(Some(diagnosis))
}

/// Once the old pods are back, a new one lacks room again. The true cause is the fault for which they were brought back.
/// The room and the correction stay, as the controller needs them if that fault goes away.
fn note_bring_back(Question { rollout, manifest, .. }: Question, diagnosis: &mut Diagnosis) {
    let is_brought_back = matches!(manifest.intervention(), Some(Intervention::BroughtBack | Intervention::GivenUp));
    let lacks_room = matches!(diagnosis.code(), Code::NoRoom | Code::Quota | Code::VolumeInUse | Code::BackingOff);
    if is_brought_back && lacks_room && rollout.pods().new_ready.is_none_or(|ready| ready == 0) {
        diagnosis.cause = Cause::BroughtBack;
        diagnosis.summary = "the new pods were broken, so rollout-guard's controller brought the old ones back".into();
        diagnosis.details.clear();
        diagnosis.restraint = None;
        diagnosis.outlook = Outlook::Permanent;
    }
}

/// Short of proof, giving the author's strategy back comes before what the planner proposes.
fn choose_correction(question: Question, diagnosis: &Diagnosis) -> Option<DueCorrection> {
    let planned = diagnosis.correction.clone();
    let delay = match diagnosis.stopping_old_pods {
        _ if question.rollout.pods().old == 0 => return None,
        StoppingOldPods::CannotHelp | StoppingOldPods::NotIndicated => return None,
        _ if planned.as_ref().is_some_and(|due| due.delay == Delay::None) => return planned,
        _ if diagnosis.code() == Code::Gated => Delay::ForQueue,
        StoppingOldPods::RoomIsComing => Delay::ForRoom,
        StoppingOldPods::MayHelp | StoppingOldPods::WouldHelp => Delay::Patience,
    };
    question.manifest.take_back().map(|correction| DueCorrection { correction, delay }).or(planned)
}

fn find_cause(question: Question) -> Result<Diagnosis> {
    let rollout = question.rollout;
    let deployment = &rollout.deployment;
    let progress = deployment.condition("Progressing");
    // The Deployment controller does not mark a change as seen if it cannot create the ReplicaSet.
    let has_no_set = deployment.progress_reason() == "ReplicaSetCreateError" && rollout.new_set.is_none();
    if let Some(progress) = progress.filter(|_| has_no_set) {
        let diagnosis = refused(rollout, "ReplicaSet", text(&progress.message));
        return Ok(diagnosis.with_since(seconds(&progress.last_transition_time)));
    }
    if !deployment.is_observed() {
        let summary = "the Deployment controller has not seen the latest change yet";
        return Ok(Diagnosis::progressing(Step::Observing, summary));
    }
    if let Some(diagnosis) = faults::find(question)? {
        return of_fault(question, diagnosis);
    }
    if deployment.is_paused() && rollout.pods().old > 0 {
        let since = progress.and_then(|progress| seconds(&progress.last_update_time));
        let diagnosis = Diagnosis::new(Cause::Paused, "the Deployment is paused");
        return Ok(diagnosis.with_since(since).with_outlook(Outlook::ResolvesSoonOrNever));
    }
    let refusal = rollout.refusal();
    let is_over_quota = refusal.is_some_and(|refusal| Refusal::parse(refusal.message) == Refusal::QuotaExceeded);
    if let Some(refusal) = refusal.filter(|_| !is_over_quota) {
        return Ok(refused(rollout, "pods", refusal.message).with_since(refusal.since));
    }
    if let Some(pod) = rollout.starting() {
        return faults::starting(question, pod);
    }
    if let Some(diagnosis) = faults::provisioning(question)? {
        return Ok(diagnosis);
    }
    if let Some(diagnosis) = stopping_pod(question)?.or_else(|| next_scale_down(question)) {
        return Ok(diagnosis);
    }
    if is_over_quota || rollout.unschedulable().is_some() {
        return room::diagnose(question, is_over_quota);
    }
    if let Some(pod) = blocks_recreate(rollout) {
        return Ok(room::lingering(rollout, pod));
    }
    Ok(unexplained(rollout).may_help_if_held_back(rollout))
}

fn of_fault(question: Question, diagnosis: Diagnosis) -> Result<Diagnosis> {
    let rollout = question.rollout;
    if rollout.deployment.is_paused() {
        return Ok(diagnosis.with_details(["the Deployment is also paused, so it cannot be rolled back"]));
    }
    if diagnosis.fault().is_some_and(|fault| fault.kind == FaultKind::Gated) && rollout.has_placed_old_pods() {
        return room::behind_a_gate(question, diagnosis);
    }
    let waits_for_volume = diagnosis.fault().filter(|fault| fault.kind == FaultKind::MultiAttach);
    let pod = waits_for_volume.and_then(|fault| rollout.unready().find(|pod| pod.name() == fault.pod));
    if pod.is_some_and(|pod| faults::has_old_pod_elsewhere(rollout, pod)) {
        return room::volume_in_use(question, diagnosis);
    }
    Ok(diagnosis)
}

/// `what` is the kind of object that the API server refuses.
fn refused(rollout: &Rollout, what: &str, message: &str) -> Diagnosis {
    let refusal = Refusal::parse(message);
    let outlook = match refusal {
        Refusal::Denied => Outlook::ResolvesSoonOrNever,
        Refusal::QuotaExceeded | Refusal::Other => Outlook::MayResolve,
        _ => Outlook::Permanent,
    };
    let involves_no_old_pod = refusal.is_for_the_spec() || rollout.new_set.is_none();
    let diagnosis = Diagnosis::new(Cause::Refused(refusal), format!("the API server refuses the new {what}"))
        .with_details([message])
        .with_outlook(outlook);
    if involves_no_old_pod {
        diagnosis.with_stopping(StoppingOldPods::CannotHelp)
    } else {
        diagnosis.may_help_if_held_back(rollout)
    }
}

/// A terminating pod that can be expected to go.
fn stopping_pod(Question { rollout, cluster, .. }: Question) -> Result<Option<Diagnosis>> {
    for pod in rollout.leaving() {
        let due = seconds(&pod.metadata.deletion_timestamp);
        let node = pod.node().filter(|_| rollout.has_lasted(due, 1)).map(|node| cluster.node(node)).transpose()?;
        if node.flatten().is_some_and(|state| state.readiness == Readiness::Unreachable) {
            continue;
        }
        let stopping =
            if rollout.is_held_back() { StoppingOldPods::RoomIsComing } else { StoppingOldPods::NotIndicated };
        let summary = format!("pod {} is stopping", pod.name());
        return Ok(Some(Diagnosis::progressing(Step::PodTerminating, summary).with_stopping(stopping)));
    }
    Ok(None)
}

/// The Deployment controller stops an old pod as soon as enough pods are available.
fn next_scale_down(Question { rollout, manifest, .. }: Question) -> Option<Diagnosis> {
    let pods = rollout.pods();
    let available = rollout.deployment.counts().available;
    if pods.ready > available {
        return Some(Diagnosis::progressing(Step::BecomingAvailable, "a Ready pod does not count as available yet"));
    }
    let may_stop_one = pods.old > 0 && available > pods.replicas - manifest.pace().unavailable;
    (may_stop_one && !rollout.is_past_deadline())
        .then(|| Diagnosis::progressing(Step::ScalingDown, "the Deployment controller is about to stop an old pod"))
}

/// The old pod for which `Recreate` has yet to make a new one.
fn blocks_recreate(rollout: &Rollout) -> Option<&Pod> {
    if !rollout.deployment.is_recreate() || rollout.pods().new > 0 {
        return None;
    }
    let ended = rollout.ended.first().filter(|_| rollout.has_lasted(rollout.last_progress(), OVERSTAY));
    rollout.terminating.first().or(ended).map(|pod| &**pod)
}

fn unexplained(rollout: &Rollout) -> Diagnosis {
    if !rollout.is_past_deadline() {
        let summary = "nothing that can be seen is in the way, and the progress deadline has not passed";
        return Diagnosis::progressing(Step::Unexplained, summary);
    }
    let ended = rollout.ended.last().map(|pod| {
        let message = pod.status.as_ref().map_or("", |status| text(&status.message));
        format!("pod {} ended: {message}", pod.name())
    });
    Diagnosis::new(Cause::Unknown, "the progress deadline has passed, and nothing that can be seen says why")
        .with_details(ended)
}
