//! Hard topology spread constraints.

use super::{
    labels,
    pod_affinity::{Identity, agree_on},
    room::Room,
    survey::Site,
};
use crate::api::SpreadConstraint;

/// Whether `owner`'s constraint counts `other`. A missing or empty selector counts nothing.
pub fn counts(spread: &SpreadConstraint, owner: Identity, other: Identity) -> bool {
    let selected =
        spread.selector.as_ref().is_some_and(|it| !labels::is_empty(it) && labels::selects(it, other.labels));
    owner.namespace == other.namespace && selected && agree_on(&spread.match_keys, owner, other)
}

/// Whether the node takes part in the count. Free room plays no part in that.
pub fn includes(spread: &SpreadConstraint, site: &Site) -> bool {
    (site.selected || spread.affinity_policy == "Ignore") && (site.tolerated || spread.taints_policy != "Honor")
}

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
/// full. So the least that any domain can hold, the floor, caps all the others. With `floor_is_zero` the
/// emptiest domain is taken never to grow at all.
pub fn limit(spread: &SpreadConstraint, counted: Counted, floor_is_zero: bool, domains: &mut [Domain]) {
    let skew = i64::from(spread.max_skew.max(1));
    let floor_is_zero = floor_is_zero || domains.len() < usize::try_from(spread.min_domains).unwrap_or(0);
    let old = |room: &Room| if counted.old { room.old } else { 0 };
    let floor = |holds: &dyn Fn(&Room) -> i64| match floor_is_zero {
        true => 0,
        false => domains.iter().map(|domain| domain.others + holds(domain.room)).min().unwrap_or(0),
    };
    if !counted.new {
        let most = floor(&|_| 0) + skew;
        domains.iter_mut().filter(|domain| domain.others > most).for_each(|domain| domain.room.cap(0, 0));
        return;
    }
    let now = floor(&|room| old(room) + room.now);
    let after = floor(&|room| room.after);
    let worst = floor(&|room| room.old + room.worst.slack);
    for Domain { room, others } in domains {
        let cap = |floor: i64| (floor + skew - *others).max(0);
        if counted.old {
            room.cap_with_old(cap(now), cap(worst), cap(after));
        } else {
            room.cap(cap(now), cap(after));
        }
    }
}
