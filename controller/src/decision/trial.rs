//! Tries the author's strategy where only the policy's `maxUnavailable: 0` may keep the new pods from working.
//!
//! Pods can share something that no lookup shows, such as database connections or licence seats. Then a new pod works
//! only once an old one has gone. So one old pod is stopped, and it is brought back if that did not help.

use std::time::Duration;

use rollout_guard_core::{DEFAULT_GRACE, Intervention};
use rollout_guard_diagnosis::{Delay, Diagnosis, FaultKind, objects::DeploymentExt};

use super::{
    decider::{Decider, seconds},
    effects::Topic,
};

impl Decider<'_> {
    pub(super) fn try_authors_strategy(&mut self, diagnosis: &Diagnosis) {
        match self.state.manifest.intervention() {
            _ if !self.may_write() => {}
            Some(Intervention::Trial) => self.end_trial(diagnosis),
            _ => self.begin_trial(diagnosis),
        }
    }

    fn begin_trial(&mut self, diagnosis: &Diagnosis) {
        let rollout = self.state.rollout;
        let runs_and_fails = diagnosis.fault().is_some_and(|fault| {
            matches!(fault.kind, FaultKind::CrashLoop(_) | FaultKind::Unready | FaultKind::PodUnready)
        });
        let may_help = runs_and_fails && rollout.has_placed_old_pods() && rollout.pods().new_ready <= Some(0);
        let correction = self.state.manifest.begin_trial().filter(|_| may_help && !self.is_inherited());
        let Some(correction) = correction else { return };
        let left = self.trial_wait().saturating_sub(self.time_without_progress());
        if left.is_zero() {
            self.correct(correction, &format!("an old pod may hold what a new one needs: {}", diagnosis.words()));
        } else {
            self.announce(&correction, left, &diagnosis.words());
        }
    }

    fn end_trial(&mut self, diagnosis: &Diagnosis) {
        let rollout = self.state.rollout;
        let has_helped = rollout.pods().new_ready > Some(0);
        let Some(correction) = self.state.manifest.end_trial(has_helped) else { return };
        if has_helped {
            return self.correct(correction, "a new pod became Ready once an old one had stopped");
        }
        // The trial has a patience of its own, which counts from when the old pod has gone.
        let has_begun =
            rollout.leaving().next().is_none() && rollout.pods().old < rollout.replicas() && !self.has_starting_pod();
        let age = self.memory.trial.age(has_begun, self.now).max(self.least_time_since_stop());
        let left = if has_begun { self.trial_wait().saturating_sub(age) } else { self.trial_wait() };
        if left.is_zero() {
            let reason = format!("no new pod became Ready once it had stopped: {}", diagnosis.words());
            let topic = Topic::BroughtBack(rollout.deployment.metadata.generation);
            self.correct_with(correction, topic, format!("bringing the old pod back, as {reason}"));
        } else {
            self.decision.requeue_within(left);
        }
    }

    /// A new leader has not seen the old pod go, but that cannot have outlasted its grace period. The time of the last
    /// progress is that of the stop only once the status shows the stop.
    fn least_time_since_stop(&self) -> Duration {
        let rollout = self.state.rollout;
        let status = rollout.deployment.counts();
        let stopped = rollout.last_progress().filter(|_| status.replicas - status.updated < rollout.replicas());
        let pod = rollout.deployment.template().and_then(|template| template.spec.as_ref());
        let grace = pod.and_then(|pod| pod.termination_grace_period_seconds).unwrap_or(DEFAULT_GRACE);
        seconds(stopped.map_or(0, |stopped| (rollout.clock.now - stopped).saturating_sub(grace)))
    }

    /// The patience, or half of the progress deadline if that is shorter.
    fn trial_wait(&self) -> Duration {
        seconds(Delay::Patience.seconds(self.state.settings.patience(), self.state.rollout))
    }
}
