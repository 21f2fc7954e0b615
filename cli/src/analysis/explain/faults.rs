//! What is wrong with a new pod that is not for lack of room.

use anyhow::Result;
use serde_json::Value;

use super::explanation::{Cause, Chance, Code, Help};
use crate::source::{
    object::{condition, created, items, name, number, text, time},
    rollout::{Rollout, is_of, is_ready, node},
    rollouts::Source,
};

/// How long a container may take to become Ready, beyond what its probes allow.
const GRACE: i64 = 60;
/// How long a pod may take from getting a node to running, which includes pulling its images.
const SETTING_UP: i64 = 300;
/// Fewer may be a race between the scheduler and a kubelet.
const REJECTIONS: usize = 5;
/// A kubelet has looked for a pod's Secrets and ConfigMaps by then.
const MOUNTING: i64 = 3;
/// The words of registries and runtimes.
const NO_SUCH_IMAGE: [&str; 5] =
    [": not found", "manifest unknown", "name unknown", "does not exist", "no match for platform"];
const NO_ACCESS: [&str; 3] = ["unauthorized", "denied", "403 forbidden"];

pub struct Fault<'r> {
    pub cause: Cause,
    pub pod: &'r Value,
    /// The container whose log tells more.
    pub container: Option<&'r str>,
    pub fix: &'static str,
}

/// The fault of the first new pod that has one. A pod's network and volumes get `patience` seconds.
pub fn find<'r>(rollout: &'r Rollout, source: &Source, patience: i64) -> Result<Option<Fault<'r>>> {
    let unready = || rollout.new_pods.iter().filter(|pod| !is_ready(pod));
    let mut fault = unready().find_map(of_pod).or_else(|| rejected(rollout));
    if let Some(pull) = fault.as_mut().filter(|it| it.cause.code == Code::ImagePull) {
        tell_why_not_pulled(pull, source)?;
        if rollout.new_pods.iter().any(is_ready) && pull.cause.chance == Chance::None {
            pull.cause.chance = Chance::Slim;
        }
    }
    let mut placed = unready().filter(|pod| node(pod).is_some());
    while let Some(pod) = placed.next().filter(|_| fault.is_none()) {
        fault = overdue(pod, rollout, source, patience)?;
    }
    Ok(fault.or_else(|| unready().find_map(|pod| gated(pod, rollout))).map(|fault| {
        let since = time(&condition(fault.pod, "Ready")["lastTransitionTime"]);
        let since = since.or(created(fault.pod));
        Fault { cause: fault.cause.since(since), ..fault }
    }))
}

/// The message of the latest Event about `pod` with one of `reasons`, unless the pod has got further since.
fn warning(source: &Source, pod: &Value, reasons: &[&str]) -> Result<Option<String>> {
    let is_wanted = |it: &&Value| reasons.contains(&text(&it["reason"]));
    let events = source.events(pod)?;
    let last =
        events.iter().rfind(|it| is_wanted(it) || ["Pulling", "Pulled", "Started"].contains(&text(&it["reason"])));
    Ok(last.filter(is_wanted).map(|it| text(&it["message"]).into()))
}

/// Between tries, an older kubelet gives the registry's answer only in an Event.
fn tell_why_not_pulled(Fault { cause, pod, .. }: &mut Fault, source: &Source) -> Result<()> {
    let chance = |message: &str| {
        let says = |words: &[&str]| words.iter().any(|it| message.to_lowercase().contains(it));
        // That is about the node's own store.
        let is_local = says(&["content digest"]);
        (says(&NO_SUCH_IMAGE) && !is_local).then_some(Chance::None).or(says(&NO_ACCESS).then_some(Chance::Slim))
    };
    if cause.chance == Chance::Open && cause.details.iter().all(|it| it.starts_with("Back-off") && !it.contains(": ")) {
        let events = source.events(pod)?;
        let messages = events.iter().rev().map(|it| text(&it["message"]));
        cause.details.extend(messages.filter(|it| it.starts_with("Failed to pull")).take(1).map(String::from));
    }
    cause.chance = cause.details.iter().find_map(|it| chance(it)).unwrap_or(cause.chance);
    Ok(())
}

pub fn statuses(pod: &Value) -> impl Iterator<Item = &Value> {
    items(&pod["status"]["initContainerStatuses"]).iter().chain(items(&pod["status"]["containerStatuses"]))
}

fn spec<'p>(pod: &'p Value, status: &Value) -> &'p Value {
    let mut containers = items(&pod["spec"]["initContainers"]).iter().chain(items(&pod["spec"]["containers"]));
    containers.find(|it| it["name"] == status["name"]).unwrap_or(&Value::Null)
}

/// What the status of its containers shows.
pub fn of_pod(pod: &Value) -> Option<Fault<'_>> {
    statuses(pod).find_map(|status| of_container(pod, status))
}

fn of_container<'p>(pod: &'p Value, status: &'p Value) -> Option<Fault<'p>> {
    let (container, waiting) = (text(&status["name"]), &status["state"]["waiting"]);
    let (who, reason) = (format!("container {container} of pod {}", name(pod)), text(&waiting["reason"]));
    let message = [text(&waiting["message"]).to_owned()];
    let restarts = number(&status["restartCount"]);
    let ended = &status["state"]["terminated"];
    let is_init = items(&pod["status"]["initContainerStatuses"]).contains(status);
    let keeps_ending = restarts >= 2 && ended.is_object() && !(is_init && ended["exitCode"] == 0);
    match reason {
        "ErrImagePull" | "ImagePullBackOff" | "InvalidImageName" | "ErrImageNeverPull" => {
            let summary = format!("image {} cannot be pulled for {who} ({reason})", text(&spec(pod, status)["image"]));
            let fix = "correct the image's name and tag, or the pod's imagePullSecrets";
            let chance =
                if matches!(reason, "ErrImagePull" | "ImagePullBackOff") { Chance::Open } else { Chance::None };
            let cause = Cause::new(Code::ImagePull, summary).with(message).own(true).chance(chance);
            Some(Fault { cause, pod, container: None, fix })
        }
        "CreateContainerConfigError" | "CreateContainerError" | "RunContainerError" => {
            let cause = Cause::new(Code::BadConfig, format!("{who} cannot be created ({reason})")).with(message);
            let chance = chance_of_config(text(&waiting["message"]));
            let cause = cause.own(chance.is_some()).chance(chance.unwrap_or(Chance::Open));
            Some(Fault { cause, pod, container: None, fix: "create what the pod refers to, or correct its spec" })
        }
        _ if reason == "CrashLoopBackOff" || keeps_ending => {
            let ends = [&status["state"]["terminated"], &status["lastState"]["terminated"]];
            let last = ends.into_iter().find(|it| it.is_object());
            let fix = match last.is_some_and(|it| it["reason"] == "OOMKilled") {
                true => "raise the container's memory limit, or have it use less",
                false => "correct what the container's log shows, or its liveness probe",
            };
            let last = last.map(|it| format!("it last ended with code {} ({})", it["exitCode"], text(&it["reason"])));
            let cause = Cause::new(Code::CrashLoop, format!("{who} keeps crashing (restarts: {restarts})")).with(last);
            let cause = cause.chance(if restarts >= 3 { Chance::Slim } else { Chance::Open });
            Some(Fault { cause, pod, container: Some(container), fix })
        }
        _ => None,
    }
}

/// The scheduler has not counted all that the kubelet does, so each new pod fails as soon as it has a node.
fn rejected(rollout: &Rollout) -> Option<Fault<'_>> {
    let ready = rollout.new_pods.iter().filter(|pod| is_ready(pod));
    let progress = ready.filter_map(|pod| time(&condition(pod, "Ready")["lastTransitionTime"])).max();
    let is_rejected = |pod: &&Value| {
        let (reason, created) = (text(&pod["status"]["reason"]), created(pod));
        (reason.starts_with("OutOf") || reason.ends_with("Error"))
            && (created > progress && !rollout.has_lasted(created, GRACE))
            && rollout.new_set.as_ref().is_some_and(|set| is_of(pod, set))
    };
    let pod = rollout.ended.iter().filter(is_rejected).nth(REJECTIONS - 1)?;
    let summary = format!("node {} keeps rejecting the new pods", node(pod).unwrap_or_default());
    let cause =
        Cause::new(Code::NotStarting, summary).with([text(&pod["status"]["message"]).into()]).helped(Help::Perhaps);
    Some(Fault {
        cause,
        pod,
        container: None,
        fix: "make room for what the message names, or let an old pod stop first",
    })
}

fn gated<'p>(pod: &'p Value, rollout: &Rollout) -> Option<Fault<'p>> {
    let gate = text(&items(&pod["spec"]["schedulingGates"]).first()?["name"]);
    let cause = Cause::new(Code::Gated, format!("scheduling gate {gate} holds pod {}", name(pod)))
        .perhaps_helped(rollout.is_held_back());
    Some(Fault { cause, pod, container: None, fix: "have the gate's controller release the pod, or remove the gate" })
}

/// A pod that has a node and shows no error, but should be Ready by now.
fn overdue<'p>(pod: &'p Value, rollout: &Rollout, source: &Source, patience: i64) -> Result<Option<Fault<'p>>> {
    let unready_since = time(&condition(pod, "Ready")["lastTransitionTime"]);
    let started = |status: &Value| time(&status["state"]["running"]["startedAt"]);
    if pod["status"]["phase"] != "Running" {
        let placed = time(&condition(pod, "PodScheduled")["lastTransitionTime"]);
        let is_late = rollout.has_lasted(placed, patience.min(GRACE));
        let mounts = |volume: &Value| {
            ["secret", "configMap", "projected", "persistentVolumeClaim"].iter().any(|it| volume[it].is_object())
                && !text(&volume["name"]).starts_with("kube-api-access")
        };
        if !(is_late || (items(&pod["spec"]["volumes"]).iter().any(mounts) && rollout.has_lasted(placed, MOUNTING))) {
            return Ok(None);
        }
        let warning = warning(source, pod, &["FailedMount", "FailedAttachVolume", "FailedCreatePodSandBox"])?;
        // No old pod holds a Secret or a ConfigMap that does not exist.
        let chance = warning.as_deref().and_then(chance_of_config);
        let is_own = chance.is_some();
        let is_attached_elsewhere = warning.as_ref().is_some_and(|warning| warning.contains("Multi-Attach"))
            && rollout.terminating.is_empty()
            && rollout.old_pods.iter().any(|old| node(old).is_some_and(|other| Some(other) != node(pod)));
        let is_stuck =
            is_own || is_attached_elsewhere || (is_late && warning.is_some()) || rollout.has_lasted(placed, SETTING_UP);
        let container = statuses(pod).find(|it| started(it).is_some()).map(|it| text(&it["name"]));
        let step = container.map(|it| format!("init container {it} is still running"));
        let summary = format!("pod {} does not start on node {}", name(pod), node(pod).unwrap_or_default());
        let may_be_held =
            container.is_none() && !is_own && warning.as_ref().is_some_and(|it| !it.ends_with("not found"));
        let cause = Cause::new(Code::NotStarting, summary).perhaps_helped(may_be_held).with(warning).with(step);
        let cause = cause.own(is_own).chance(chance.unwrap_or(Chance::Open));
        return Ok(is_stuck.then_some(Fault { cause, pod, container, fix: "correct what the pod's events show" }));
    }
    let Some(status) = statuses(pod).find(|it| it["ready"] != true && started(it).is_some()) else {
        let summary = format!("pod {} is not Ready, though no running container is failing a probe", name(pod));
        let cause = Cause::new(Code::NotReady, summary).with([text(&condition(pod, "Ready")["message"]).into()]);
        let fault = Fault { cause, pod, container: None, fix: "check the pod's readiness gates, and its node" };
        let since = statuses(pod).filter_map(started).max().max(unready_since);
        return Ok(rollout.has_lasted(since, SETTING_UP).then_some(fault));
    };
    let (container, spec) = (text(&status["name"]), spec(pod, status));
    let allowed = allowance(&spec["startupProbe"]) + allowance(&spec["readinessProbe"]) + GRACE;
    if !rollout.has_lasted(started(status).max(unready_since), allowed) {
        return Ok(None);
    }
    let probe = if status["started"] == false { "startup" } else { "readiness" };
    let summary = format!("container {container} of pod {} fails its {probe} probe", name(pod));
    let cause = Cause::new(Code::NotReady, summary).with(warning(source, pod, &["Unhealthy"])?);
    let fix = "correct the probe or what it checks; give a slow starter a startupProbe";
    Ok(Some(Fault { cause, pod, container: Some(container), fix }))
}

/// The resource and the name of an object that a message says does not exist.
pub fn missing(message: &str) -> Option<(&'static str, &str)> {
    ["secrets", "configmaps", "serviceaccounts"].into_iter().find_map(|plural| {
        let (name, rest) = message.split_once(&format!("{} \"", plural.trim_end_matches('s')))?.1.split_once('"')?;
        rest.starts_with(" not found").then_some((plural, name))
    })
}

/// `None` unless the message blames the pod's own spec. A key may come with the same deploy, and nothing shows that.
fn chance_of_config(message: &str) -> Option<Chance> {
    let says = |words: &str| message.contains(words);
    let lacks_key = says("couldn't find key") || says("references non-existent");
    (missing(message).is_some() || says("runAsNonRoot")).then_some(Chance::None).or(lacks_key.then_some(Chance::Slim))
}

/// The seconds after which a probe that keeps failing has failed.
fn allowance(probe: &Value) -> i64 {
    number(&probe["initialDelaySeconds"]) + number(&probe["periodSeconds"]) * number(&probe["failureThreshold"])
}
