//! What is wrong with a new pod that is not for lack of room.

use anyhow::Result;
use k8s_openapi::api::core::v1::{ContainerStatus, Pod, Probe, Volume};

use crate::{
    cause::{Cause, Ending, Fault, FaultKind},
    cluster::PodEvent,
    diagnosis::{Diagnosis, Outlook, StoppingOldPods},
    messages::{kubelet::SetupError, registry::PullError},
    objects::{ObjectExt, PodExt, count, items, seconds, text},
    question::Question,
    rollout::Rollout,
};

/// How long a container may take to become Ready, beyond what its probes allow.
const GRACE: i64 = 60;
/// How long a pod may take from getting a node to running, which includes pulling its images.
const SETTING_UP: i64 = 300;
/// Fewer rejections than this may be a race between the scheduler and a kubelet.
const REJECTIONS: usize = 5;
/// A kubelet has looked for a pod's Secrets and ConfigMaps by then.
const MOUNTING: i64 = 3;

fn fault(kind: FaultKind, pod: &Pod, container: Option<&str>, summary: String) -> Diagnosis {
    let fault = Fault { kind, pod: pod.name().into(), container: container.map(String::from) };
    Diagnosis::new(Cause::PodFault(fault), summary).with_since(pod.transition("Ready").or(pod.created()))
}

/// The fault of the first new pod that has one.
pub fn find(question: Question) -> Result<Option<Diagnosis>> {
    let rollout = question.rollout;
    for pod in rollout.unready() {
        if let Some(diagnosis) = of_containers(pod) {
            return explain_pull(question, pod, diagnosis).map(Some);
        }
    }
    if let Some(diagnosis) = rejected(rollout) {
        return Ok(Some(diagnosis));
    }
    for pod in rollout.unready().filter(|pod| pod.node().is_some()) {
        let overdue = if pod.phase() == "Running" { unready(question, pod)? } else { not_starting(question, pod)? };
        if overdue.is_some() {
            return Ok(overdue);
        }
    }
    Ok(rollout.unready().find_map(|pod| gated(rollout, pod)))
}

/// The fault that the statuses of a pod's containers show, without a look at its Events.
pub fn container_fault(pod: &Pod) -> Option<Fault> {
    of_containers(pod)?.fault().cloned()
}

/// Whether an old pod runs on another node than `pod`.
pub fn has_old_pod_elsewhere(rollout: &Rollout, pod: &Pod) -> bool {
    rollout.old_pods.iter().any(|old| old.node().is_some() && old.node() != pod.node())
}

fn of_containers(pod: &Pod) -> Option<Diagnosis> {
    pod.statuses().find_map(|status| of_container(pod, status))
}

fn of_container(pod: &Pod, status: &ContainerStatus) -> Option<Diagnosis> {
    let container = Some(&*status.name);
    let who = format!("container {} of pod {}", status.name, pod.name());
    let waiting = status.state.as_ref().and_then(|state| state.waiting.as_ref());
    let (reason, message) = waiting.map_or(("", ""), |waiting| (text(&waiting.reason), text(&waiting.message)));
    let ended = status.state.as_ref().and_then(|state| state.terminated.as_ref());
    let last_end = ended.or(status.last_state.as_ref().and_then(|state| state.terminated.as_ref()));
    let is_init = pod.init_statuses().iter().any(|init| init.name == status.name);
    let keeps_ending = status.restart_count >= 2 && ended.is_some_and(|end| !(is_init && end.exit_code == 0));
    let is_running = status.state.as_ref().is_some_and(|state| state.running.is_some());

    if let Some(end) = last_end.filter(|end| text(&end.reason) == "StartError" && !is_running) {
        let diagnosis = fault(FaultKind::StartError, pod, container, format!("{who} cannot be started (StartError)"));
        return Some(diagnosis.with_details([text(&end.message)]));
    }
    match reason {
        "ErrImagePull" | "ImagePullBackOff" | "InvalidImageName" | "ErrImageNeverPull" => {
            let image = pod.container(&status.name).map_or("", |spec| text(&spec.image));
            let is_pulled = matches!(reason, "ErrImagePull" | "ImagePullBackOff");
            let error = if is_pulled { PullError::parse(message) } else { PullError::NotFound };
            let summary = format!("image {image} cannot be pulled for {who} ({reason})");
            let diagnosis = fault(FaultKind::ImagePull(error), pod, container, summary);
            Some(diagnosis.with_details([message]).with_stopping(StoppingOldPods::CannotHelp))
        }
        "CreateContainerConfigError" | "CreateContainerError" | "RunContainerError" => {
            let summary = format!("{who} cannot be created ({reason})");
            let diagnosis = of_spec(SetupError::parse(message), pod, container, &summary)
                .unwrap_or_else(|| fault(FaultKind::CreateError, pod, container, summary));
            Some(diagnosis.with_details([message]))
        }
        _ if reason == "CrashLoopBackOff" || keeps_ending => {
            let is_out_of_memory = last_end.is_some_and(|end| text(&end.reason) == "OOMKilled");
            let ending = if is_out_of_memory { Ending::OutOfMemory } else { Ending::Exit };
            let summary = format!("{who} keeps crashing (restarts: {})", status.restart_count);
            let detail =
                last_end.map(|end| format!("it last ended with code {} ({})", end.exit_code, text(&end.reason)));
            let outlook = if status.restart_count >= 3 { Outlook::ResolvesSoonOrNever } else { Outlook::MayResolve };
            Some(
                fault(FaultKind::CrashLoop(ending), pod, container, summary).with_details(detail).with_outlook(outlook),
            )
        }
        _ => None,
    }
}

/// The fault, if the error blames the pod's own spec.
fn of_spec(error: SetupError, pod: &Pod, container: Option<&str>, summary: &str) -> Option<Diagnosis> {
    let (kind, outlook) = match error {
        SetupError::Missing(object) => (FaultKind::MissingConfig(Some(object)), Outlook::Permanent),
        // A key may come with the same deploy, and nothing shows that.
        SetupError::MissingKey => (FaultKind::MissingConfig(None), Outlook::ResolvesSoonOrNever),
        SetupError::RunsAsRoot => (FaultKind::CreateError, Outlook::Permanent),
        SetupError::MultiAttach | SetupError::NotFound | SetupError::Other => return None,
    };
    Some(fault(kind, pod, container, summary.into()).with_outlook(outlook).with_stopping(StoppingOldPods::CannotHelp))
}

/// Completes a failed pull from the pod's Events, and passes any other fault through.
fn explain_pull(question: Question, pod: &Pod, mut diagnosis: Diagnosis) -> Result<Diagnosis> {
    let Cause::PodFault(Fault { kind, container, .. }) = &mut diagnosis.cause else { return Ok(diagnosis) };
    let FaultKind::ImagePull(mut error) = *kind else { return Ok(diagnosis) };
    let mut events = question.cluster.events(pod)?;
    events.retain(|event| event.is_informative() && (event.container.is_none() || event.container == *container));
    let latest = |reason: &str| events.iter().rfind(|event| event.reason == reason);
    if let Some(failure) = latest("Failed").filter(|_| error == PullError::Unstated) {
        error = PullError::parse(&failure.message);
        diagnosis.details.push(failure.message.clone());
    }
    let last_seen = |reason: &str| latest(reason).map(|event| event.last_seen);
    if last_seen("Pulling") > last_seen("Failed").max(last_seen("BackOff")) {
        *kind = FaultKind::PullRetrying;
        return Ok(diagnosis);
    }
    *kind = FaultKind::ImagePull(error);
    let has_been_pulled = question.rollout.new_pods.iter().any(|pod| pod.is_ready());
    Ok(diagnosis.with_outlook(match error {
        PullError::NotFound | PullError::WrongPlatform if !has_been_pulled => Outlook::Permanent,
        PullError::NotFound | PullError::WrongPlatform | PullError::Denied => Outlook::ResolvesSoonOrNever,
        PullError::Unstated | PullError::Other => Outlook::MayResolve,
    }))
}

/// The latest Event about `pod` with one of `reasons`, unless the pod has got further since.
fn standing_warning(question: Question, pod: &Pod, reasons: &[&str]) -> Result<Option<PodEvent>> {
    let is_wanted = |event: &PodEvent| reasons.contains(&&*event.reason);
    let is_progress = |event: &PodEvent| matches!(&*event.reason, "Pulling" | "Pulled" | "Started");
    let events = question.cluster.events(pod)?;
    Ok(events.into_iter().rfind(|event| is_wanted(event) || is_progress(event)).filter(is_wanted))
}

/// The scheduler has not counted all that the kubelet does, so each new pod fails as soon as it has a node.
fn rejected(rollout: &Rollout) -> Option<Diagnosis> {
    let new_set = rollout.new_set.as_ref()?;
    let progress = rollout.new_pods.iter().filter(|pod| pod.is_ready()).filter_map(|pod| pod.transition("Ready")).max();
    let is_rejected = |pod: &Pod| {
        let reason = pod.status.as_ref().map_or("", |status| text(&status.reason));
        let is_recent = pod.created() > progress && !rollout.has_lasted(pod.created(), GRACE);
        (reason.starts_with("OutOf") || reason.ends_with("Error")) && is_recent && pod.is_of(new_set)
    };
    let pod = rollout.ended.iter().filter(|pod| is_rejected(pod)).nth(REJECTIONS - 1)?;
    let summary = format!("node {} keeps rejecting the new pods", pod.node().unwrap_or_default());
    let message = pod.status.as_ref().map(|status| text(&status.message));
    Some(fault(FaultKind::Rejected, pod, None, summary).with_details(message).with_stopping(StoppingOldPods::MayHelp))
}

fn gated(rollout: &Rollout, pod: &Pod) -> Option<Diagnosis> {
    let gate = items(&pod.pod_spec()?.scheduling_gates).first()?;
    let summary = format!("scheduling gate {} holds pod {}", gate.name, pod.name());
    Some(fault(FaultKind::Gated, pod, None, summary).may_help_if_held_back(rollout))
}

fn running_since(status: &ContainerStatus) -> Option<i64> {
    seconds(&status.state.as_ref()?.running.as_ref()?.started_at)
}

fn refers_to_an_object(volume: &Volume) -> bool {
    let is_token = volume.name.starts_with("kube-api-access");
    let has_config = volume.secret.is_some() || volume.config_map.is_some() || volume.projected.is_some();
    !is_token && (has_config || volume.persistent_volume_claim.is_some())
}

/// A pod that has a node and shows no error, but should run by now.
fn not_starting(question: Question, pod: &Pod) -> Result<Option<Diagnosis>> {
    let rollout = question.rollout;
    let placed = pod.transition("PodScheduled");
    let is_late = rollout.has_lasted(placed, question.settings.patience().min(GRACE));
    if !(is_late || (pod.volumes().iter().any(refers_to_an_object) && rollout.has_lasted(placed, MOUNTING))) {
        return Ok(None);
    }
    let warning = standing_warning(question, pod, &["FailedMount", "FailedAttachVolume", "FailedCreatePodSandBox"])?;
    let message = warning.map(|event| event.message);
    let error = message.as_deref().map(SetupError::parse);
    let summary = format!("pod {} does not start on node {}", pod.name(), pod.node().unwrap_or_default());
    if let Some(diagnosis) = error.clone().and_then(|error| of_spec(error, pod, None, &summary)) {
        return Ok(Some(diagnosis.with_details(message)));
    }
    let is_multi_attach = error == Some(SetupError::MultiAttach);
    let is_held_by_old_pod = is_multi_attach && rollout.terminating.is_empty() && has_old_pod_elsewhere(rollout, pod);
    if !(is_held_by_old_pod || (is_late && error.is_some()) || rollout.has_lasted(placed, SETTING_UP)) {
        return Ok(None);
    }
    let container = pod.statuses().find(|status| running_since(status).is_some()).map(|status| &*status.name);
    let step = container.map(|name| format!("init container {name} is still running"));
    let may_be_held = container.is_none() && error.is_some_and(|error| error != SetupError::NotFound);
    let stopping = if may_be_held { StoppingOldPods::MayHelp } else { StoppingOldPods::NotIndicated };
    let kind = if is_multi_attach { FaultKind::MultiAttach } else { FaultKind::NotStarting };
    Ok(Some(fault(kind, pod, container, summary).with_stopping(stopping).with_details(message).with_details(step)))
}

/// A pod that runs and shows no error, but should be Ready by now.
fn unready(question: Question, pod: &Pod) -> Result<Option<Diagnosis>> {
    let rollout = question.rollout;
    let unready_since = pod.transition("Ready");
    let Some(status) = pod.statuses().find(|status| !status.ready && running_since(status).is_some()) else {
        let since = pod.statuses().filter_map(running_since).max().max(unready_since);
        let summary = format!("pod {} is not Ready, though no running container is failing a probe", pod.name());
        let message = pod.condition("Ready").map(|condition| text(&condition.message));
        let diagnosis = fault(FaultKind::PodUnready, pod, None, summary).with_details(message);
        return Ok(rollout.has_lasted(since, SETTING_UP).then_some(diagnosis));
    };
    let spec = pod.container(&status.name);
    let allowed = spec.map_or(0, |spec| allowance(&spec.startup_probe) + allowance(&spec.readiness_probe));
    if !rollout.has_lasted(running_since(status).max(unready_since), allowed + GRACE) {
        return Ok(None);
    }
    let probe = if status.started == Some(false) { "startup" } else { "readiness" };
    let summary = format!("container {} of pod {} fails its {probe} probe", status.name, pod.name());
    let warning = standing_warning(question, pod, &["Unhealthy"])?.map(|event| event.message);
    Ok(Some(fault(FaultKind::Unready, pod, Some(&status.name), summary).with_details(warning)))
}

/// The most seconds that the startup and readiness probes of one of the pod's containers allow it to take.
pub fn probe_allowance(pod: &Pod) -> i64 {
    let containers =
        pod.pod_spec().into_iter().flat_map(|spec| items(&spec.init_containers).iter().chain(&spec.containers));
    containers
        .map(|container| allowance(&container.startup_probe) + allowance(&container.readiness_probe))
        .max()
        .unwrap_or(0)
}

/// The seconds after which a probe that keeps failing has failed.
fn allowance(probe: &Option<Probe>) -> i64 {
    probe.as_ref().map_or(0, |probe| {
        count(probe.initial_delay_seconds) + count(probe.period_seconds) * count(probe.failure_threshold)
    })
}
