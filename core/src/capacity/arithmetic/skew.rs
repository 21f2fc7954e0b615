//! What a hard topology spread leaves of each domain's room.

use super::room::{PLENTY, Room};
use crate::api::SpreadConstraint;

/// One value of the topology key.
pub struct Domain<'r> {
    pub room: &'r mut Room,
    /// Pods of other workloads that the constraint counts here.
    pub others: i64,
}

/// Which of the workload's own pods the constraint counts.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Counted {
    pub new: bool,
    pub old: bool,
}

/// Cuts each domain's room down to what the constraint allows.
///
/// No domain may get more than `maxSkew` above the emptiest one, and the emptiest one stops growing when it is
/// full. So the least that any other domain can hold, the floor, caps each. With `floor_is_zero` the emptiest
/// domain is taken never to grow at all.
pub fn limit(spread: &SpreadConstraint, counted: Counted, floor_is_zero: bool, domains: &mut [Domain]) {
    let skew = i64::from(spread.max_skew.max(1));
    let floor = |holds: &dyn Fn(&Room) -> i64| match floor_is_zero {
        true => Floor::ZERO,
        false => Floor::of(spread, domains.iter().map(|domain| domain.others + holds(domain.room))),
    };
    if !counted.new {
        let most = floor(&|_| 0).least + skew;
        domains.iter_mut().filter(|domain| domain.others > most).for_each(|domain| domain.room.cap(0, 0));
        return;
    }
    let now = floor(&|room| room.now + if counted.old { room.old } else { 0 });
    let after = floor(&|room| room.after);
    let worst = floor(&|room| room.old + room.worst.slack);
    for (index, Domain { room, others }) in domains.iter_mut().enumerate() {
        let cap = |floor: &Floor| (floor.beside(index) + skew - *others).max(0);
        if counted.old {
            room.cap_with_old(cap(&now), cap(&worst), cap(&after));
        } else {
            room.cap(cap(&now), cap(&after));
        }
    }
}

/// What skew is measured from, given the pods of each domain.
pub fn least(spread: &SpreadConstraint, pods: impl Iterator<Item = i64>) -> i64 {
    Floor::of(spread, pods).least
}

/// The two least of what the domains can hold.
struct Floor {
    least: i64,
    held_by: usize,
    next: i64,
}

impl Floor {
    const ZERO: Self = Self { least: 0, held_by: usize::MAX, next: 0 };

    fn of(spread: &SpreadConstraint, holds: impl Iterator<Item = i64>) -> Self {
        let (none, mut domains) = (Self { least: PLENTY, held_by: usize::MAX, next: PLENTY }, 0);
        let floor =
            holds.inspect(|_| domains += 1).enumerate().fold(none, |floor, (index, holds)| match holds < floor.least {
                true => Self { least: holds, held_by: index, next: floor.least },
                false => Self { next: floor.next.min(holds), ..floor },
            });
        if domains < spread.min_domains { Self::ZERO } else { floor }
    }

    /// A domain never holds itself back.
    fn beside(&self, domain: usize) -> i64 {
        if domain == self.held_by { self.next } else { self.least }
    }
}
