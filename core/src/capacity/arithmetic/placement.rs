//! Where old pods that cannot be seen, or do not exist yet, are taken to run: as evenly as they fit.

use super::{groups::groups, room::first_true};
use crate::predicates::Id;

/// A node or a domain, with the old pods it has and how many more it could take.
#[derive(Clone, Copy, Default)]
pub struct Bin {
    pub has: i64,
    pub takes: i64,
}

/// Leaves room for one pod in each domain that has none.
pub fn allow_one_per_domain(bins: &mut [Bin], domains: &[Option<Id>]) {
    for group in groups(domains.iter().copied()) {
        if group.iter().any(|at| domains.get(*at).is_none_or(Option::is_none)) {
            continue;
        }
        let mut left = i64::from(group.iter().filter_map(|at| bins.get(*at)).all(|bin| bin.has == 0));
        for at in group {
            if let Some(bin) = bins.get_mut(at) {
                bin.takes = bin.takes.min(left);
                left -= bin.takes;
            }
        }
    }
}

/// How many of `pods` each bin gets, level first across `domains` and then within each.
pub fn spread_evenly(pods: i64, bins: &[Bin], domains: Option<&[Option<Id>]>) -> Vec<i64> {
    let Some(domains) = domains else {
        return fill(pods, bins);
    };
    let groups = groups(domains.iter().copied());
    let members = |group: &Vec<usize>| -> Vec<Bin> { group.iter().filter_map(|at| bins.get(*at)).copied().collect() };
    let total = |bins: Vec<Bin>| Bin {
        has: bins.iter().map(|bin| bin.has).sum(),
        takes: bins.iter().map(|bin| bin.takes).sum(),
    };
    let totals: Vec<Bin> = groups.iter().map(members).map(total).collect();
    let mut placed = vec![0; bins.len()];
    for (group, share) in groups.iter().zip(fill(pods, &totals)) {
        for (at, share) in group.iter().zip(fill(share, &members(group))) {
            placed.get_mut(*at).into_iter().for_each(|placed| *placed = share);
        }
    }
    placed
}

/// Raises all bins to one level, found by bisection so that the work does not grow with `pods`.
fn fill(pods: i64, bins: &[Bin]) -> Vec<i64> {
    let share = |bin: &Bin, level: i64| (level - bin.has).clamp(0, bin.takes);
    let total = |level: i64| bins.iter().map(|bin| share(bin, level)).sum::<i64>();
    let highest = bins.iter().map(|bin| bin.has + bin.takes.min(pods)).max().unwrap_or(0);
    let level = first_true(highest, |level| total(level) >= pods);
    let mut left = pods - total(level - 1);
    let top_up = |bin: &Bin| {
        let below = share(bin, level - 1);
        let extra = (share(bin, level) - below).min(left);
        left -= extra;
        below + extra
    };
    bins.iter().map(top_up).collect()
}
