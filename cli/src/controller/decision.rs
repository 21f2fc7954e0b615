//! What to do about a diagnosis, and how soon.

use std::{
    collections::HashSet,
    time::{Duration, Instant},
};

use crate::{
    analysis::{explain::explanation::Help, steady::Steady},
    source::{object::number, rollout::Rollout},
};

/// The most seconds to wait for room that is on its way.
const LONGEST_WAIT: i64 = 300;
const LONGEST_BACK_OFF: Duration = Duration::from_secs(900);

/// What the controller remembers of a Deployment. To lose it costs only a moment.
#[derive(Default)]
pub struct Memory {
    /// The diagnosis, and what follows from it.
    pub verdict: Steady,
    /// The revision, and how many of its pods are Ready.
    pub progress: Steady,
    /// The same with the old pods, as one that goes may let a new one in.
    pub room: Steady,
    /// The nodes that the last look found the pods able to use.
    pub nodes: HashSet<String>,
    /// The count that `auto` should have.
    pub count: Steady,
    /// The version that our last write replaced. The watch may still show it.
    pub replaced: String,
    /// The last correction that was tried, with the revision that it was for.
    pub tried: String,
    pub was_made: bool,
    /// When it was last seen outside of what the settings cover, in seconds since 1970.
    pub uncovered_at: i64,
    pub redo: BackOff,
    pub nudge: BackOff,
    /// The names of the Events that it has.
    pub told: HashSet<String>,
}

#[derive(Default)]
pub struct BackOff(Option<(Instant, Duration)>);

impl BackOff {
    /// Whether to try now. The wait after the first try is `first`, and each further one is twice as long.
    pub fn allows(&mut self, first: Duration) -> bool {
        let wait = match self.0 {
            Some((last, wait)) if last.elapsed() < wait => return false,
            Some((_, wait)) => LONGEST_BACK_OFF.min(wait * 2),
            None => first,
        };
        self.0 = Some((Instant::now(), wait));
        true
    }
}

/// The seconds that the rollout must still stand still for. Half of its progress deadline is left for it to move in.
///
/// The objects' own times outlast a restart, but any pod that is made anew resets them. So it also counts what it has
/// `seen` itself.
pub fn seconds_left(help: Help, patience: i64, rollout: &Rollout, seen: Duration) -> i64 {
    let wait = match help {
        Help::Yes | Help::No => 0,
        Help::Perhaps => patience,
        Help::NotYet => patience.max(LONGEST_WAIT),
    };
    let wait = wait.min(number(&rollout.deployment["spec"]["progressDeadlineSeconds"]) / 2);
    let shown = rollout.last_progress().map_or(0, |since| rollout.clock.now - since);
    (wait - shown.max(seen.as_secs().cast_signed())).max(0)
}
