//! One look at one Deployment.

use std::time::Duration;

use anyhow::{Result, anyhow};
use k8s_openapi::jiff::Timestamp;
use rollout_guard_core::{Action, Duty, Manifest, Settings, Snapshot};
use serde_json::Value;
use tracing::warn;

use super::{
    Controller,
    board::{Key, SETTLE, Sight},
    decision::{self, BackOff, Memory},
    events::Reason,
    lease::Role,
};
use crate::{
    analysis::explain::{
        diagnosis::{self, Context, Want},
        explanation::{Advice, Cause, Code, Explanation, Help, correction},
    },
    source::{
        live::Live,
        object::name,
        policy::Policy,
        rollout::{hash, is_rolled_out},
        rollouts::Source,
    },
};

/// A rollout that stands still is looked at less and less often, down to once in this long.
const SLOWEST: Duration = Duration::from_secs(30);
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
            self.memory.uncovered_at = Timestamp::now().as_second();
            return Ok(Some(Sight::default()));
        }
        if leads && manifest.follows_nodes(&policy.settings) && self.follow_nodes(manifest, &policy.settings)? {
            return Ok(None);
        }
        match manifest.duty(&policy.settings) {
            duty if duty == Duty::None || is_rolled_out(self.deployment) => Ok(Some(Sight::default())),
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
        self.again_in(if left.is_zero() { SLOWEST } else { left });
        Ok(left.is_zero()
            && self.correct(&correction, "", "rollout-guard/replicas is auto, and the eligible nodes changed")?)
    }

    fn see_through(&mut self, manifest: &Manifest, policy: &Policy, may_write: bool) -> Result<Sight> {
        let Controller { live, connection, cluster, board, joining, .. } = self.controller;
        let (source, requests) = (Source::of_watched(live.clone(), cluster), manifest.requests());
        let (rollout, yielding) =
            (&source.rollout(self.deployment.clone())?, board.yielding(&requests, &self.memory.nodes));
        let Explanation { cause, advice: Advice { room, .. }, pods, .. } =
            diagnosis::explain(rollout, Context { source: &source, policy, connection }, Want::Cause(&yielding))?;
        let Some(cause) = cause else { return Ok(Sight::default()) };
        let (revision, why) = (rollout.new_set.as_ref().map_or("", hash), words(&cause));
        let progress = format!("{revision} {:?} {}", pods.new_ready, self.deployment["spec"]["paused"]);
        let seen = self.memory.progress.age(progress.clone());

        let mut wanted = correction(cause.help, room.as_ref(), manifest).filter(|_| pods.old > 0);
        // Installing or enforcing must stop no pod. Only what the policy itself tightened is still taken back.
        let enforcing_since = match self.controller.role() {
            Role::Leader { enforcing_since, .. } => enforcing_since.max(self.memory.uncovered_at),
            _ => 0,
        };
        let is_inherited = rollout.last_progress().is_some_and(|stalled| stalled < enforcing_since)
            && wanted.as_ref().is_some_and(|(correction, _)| correction.action != Action::TakeBack)
            && !manifest.asks_for_downtime(&policy.settings);
        let inherited = is_inherited.then(|| wanted.take()).flatten().map(|(correction, _)| correction);
        if is_inherited {
            wanted = manifest.take_back().map(|correction| (correction, cause.help));
        }
        let coming = room.as_ref().filter(|_| wanted.is_some()).and_then(|room| {
            let other = board
                .ahead_of(self.key, room, &requests)
                .map(|(place, name)| format!("the rollout of {place}/{name} holds the room"));
            other
                .or_else(|| joining.among(&room.nodes, rollout.clock.now).map(|node| format!("node {node} is joining")))
        });
        let help = wanted.as_ref().map_or(Help::No, |(_, help)| if coming.is_some() { Help::NotYet } else { *help });
        let left = decision::seconds_left(help, policy.settings.patience(), rollout, seen).unsigned_abs();
        let (places, is_waiting) = (rollout.places(), cause.code == Code::Waiting);
        let nodes: Vec<String> = places.iter().filter_map(|(_, node)| node.map(String::from)).collect();
        let mut sight = Sight {
            stuck: Some(cause.code).filter(|_| !(is_waiting || (coming.is_some() && left > 0))),
            is_moving: is_waiting && (cause.help == Help::No || !rollout.terminating.is_empty()),
            holds_no_extra: manifest.pace().unavailable > 0 && nodes.len() as i64 <= pods.replicas,
            need: rollout.new_set.as_ref().filter(|_| cause.code == Code::NoRoom).map(|set| name(set).into()),
            is_due: may_write && wanted.as_ref().is_some_and(|(_, help)| *help == Help::Yes),
            requests,
            nodes,
        };
        self.memory.nodes = room.map(|it| it.nodes).unwrap_or_default();

        // The watches and the lists are not of one moment, so only what two looks agree on counts.
        let proof = (cause.help == Help::Yes || cause.code == Code::BackingOff).then_some(places);
        let age = self.memory.verdict.age(format!(
            "{} {:?} {proof:?}",
            cause.code.name(),
            wanted.as_ref().map(|it| &it.0.words)
        ));
        let is_sure = age >= SETTLE;
        self.again_in(if sight.is_moving { SETTLE * 5 } else { SETTLE }.max(age / 4).min(SLOWEST));
        if is_sure && sight.stuck.is_some_and(|it| it != Code::Paused) {
            self.tell(Reason::RolloutStuck, &format!("{revision} {}", cause.code.name()), &why);
        }
        if let Some(correction) = inherited.filter(|_| is_sure && wanted.is_none()) {
            let message = format!(
                "would {}, but the rollout had stalled before today's settings were enforced; the next rollout is corrected: {why}",
                correction.words
            );
            self.tell(Reason::CorrectionWithheld, revision, &message);
        }
        match wanted.filter(|_| is_sure).map(|(correction, _)| correction) {
            Some(it) if left > 0 => {
                self.again_in(Duration::from_secs(left).min(if coming.is_some() { SETTLE * 3 } else { SLOWEST }));
                let message = format!("will {} in {left} s unless it moves on: {}", it.words, coming.unwrap_or(why));
                may_write.then(|| self.tell(Reason::RolloutWaiting, revision, &message));
            }
            Some(it) if !may_write => {
                self.tell(Reason::CorrectionWithheld, revision, &format!("would {} because {why}", it.words))
            }
            Some(it) if self.correct(&it, revision, &why)? => {
                (sight.stuck, sight.is_moving, sight.holds_no_extra, sight.is_due) = (None, true, true, false);
                return Ok(sight);
            }
            _ => {}
        }
        if self.memory.room.age(format!("{progress} {} {}", pods.old, rollout.terminating.len())).is_zero() {
            self.memory.nudge = BackOff::default();
        }
        if may_write && manifest.is_in_our_hands() && (is_sure || manifest.is_corrected()) {
            self.nudge(rollout, is_sure && cause.code == Code::BackingOff)?;
        }
        Ok(sight)
    }
}

fn words(cause: &Cause) -> String {
    format!("{} [{}]", [std::slice::from_ref(&cause.summary), &cause.details].concat().join("; "), cause.code.name())
}
