//! Corrects the strategy of a rollout whose new pods are held back.

use std::time::Duration;

use rollout_guard_core::Action;
use rollout_guard_diagnosis::{Delay, Diagnosis, DueCorrection, StoppingOldPods};

use super::{
    decider::{Decider, SETTLE, seconds},
    effects::Topic,
};

/// The scheduler tries a pod again within this long of a change that may let it in.
const SCHEDULER_BACK_OFF: Duration = Duration::from_secs(11);

impl Decider<'_> {
    /// Makes the diagnosis's correction once the verdict `is_settled` and its delay is over.
    pub(super) fn correct_strategy(&mut self, diagnosis: &Diagnosis, is_settled: bool) {
        let until_retried = self.wait_for_scheduler(diagnosis);
        if !until_retried.is_zero() {
            return self.decision.requeue_within(until_retried);
        }
        let Some(DueCorrection { correction, delay }) = self.permitted_correction(diagnosis, is_settled) else {
            return;
        };
        let state = self.state;
        let delay = if state.room_to_come.is_some() { Delay::ForRoom } else { delay };
        let wait = seconds(delay.seconds(state.settings.patience(), state.rollout));
        let left = wait.saturating_sub(self.time_without_progress());
        if state.room_to_come.is_some() && !left.is_zero() {
            // A rollout that waits its turn is not stuck. No change of its own will tell when that turn has come.
            self.memory.stuck = None;
            self.decision.requeue_within(SETTLE);
        }
        if !is_settled {
            return;
        }

        let cause = diagnosis.words();
        if !left.is_zero() {
            self.announce(&correction, left, state.room_to_come.as_ref().unwrap_or(&cause));
        } else if !self.may_write() {
            self.publish(
                Topic::CorrectionWithheld(correction.goal),
                format!("would {} because {cause}", correction.words),
            );
        } else {
            if correction.is_downtime {
                self.hold_room_of_last_pod();
            }
            self.correct(correction, &cause);
        }
    }

    /// A rollout that has lacked room is in line until its last new pod has a node, unless it will stay stuck. Among other
    /// rollouts its diagnosis changes from moment to moment, so with several replicas it gets the patience to show that.
    pub(super) fn is_in_line(&mut self, diagnosis: &Diagnosis) -> bool {
        let rollout = self.state.rollout;
        let is_due = diagnosis.correction.as_ref().is_some_and(|due| due.delay == Delay::None)
            && self.may_write()
            && !self.is_inherited();
        let is_undecided = rollout.replicas() > 1
            && diagnosis.stopping_old_pods != StoppingOldPods::CannotHelp
            && self.time_without_progress() < seconds(self.state.settings.patience());
        self.has_lacked_room()
            && rollout.placed() < rollout.replicas()
            && (!diagnosis.is_stuck() || is_due || is_undecided)
    }

    fn has_lacked_room(&self) -> bool {
        self.memory.lacked_room.as_deref().is_some_and(|revision| Some(revision) == self.state.rollout.hash())
    }

    /// How much longer the scheduler may take to try the new pod on a node that has had room only since its refusal.
    fn wait_for_scheduler(&mut self, diagnosis: &Diagnosis) -> Duration {
        let Some(room) = diagnosis.room.as_ref().filter(|room| !room.is_over_quota) else { return Duration::ZERO };
        let has_room = room.remainder.nodes.has_room;
        if !has_room {
            self.memory.lacked_room = self.state.rollout.hash().map(String::from);
        }
        let age = self.memory.has_room.age(has_room, self.now);
        if has_room && self.has_lacked_room() { SCHEDULER_BACK_OFF.saturating_sub(age) } else { Duration::ZERO }
    }

    /// For a rollout that the controller has inherited, it only takes the policy's own tightening back.
    fn permitted_correction(&mut self, diagnosis: &Diagnosis, is_settled: bool) -> Option<DueCorrection> {
        let due = diagnosis.correction.clone()?;
        if due.correction.action == Action::TakeBack || !self.is_inherited() {
            return Some(due);
        }
        let take_back = self.state.manifest.take_back();
        if take_back.is_none() && is_settled {
            let excuse =
                "the rollout had stalled before today's settings were enforced, so only the next one is corrected";
            let message = format!("would {}, but {excuse}: {}", due.correction.words, diagnosis.words());
            self.publish(Topic::CorrectionWithheld(due.correction.goal), message);
        }
        take_back.map(|correction| DueCorrection { correction, ..due })
    }
}
