//! What is wrong with a new pod that is not for lack of room.

mod support;

mod container;
mod images;
mod node;
mod readiness;
mod startup;
mod volumes;

use anyhow::Result;
use k8s_openapi::api::core::v1::Pod;

use crate::{
    cause::{Fault, FaultKind},
    diagnosis::Diagnosis,
    objects::{ObjectExt, PodExt, items},
    question::Question,
    rollout::Rollout,
};
pub use readiness::probe_allowance;
pub use startup::starting;
pub use support::has_old_pod_elsewhere;
pub use volumes::provisioning;

/// The fault of the first new pod that has one. A pod that is only slow to become Ready comes last.
pub fn find(question: Question) -> Result<Option<Diagnosis>> {
    let rollout = question.rollout;
    for pod in rollout.unready() {
        let Some(diagnosis) = container::find(pod) else { continue };
        let diagnosis = container::explain_ending(question, pod, diagnosis)?;
        if let Some(diagnosis) = images::explain_pull(question, pod, diagnosis)? {
            return Ok(Some(diagnosis));
        }
    }
    if let Some(diagnosis) = node::rejected(rollout) {
        return Ok(Some(diagnosis));
    }
    if let Some(diagnosis) = node::down(question)? {
        return Ok(Some(diagnosis));
    }
    let mut slow = None;
    for pod in rollout.unready().filter(|pod| pod.node().is_some()) {
        let overdue = match pod.phase() {
            "Running" => readiness::overdue(question, pod)?,
            _ => startup::overdue(question, pod)?,
        };
        match overdue {
            Some(diagnosis) if diagnosis.is_stuck() => return Ok(Some(diagnosis)),
            other => slow = slow.or(other),
        }
    }
    Ok(slow.or_else(|| rollout.unready().find_map(|pod| gated(rollout, pod))))
}

/// The fault that the statuses of a pod's containers show, without a look at its Events.
pub fn container_fault(pod: &Pod) -> Option<Fault> {
    container::find(pod)?.fault().cloned()
}

/// Diagnoses the latest crash in `pod`, even if the container runs again and the rollout counts as finished. It is for
/// a caller that has watched the pod be Ready and then crash, which the objects alone do not show.
pub fn diagnose_crash(question: Question, pod: &Pod) -> Result<Option<Diagnosis>> {
    container::latest_crash(pod).map(|diagnosis| container::explain_ending(question, pod, diagnosis)).transpose()
}

fn gated(rollout: &Rollout, pod: &Pod) -> Option<Diagnosis> {
    let gate = items(&pod.pod_spec()?.scheduling_gates).first()?;
    let summary = format!("scheduling gate {} holds pod {}", gate.name, pod.name());
    Some(support::fault(FaultKind::Gated, pod, None, summary).may_help_if_held_back(rollout))
}
