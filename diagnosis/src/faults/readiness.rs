//! Pods that run and show no error, but are not Ready.

use anyhow::Result;
use k8s_openapi::api::core::v1::{Container, Pod, Probe};

use super::support::{
    GRACE, fault, for_how_long, has_missed_deadline, has_taken_too_long, running_since, standing_warning,
};
use crate::{
    cause::{Cause, FaultKind},
    diagnosis::Diagnosis,
    objects::{ObjectExt, PodExt, count, items, text},
    question::Question,
};

/// The most seconds that the startup and readiness probes of one of the pod's containers allow it to take.
pub fn probe_allowance(pod: &Pod) -> i64 {
    let specs = pod.pod_spec().into_iter();
    specs.flat_map(|spec| items(&spec.init_containers).iter().chain(&spec.containers)).map(allowance).max().unwrap_or(0)
}

/// The seconds after which a container's startup and readiness probes have both failed, if they keep failing.
fn allowance(container: &Container) -> i64 {
    let of_probe = |probe: &Probe| {
        count(probe.initial_delay_seconds) + count(probe.period_seconds) * count(probe.failure_threshold)
    };
    container.startup_probe.iter().chain(&container.readiness_probe).map(of_probe).fold(0, i64::saturating_add)
}

/// `None` while the pod is within what its probes allow.
pub fn overdue(question: Question, pod: &Pod) -> Result<Option<Diagnosis>> {
    let rollout = question.rollout;
    let unready_since = pod.transition("Ready");
    let Some(status) = pod.statuses().find(|status| !status.ready && running_since(status).is_some()) else {
        let since = pod.statuses().filter_map(running_since).max().max(unready_since);
        let summary = format!("pod {} is not Ready, though no running container is failing a probe", pod.name());
        let message = pod.condition("Ready").map(|condition| text(&condition.message));
        let diagnosis = fault(FaultKind::PodUnready, pod, None, summary).with_details(message);
        return Ok(has_taken_too_long(rollout, pod, since).then_some(diagnosis));
    };
    let started = running_since(status);
    let allowed = pod.container(&status.name).map_or(0, allowance).saturating_add(GRACE);
    let kind = if rollout.has_lasted(started.max(unready_since), allowed) {
        FaultKind::Unready
    } else if has_missed_deadline(rollout, pod) {
        FaultKind::UnreadyAtDeadline
    } else {
        return Ok(None);
    };
    let probe = if status.started == Some(false) { "startup" } else { "readiness" };
    let who = format!("container {} of pod {}", status.name, pod.name());
    let events = question.cluster.events(pod)?;
    let mut diagnosis = fault(kind, pod, Some(&status.name), format!("{who} fails its {probe} probe"))
        .with_details(standing_warning(&events, &["Unhealthy"]));
    // A readiness probe sets no limit to a start, so a program that has never been Ready may still be loading.
    let has_been_ready = unready_since > started;
    if let Some(fault) = diagnosis.fault().filter(|_| !has_been_ready && !has_taken_too_long(rollout, pod, started)) {
        diagnosis.cause = Cause::SlowStart(fault.clone());
        diagnosis.summary =
            format!("{who} has been starting{}, and has yet to pass its {probe} probe", for_how_long(rollout, started));
    }
    Ok(Some(diagnosis))
}
