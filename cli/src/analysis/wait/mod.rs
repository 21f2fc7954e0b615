//! When to stop waiting for a rollout.

mod hope;
pub mod report;

use std::time::Duration;

use anyhow::Result;
use serde_json::Value;

use super::{
    explain::{
        diagnosis::{self, Context, Want},
        explanation::{Chance, Code, Explanation, Help},
    },
    steady::Steady,
};
use crate::source::{
    object::{name, namespace, number},
    rollout::{Rollout, is_finished, is_observed, replicas},
};
use report::{Outcome, Waited};

/// A cause must last this long. That covers a race between controllers, and the objects that one deploy applies in turn.
const SETTLE: Duration = Duration::from_secs(4);
/// And then this long with no hope. One look could see the cause before a hope comes true, and the hope gone after.
const HOPELESS: Duration = Duration::from_secs(3);

/// One Deployment that is waited for.
pub struct Target {
    pub waited: Waited,
    deployment: Value,
    /// What holds it up, while its counts stay as they are.
    obstacle: Option<String>,
    cause: Steady,
    hopeless: Steady,
}

impl Target {
    pub fn new(deployment: Value) -> Self {
        let mut this = Self {
            waited: Waited::of(&deployment),
            deployment,
            obstacle: None,
            cause: Steady::default(),
            hopeless: Steady::default(),
        };
        this.see(this.deployment.clone(), Duration::ZERO);
        this
    }

    pub fn is(&self, deployment: &Value) -> bool {
        self.waited.namespace == namespace(deployment) && self.waited.name == name(deployment)
    }

    pub fn is_open(&self) -> bool {
        self.waited.outcome == Outcome::Unfinished
    }

    /// Takes note of a version of it, so long after the start. A watch may bring one that is older than the last.
    pub fn see(&mut self, deployment: Value, elapsed: Duration) {
        if !self.is_open() {
            return;
        }
        let generation = |it: &Value| it["metadata"]["generation"].as_i64();
        let is_same = deployment["metadata"]["uid"] == self.deployment["metadata"]["uid"];
        self.waited.fewest_ready = self.waited.fewest_ready.min(number(&deployment["status"]["readyReplicas"]));
        if is_same && generation(&deployment) < generation(&self.deployment) {
            return;
        }
        let before = self.counts();
        self.waited.replacements += u32::from(deployment["spec"]["template"] != self.deployment["spec"]["template"]);
        (self.waited.replicas, self.waited.seconds) = (replicas(&deployment), elapsed.as_secs());
        self.deployment = deployment;
        self.obstacle = self.obstacle.take().filter(|_| self.counts() == before);
        if is_finished(&self.deployment) {
            self.waited.outcome = Outcome::Finished;
        }
    }

    /// Finds out why it stands where it does, and gives it up if that will not change.
    pub fn judge(&mut self, rollout: &Rollout, context: Context) -> Result<()> {
        let explanation = diagnosis::explain(rollout, context, Want::Cause(&[]))?;
        let Explanation { cause: Some(cause), pods, seconds, .. } = &explanation else { return Ok(()) };
        let generation = &rollout.deployment["metadata"]["generation"];
        let age = self.cause.age(format!("{} {:?} {:?} {generation}", cause.code.name(), cause.chance, pods.new_ready));
        let is_stuck = cause.code != Code::Waiting;
        let restraint = cause.restraint.as_ref().map(|words| format!("; {words}")).unwrap_or_default();
        self.obstacle = (is_stuck || cause.help == Help::NotYet)
            .then(|| format!("{} [{}]{restraint}", cause.summary, cause.code.name()));
        let is_due = match cause.chance {
            Chance::None => true,
            Chance::Slim => *seconds >= Some(context.policy.settings.patience()),
            Chance::Open => false,
        };
        // The Deployment's controller keeps no deadline for pods that are added or replaced later.
        let deadline = number(&rollout.deployment["spec"]["progressDeadlineSeconds"]).unsigned_abs();
        let is_late = rollout.is_past_deadline() || (rollout.was_complete() && age.as_secs() > deadline);
        let is_settled = is_stuck && age >= SETTLE && (is_due || is_late);
        let hope = (is_settled && !is_late).then(|| hope::find(rollout, &explanation, context)).transpose()?.flatten();
        let is_hopeless = is_settled && hope.is_none();
        if self.hopeless.age(is_hopeless.to_string()) >= HOPELESS && is_hopeless {
            self.waited.outcome = Outcome::Failed;
        } else if let Some(hope) = hope {
            self.obstacle = self.obstacle.take().map(|it| format!("{it}, but {hope}"));
        }
        Ok(())
    }

    /// Where it stands, in one line.
    pub fn progress(&self) -> String {
        let state = match (self.waited.outcome, &self.obstacle) {
            (Outcome::Finished, _) => "finished".into(),
            (Outcome::Deleted, _) => "deleted".into(),
            (_, Some(obstacle)) => format!("{}; {obstacle}", self.counts()),
            (_, None) => self.counts(),
        };
        format!("{}/{}: {state}", self.waited.namespace, self.waited.name)
    }

    fn counts(&self) -> String {
        let count = |field: &str| number(&self.deployment["status"][field]);
        let (updated, ready, all) = (count("updatedReplicas"), count("readyReplicas"), self.waited.replicas);
        match is_observed(&self.deployment) {
            true => {
                format!("{updated} of {all} pods updated, {} old, {ready} Ready", (count("replicas") - updated).max(0))
            }
            false => "not begun".into(),
        }
    }
}
