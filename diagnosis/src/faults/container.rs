//! The faults that a container's status shows.

use anyhow::Result;
use k8s_openapi::api::core::v1::{ContainerStateTerminated, ContainerStatus, Pod};

use super::support::{fault, fault_of_spec, latest};
use crate::{
    cause::{Cause, Ending, Fault, FaultKind},
    diagnosis::{Diagnosis, Outlook, StoppingOldPods},
    messages::{
        kubelet::{Kill, SetupError, Waiting},
        registry::PullError,
    },
    objects::{ObjectExt, PodExt, seconds, text},
    question::Question,
};

/// The exit codes of a process that obeyed a request to stop, or was killed after it.
const STOPPED_ON_REQUEST: [i32; 3] = [0, 137, 143];
/// The exit codes with which a shell says that it could not run or find a command.
const COMMAND_NOT_RUN: [i32; 2] = [126, 127];

fn current_end(status: &ContainerStatus) -> Option<&ContainerStateTerminated> {
    status.state.as_ref()?.terminated.as_ref()
}

fn last_end(status: &ContainerStatus) -> Option<&ContainerStateTerminated> {
    current_end(status).or(status.last_state.as_ref().and_then(|state| state.terminated.as_ref()))
}

fn name(pod: &Pod, container: &str) -> String {
    format!("container {container} of pod {}", pod.name())
}

/// Whether the container is an init container that has done its work.
fn has_completed(pod: &Pod, status: &ContainerStatus) -> bool {
    let is_init = pod.init_statuses().iter().any(|init| init.name == status.name);
    is_init && !pod.is_sidecar(&status.name) && current_end(status).is_some_and(|end| end.exit_code == 0)
}

/// The fault of the first container that has one.
pub fn find(pod: &Pod) -> Option<Diagnosis> {
    pod.statuses().find_map(|status| of_container(pod, status))
}

/// The crash of the container that ended last.
pub fn latest_crash(pod: &Pod) -> Option<Diagnosis> {
    let ended = pod.statuses().filter(|status| !has_completed(pod, status));
    let ended = ended.filter_map(|status| Some((status, seconds(&last_end(status)?.finished_at))));
    let (status, finished) = ended.max_by_key(|(_, finished)| *finished)?;
    let summary = format!("{} was Ready, and then crashed", name(pod, &status.name));
    Some(crash(pod, status, summary).with_since(finished))
}

fn of_container(pod: &Pod, status: &ContainerStatus) -> Option<Diagnosis> {
    let container = Some(&*status.name);
    let who = name(pod, &status.name);
    let waiting = status.state.as_ref().and_then(|state| state.waiting.as_ref());
    let (reason, message) = waiting.map_or(("", ""), |waiting| (text(&waiting.reason), text(&waiting.message)));
    let is_running = status.state.as_ref().is_some_and(|state| state.running.is_some());
    if let Some(end) = last_end(status).filter(|end| text(&end.reason) == "StartError" && !is_running) {
        return Some(start_error(pod, status, "StartError", text(&end.message)));
    }
    let not_pulled = |error| {
        let image = pod.container(&status.name).map_or("", |spec| text(&spec.image));
        let summary = format!("image {image} cannot be pulled for {who} ({reason})");
        let diagnosis = fault(FaultKind::ImagePull(error), pod, container, summary);
        diagnosis.with_details([message]).with_stopping(StoppingOldPods::CannotHelp)
    };
    let keeps_crashing = || crash(pod, status, format!("{who} keeps crashing (restarts: {})", status.restart_count));
    match Waiting::parse(reason) {
        Waiting::PullFailed => Some(not_pulled(PullError::parse(message))),
        Waiting::UnusableImageName => Some(not_pulled(PullError::UnusableName)),
        Waiting::RunFailed => Some(start_error(pod, status, reason, message)),
        Waiting::CreateFailed => {
            let summary = format!("{who} cannot be created ({reason})");
            let diagnosis = fault_of_spec(SetupError::parse(message), pod, container, &summary)
                .unwrap_or_else(|| fault(FaultKind::CreateError, pod, container, summary));
            Some(diagnosis.with_details([message]))
        }
        Waiting::PostStartHookFailed => Some(killed(keeps_crashing(), pod, status, Kill::PostStartHook, Some(message))),
        Waiting::CrashLoopBackOff => Some(keeps_crashing()),
        Waiting::NoError => (status.restart_count >= 2 && current_end(status).is_some() && !has_completed(pod, status))
            .then(keeps_crashing),
    }
}

fn start_error(pod: &Pod, status: &ContainerStatus, reason: &str, message: &str) -> Diagnosis {
    let container = Some(&*status.name);
    let summary = format!("{} cannot be started ({reason})", name(pod, &status.name));
    let diagnosis = fault_of_spec(SetupError::parse(message), pod, container, &summary).unwrap_or_else(|| {
        fault(FaultKind::StartError, pod, container, summary).with_outlook(Outlook::ResolvesSoonOrNever)
    });
    diagnosis.with_details([message])
}

fn crash(pod: &Pod, status: &ContainerStatus, summary: String) -> Diagnosis {
    let end = last_end(status);
    let ending = match end {
        Some(end) if text(&end.reason) == "OOMKilled" => Ending::OutOfMemory,
        Some(end) if COMMAND_NOT_RUN.contains(&end.exit_code) => Ending::CommandNotRun,
        _ => Ending::Exit,
    };
    let outlook = if status.restart_count >= 3 { Outlook::ResolvesSoonOrNever } else { Outlook::MayResolve };
    fault(FaultKind::CrashLoop(ending), pod, Some(&status.name), summary)
        .with_details(end.map(|end| format!("it last ended with code {} ({})", end.exit_code, text(&end.reason))))
        .with_outlook(outlook)
}

/// Only the Events tell a container that its kubelet kills from one that exits. Any other fault is passed through.
pub fn explain_ending(question: Question, pod: &Pod, diagnosis: Diagnosis) -> Result<Diagnosis> {
    let exits = diagnosis.fault().filter(|fault| fault.kind == FaultKind::CrashLoop(Ending::Exit));
    let status = exits.and_then(|fault| pod.statuses().find(|status| Some(&status.name) == fault.container.as_ref()));
    let Some(status) = status else { return Ok(diagnosis) };
    let events = question.cluster.events(pod)?;
    let Some(killing) = latest(&events, "Killing", &status.name) else { return Ok(diagnosis) };
    // A kubelet drops Events once a pod has had many, so the last run's may be missing.
    let fits_last_run = last_end(status).is_none_or(|end| {
        STOPPED_ON_REQUEST.contains(&end.exit_code) || Some(killing.last_seen) >= seconds(&end.started_at)
    });
    let Some(kill) = Kill::parse(&killing.message).filter(|_| fits_last_run) else { return Ok(diagnosis) };
    let reason = if kill == Kill::PostStartHook { "FailedPostStartHook" } else { "Unhealthy" };
    let failure = events.iter().rfind(|event| {
        event.reason == reason && event.container == killing.container && Kill::parse(&event.message) == Some(kill)
    });
    Ok(killed(diagnosis, pod, status, kill, failure.map(|event| &*event.message)))
}

/// Rewords a crash as a kill. The exit code is dropped, as it shows only how the process took the signal.
fn killed(mut crash: Diagnosis, pod: &Pod, status: &ContainerStatus, kill: Kill, failure: Option<&str>) -> Diagnosis {
    if let Cause::PodFault(Fault { kind, .. }) = &mut crash.cause {
        *kind = FaultKind::CrashLoop(Ending::Killed(kill));
    }
    let (who, restarts) = (name(pod, &status.name), status.restart_count);
    crash.summary = format!("the kubelet kills {who}, as its {} fails (restarts: {restarts})", kill.name());
    crash.details.clear();
    crash.with_details(failure)
}
