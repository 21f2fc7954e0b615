//! What to do about one Deployment. [`decide`] is pure: it is given the state, the memory and the time.

mod effects;
mod memory;
mod timers;

mod decider;

mod bring_back;
mod correction;
mod count;
mod nudge;
mod probe;
mod trial;

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use rollout_guard_core::Settings;
use rollout_guard_diagnosis::{Cause, Code, Diagnosis, objects::DeploymentExt};

pub use decider::{Authority, CountChange, State};
use decider::{Decider, SETTLE, seconds};
pub use effects::{Decision, Notice, Topic, Write};
pub use memory::Memory;
use memory::Report;
pub use probe::{PROBE_OF, name_for as probe_name};

/// A rollout that stands still is looked at less and less often, down to once in this long.
const SLOWEST: Duration = Duration::from_secs(30);

/// For how many seconds after a rollout has finished a failure of its pods still counts against it.
pub fn probation(settings: &Settings) -> i64 {
    settings.patience() * 5
}

/// The first of these steps that has something to do ends the decision.
pub fn decide(state: &State, memory: &mut Memory, now: Timestamp) -> Decision {
    let mut decider = Decider { state, memory, now, decision: Decision::default() };
    if let Some(patch) = &state.disowning {
        decider.write(Write::Disown(patch.clone()));
    } else if !decider.adjust_count() {
        match state.diagnosis {
            None if state.rollout.deployment.is_finished() => decider.note_recovery(),
            None => decider.memory.stuck = None,
            Some(diagnosis) if state.rollout.deployment.is_rolled_out() => decider.watch_finished_rollout(diagnosis),
            Some(diagnosis) => decider.see_rollout_through(diagnosis),
        }
    }
    decider.decision
}

/// The decision for a Deployment that has finished its rollout, and needs no other attention.
pub fn decide_when_finished(settings: &Settings, memory: &mut Memory, now: Timestamp) -> Decision {
    let mut decision = Decision::default();
    memory.stuck = None;
    let age = memory.is_finished.age(true, now);
    let Some(Report { revision, had_finished }) = memory.reported.clone() else { return decision };
    // A pod that keeps crashing may be Ready for a moment between two crashes.
    let wait = if had_finished { seconds(settings.patience()) } else { Duration::ZERO };
    if age < wait {
        decision.requeue_within(wait - age);
    } else {
        memory.reported = None;
        let message = "the rollout is no longer stuck, and all its pods are available".into();
        decision.notices.push(Notice { topic: Topic::RolloutRecovered, revision, message });
    }
    decision
}

impl Decider<'_> {
    fn note_recovery(&mut self) {
        let Decision { notices, requeue, .. } = decide_when_finished(self.state.settings, self.memory, self.now);
        self.decision.notices.extend(notices);
        requeue.into_iter().for_each(|wait| self.decision.requeue_within(wait));
    }

    /// The rollout has finished, and some pods are unavailable now. Only a fault of the pods is the release's doing.
    fn watch_finished_rollout(&mut self, diagnosis: &Diagnosis) {
        self.memory.is_finished.age(false, self.now);
        self.decision.requeue_within(SLOWEST.min(seconds(self.state.settings.patience())));
        if diagnosis.fault().is_some_and(|fault| fault.container.is_some()) {
            self.decision.has_failed_after_finishing = true;
            self.memory.stuck = Some(diagnosis.code());
            self.report_stuck(diagnosis, format!("the rollout had finished, but {}", diagnosis.words()));
        }
    }

    fn see_rollout_through(&mut self, diagnosis: &Diagnosis) {
        self.memory.is_finished.age(false, self.now);
        self.note_progress();
        let verdict_age = self.verdict_age(diagnosis);
        self.decision.requeue_within((verdict_age / 4).clamp(SETTLE, SLOWEST));
        let is_settled = verdict_age >= SETTLE;
        self.memory.stuck = diagnosis.is_stuck().then(|| diagnosis.code());

        if self.keep_old_version_serving(diagnosis) {
            return;
        }
        let is_correcting = self.bring_back_if_broken(diagnosis) || self.try_authors_strategy(diagnosis);
        if !is_correcting {
            self.correct_strategy(diagnosis, is_settled);
        }
        if is_settled && self.memory.stuck.is_some_and(|cause| cause != Code::Paused)
            || (is_correcting && diagnosis.is_stuck())
        {
            self.report_stuck(diagnosis, diagnosis.words());
        }
        if self.decision.writes.is_empty() && self.may_write() && self.state.manifest.is_in_our_hands() {
            self.hold_freed_room();
            let is_put_aside = is_settled && matches!(diagnosis.cause, Cause::SchedulerBackOff { .. });
            if is_settled || self.state.manifest.is_corrected() {
                self.end_back_offs(diagnosis, is_put_aside);
            }
        }
    }

    /// The Event comes before any that tells of a correction.
    fn report_stuck(&mut self, diagnosis: &Diagnosis, message: String) {
        let notice = self.notice(Topic::RolloutStuck(diagnosis.code()), message);
        let had_finished = self.state.rollout.deployment.is_rolled_out();
        self.memory.reported = Some(Report { revision: notice.revision.clone(), had_finished });
        self.decision.notices.insert(0, notice);
    }
}
