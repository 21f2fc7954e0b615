//! What to do about one Deployment. [`decide`] is pure: it is given the state, the memory and the time.
//!
//! A rollout's strategy moves through these states. Each is the `reason` in the Deployment's record, and a new
//! revision starts again from the top.
//!
//! | From | When | To | In |
//! |---|---|---|---|
//! | as admitted | new pods are held back, and stopping old ones is known to help | `corrected` | `correction` |
//! | as admitted | it cannot work, and it interrupts a broken rollout that we stopped pods for | `corrected` | `bring_back` |
//! | as admitted | only our `maxUnavailable: 0` may keep new pods from working | `trial` | `trial` |
//! | `trial` | a new pod has become Ready | `corrected` | `trial` |
//! | `trial` | none has | `given-up` | `trial` |
//! | ours, with pods stopped | new pods lack an image, a Secret or a ConfigMap | `brought-back` | `bring_back` |
//! | ours, with pods stopped | they are broken in another way, get no room, or were `retried` | `given-up` | `bring_back` |
//! | `brought-back` | the probe pod shows that nothing is missing any more | `retried` | `probe`, `correction` |
//! | `brought-back`, `given-up` | a new pod has become Ready after all, and the next is held back | `retried`, `corrected` | `correction` |

mod effects;
mod memory;
mod timers;

mod decider;

mod bring_back;
mod correction;
mod count;
mod nudge;
mod probe;
mod revisions;
mod trial;
mod volumes;

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use rollout_guard_core::Settings;
use rollout_guard_diagnosis::{Code, Diagnosis, FaultKind, objects::DeploymentExt};

pub use decider::{Authority, CountChange, State};
use decider::{Decider, SETTLE, seconds};
pub use effects::{Decision, Notice, Topic, Write};
pub use memory::Memory;
use memory::Report;
pub use probe::{PROBE_OF, name_for as probe_name};
use timers::BackOff;

/// How long the controller waits at first before it tries again to give up its fields.
const DISOWN_AGAIN: Duration = Duration::from_millis(100);
/// A rollout that stands still is looked at less and less often, down to once in this long.
const SLOWEST: Duration = Duration::from_secs(30);

/// For how many seconds after a rollout has finished a failure of its pods still counts against it.
pub fn probation(settings: &Settings) -> i64 {
    settings.patience() * 5
}

/// The first of these steps that has something to do ends the decision.
pub fn decide(state: &State, memory: &mut Memory, now: Timestamp) -> Decision {
    let mut decider = Decider { state, memory, now, decision: Decision::default() };
    if !decider.disown() && !decider.adjust_count() {
        match state.diagnosis {
            None if state.rollout.deployment.is_finished() => decider.note_recovery(),
            None => decider.memory.stuck = None,
            Some(diagnosis) if state.rollout.deployment.has_finished_once() => {
                decider.watch_finished_rollout(diagnosis)
            }
            Some(diagnosis) => decider.see_rollout_through(diagnosis),
        }
    }
    decider.decision.is_in_line = state.diagnosis.is_some_and(|diagnosis| decider.is_in_line(diagnosis));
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
    /// Gives up the fields that an earlier write of ours still owns. Returns whether it writes now.
    fn disown(&mut self) -> bool {
        let Some(patch) = &self.state.disowning else {
            self.memory.disowning = BackOff::default();
            return false;
        };
        // A write that is always refused must not keep the rollout from being looked after.
        let is_allowed = self.memory.disowning.allows(DISOWN_AGAIN, self.now);
        self.decision.requeue_within(self.memory.disowning.remaining(self.now));
        if is_allowed {
            self.write(Write::Disown(patch.clone()));
        }
        is_allowed
    }

    fn note_recovery(&mut self) {
        self.delete_probe();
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
        // A container with no readiness probe is Ready until it crashes, which is long enough to finish a rollout.
        if diagnosis.fault().is_some_and(|fault| matches!(fault.kind, FaultKind::CrashLoop(_))) {
            if self.keeps_old_version() {
                self.keep_old_version_serving(diagnosis);
            } else {
                self.bring_back_if_broken(diagnosis);
            }
        }
    }

    fn see_rollout_through(&mut self, diagnosis: &Diagnosis) {
        self.memory.is_finished.age(false, self.now);
        self.note_progress();
        let verdict_age = self.verdict_age(diagnosis);
        self.decision.requeue_within((verdict_age / 4).clamp(SETTLE, SLOWEST));
        let is_settled = verdict_age >= SETTLE;
        self.memory.stuck = diagnosis.is_stuck().then(|| diagnosis.code());

        if !self.keeps_old_version() {
            self.delete_probe();
        } else if !self.may_retry(diagnosis) {
            return self.keep_old_version_serving(diagnosis);
        }
        self.bring_back_if_broken(diagnosis);
        if !self.is_correcting() {
            self.try_authors_strategy(diagnosis);
        }
        if !self.is_correcting() {
            self.correct_strategy(diagnosis, is_settled);
        }
        if !self.is_correcting() && is_settled {
            self.clear_interrupted_rollout(diagnosis);
        }
        let is_stuck_for_sure = is_settled && self.memory.stuck.is_some_and(|cause| cause != Code::Paused);
        if is_stuck_for_sure || (self.is_correcting() && diagnosis.is_stuck()) {
            self.report_stuck(diagnosis, diagnosis.words());
        }
        if self.decision.writes.is_empty() && self.may_write() {
            self.help_along(diagnosis, is_settled);
        }
    }

    /// The Event comes before any that tells of a correction.
    fn report_stuck(&mut self, diagnosis: &Diagnosis, message: String) {
        let notice = self.notice(Topic::RolloutStuck(diagnosis.code()), message);
        let had_finished = self.state.rollout.deployment.has_finished_once();
        self.memory.reported = Some(Report { revision: notice.revision.clone(), had_finished });
        self.decision.notices.insert(0, notice);
    }
}
