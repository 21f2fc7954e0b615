//! A node, as it concerns one rollout.

use crate::{
    api::Node,
    known::{Answer, Bounds, Side},
    predicates::{
        Id, disks,
        node_affinity::{self, NodeFilter},
        taints,
    },
    workload::{DRA_DEVICE, PodInfo},
};

/// A resource that either revision needs, and how much of it one pod takes.
#[derive(Clone)]
pub struct Need {
    pub resource: String,
    pub id: Id,
    pub new: Bounds<i64>,
    pub old: Bounds<i64>,
}

impl Need {
    /// Whether it is an extended resource or a DRA device, as opposed to CPU, memory, storage or pod slots.
    pub fn is_device(&self) -> bool {
        self.resource.contains('/') || self.resource == DRA_DEVICE
    }
}

#[derive(Clone)]
pub struct NodeInfo {
    pub id: Id,
    pub origin: Origin,
    /// The node that it is a copy of, or else its own id.
    pub model: Id,
    /// By index of the needs.
    pub allocatable: Vec<i64>,
    /// By index of the scan's topology keys.
    pub domains: Vec<Option<Id>>,
    pub for_new: NodeMatch,
    pub for_old: NodeMatch,
    pub is_dead: bool,
    /// How many new pods the empty node holds, or 0 if it does not count towards the replica bound.
    pub eligible_for: i64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    Existing,
    /// One that a pool in the settings can add.
    Declared,
    /// One that an autoscaler in the cluster can add.
    Found,
}

/// How a node meets one pod.
#[derive(Clone, Copy, Default)]
pub struct NodeMatch {
    pub selected: Answer,
    /// Of the taints that are meant to stay.
    pub tolerated: Answer,
    /// The pod's volumes can be reached.
    pub reachable: bool,
    pub may_be_at_attach_limit: bool,
    pub has_passing_taint: bool,
    pub is_unavailable: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Open,
    Unavailable,
    Closed,
}

impl NodeMatch {
    pub fn of(pod: &PodInfo, selected: Answer, node: &Node) -> Self {
        let has_passing_taint = taints::has_passing_taint(node, &pod.spec);
        let may_shed_taints = if taints::is_starting(node) { Answer::Perhaps } else { Answer::No };
        Self {
            selected,
            tolerated: pod.tolerates(&node.spec.taints).0.max(may_shed_taints),
            reachable: pod.reach.iter().all(|selector| node_affinity::selects(selector, node)),
            may_be_at_attach_limit: disks::may_be_at_limit(node, &pod.disks, &pod.attach_limits),
            has_passing_taint,
            is_unavailable: has_passing_taint || taints::is_unwell(node, &pod.spec),
        }
    }

    pub fn access(self, side: Side) -> Access {
        let has_volumes = self.reachable && !(self.may_be_at_attach_limit && side == Side::AtLeast);
        match self.selected.on(side) && self.tolerated.on(side) && has_volumes {
            false => Access::Closed,
            true if self.is_unavailable => Access::Unavailable,
            true => Access::Open,
        }
    }
}

/// `filter` is the pod's own.
pub fn selection(pod: &PodInfo, filter: &NodeFilter, node: &Node) -> Answer {
    let perhaps = &pod.perhaps;
    let in_any_case = || {
        node.metadata.labels.include(&perhaps.node_selector)
            && perhaps.node_affinity.as_ref().is_none_or(|selector| node_affinity::selects(selector, node))
    };
    match filter.selects(node) {
        false => Answer::No,
        true if in_any_case() => Answer::Yes,
        true => Answer::Perhaps,
    }
}

impl NodeInfo {
    /// Whether the `old` pod, or else the new, selects the node and is no larger than it. Every kubelet checks that.
    pub fn suits(&self, needs: &[Need], old: bool) -> bool {
        let size = |need: &Need| {
            if need.is_device() {
                0
            } else if old {
                need.old.at_most
            } else {
                need.new.at_most
            }
        };
        (if old { self.for_old } else { self.for_new }).selected != Answer::No
            && self.holds(needs, size).is_none_or(|(fit, _)| fit > 0)
    }

    /// How many pods of `size` the empty node holds, and the need that allows the fewest.
    pub fn holds<'n>(&self, needs: &'n [Need], size: impl Fn(&Need) -> i64) -> Option<(i64, &'n Need)> {
        let fits =
            needs.iter().zip(&self.allocatable).filter_map(|(need, has)| Some((has.checked_div(size(need))?, need)));
        fits.min_by_key(|(fit, _)| *fit)
    }
}
