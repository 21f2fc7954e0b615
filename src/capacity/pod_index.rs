//! All pods, by node and by namespace. A pod stays text until a question touches it, and most questions touch few.

use std::sync::OnceLock;

use super::groups::{entry, find};
use crate::{
    api::{LabelSelector, Pod},
    json::{Cursor, members},
    predicates::{Id, id, indices, joint_id, pod_affinity::Identity, ports},
    workload::requests::{self, PODS},
};

const MOST_ALIKE: usize = 8191;

#[derive(Default)]
pub struct PodIndex<'a> {
    pods: Vec<Listed<'a>>,
    by_node: Vec<(Id, usize)>,
    by_namespace: Vec<(Id, usize)>,
    /// Pods whose anti-affinity may be about other namespaces.
    far_reaching: Vec<usize>,
    /// By the place of a node's first pod in `by_node`.
    requested: Vec<OnceLock<Box<Requested>>>,
    /// What one pod reserves, by its likeness. The first to come keeps a slot.
    alike: Vec<OnceLock<(Id, Box<Requested>)>>,
    /// Too dear to make for a single request.
    pub shortlist: Option<Box<dyn Shortlist>>,
}

/// Finds pods by their labels.
pub trait Shortlist: Send + Sync {
    /// The places of all pods whose anti-affinity is about `pod`, or that a selector selects, in its namespace unless
    /// it `reaches_out`; and perhaps of some more.
    fn find(&self, selectors: &[&LabelSelector], pod: Identity, reaches_out: bool) -> Vec<usize>;
}

/// A pod, with the little that it takes to tell whether it matters.
#[derive(Clone, Copy, Default)]
pub struct Listed<'a> {
    pub text: &'a str,
    labels: &'a str,
    anti_affinity: &'a str,
    namespace: Id,
    node: Id,
    terminating: bool,
    /// Where the metadata and the node's name start and end in the text.
    own_parts: [(usize, usize); 2],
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
}

impl Tier {
    pub fn of(pod: &Pod) -> Self {
        Self { priority: pod.spec.priority, terminating: pod.is_terminating() }
    }
}

impl<'a> Listed<'a> {
    /// Moves past the pod at the cursor.
    pub fn skim(cursor: &mut Cursor<'a>) -> Option<Self> {
        let start = cursor.rest();
        let mut pod = Self { node: id(""), namespace: id(""), ..Self::default() };
        // What is of the wrong type is passed over here, and makes the pod unreadable if it is ever read.
        let within = |value: &mut Cursor<'a>, visit: &mut dyn FnMut(&str, &mut Cursor<'a>) -> Option<()>| {
            if value.rest().starts_with('{') { members(value, visit) } else { value.skip().map(drop) }
        };
        let name = |value: &mut Cursor| id(&value.text().unwrap_or_default());
        let place = |value: &Cursor| start.len() - value.rest().len();
        within(cursor, &mut |part, value| {
            if part != "metadata" && part != "spec" {
                return Some(());
            }
            let from = place(value);
            within(value, &mut |key, value| {
                match key {
                    "namespace" => pod.namespace = name(value),
                    "labels" => pod.labels = value.skip()?,
                    "deletionTimestamp" => pod.terminating = value.skip()? != "null",
                    "nodeName" => {
                        let from = place(value);
                        pod.node = name(value);
                        pod.own_parts[1] = (from, place(value));
                    }
                    "affinity" => {
                        let text = value.skip()?;
                        pod.anti_affinity = if text.contains("topologyKey") { text } else { "" };
                    }
                    _ => {}
                }
                Some(())
            })?;
            if part == "metadata" {
                pod.own_parts[0] = (from, place(value));
            }
            Some(())
        })?;
        pod.text = start.get(..start.len() - cursor.rest().len())?;
        Some(pod)
    }

    pub fn read(&self) -> Option<Pod<'a>> {
        let mut pod = serde_json::from_str(self.text).ok()?;
        requests::reserve_for_resize(&mut pod);
        Some(pod)
    }

    /// The same for replicas of one template, wherever they run. Pods that share it reserve the same.
    fn likeness(&self) -> Id {
        let [one, other] = self.own_parts;
        let (first, last) = (one.min(other), one.max(other));
        let parts = [(0, first.0), (first.1, last.0), (last.1, self.text.len())];
        joint_id(&parts.map(|(from, to)| self.text.get(from..to).unwrap_or(self.text))) ^ Id::from(self.terminating)
    }

    pub fn may_repel(&self) -> bool {
        !self.anti_affinity.is_empty()
    }

    /// False only if the selector is sure not to select the pod. A label needs no escapes in JSON.
    pub fn may_be_selected(&self, selector: &LabelSelector) -> bool {
        selector.labels.iter().all(|(_, value)| self.labels.contains(&**value))
    }
}

impl<'a> PodIndex<'a> {
    pub fn new(pods: Vec<Listed<'a>>) -> Self {
        let table = |key: fn(&Listed) -> Id| {
            let mut table: Vec<(Id, usize)> = pods.iter().map(key).zip(0..).collect();
            table.sort_unstable();
            table
        };
        let reaches_far = |(_, pod): &(usize, &Listed)| pod.may_repel() && pod.anti_affinity.contains("\"namespace");
        Self {
            by_node: table(|pod| pod.node),
            by_namespace: table(|pod| pod.namespace),
            far_reaching: pods.iter().enumerate().filter(reaches_far).map(|(at, _)| at).collect(),
            alike: pods.iter().take(MOST_ALIKE).map(|_| OnceLock::new()).collect(),
            requested: pods.iter().map(|_| OnceLock::new()).collect(),
            shortlist: None,
            pods,
        }
    }

    pub fn all(&self) -> &[Listed<'a>] {
        &self.pods
    }

    pub fn on_node(&self, node: Id) -> impl Iterator<Item = &Listed<'a>> {
        indices(&self.by_node, node).filter_map(|at| self.pods.get(at))
    }

    pub fn unscheduled(&self) -> impl Iterator<Item = &Listed<'a>> {
        self.on_node(id(""))
    }

    /// The namespace's pods, and those elsewhere whose anti-affinity may be about it.
    pub fn around(&self, namespace: &str) -> impl Iterator<Item = &Listed<'a>> {
        let namespace = id(namespace);
        let far =
            self.far_reaching.iter().filter_map(|at| self.pods.get(*at)).filter(move |it| it.namespace != namespace);
        indices(&self.by_namespace, namespace).filter_map(|at| self.pods.get(at)).chain(far)
    }

    /// `None` if the node has no pod.
    pub fn requested(&self, node: Id) -> Option<&Requested> {
        let first = self.by_node.partition_point(|(other, _)| *other < node);
        self.by_node.get(first).filter(|(other, _)| *other == node)?;
        Some(self.requested.get(first)?.get_or_init(|| Box::new(self.sum_up(node))))
    }

    /// Reading pods is most of the work where nodes are full, so only one of each likeness is read.
    fn sum_up(&self, node: Id) -> Requested {
        let mut sum = Requested::default();
        for pod in self.on_node(node) {
            let likeness = pod.likeness();
            let slot = likeness.checked_rem(self.alike.len() as Id).and_then(|at| self.alike.get(at as usize));
            match slot.map(|slot| slot.get_or_init(|| (likeness, Box::new(Requested::of(pod))))) {
                Some((known, requested)) if *known == likeness && !requested.has_unreadable => sum.add(requested),
                _ => sum.add(&Requested::of(pod)),
            }
        }
        sum
    }
}

impl Requested {
    fn of(pod: &Listed) -> Self {
        let Some(pod) = pod.read() else { return Self { has_unreadable: true, ..Self::default() } };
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

    fn add(&mut self, other: &Self) {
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
