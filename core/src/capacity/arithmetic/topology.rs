//! Limits on groups of nodes: anti-affinity and hard spread, applied from the finest key to the coarsest.

use super::{
    groups::groups,
    room::Room,
    skew::{self, Counted, Domain},
};
use crate::{api::SpreadConstraint, finding::shown, known::Side, predicates::Id};

/// All that limits pods by one topology key. The lists go by node.
pub struct Level<'a> {
    pub key: &'a str,
    pub domains: Vec<Option<Id>>,
    /// New pods repel each other.
    pub one_each: bool,
    /// An old pod on this node repels new ones.
    pub repelling: Vec<bool>,
    pub spread: Option<Spread<'a>>,
}

pub struct Spread<'a> {
    pub rule: &'a SpreadConstraint<'a>,
    pub counted: Counted,
    /// The other workloads' pods that count on each node, or `None` where the node takes no part.
    pub others: Vec<Option<i64>>,
}

/// The room of some nodes together.
pub struct Cell {
    pub room: Room,
    nodes: Vec<usize>,
}

pub struct Cells {
    cells: Vec<Cell>,
    side: Side,
}

impl Cells {
    pub fn new(rooms: &[Room], side: Side) -> Self {
        Self {
            cells: rooms.iter().enumerate().map(|(node, room)| Cell { room: *room, nodes: vec![node] }).collect(),
            side,
        }
    }

    pub fn total(&self) -> Room {
        self.cells.iter().map(|cell| cell.room).sum()
    }

    /// Makes each domain of `level` one cell. Returns false if a cell was in several.
    pub fn merge(&mut self, level: &Level) -> bool {
        let in_one_domain = |cell: &Cell| cell.nodes.iter().all(|node| level.domain(*node) == level.domain_of(cell));
        let nests = self.cells.iter().all(in_one_domain);
        let merged = |group: Vec<usize>| {
            let parts = || group.iter().filter_map(|at| self.cells.get(*at));
            Cell {
                room: parts().map(|cell| cell.room).sum(),
                nodes: parts().flat_map(|cell| &cell.nodes).copied().collect(),
            }
        };
        self.cells = groups(self.cells.iter().map(|cell| level.domain_of(cell))).into_iter().map(merged).collect();
        nests
    }

    /// Returns how many domains had any room before.
    pub fn apply_anti_affinity(&mut self, level: &Level) -> i64 {
        let mut usable = 0;
        for cell in self.cells.iter_mut().filter(|cell| level.domain_of(cell).is_some()) {
            usable += i64::from(cell.room.after > 0);
            if level.one_each {
                cell.room.cap(1, 1);
            }
            if cell.nodes.iter().any(|node| level.repelling.get(*node) == Some(&true)) {
                cell.room.close_until_empty();
            }
        }
        usable
    }

    /// Returns how many domains take part, and how many of them have no room now.
    pub fn apply_spread(&mut self, level: &Level, spread: &Spread, coarser: &[Level]) -> (i64, i64) {
        let in_step = self.side == Side::AtMost || coarser.iter().all(|outer| outer.advances_with(level, spread));
        let mut domains = Vec::new();
        for Cell { room, nodes } in &mut self.cells {
            let others =
                nodes.iter().filter_map(|node| spread.others.get(*node).copied().flatten()).reduce(|a, b| a + b);
            domains.extend(others.map(|others| Domain { room, others }));
        }
        let counts =
            domains.iter().fold((0, 0), |(all, full), domain| (all + 1, full + i64::from(domain.room.now == 0)));
        skew::limit(spread.rule, spread.counted, !in_step, &mut domains);
        counts
    }
}

impl Level<'_> {
    fn domain(&self, node: usize) -> Option<Id> {
        self.domains.get(node).copied().flatten()
    }

    fn domain_of(&self, cell: &Cell) -> Option<Id> {
        self.domain(*cell.nodes.first()?)
    }

    /// For each node, why this level keeps the next pod off it, while each has so many `old` pods.
    pub fn closed_to_next_pod(&self, old: &[i64]) -> Vec<Option<String>> {
        let (groups, key) = (groups(self.domains.iter().copied()), shown(self.key));
        let pods = |group: &Vec<usize>| {
            let Spread { counted, others, .. } = self.spread.as_ref()?;
            let on = |node: &usize| Some((*others.get(*node)?)? + old.get(*node)? * i64::from(counted.old));
            group.iter().filter_map(on).reduce(|a, b| a + b)
        };
        let pods: Vec<Option<i64>> = groups.iter().map(pods).collect();
        let least = self.spread.as_ref().map_or(0, |it| skew::least(it.rule, pods.iter().flatten().copied()));
        let mut closed = vec![None; old.len()];
        for (group, pods) in groups.iter().zip(pods) {
            let skew = self.spread.as_ref().zip(pods).map(|(it, pods)| (it, pods + i64::from(it.counted.new) - least));
            let why = if group.iter().any(|node| self.domain(*node).is_none()) {
                self.spread.as_ref().map(|_| format!("it lacks the label {key}"))
            } else if group.iter().any(|node| self.repelling.get(*node) == Some(&true)) {
                Some("anti-affinity with an old pod".into())
            } else {
                skew.filter(|(it, skew)| *skew > it.rule.max_skew.into())
                    .map(|(_, skew)| format!("skew would be {skew} on {key}"))
            };
            group.iter().for_each(|node| closed.get_mut(*node).into_iter().for_each(|it| it.clone_from(&why)));
        }
        closed
    }

    pub fn domain_count(&self) -> usize {
        groups(self.domains.iter().copied().filter(Option::is_some)).len()
    }

    /// Whether this level's spread never keeps pods from the emptiest domain of a finer one.
    ///
    /// Two spreads can lock each other: with zones of one and three nodes, the zone's turn comes for a node that
    /// must wait for the other three. They stay in step if both count the same pods and all zones are alike.
    fn advances_with(&self, finer: &Level, finer_spread: &Spread) -> bool {
        let Some(spread) = &self.spread else { return true };
        if spread.counted != finer_spread.counted {
            return false;
        }
        let takes_part = |node: &usize| finer_spread.others.get(*node).is_some_and(Option::is_some);
        let size =
            |group: Vec<usize>| groups(group.into_iter().filter(takes_part).map(|node| finer.domain(node))).len();
        let mut sizes = groups(self.domains.iter().copied()).into_iter().map(size).filter(|size| *size > 0);
        let first = sizes.next();
        sizes.all(|size| Some(size) == first)
    }
}
