//! Pods that have a node and do not run yet.

use anyhow::Result;
use k8s_openapi::api::core::v1::{ContainerStatus, Pod, Volume};

use super::{
    images::pulling_since,
    support::{
        GRACE, fault, fault_of_spec, for_how_long, has_missed_deadline, has_old_pod_elsewhere, has_taken_too_long,
        latest, running_since, standing_warning,
    },
};
use crate::{
    cause::{FaultKind, Step},
    cluster::PodEvent,
    diagnosis::{Diagnosis, StoppingOldPods},
    messages::kubelet::SetupError,
    objects::{ObjectExt, PodExt, text},
    question::Question,
    rollout::Rollout,
};

/// A kubelet has looked for a pod's Secrets and ConfigMaps by then.
const MOUNTING: i64 = 3;
/// A pod that has had a node for less than this is simply starting, and its Events are not read to say more.
const BRIEF: i64 = 5;

/// What a kubelet is busy with, for one container of a pod.
struct Activity<'p> {
    task: Task,
    container: &'p str,
    since: Option<i64>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Task {
    Pull,
    InitContainer,
    /// A sidecar runs, and its startup probe has not passed.
    SidecarStartup,
    PostStartHook,
}

impl<'p> Activity<'p> {
    /// A kubelet starts containers in order, so it is busy with the first that has not started or completed.
    fn of(pod: &'p Pod, events: &[PodEvent]) -> Option<Self> {
        let is_done = |status: &&ContainerStatus| match pod.is_sidecar(&status.name) {
            true => status.started == Some(true),
            false => status.state.as_ref().is_some_and(|state| state.terminated.is_some()),
        };
        let Some(init) = pod.init_statuses().iter().find(|status| !is_done(status)) else {
            return pod.main_statuses().iter().rev().find_map(|status| Self::of_waiting(pod, status, events));
        };
        let Some(since) = running_since(init) else {
            // While a kubelet is busy with one container, it updates no status, so it may be ahead of them.
            let statuses = Vec::from_iter(pod.statuses().filter(|status| !is_done(status)));
            return statuses.into_iter().rev().find_map(|status| Self::of_waiting(pod, status, events));
        };
        let task = if pod.is_sidecar(&init.name) { Task::SidecarStartup } else { Task::InitContainer };
        let later = pod.statuses().skip_while(|status| status.name != init.name).skip(1);
        let ahead = later.filter_map(|status| Self::of_waiting(pod, status, events)).last();
        ahead.or(Some(Self { task, container: &init.name, since: Some(since) }))
    }

    /// What the Events show of a container whose status says only that it waits.
    fn of_waiting(pod: &Pod, status: &'p ContainerStatus, events: &[PodEvent]) -> Option<Self> {
        let container = &*status.name;
        status.state.as_ref()?.waiting.as_ref()?;
        if let since @ Some(_) = pulling_since(events, container) {
            return Some(Self { task: Task::Pull, container, since });
        }
        pod.container(container)?.lifecycle.as_ref()?.post_start.as_ref()?;
        let started = latest(events, "Started", container)?;
        Some(Self { task: Task::PostStartHook, container, since: Some(started.last_seen) })
    }

    fn words(&self, rollout: &Rollout, pod: &Pod) -> String {
        let (container, name, how_long) = (self.container, pod.name(), for_how_long(rollout, self.since));
        match self.task {
            Task::Pull => {
                let image = pod.container(container).map_or("", |spec| text(&spec.image));
                format!("pod {name} has been pulling image {image}{how_long}")
            }
            Task::InitContainer => format!("init container {container} of pod {name} has been running{how_long}"),
            Task::SidecarStartup => format!("sidecar {container} of pod {name} has been starting{how_long}"),
            Task::PostStartHook => {
                format!("the postStart hook of container {container} of pod {name} has been running{how_long}")
            }
        }
    }
}

fn refers_to_an_object(volume: &Volume) -> bool {
    let is_token = volume.name.starts_with("kube-api-access");
    let has_config = volume.secret.is_some() || volume.config_map.is_some() || volume.projected.is_some();
    !is_token && (has_config || volume.persistent_volume_claim.is_some())
}

/// Says what a pod that has a node and no fault is doing, and for how long.
pub fn starting(question: Question, pod: &Pod) -> Result<Diagnosis> {
    let rollout = question.rollout;
    let placed = pod.transition("PodScheduled").max(pod.transition("Ready"));
    if !rollout.has_lasted(placed, BRIEF) {
        return Ok(Diagnosis::progressing(Step::PodStarting, format!("pod {} is starting", pod.name())));
    }
    let activity = if pod.phase() == "Running" { None } else { Activity::of(pod, &question.cluster.events(pod)?) };
    let summary = match activity {
        Some(activity) => activity.words(rollout, pod),
        None => format!("pod {} has been starting{}", pod.name(), for_how_long(rollout, placed)),
    };
    Ok(Diagnosis::progressing(Step::PodStarting, summary))
}

/// `None` while the pod shows no error and may yet run.
pub fn overdue(question: Question, pod: &Pod) -> Result<Option<Diagnosis>> {
    let rollout = question.rollout;
    let placed = pod.transition("PodScheduled");
    let is_late =
        rollout.has_lasted(placed, question.settings.patience().min(GRACE)) || has_missed_deadline(rollout, pod);
    if !(is_late || (pod.volumes().iter().any(refers_to_an_object) && rollout.has_lasted(placed, MOUNTING))) {
        return Ok(None);
    }
    let events = question.cluster.events(pod)?;
    let summary = format!("pod {} does not start on node {}", pod.name(), pod.node().unwrap_or_default());
    if let Some(activity) = Activity::of(pod, &events) {
        // An image may be as large as a model, so only the deadline limits a pull.
        let (kind, is_stuck) = match activity.task {
            Task::Pull => (FaultKind::SlowPull, has_missed_deadline(rollout, pod)),
            _ => (FaultKind::NotStarting, has_taken_too_long(rollout, pod, activity.since)),
        };
        return Ok(is_stuck.then(|| fault(kind, pod, Some(activity.container), activity.words(rollout, pod))));
    }
    let Some(message) = standing_warning(&events, &["FailedMount", "FailedAttachVolume", "FailedCreatePodSandBox"])
    else {
        let last_step = events.iter().map(|event| event.last_seen).max().max(placed);
        return Ok(
            has_taken_too_long(rollout, pod, last_step).then(|| fault(FaultKind::NotStarting, pod, None, summary))
        );
    };
    let error = SetupError::parse(message);
    if let Some(diagnosis) = fault_of_spec(error.clone(), pod, None, &summary) {
        return Ok(Some(diagnosis.with_details([message])));
    }
    let is_multi_attach = error == SetupError::MultiAttach;
    let is_held_by_old_pod = is_multi_attach && rollout.terminating.is_empty() && has_old_pod_elsewhere(rollout, pod);
    let kind = if is_multi_attach { FaultKind::MultiAttach } else { FaultKind::NotStarting };
    let stopping = if error == SetupError::NotFound { StoppingOldPods::NotIndicated } else { StoppingOldPods::MayHelp };
    Ok((is_late || is_held_by_old_pod)
        .then(|| fault(kind, pod, None, summary).with_stopping(stopping).with_details([message])))
}
