//! Tries the author's strategy where only the policy's `maxUnavailable: 0` may keep the new pods from working.
//!
//! Pods can share something that no lookup shows, such as database connections or licence seats. Then a new pod works
//! only once an old one has gone. So one old pod is stopped, and it is brought back if that did not help.

use rollout_guard_core::Intervention;
use rollout_guard_diagnosis::{Delay, Diagnosis, FaultKind};

use super::{
    decider::{Decider, seconds},
    effects::Topic,
};

impl Decider<'_> {
    /// Returns whether it writes now.
    pub(super) fn try_authors_strategy(&mut self, diagnosis: &Diagnosis) -> bool {
        let (manifest, rollout) = (self.state.manifest, self.state.rollout);
        let is_on_trial = manifest.intervention() == Some(Intervention::Trial);
        if !self.may_write() {
            return false;
        }
        if rollout.pods().new_ready > Some(0) {
            let reason = "a new pod became Ready once an old one had stopped";
            return manifest.end_trial(true).is_some_and(|correction| self.correct(correction, reason));
        }
        let runs_and_fails = diagnosis.fault().is_some_and(|fault| {
            matches!(fault.kind, FaultKind::CrashLoop(_) | FaultKind::Unready | FaultKind::PodUnready)
        });
        if !runs_and_fails || !rollout.has_placed_old_pods() {
            return false;
        }

        // The trial has a patience of its own, which counts from when the old pod has gone.
        let has_begun =
            rollout.terminating.is_empty() && rollout.pods().old < rollout.replicas() && !self.has_starting_pod();
        let waited = match is_on_trial {
            true => self.memory.trial.age(has_begun, self.now) * u32::from(has_begun),
            false => self.time_without_progress(),
        };
        let left = seconds(Delay::Patience.seconds(self.state.settings.patience(), rollout)).saturating_sub(waited);
        let Some(correction) = (if is_on_trial { manifest.end_trial(false) } else { manifest.begin_trial() }) else {
            return false;
        };
        if !left.is_zero() {
            self.decision.requeue_within(left);
            if !is_on_trial {
                let message = format!(
                    "will {} in {} s unless it moves on: {}",
                    correction.words,
                    left.as_secs_f64().ceil(),
                    diagnosis.words()
                );
                self.publish(Topic::RolloutWaiting, message);
            }
            false
        } else if is_on_trial {
            let message = format!(
                "bringing the old pod back, as no new pod became Ready once it had stopped: {}",
                diagnosis.words()
            );
            self.correct_with(correction, Topic::BroughtBack(rollout.deployment.metadata.generation), message)
        } else {
            self.correct(correction, &format!("an old pod may hold what a new one needs: {}", diagnosis.words()))
        }
    }
}
