//! One decision while it is being made, and what all of its steps share.

use std::time::Duration;

use k8s_openapi::{api::core::v1::Pod, jiff::Timestamp};
use rollout_guard_core::{Correction, Manifest, Settings};
use rollout_guard_diagnosis::{Code, Diagnosis, Rollout, StoppingOldPods, objects::ObjectExt};
use serde_json::Value;

use super::{
    effects::{Decision, Notice, Topic, Write},
    memory::{Attempt, Memory, Progress, Verdict},
    timers::BackOff,
};

/// A verdict must last this long before the controller reports it, or corrects a lack of room.
pub const SETTLE: Duration = Duration::from_secs(1);
/// A rollout that has stood still for this many seconds is settled at first sight.
const LONG_STILL: i64 = 5;
/// How long the controller waits at first when a correction is undone or refused.
const REDO: Duration = Duration::from_secs(30);

pub fn seconds(seconds: i64) -> Duration {
    Duration::from_secs(seconds.max(0).unsigned_abs())
}

/// One Deployment, as the caches show it.
pub struct State<'s> {
    pub manifest: &'s Manifest<'s>,
    pub rollout: &'s Rollout,
    pub settings: &'s Settings,
    /// `None` if the rollout has finished, or is none of the controller's business.
    pub diagnosis: Option<&'s Diagnosis>,
    pub authority: Authority,
    /// The patch that gives up the fields which an earlier write of ours still owns.
    pub disowning: Option<Value>,
    pub count_change: Option<CountChange>,
    /// What may bring room without a correction, in words.
    pub room_to_come: Option<String>,
    /// The probe pod of one of the new pods.
    pub probe: Option<Pod>,
}

/// What the controller may do about the strategy.
#[derive(Clone, Copy)]
pub enum Authority {
    /// It may only publish Events.
    Report,
    /// It may write, and has been enforcing today's settings since then.
    Correct { since: Timestamp },
}

/// A replica count that should change, and why.
pub enum CountChange {
    /// The count is `auto`, and the eligible nodes are more or fewer now.
    NodesChanged(Correction),
    /// The policy kept the count for an autoscaler that has gone.
    AutoscalerGone(Correction),
}

pub struct Decider<'d> {
    pub state: &'d State<'d>,
    pub memory: &'d mut Memory,
    pub now: Timestamp,
    pub decision: Decision,
}

impl Decider<'_> {
    pub fn may_write(&self) -> bool {
        matches!(self.state.authority, Authority::Correct { .. })
    }

    pub fn write(&mut self, write: Write) {
        self.decision.writes.push(write);
    }

    /// Whether an earlier step has decided to write to the strategy.
    pub fn is_correcting(&self) -> bool {
        self.decision.writes.iter().any(|write| matches!(write, Write::Correct { .. }))
    }

    pub fn notice(&self, topic: Topic, message: String) -> Notice {
        Notice { topic, revision: self.state.rollout.hash().unwrap_or_default().into(), message }
    }

    pub fn publish(&mut self, topic: Topic, message: String) {
        self.decision.notices.push(self.notice(topic, message));
    }

    /// Brings the timers up to date with the pods.
    pub fn note_progress(&mut self) {
        let rollout = self.state.rollout;
        let progress = Progress::of(rollout);
        self.memory.progress.age(progress.clone(), self.now);
        if self.memory.pods.age((progress, rollout.old_pods.len(), rollout.terminating.len()), self.now).is_zero() {
            self.memory.nudge = BackOff::default();
        }
        if let Some((set, _)) = rollout.serving().first().filter(|(_, ready)| *ready > 0) {
            self.memory.last_serving = Some(set.name().into());
        }
    }

    /// For how long the diagnosis, and the correction that follows from it, have been the same.
    pub fn verdict_age(&mut self, diagnosis: &Diagnosis) -> Duration {
        let rollout = self.state.rollout;
        let counts_room =
            diagnosis.stopping_old_pods == StoppingOldPods::WouldHelp || diagnosis.code() == Code::BackingOff;
        let places = rollout.places().into_iter().filter(|_| counts_room);
        let verdict = Verdict {
            cause: diagnosis.code(),
            goal: diagnosis.correction.as_ref().map(|due| due.correction.goal),
            places: places.map(|(pod, node)| (pod.into(), node.map(String::from))).collect(),
        };
        let is_settled_at_first_sight =
            self.memory.verdict.is_new() && rollout.has_lasted(rollout.last_progress(), LONG_STILL);
        let age = self.memory.verdict.age(verdict, self.now);
        if is_settled_at_first_sight { SETTLE } else { age }
    }

    /// For how long the rollout has stood still. The objects' own times outlast a restart, but any pod that is made
    /// anew resets them, so what the controller has seen itself counts too.
    pub fn time_without_progress(&mut self) -> Duration {
        let rollout = self.state.rollout;
        let by_the_objects = rollout.last_progress().map_or(0, |since| rollout.clock.now - since);
        self.memory.progress.age(Progress::of(rollout), self.now).max(seconds(by_the_objects))
    }

    /// Whether the rollout had stalled before the controller began to enforce today's settings for it. Installing or
    /// enforcing must stop no pod, so it then gets none stopped, unless its author asks for that.
    pub fn is_inherited(&self) -> bool {
        let State { rollout, manifest, settings, authority, .. } = self.state;
        let Authority::Correct { since } = *authority else { return false };
        let since = self.memory.uncovered_at.map_or(since, |uncovered| uncovered.max(since));
        rollout.last_progress().is_some_and(|stalled| stalled < since.as_second())
            && !manifest.asks_for_downtime(settings)
    }

    /// Says that the correction comes after `wait`, and looks again then.
    pub fn announce(&mut self, correction: &Correction, wait: Duration, reason: &str) {
        self.decision.requeue_within(wait);
        if self.may_write() {
            let (words, seconds) = (&correction.words, wait.as_secs_f64().ceil());
            self.publish(Topic::RolloutWaiting, format!("will {words} in {seconds} s unless it moves on: {reason}"));
        }
    }

    /// Makes the correction, with a `Corrected` Event that gives the reason.
    pub fn correct(&mut self, correction: Correction, reason: &str) {
        let message = format!("{} because {reason}", correction.words);
        self.correct_with(correction, Topic::Corrected(self.state.rollout.deployment.metadata.generation), message);
    }

    /// The same, with another Event. A correction that was refused or undone is tried again only after a growing wait.
    pub fn correct_with(&mut self, correction: Correction, topic: Topic, message: String) {
        let notice = self.notice(topic, message);
        let is_repeat = |attempt: &Attempt| {
            attempt.revision == notice.revision
                && (attempt.action, attempt.goal) == (correction.action, correction.goal)
        };
        let first = || Attempt {
            revision: notice.revision.clone(),
            action: correction.action,
            goal: correction.goal,
            was_made: false,
            back_off: BackOff::default(),
        };
        let mut attempt = self.memory.attempt.take().filter(is_repeat).unwrap_or_else(first);
        if attempt.was_made {
            let message = format!(
                "something undoes the correction, so it will {} again only after a growing wait",
                correction.words
            );
            self.publish(Topic::CorrectionUndone(correction.goal), message);
        }
        let is_allowed = attempt.back_off.allows(REDO, self.now);
        self.decision.requeue_within(attempt.back_off.remaining(self.now));
        self.memory.attempt = Some(attempt);
        if is_allowed {
            self.write(Write::Correct { correction, notice });
        }
    }
}
