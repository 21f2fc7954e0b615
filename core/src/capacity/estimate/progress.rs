//! The one place that decides whether a rollout is stuck, before it starts or part-way.

use super::Estimate;
use crate::{known::Missing, workload::strategy::Pace};

/// What becomes of a rollout at one pace.
pub enum Progress {
    Finishes,
    Stuck(Stall),
    Unknown(Missing),
}

/// Why a rollout cannot finish.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stall {
    /// Not all new pods fit, even with the old ones gone.
    DoesNotFit,
    /// They do only once the nodes that are cordoned or not ready are back.
    NodesUnavailable,
    /// More old pods must stop first than the strategy allows.
    NoRoom,
    /// It asks for more extra pods than a quota allows. The ReplicaSet then backs off further with each refusal, up
    /// to 1,000 s, and so does not finish in any useful time.
    OverQuota,
}

impl Estimate {
    pub fn progress(&self, pace: Pace) -> Progress {
        match self.may_fit() && self.fit.at_most.fit_today < self.replicas.into() {
            true => Progress::Stuck(Stall::NodesUnavailable),
            false => self.progress_once_nodes_are_back(pace),
        }
    }

    /// No strategy brings a node back, so this is what one is chosen by.
    pub fn progress_once_nodes_are_back(&self, Pace { surge, unavailable }: Pace) -> Progress {
        let (least, most) = (&self.fit.at_least, &self.fit.at_most);
        if !self.may_fit() {
            Progress::Stuck(Stall::DoesNotFit)
        } else if unavailable < most.opening.min(most.needed) {
            Progress::Stuck(Stall::NoRoom)
        } else if surge > most.surge_limit {
            Progress::Stuck(Stall::OverQuota)
        } else if unavailable < most.needed {
            Progress::Unknown(Missing::OrderOfRemoval(most.needed))
        } else if least.fit >= self.replicas.into() && unavailable >= least.needed && surge <= least.surge_limit {
            Progress::Finishes
        } else {
            Progress::Unknown(self.missing.clone())
        }
    }

    /// Whether the rollout sticks whichever old pods go first.
    pub fn is_stuck_for_sure(&self, pace: Pace) -> bool {
        matches!(self.progress_once_nodes_are_back(pace), Progress::Stuck(_))
    }

    /// Whether the pace must change. One that may stop no pod must if it sticks under any order that the controller is
    /// free to take. A larger outage is never chosen on such odds.
    pub fn is_stuck(&self, pace: Pace) -> bool {
        match self.progress_once_nodes_are_back(pace) {
            Progress::Stuck(_) => true,
            Progress::Unknown(Missing::OrderOfRemoval(_)) => pace.unavailable == 0,
            _ => false,
        }
    }
}
