//! What the searches for each kind of fault share.

use k8s_openapi::api::core::v1::{ContainerStatus, Pod};

use crate::{
    cause::{Cause, Fault, FaultKind},
    cluster::PodEvent,
    diagnosis::{Diagnosis, Outlook, StoppingOldPods},
    messages::kubelet::SetupError,
    objects::{DeploymentExt, ObjectExt, PodExt, seconds},
    rollout::Rollout,
};

/// How long a pod may take beyond what its own spec allows, before that is worth a look.
pub const GRACE: i64 = 60;
/// A step that shows no error may take this long, or half of the progress deadline if that is longer.
const SLOW_STEP: i64 = 300;

pub fn fault(kind: FaultKind, pod: &Pod, container: Option<&str>, summary: String) -> Diagnosis {
    let fault = Fault { kind, pod: pod.name().into(), container: container.map(String::from) };
    Diagnosis::new(Cause::PodFault(fault), summary).with_since(pod.transition("Ready").or(pod.created()))
}

/// The fault, if `error` blames the pod's own spec.
pub fn fault_of_spec(error: SetupError, pod: &Pod, container: Option<&str>, summary: &str) -> Option<Diagnosis> {
    let (kind, outlook) = match error {
        SetupError::Missing(object) => (FaultKind::MissingConfig(Some(object)), Outlook::Permanent),
        // A key may come with the same deploy, and nothing shows that.
        SetupError::MissingKey => (FaultKind::MissingConfig(None), Outlook::ResolvesSoonOrNever),
        SetupError::RunsAsRoot => (FaultKind::CreateError, Outlook::Permanent),
        SetupError::BadCommand => (FaultKind::StartError, Outlook::Permanent),
        SetupError::MultiAttach | SetupError::NotFound | SetupError::Other => return None,
    };
    Some(fault(kind, pod, container, summary.into()).with_outlook(outlook).with_stopping(StoppingOldPods::CannotHelp))
}

/// Whether an old pod runs on another node than `pod`.
pub fn has_old_pod_elsewhere(rollout: &Rollout, pod: &Pod) -> bool {
    rollout.old_pods.iter().any(|old| old.node().is_some() && old.node() != pod.node())
}

/// Whether the progress deadline ran out on this pod. The report of a missed deadline stays until the next progress, so
/// it says nothing against a pod that got its node only afterwards.
pub fn has_missed_deadline(rollout: &Rollout, pod: &Pod) -> bool {
    let reported = rollout.deployment.condition("Progressing").and_then(|progress| seconds(&progress.last_update_time));
    let began = pod.node().and(pod.transition("PodScheduled")).or(pod.created());
    rollout.is_past_deadline() && reported.is_none_or(|reported| began <= Some(reported))
}

/// Whether a step of `pod` that began at `since`, and shows no error, has taken so long that the rollout is stuck.
pub fn has_taken_too_long(rollout: &Rollout, pod: &Pod, since: Option<i64>) -> bool {
    has_missed_deadline(rollout, pod)
        || rollout.has_lasted(since, SLOW_STEP.max(rollout.deployment.progress_deadline() / 2))
}

/// ` for 3 min`, to end a clause with, or nothing if `since` is not known.
pub fn for_how_long(rollout: &Rollout, since: Option<i64>) -> String {
    since.map(|since| format!(" for {}", crate::duration((rollout.clock.now - since).max(0)))).unwrap_or_default()
}

pub fn running_since(status: &ContainerStatus) -> Option<i64> {
    seconds(&status.state.as_ref()?.running.as_ref()?.started_at)
}

/// The latest informative Event with that reason about a container. One that names no container counts for each.
pub fn latest<'e>(events: &'e [PodEvent], reason: &str, container: &str) -> Option<&'e PodEvent> {
    let is_about_it = |event: &PodEvent| event.container.as_deref().is_none_or(|name| name == container);
    events.iter().rfind(|event| event.reason == reason && event.is_informative() && is_about_it(event))
}

/// The latest Event with one of `reasons`, unless the pod has got further since.
pub fn standing_warning<'e>(events: &'e [PodEvent], reasons: &[&str]) -> Option<&'e str> {
    let is_wanted = |event: &&PodEvent| reasons.contains(&&*event.reason);
    let is_progress = |event: &PodEvent| matches!(&*event.reason, "Pulling" | "Pulled" | "Started");
    events.iter().rfind(|event| is_wanted(event) || is_progress(event)).filter(is_wanted).map(|event| &*event.message)
}
