//! When to stop waiting for a rollout.

mod debounce;
mod relief;
pub mod report;

use std::time::Duration;

use anyhow::Result;
use k8s_openapi::api::apps::v1::Deployment;
use rollout_guard_diagnosis::{
    Code, Diagnosis, Outlook, Question, Rollout, StoppingOldPods, diagnose,
    objects::{DeploymentExt, ObjectExt},
};

use super::explain::Context;
use debounce::Debounce;
use report::{Outcome, Waited};

/// A cause must last this long. That covers a race between controllers, and the objects that one deploy applies in turn.
const SETTLE: Duration = Duration::from_secs(4);
/// And then this long with no relief in sight. One look could see the cause before the relief arrives, and find no
/// sign of the relief after it has.
const WITHOUT_RELIEF: Duration = Duration::from_secs(3);

/// While this stays the same, a rollout is held up by one and the same thing.
#[derive(PartialEq)]
struct Standstill {
    code: Code,
    outlook: Outlook,
    new_ready: Option<i64>,
    generation: Option<i64>,
}

/// One Deployment that is waited for.
pub struct Target {
    pub waited: Waited,
    deployment: Deployment,
    /// What holds it up, while its counts stay as they are.
    obstacle: Option<String>,
    standstill: Debounce<Standstill>,
    is_lost: Debounce<bool>,
}

impl Target {
    pub fn new(deployment: Deployment) -> Self {
        let mut target = Self {
            waited: Waited::of(&deployment),
            deployment: deployment.clone(),
            obstacle: None,
            standstill: Debounce::default(),
            is_lost: Debounce::default(),
        };
        target.observe(deployment, Duration::ZERO);
        target
    }

    pub fn is(&self, deployment: &Deployment) -> bool {
        self.waited.namespace == deployment.namespace_name() && self.waited.name == deployment.name()
    }

    pub fn is_open(&self) -> bool {
        self.waited.outcome == Outcome::Unfinished
    }

    /// Takes note of a version of the Deployment, `elapsed` after the start. A watch may bring an outdated one.
    pub fn observe(&mut self, deployment: Deployment, elapsed: Duration) {
        if !self.is_open() {
            return;
        }
        self.waited.fewest_ready = self.waited.fewest_ready.min(deployment.counts().ready);
        let (known, seen) = (&self.deployment.metadata, &deployment.metadata);
        if seen.uid == known.uid && seen.generation < known.generation {
            return;
        }
        let before = self.counts();
        self.waited.replacements += u32::from(deployment.template() != self.deployment.template());
        self.waited.replicas = deployment.replicas();
        self.waited.seconds = elapsed.as_secs();
        self.deployment = deployment;
        if self.counts() != before {
            self.obstacle = None;
        }
        if self.deployment.is_finished() {
            self.waited.outcome = Outcome::Finished;
        }
    }

    /// Finds out why the rollout stands where it does, and gives it up if that will not change.
    pub fn judge(&mut self, rollout: &Rollout, context: Context) -> Result<()> {
        context.with_question(rollout, |question| match diagnose(question)? {
            Some(diagnosis) => self.weigh(question, &diagnosis, context),
            None => Ok(()),
        })
    }

    fn weigh(&mut self, question: Question, diagnosis: &Diagnosis, context: Context) -> Result<()> {
        let rollout = question.rollout;
        let age = self.standstill.age(Standstill {
            code: diagnosis.code(),
            outlook: diagnosis.outlook,
            new_ready: rollout.pods().new_ready,
            generation: rollout.deployment.metadata.generation,
        });
        self.obstacle = obstacle(diagnosis);
        let has_had_its_time = match diagnosis.outlook {
            Outlook::Permanent => true,
            Outlook::ResolvesSoonOrNever => rollout.has_lasted(diagnosis.since, question.settings.patience()),
            Outlook::MayResolve => false,
        };
        // The Deployment controller keeps no deadline for pods that are added or replaced later.
        let deadline = rollout.deployment.progress_deadline().unsigned_abs();
        let is_late = rollout.is_past_deadline() || (rollout.was_complete() && age.as_secs() > deadline);
        let is_settled = diagnosis.is_stuck() && age >= SETTLE && (has_had_its_time || is_late);
        let relief = if is_settled && !is_late { relief::find(question, diagnosis, context)? } else { None };
        let is_lost = is_settled && relief.is_none();
        if self.is_lost.age(is_lost) >= WITHOUT_RELIEF && is_lost {
            self.waited.outcome = Outcome::Failed;
        } else if let Some((obstacle, relief)) = self.obstacle.as_mut().zip(relief) {
            *obstacle += &format!(", but {relief}");
        }
        Ok(())
    }

    /// Where the rollout stands, in one line.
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
        if !self.deployment.is_observed() {
            return "not begun".into();
        }
        let counts = self.deployment.counts();
        let old = (counts.replicas - counts.updated).max(0);
        format!("{} of {} pods updated, {old} old, {} Ready", counts.updated, self.waited.replicas, counts.ready)
    }
}

/// The cause in words, unless it is an ordinary step of a rollout.
fn obstacle(diagnosis: &Diagnosis) -> Option<String> {
    let restraint = diagnosis.restraint.as_ref().map(|words| format!("; {words}")).unwrap_or_default();
    (diagnosis.is_stuck() || diagnosis.stopping_old_pods == StoppingOldPods::RoomIsComing)
        .then(|| format!("{} [{}]{restraint}", diagnosis.summary, diagnosis.code().name()))
}
