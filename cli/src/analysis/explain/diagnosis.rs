//! Whether a rollout is stuck, and on what. A fault of the new pods comes before a lack of room, for then stopping
//! old pods would gain nothing.

use anyhow::{Result, anyhow};
use k8s_openapi::jiff::Timestamp;
use rollout_guard_core::{Manifest, Pace};
use serde_json::Value;

use super::{
    explanation::{Advice, Cause, Chance, Code, Explanation, Help, State},
    faults::{self, Fault},
    managers::Managers,
    room,
};
use crate::{
    shell::word,
    source::{
        connection::Connection,
        object::{condition, items, name, namespace, text, time},
        policy::Policy,
        rollout::{Rollout, is_finished, is_observed, node},
        rollouts::Source,
    },
};

/// How long a pod may outlast its grace period.
const OVERSTAY: i64 = 60;
/// Words of the API server's own refusals that no other pod has a part in.
const REFUSED_FOR_ITSELF: [&str; 8] = [
    "violates PodSecurity",
    "looking up service account",
    "no PriorityClass",
    "RuntimeClass",
    " usage per ",
    "limit to request ratio",
    "must specify",
    " is invalid",
];

const CHANGE_IT: &str = "change the template to what that rule allows, or ask the rule's administrator";

/// All that is known of one rollout.
pub struct Case<'c> {
    pub rollout: &'c Rollout,
    pub manifest: &'c Manifest<'c>,
    pub pace: Pace,
    pub managers: Managers<'c>,
    pub source: &'c Source,
    pub policy: &'c Policy,
    pub connection: &'c Connection,
    /// As in [`rollout_guard_core::Underway`].
    pub yielding: &'c [(String, String)],
}

/// What any rollout is explained with.
#[derive(Clone, Copy)]
pub struct Context<'c> {
    pub source: &'c Source,
    pub policy: &'c Policy,
    pub connection: &'c Connection,
}

#[derive(Clone, Copy)]
pub enum Want<'w> {
    /// No more is read than that takes. With [`Case::yielding`].
    Cause(&'w [(String, String)]),
    WayOut,
}

pub type Diagnosis = (Cause, Advice);

pub fn explain(rollout: &Rollout, Context { source, policy, connection }: Context, want: Want) -> Result<Explanation> {
    let deployment = &rollout.deployment;
    let (json, namespace, name) = (deployment.to_string(), namespace(deployment), name(deployment));
    let manifest = &Manifest::read(&json, namespace).map_err(|bad| anyhow!("{namespace}/{name}: {bad}"))?;
    let (pace, mut managers, is_over) = (manifest.pace(), Managers::of(deployment), is_finished(deployment));
    let (yielding, advises) = if let Want::Cause(yielding) = want { (yielding, false) } else { (&[][..], !is_over) };
    if advises {
        managers.look_up(source)?;
    }
    let case = Case { rollout, manifest, pace, managers, source, policy, connection, yielding };
    let (mut cause, mut advice) = (!is_over).then(|| case.diagnose()).transpose()?.unzip();
    if let Some((cause, advice)) = cause.as_ref().zip(advice.as_mut()).filter(|(_, it)| advises && it.goes_back) {
        case.go_back(cause, advice)?;
    }
    if let Some((cause, advice)) = cause.as_mut().zip(advice.as_mut()) {
        case.spare_own_webhook(cause, advice)?;
    }
    let state = match &cause {
        None => State::Finished,
        Some(Cause { code: Code::Waiting, .. }) => State::Progressing,
        Some(_) => State::Stuck,
    };
    let since = cause.as_ref().and_then(|it| it.since).or(rollout.last_progress());
    Ok(Explanation {
        namespace: namespace.into(),
        name: name.into(),
        state,
        since: since.and_then(|it| Timestamp::from_second(it).ok()).map(|it| it.to_string()),
        seconds: since.map(|it| (rollout.clock.now - it).max(0)),
        pods: rollout.pods(),
        cause,
        advice: advice.unwrap_or_default(),
        managed_by: case.managers.names(),
        policy: manifest.changes(),
        strategy: manifest.strategy(),
    })
}

pub fn waiting(what: impl Into<String>) -> Diagnosis {
    (Cause::new(Code::Waiting, what), Advice::default())
}

impl Case<'_> {
    fn diagnose(&self) -> Result<Diagnosis> {
        let (rollout, deployment) = (self.rollout, &self.rollout.deployment);
        let progress = condition(deployment, "Progressing");
        // The controller does not mark that change as seen.
        if progress["reason"] == "ReplicaSetCreateError" && rollout.new_set.is_none() {
            return Ok(self.refused("ReplicaSet", progress));
        } else if !is_observed(deployment) {
            return Ok(waiting("the controller has not seen the latest change yet"));
        }
        let is_paused = deployment["spec"]["paused"] == true;
        if let Some(fault) = faults::find(rollout, self.source, self.policy.settings.patience())? {
            return self.of_fault(fault, is_paused);
        }
        if is_paused && rollout.pods().old > 0 {
            let cause = Cause::new(Code::Paused, "the Deployment is paused").since(time(&progress["lastUpdateTime"]));
            return Ok((cause.chance(Chance::Slim), Advice { way_out: Some(self.resume()), ..Advice::default() }));
        }
        let is_over_quota = text(&rollout.refusal()["message"]).contains("exceeded quota");
        if !rollout.refusal().is_null() && !is_over_quota {
            return Ok(self.refused("pods", rollout.refusal()));
        }
        if let Some(cause) = self.in_motion() {
            return Ok((cause, Advice::default()));
        }
        if is_over_quota || rollout.unschedulable().is_some() {
            return room::diagnose(self, is_over_quota);
        }
        let has_stalled = deployment["spec"]["strategy"]["type"] == "Recreate" && rollout.pods().new == 0;
        let ended = || rollout.ended.first().filter(|_| rollout.has_lasted(rollout.last_progress(), OVERSTAY));
        if let Some(pod) = rollout.terminating.first().or_else(ended).filter(|_| has_stalled) {
            return Ok(self.lingering(pod));
        }
        if !rollout.is_past_deadline() {
            let (cause, advice) =
                waiting("nothing that can be seen is in the way, and the progress deadline has not passed");
            return Ok((cause.perhaps_helped(rollout.is_held_back()), advice));
        }
        let cause =
            Cause::new(Code::Unknown, "the progress deadline has passed, and nothing that can be seen says why");
        let ended =
            rollout.ended.last().map(|it| format!("pod {} ended: {}", name(it), text(&it["status"]["message"])));
        let inspect = vec![format!("{} describe {}", self.kubectl(), self.target())];
        Ok((cause.with(ended).perhaps_helped(rollout.is_held_back()), Advice { inspect, ..Advice::default() }))
    }

    /// What will move the rollout on by itself.
    fn in_motion(&self) -> Option<Cause> {
        let (rollout, pods) = (self.rollout, self.rollout.pods());
        let is_leaving = |pod: &&Value| !rollout.has_lasted(time(&pod["metadata"]["deletionTimestamp"]), OVERSTAY);
        let available = rollout.status("availableReplicas");
        let waiting = |what: &str| Cause::new(Code::Waiting, what);
        if let Some(pod) = rollout.starting() {
            Some(waiting(&format!("pod {} is starting", name(pod))))
        } else if let Some(pod) = rollout.terminating.iter().find(is_leaving) {
            let help = if rollout.is_held_back() { Help::NotYet } else { Help::No };
            Some(waiting(&format!("pod {} is stopping", name(pod))).helped(help))
        } else if pods.ready > available {
            Some(waiting("a Ready pod does not count as available yet"))
        } else {
            (pods.old > 0 && available > pods.replicas - self.pace.unavailable && !rollout.is_past_deadline())
                .then(|| waiting("the controller is about to stop an old pod"))
        }
    }

    fn of_fault(&self, fault: Fault, is_paused: bool) -> Result<Diagnosis> {
        let Fault { cause, pod, container, fix } = fault;
        let holder = self.rollout.old_pods.iter().any(|old| node(old).is_some() && node(old) != node(pod));
        if holder && !is_paused && cause.details.iter().any(|it| it.contains("Multi-Attach")) {
            return room::volume_in_use(self, cause);
        }
        let target = word(&format!("pod/{}", name(pod)));
        let previous = if cause.code == Code::CrashLoop { " --previous" } else { "" };
        let log = container.map(|it| format!("{} logs {target} -c {}{previous}", self.kubectl(), word(it)));
        let inspect = log.into_iter().chain([format!("{} describe {target}", self.kubectl())]).collect();
        let cause = cause.with(is_paused.then(|| "the Deployment is also paused, so it cannot be rolled back".into()));
        Ok((cause, Advice { goes_back: !is_paused, inspect, ..Advice::going_back([fix.into()]) }))
    }

    fn refused(&self, what: &str, complaint: &Value) -> Diagnosis {
        let cause = Cause::new(Code::Refused, format!("the API server refuses the new {what}"));
        let cause = cause.with([text(&complaint["message"]).into()]).since(time(&complaint["lastTransitionTime"]));
        let says = |words: &str| text(&complaint["message"]).contains(words);
        let is_for_itself = REFUSED_FOR_ITSELF.into_iter().any(says);
        let cause = cause.perhaps_helped(self.rollout.is_held_back() && !is_for_itself);
        let (chance, fix) = if says("count/replicasets") {
            (Chance::None, "delete old ReplicaSets, or have an administrator raise the quota")
        } else if is_for_itself {
            (Chance::None, CHANGE_IT)
        } else {
            (if says("denied") { Chance::Slim } else { Chance::Open }, CHANGE_IT)
        };
        (cause.chance(chance).own(is_for_itself || self.rollout.new_set.is_none()), Advice::going_back([fix.into()]))
    }

    /// An old pod that the rollout waits for, and that will not go by itself.
    pub fn lingering(&self, pod: &Value) -> Diagnosis {
        let finalizer = items(&pod["metadata"]["finalizers"]).first().map(text);
        let due = time(&pod["metadata"]["deletionTimestamp"]);
        let (why, fix) = match (finalizer, due) {
            (Some(it), _) => (format!("finalizer {it} holds it"), Some("have the finalizer's controller release it")),
            (None, None) => ("it has ended, and was never deleted".into(), None),
            (None, Some(_)) => (
                format!("node {} has not stopped it", node(pod).unwrap_or_default()),
                Some("repair that node, or delete it from the cluster"),
            ),
        };
        let summary = format!("the rollout waits for old pod {} to go, but {why}", name(pod));
        let advice = Advice {
            way_out: finalizer.is_none().then(|| self.delete(pod, due.is_some())),
            lasting_fix: fix.into_iter().map(String::from).collect(),
            ..Advice::default()
        };
        (Cause::new(Code::OldPodLingers, summary).since(due).perhaps_helped(self.rollout.is_held_back()), advice)
    }
}
