//! When to stop waiting for a rollout.

mod crashes;
mod debounce;
mod relief;
pub mod report;

use std::time::Duration;

use anyhow::Result;
use k8s_openapi::api::apps::v1::Deployment;
use rollout_guard_diagnosis::{
    Cause, Code, Diagnosis, FaultKind, Outlook, Question, Rollout, Step, StoppingOldPods, diagnose,
    objects::{DeploymentExt, ObjectExt},
};

use super::explain::Context;
use crashes::Crashes;
use debounce::Debounce;
use report::{Outcome, Waited};

/// A cause must last this long. That covers a race between controllers, and the objects that one deploy applies in turn.
const SETTLE: Duration = Duration::from_secs(4);
/// And then this long with no relief in sight. One look could see the cause before the relief arrives, and find no
/// sign of the relief after it has.
const WITHOUT_RELIEF: Duration = Duration::from_secs(3);
/// A step that is no fault gets into the progress once it has taken this many seconds.
const NOTABLE: i64 = 120;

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
    /// Whether kubelets reject its pods. The counts then change all the time, and mean nothing.
    is_churning: bool,
    /// How long it must stay finished.
    stable_for: Duration,
    is_finished: Debounce<bool>,
    crashes: Crashes,
    /// Whether its progress deadline has run out during this wait.
    has_missed_deadline: bool,
    standstill: Debounce<Standstill>,
    is_lost: Debounce<bool>,
}

impl Target {
    pub fn new(deployment: Deployment, stable_for: Duration) -> Self {
        let mut target = Self {
            waited: Waited::of(&deployment),
            deployment: deployment.clone(),
            obstacle: None,
            is_churning: false,
            stable_for,
            is_finished: Debounce::default(),
            crashes: Crashes::default(),
            has_missed_deadline: false,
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

    /// Whether the next look will fail it, so that there is no point in putting that off.
    pub fn is_overdue(&self) -> bool {
        self.is_open() && self.has_missed_deadline
    }

    /// The pod that failed the rollout by crashing after it had been Ready, if one did.
    pub fn crashed_pod(&self) -> Option<&str> {
        let allowed = if self.stable_for.is_zero() { 1 } else { 0 };
        self.crashes.pod_beyond(allowed)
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
        if deployment.template() != self.deployment.template() {
            self.waited.replacements += 1;
            self.crashes = Crashes::default();
        }
        // A deadline that had passed before this spec was seen may be that of an earlier revision.
        let is_past = |deployment: &Deployment| deployment.progress_reason() == "ProgressDeadlineExceeded";
        let is_same_spec = deployment.metadata.generation == self.deployment.metadata.generation;
        self.has_missed_deadline =
            is_past(&deployment) && is_same_spec && (self.has_missed_deadline || !is_past(&self.deployment));
        self.waited.replicas = deployment.replicas();
        self.waited.seconds = elapsed.as_secs();
        self.deployment = deployment;
        if self.counts() != before && !self.is_churning {
            self.obstacle = None;
        }
        self.is_finished.age(self.deployment.is_finished());
        if self.deployment.is_finished() && self.stable_for.is_zero() {
            self.waited.outcome = Outcome::Finished;
        }
    }

    /// Finds out why the rollout stands where it does, and gives it up if that will not change.
    pub fn judge(&mut self, rollout: &Rollout, context: Context) -> Result<()> {
        let window = if self.stable_for.is_zero() { rollout.deployment.min_ready_seconds() } else { i64::MAX };
        self.crashes.observe(rollout, window);
        if self.has_missed_deadline || self.crashed_pod().is_some() {
            self.waited.outcome = Outcome::Failed;
            return Ok(());
        }
        context.with_question(rollout, |question| match diagnose(question)? {
            Some(diagnosis) => self.weigh(question, &diagnosis, context),
            None => {
                self.obstacle = Some(format!("it must stay so for {} s", self.stable_for.as_secs()));
                if self.deployment.is_finished() && self.is_finished.age(true) >= self.stable_for {
                    self.waited.outcome = Outcome::Finished;
                }
                Ok(())
            }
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
        self.obstacle = obstacle(rollout, diagnosis);
        self.is_churning = diagnosis.fault().is_some_and(|fault| fault.kind == FaultKind::Rejected);
        let has_had_its_time = match diagnosis.outlook {
            Outlook::Permanent => true,
            // A fault is dated from its pod's start, and so may follow a long pull or init container.
            Outlook::ResolvesSoonOrNever => {
                let patience = question.settings.patience();
                rollout.has_lasted(diagnosis.since, patience)
                    && age.as_secs() >= relief::RETRY.min(patience.unsigned_abs())
            }
            Outlook::MayResolve => false,
        };
        // The Deployment controller keeps no deadline for pods that are added or replaced later.
        let deadline = rollout.deployment.progress_deadline().unsigned_abs();
        let is_late = rollout.is_past_deadline() || (rollout.was_complete() && age.as_secs() > deadline);
        let is_settled = diagnosis.is_stuck() && age >= SETTLE && (has_had_its_time || is_late);
        let relief = if is_settled && !is_late { relief::find(question, diagnosis, age, context)? } else { None };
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
            (_, Some(obstacle)) if self.is_churning => obstacle.clone(),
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
fn obstacle(rollout: &Rollout, diagnosis: &Diagnosis) -> Option<String> {
    let restraint = diagnosis.restraint.as_ref().map(|words| format!("; {words}")).unwrap_or_default();
    let is_slow = matches!(
        diagnosis.cause,
        Cause::SlowStart(_) | Cause::Progressing(Step::PodStarting | Step::ProvisioningVolume)
    ) && rollout.has_lasted(diagnosis.since, NOTABLE);
    (diagnosis.is_stuck() || is_slow || diagnosis.stopping_old_pods == StoppingOldPods::RoomIsComing)
        .then(|| format!("{} [{}]{restraint}", diagnosis.summary, diagnosis.code().name()))
}
