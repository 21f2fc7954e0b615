//! Pulls that fail, and pulls that run.

use anyhow::Result;
use k8s_openapi::api::core::v1::Pod;

use super::support::latest;
use crate::{
    cause::{Cause, Fault, FaultKind},
    cluster::PodEvent,
    diagnosis::{Diagnosis, Outlook},
    messages::registry::PullError,
    objects::PodExt,
    question::Question,
};

/// A try that has run for this long has got past whatever made the last one fail.
const UNDER_WAY: i64 = 10;

/// When the pull began that is running for a container, if one is. The container's status does not show that.
pub fn pulling_since(events: &[PodEvent], container: &str) -> Option<i64> {
    let last_seen = |reason: &str| latest(events, reason, container).map(|event| event.last_seen);
    let ended = ["Pulled", "Failed", "BackOff"].into_iter().filter_map(last_seen).max();
    last_seen("Pulling").filter(|began| Some(*began) > ended)
}

/// Completes a failed pull from the pod's Events, and passes any other fault through. `None` if a later pull is well
/// under way, so that the failure is past.
pub fn explain_pull(question: Question, pod: &Pod, mut diagnosis: Diagnosis) -> Result<Option<Diagnosis>> {
    let rollout = question.rollout;
    let Cause::PodFault(Fault { kind, container: Some(container), .. }) = &mut diagnosis.cause else {
        return Ok(Some(diagnosis));
    };
    let FaultKind::ImagePull(mut error) = *kind else { return Ok(Some(diagnosis)) };
    let events = question.cluster.events(pod)?;
    if let Some(failure) = latest(&events, "Failed", container).filter(|_| error == PullError::Unstated) {
        error = PullError::parse(&failure.message);
        diagnosis.details.push(failure.message.clone());
    }
    let is_final = matches!(error, PullError::NotFound | PullError::WrongPlatform | PullError::UnusableName);
    if let began @ Some(_) = pulling_since(&events, container) {
        *kind = FaultKind::PullRetrying;
        // After a final answer, it is likelier that the kubelet has dropped the Event of one more failure.
        return Ok((is_final || !rollout.has_lasted(began, UNDER_WAY)).then_some(diagnosis));
    }
    *kind = FaultKind::ImagePull(error);
    let works_elsewhere = rollout.new_pods.iter().any(|pod| pod.is_ready());
    if is_final && !works_elsewhere {
        diagnosis.outlook = Outlook::Permanent;
    } else if is_final || error == PullError::Denied {
        diagnosis.outlook = Outlook::ResolvesSoonOrNever;
    }
    if let Some(node) = pod.node().filter(|_| error == PullError::WrongPlatform) {
        let platform = question.cluster.node(node)?.and_then(|state| state.os.zip(state.architecture));
        let platform = platform.map(|(os, architecture)| format!(", which is {os}/{architecture}")).unwrap_or_default();
        diagnosis.details.insert(0, format!("the image was not built for node {node}{platform}"));
    }
    Ok(Some(diagnosis))
}
