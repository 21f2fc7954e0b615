//! What a set of limits leaves for a rollout.

use crate::capacity::{
    arithmetic::room::{PLENTY, Room},
    blocker::Blocker,
};

#[derive(Clone, Debug)]
pub struct FreeCapacity {
    /// The old pods that run, or would.
    pub old: i64,
    /// The new pods that fit once those have gone.
    pub fit: i64,
    /// The same, with only the nodes that take pods right now.
    pub fit_today: i64,
    /// The least `maxUnavailable` that finishes whichever old pods go first.
    pub needed: i64,
    /// The least that could finish with luck.
    pub opening: i64,
    /// The most extra pods that the quotas allow throughout.
    pub surge_limit: i64,
    /// Whether the rollout could surge once the nodes that are out are back.
    pub surges_when_back: bool,
    /// Pods that stay unavailable until then, and so use up `maxUnavailable`.
    pub stranded: i64,
    pub blocker: Option<Blocker>,
}

impl FreeCapacity {
    pub fn ample(replicas: i64) -> Self {
        Self {
            old: replicas,
            fit: PLENTY,
            fit_today: PLENTY,
            needed: 0,
            opening: 0,
            surge_limit: PLENTY,
            surges_when_back: true,
            stranded: 0,
            blocker: None,
        }
    }

    /// What can be counted on where nothing is known.
    pub fn none(replicas: i64) -> Self {
        Self { fit: 0, fit_today: 0, needed: replicas, surges_when_back: false, ..Self::ample(replicas) }
    }

    /// Takes one more limit into account. It gets the blame if it is the first to block, or to leave pods out.
    pub fn narrow(&mut self, room: Room, replicas: i64, explain: &dyn Fn() -> Blocker) {
        let needed = room.unavailable_needed(replicas);
        if (needed > 0 && self.needed == 0) || (room.after < replicas && self.fit >= replicas) {
            self.blocker = Some(explain());
        }
        self.old = self.old.min(room.old);
        self.fit = self.fit.min(room.after);
        self.fit_today = self.fit_today.min(room.after);
        self.needed = self.needed.max(needed);
        // Old pods that are missing use up `maxUnavailable`, unless new ones can stand in for them at once.
        let opening = room.opening.max(1) + replicas - room.old - room.now;
        self.opening = self.opening.max(opening.min(needed.max(room.opening)));
    }

    /// Whether every old pod can stay until its replacement is Ready.
    pub fn can_surge(&self, replicas: i64) -> bool {
        self.fit >= replicas && self.needed == 0
    }
}
