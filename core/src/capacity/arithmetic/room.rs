//! How many new pods a place can take while the old pods in it go.
//!
//! The controller removes old pods in an order that nobody can count on. A rollout with `maxUnavailable` u is
//! stuck when the old pods removed so far outnumber by u the new pods that fit. So what matters about a place is
//! its *slack*: the least value of (new pods that fit) - (old pods removed), over every choice of old pods to
//! remove. Slack adds up over places, and a limit on a group of places is a minimum, so it takes one pass over
//! the nodes whatever the replica count is.

use std::{iter::Sum, ops::Add};

/// More pods than any Deployment can have, and still safe to add up over all nodes.
pub const PLENTY: i64 = 1 << 32;

/// The least slack, and the fewest removals that lead to it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Squeeze {
    pub slack: i64,
    pub removed: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Room {
    /// The old pods here.
    pub old: i64,
    /// New pods that fit beside all of them.
    pub now: i64,
    /// New pods that fit once they have all gone.
    pub after: i64,
    pub worst: Squeeze,
    /// The fewest removals after which the first new pod fits.
    pub opening: i64,
}

impl Room {
    /// A place with `old` pods, where `fit(n)` new pods fit once `n` of those have gone.
    ///
    /// `fit` is the least of some linear functions, rounded down, but for a jump when the last old pod goes.
    /// So the worst case is at one of the ends.
    pub fn of(old: i64, fit: &dyn Fn(i64) -> i64) -> Self {
        let fit = |removed| fit(removed).clamp(0, PLENTY);
        let now = fit(0);
        let after = if old == 0 { now } else { fit(old) };
        let mut worst = Squeeze { slack: now, removed: 0 }.min(Squeeze { slack: after - old, removed: old });
        if old > 1 {
            worst = worst.min(Squeeze { slack: fit(old - 1) - (old - 1), removed: old - 1 });
        }
        let opening =
            if after == 0 { PLENTY } else { first_true(if now > 0 { 0 } else { old }, |removed| fit(removed) > 0) };
        Self { old, now, after, worst, opening }
    }

    /// Allows at most `now` new pods while any old pod runs, and `after` in the end.
    pub fn cap(&mut self, now: i64, after: i64) {
        self.restrict(now, after, Squeeze { slack: now - self.old, removed: self.old });
    }

    /// Allows at most so many pods of both revisions together: at first, at the worst moment and in the end.
    pub fn cap_with_old(&mut self, now: i64, worst: i64, after: i64) {
        self.restrict((now - self.old).max(0), after, Squeeze { slack: worst - self.old, removed: 0 });
    }

    /// Allows no new pod until the last old one has gone.
    pub fn close_until_empty(&mut self) {
        if self.old > 0 {
            self.restrict(0, self.after, Squeeze { slack: 1 - self.old, removed: self.old - 1 });
            self.opening = self.opening.max(self.old);
        }
    }

    fn restrict(&mut self, now: i64, after: i64, worst: Squeeze) {
        self.now = self.now.min(now);
        self.after = self.after.min(after);
        self.worst = self.worst.min(worst);
        self.opening = if self.after == 0 { PLENTY } else { self.opening.max((self.now == 0).into()) };
    }

    /// The smallest `maxUnavailable` with which a rollout to `replicas` pods cannot get stuck here.
    pub fn unavailable_needed(&self, replicas: i64) -> i64 {
        // Old pods that are missing count as removed, and have freed nothing.
        let slack = self.worst.slack - (replicas - self.old);
        // Once the last old pod has gone, no room is needed for a pod beyond the replica count.
        let only_at_the_end = self.worst.removed == self.old;
        (1 - slack - i64::from(only_at_the_end)).clamp(0, replicas)
    }
}

impl Add for Room {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            old: self.old + other.old,
            now: self.now + other.now,
            after: self.after + other.after,
            worst: Squeeze {
                slack: self.worst.slack + other.worst.slack,
                removed: self.worst.removed + other.worst.removed,
            },
            opening: self.opening.min(other.opening),
        }
    }
}

impl Sum for Room {
    fn sum<I: Iterator<Item = Self>>(rooms: I) -> Self {
        rooms.fold(Self::of(0, &|_| 0), Add::add)
    }
}

/// The least number up to `most` for which `holds`, which never turns false again, is true; else `most`.
pub fn first_true(most: i64, holds: impl Fn(i64) -> bool) -> i64 {
    let (mut low, mut high) = (0, most);
    while low < high {
        let middle = low + (high - low) / 2;
        if holds(middle) { high = middle } else { low = middle + 1 }
    }
    low
}

#[cfg(test)]
mod tests {
    use wasm_bindgen_test::wasm_bindgen_test;

    use super::Room;

    /// A node of `size` with `old` pods of size `old_size`.
    #[derive(Clone, Copy, Debug)]
    struct Node {
        size: i64,
        old: i64,
    }

    /// Plays the controller against every order of removal.
    fn can_get_stuck(nodes: &mut [Node], sizes: (i64, i64), replicas: i64, unavailable: i64) -> bool {
        let fit: i64 = nodes.iter().map(|node| (node.size - node.old * sizes.0) / sizes.1).sum();
        let old: i64 = nodes.iter().map(|node| node.old).sum();
        if fit >= replicas {
            return false;
        }
        if old == 0 || old + fit <= replicas - unavailable {
            return true;
        }
        (0..nodes.len()).any(|at| {
            let mut next = nodes.to_vec();
            next[at].old -= 1;
            next[at].old >= 0 && can_get_stuck(&mut next, sizes, replicas, unavailable)
        })
    }

    #[wasm_bindgen_test(unsupported = test)]
    fn the_needed_unavailability_is_the_least_that_survives_every_order_of_removal() {
        let mut rng = fastrand::Rng::with_seed(7);
        let mut tight = 0;
        for _ in 0..3000 {
            let sizes = (rng.i64(1..5), rng.i64(1..5));
            let node = |rng: &mut fastrand::Rng| {
                let size = rng.i64(1..9);
                Node { size, old: rng.i64(0..=(size / sizes.0).min(3)) }
            };
            let mut nodes: Vec<Node> = (0..rng.usize(1..4)).map(|_| node(&mut rng)).collect();
            let fit = |node: Node| move |gone: i64| (node.size - (node.old - gone) * sizes.0) / sizes.1;
            let room: Room = nodes.iter().map(|node| Room::of(node.old, &fit(*node))).sum();
            if room.old == 0 || room.after < room.old {
                continue;
            }
            let least = (0..).find(|least| !can_get_stuck(&mut nodes, sizes, room.old, *least));
            assert_eq!(Some(room.unavailable_needed(room.old)), least, "{nodes:?} {sizes:?}");
            tight += usize::from(least > Some(0));
        }
        assert!(tight > 100, "only {tight} cases were tight");
    }
}
