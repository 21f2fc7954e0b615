//! One look at one Deployment.

use std::time::Duration;

use anyhow::{Result, anyhow};
use k8s_openapi::jiff::Timestamp;
use rollout_guard_core::{Action, Correction, Duty, Manifest, Settings, Snapshot};
use serde_json::{Value, json};
use tracing::{info, warn};

use super::{
    Controller,
    board::{Key, Need, SETTLE, Sight},
    decision::{self, BackOff, Memory},
    events::Reason,
    lease::Role,
};
use crate::{
    analysis::explain::{
        diagnosis,
        explanation::{Cause, Code, Help},
    },
    source::{
        live::Live,
        object::{name, text},
        policy::Policy,
        rollout::{Rollout, hash, is_finished},
        rollouts::Source,
    },
};

/// A rollout that stands still is looked at less and less often, down to once in this long.
const SLOWEST: Duration = Duration::from_secs(30);
/// How long to leave it at first when someone has undone a correction.
const UNDONE: Duration = Duration::from_secs(30);
/// `auto` goes down only after this many times `controller.patience`, as a node that is replaced takes a while.
const DOWN: u32 = 5;

pub struct Look<'l> {
    pub controller: &'l Controller,
    pub key: &'l Key,
    pub deployment: &'l Value,
    pub memory: &'l mut Memory,
    /// How soon to look again if nothing changes.
    again: Option<Duration>,
}

impl Controller {
    pub(super) fn work(&self) {
        loop {
            let (key, json, mut memory) = self.board.take();
            let deployment = &serde_json::from_str(&json).unwrap_or_default();
            let mut look = Look { controller: self, key: &key, deployment, memory: &mut memory, again: None };
            let sight = look.take(&json).unwrap_or_else(|cause| {
                let is_news = !(Live::is_conflict(&cause) || Live::is_not_found(&cause));
                if is_news {
                    warn!(namespace = key.0, deployment = key.1, cause = format!("{cause:#}"), "will try again");
                }
                look.again = Some(if is_news { SETTLE * 5 } else { SETTLE });
                None
            });
            let again = look.again;
            self.board.put_back(&key, memory, sight, again);
        }
    }
}

impl Look<'_> {
    /// `None` if there is nothing new to see.
    fn take(&mut self, json: &str) -> Result<Option<Sight>> {
        let (controller, role) = (self.controller, self.controller.role());
        let Some(policy) = controller.policy.read().clone().filter(|_| role != Role::Standby) else {
            return Ok(Some(Sight::default()));
        };
        if self.deployment["metadata"]["resourceVersion"] == self.memory.replaced {
            return Ok(None);
        }
        let leads = role != Role::Reporter;
        if leads && controller.live.disown(self.deployment)? {
            return Ok(None);
        }
        let manifest = &Manifest::read(json, &self.key.0).map_err(|bad| anyhow!("{bad}"))?;
        if !policy.sees(manifest, &controller.cluster.read().cluster) {
            return Ok(Some(Sight::default()));
        }
        if leads && manifest.follows_nodes(&policy.settings) && self.follow_nodes(manifest, &policy.settings)? {
            return Ok(None);
        }
        match manifest.duty(&policy.settings) {
            duty if duty == Duty::None || is_finished(self.deployment) => Ok(Some(Sight::default())),
            duty => self.see_through(manifest, &policy, leads && duty == Duty::Correct).map(Some),
        }
    }

    fn again_in(&mut self, wait: Duration) {
        self.again = Some(self.again.map_or(wait, |it| it.min(wait)).max(SETTLE));
    }

    /// Returns whether it wrote.
    fn follow_nodes(&mut self, manifest: &Manifest, settings: &Settings) -> Result<bool> {
        let correction = manifest.follow_nodes(settings, &Snapshot::of(&self.controller.cluster.read().cluster));
        let age = self.memory.count.age(correction.as_ref().map(|it| it.words.clone()).unwrap_or_default());
        let Some(correction) = correction else { return Ok(false) };
        let patience = Duration::from_secs(settings.patience().unsigned_abs());
        let left = (patience * if correction.action == Action::ScaleDown { DOWN } else { 1 }).saturating_sub(age);
        self.again_in(if left.is_zero() { UNDONE } else { left });
        Ok(left.is_zero()
            && self.correct(&correction, "", "rollout-guard/replicas is auto, and the eligible nodes changed")?)
    }

    fn see_through(&mut self, manifest: &Manifest, policy: &Policy, may_write: bool) -> Result<Sight> {
        let Controller { live, connection, cluster, board, .. } = self.controller;
        let (source, requests) = (Source::of_watched(live.clone(), cluster), manifest.requests());
        let rollout = &source.rollout(self.deployment.clone())?;
        let explanation = diagnosis::explain(rollout, &source, policy, connection, &board.yielding(&requests))?;
        let (Some(cause), room) = (explanation.cause, explanation.advice.room) else { return Ok(Sight::default()) };
        let wanted = decision::correction(cause.help, room.as_ref(), manifest).filter(|_| !rollout.old_pods.is_empty());
        let action = wanted.as_ref().filter(|(_, help)| *help == Help::Yes && may_write).map(|(it, _)| it.action);
        let set = rollout.new_set.as_ref().filter(|_| matches!(cause.code, Code::NoRoom | Code::Quota));
        let need = set.map(|set| Need { set: name(set).into(), requests, action });
        let ahead = room.zip(need.as_ref()).and_then(|(room, need)| board.ahead_of(self.key, &room, need));
        let is_waiting = cause.code == Code::Waiting;
        let mut sight = Sight {
            stuck: Some(cause.code).filter(|_| !is_waiting && ahead.is_none()),
            is_moving: is_waiting && (cause.help == Help::No || !rollout.terminating.is_empty()),
            need,
            nodes: rollout.places().into_iter().filter_map(|(_, node)| node.map(String::from)).collect(),
        };

        // The watches and the lists are not of one moment, so only what two looks agree on counts.
        let age = self.memory.standstill.age(format!("{} {:?}", cause.code.name(), rollout.places()));
        self.again_in(if cause.help == Help::No && is_waiting { SETTLE * 5 } else { SETTLE }.max(age / 4).min(SLOWEST));
        if age.is_zero() {
            self.memory.nudge = BackOff::default();
        }
        let is_backing_off = cause.code == Code::BackingOff && age >= SETTLE;
        if may_write && manifest.is_in_our_hands() && (is_backing_off || manifest.is_corrected()) {
            self.nudge(rollout, is_backing_off)?;
        }
        if age < SETTLE {
            return Ok(sight);
        }
        let (revision, why) = (rollout.new_set.as_ref().map_or("", hash), words(&cause));
        if sight.stuck.is_some_and(|it| it != Code::Paused) {
            self.tell(Reason::RolloutStuck, &format!("{revision} {}", cause.code.name()), &why);
        }
        if let Some((correction, help)) = wanted {
            let help = if ahead.is_some() { Help::NotYet } else { help };
            let left = decision::seconds_left(help, policy.settings.patience(), rollout).unsigned_abs();
            if left > 0 {
                let other =
                    ahead.as_ref().map(|(namespace, name)| format!("the rollout of {namespace}/{name} holds the room"));
                let message =
                    format!("will {} in {left} s unless it moves on: {}", correction.words, other.unwrap_or(why));
                may_write.then(|| self.tell(Reason::RolloutWaiting, revision, &message));
                self.again_in(if ahead.is_some() { SETTLE } else { Duration::from_secs(left) });
            } else if !may_write {
                self.tell(Reason::CorrectionWithheld, revision, &format!("would {} because {why}", correction.words));
            } else if self.correct(&correction, revision, &why)? {
                sight = Sight { is_moving: true, nodes: sight.nodes, ..Sight::default() };
            }
        }
        Ok(sight)
    }

    /// Returns whether it wrote.
    fn correct(&mut self, correction: &Correction, revision: &str, why: &str) -> Result<bool> {
        let (made, words) = (format!("{revision} {}", correction.words), &correction.words);
        if self.memory.made != made {
            self.memory.redo = BackOff::default();
        } else {
            let message =
                format!("something undoes the correction, so it will {words} again only after a growing wait");
            self.tell(Reason::CorrectionUndone, &made, &message);
        }
        if !self.memory.redo.allows(UNDONE) {
            return Ok(false);
        }
        let written = self.controller.live.edit(self.deployment, &correction.edits);
        if let Some(cause) = written.as_ref().err().filter(|it| !Live::is_conflict(it)) {
            self.tell(Reason::CorrectionFailed, &made, &format!("cannot {words}: {}", cause.root_cause()));
        }
        let ([before, after], generation) =
            ([self.deployment, &written?].map(version), &self.deployment["metadata"]["generation"]);
        // A webhook may have turned the write into none.
        self.memory.replaced = if before == after { String::new() } else { before };
        self.memory.made = made;
        self.controller.metrics.count_correction(correction.action);
        self.tell(Reason::Corrected, &generation.to_string(), &format!("{words} because {why}"));
        Ok(true)
    }

    /// Ends the back-off of the new ReplicaSet, or of the scheduler, which can last for many minutes.
    fn nudge(&mut self, rollout: &Rollout, may_delete: bool) -> Result<()> {
        let (live, (namespace, deployment), refusal) = (&self.controller.live, self.key, rollout.refusal());
        if let Some(set) = rollout.new_set.as_ref().filter(|_| !refusal.is_null() && self.memory.nudge.allows(SETTLE)) {
            // Any write has it try again at once. One to its count could stop pods that its status does not show yet.
            let mut refusal = refusal.clone();
            refusal["lastTransitionTime"] = format!("{:.0}", Timestamp::now()).into();
            let patch = json!({"metadata": {"resourceVersion": version(set)}, "status": {"conditions": [refusal]}});
            live.patch(
                &Live::path("apps/v1", Some(namespace), "replicasets")?,
                &format!("{}/status", name(set)),
                patch,
            )?;
            info!(namespace, deployment, "had the new ReplicaSet try again");
        } else if let Some(pod) = rollout.unschedulable().filter(|_| may_delete && self.memory.nudge.allows(SETTLE)) {
            live.delete_pod(pod)?;
            info!(namespace, deployment, pod = name(pod), "replaced a Pending pod that the scheduler had put aside");
        }
        Ok(())
    }
}

fn version(object: &Value) -> String {
    text(&object["metadata"]["resourceVersion"]).into()
}

fn words(cause: &Cause) -> String {
    format!("{} [{}]", [std::slice::from_ref(&cause.summary), &cause.details].concat().join("; "), cause.code.name())
}
