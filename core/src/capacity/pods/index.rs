//! How the planner finds pods. A pod stays JSON until a question touches it, and most questions touch few.

use crate::{
    api::{LabelSelector, Pod},
    capacity::arithmetic::groups::{entry, find},
    json::Cursor,
    predicates::{Id, id, pod_affinity::Identity, ports},
    workload::requests::{self, PODS},
};

/// All pods of a cluster.
pub trait PodIndex {
    /// Those that are not scheduled yet are on the node with the empty name.
    fn on_node(&self, node: Id) -> Vec<PodText<'_>>;
    /// `None` if the node has no pod.
    fn requested(&self, node: Id) -> Option<&Requested>;
    /// All pods whose anti-affinity is about `pod`, or that a selector selects, in its namespace unless it
    /// `reaches_out`; and perhaps some more.
    fn near(&self, selectors: &[&LabelSelector], pod: Identity, reaches_out: bool) -> Vec<PodText<'_>>;
}

/// One pod, as JSON.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct PodText<'t> {
    pub json: &'t str,
    /// The pod's name and its node, where replicas share one `json` that has neither.
    pub name_and_node: Option<(&'t str, &'t str)>,
}

impl<'t> PodText<'t> {
    pub fn whole(json: &'t str) -> Self {
        Self { json, name_and_node: None }
    }
}

pub fn read(text: PodText<'_>) -> Option<Pod<'_>> {
    let mut pod: Pod = Cursor::new(text.json).view()?;
    if let Some((name, node)) = text.name_and_node {
        pod.metadata.name = name.into();
        pod.spec.node_name = node.into();
    }
    requests::reserve_for_resize(&mut pod);
    Some(pod)
}

/// What the pods on one node reserve.
#[derive(Default)]
pub struct Requested {
    pub tiers: Vec<(Tier, Vec<(Id, i64)>)>,
    pub has_host_ports: bool,
    pub has_unreadable: bool,
}

/// Pods that a new pod would treat alike.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Tier {
    pub priority: i32,
    pub terminating: bool,
    pub is_batch: bool,
}

impl Tier {
    pub fn of(pod: &Pod) -> Self {
        Self { priority: pod.spec.priority, terminating: pod.is_terminating(), is_batch: pod.is_batch() }
    }
}

impl Requested {
    pub fn of(pod: PodText) -> Self {
        let Some(pod) = read(pod) else { return Self { has_unreadable: true, ..Self::default() } };
        if pod.is_finished() {
            return Self::default();
        }
        let mut amounts = Vec::new();
        for name in requests::mentioned(&pod.spec).chain([PODS]) {
            if let Some(amount @ 0) = entry(&mut amounts, id(name)) {
                *amount = requests::request(&pod.spec, name);
            }
        }
        Self {
            tiers: vec![(Tier::of(&pod), amounts)],
            has_host_ports: ports::has_any(&pod.spec),
            has_unreadable: false,
        }
    }

    pub fn add(&mut self, other: &Self) {
        self.has_host_ports |= other.has_host_ports;
        self.has_unreadable |= other.has_unreadable;
        for (tier, amounts) in &other.tiers {
            let Some(totals) = entry(&mut self.tiers, *tier) else { continue };
            for (resource, amount) in amounts {
                entry(totals, *resource).into_iter().for_each(|total| *total = total.saturating_add(*amount));
            }
        }
    }

    /// What the tiers that `counts` reserve of a resource.
    pub fn amount(&self, resource: Id, counts: impl Fn(Tier) -> bool) -> i64 {
        let tiers = self.tiers.iter().filter(|(tier, _)| counts(*tier));
        tiers.filter_map(|(_, amounts)| find(amounts, resource)).fold(0, |sum, amount| sum.saturating_add(*amount))
    }
}
