//! All pods, by node and by namespace. A pod stays text until a question touches it, and most questions touch few.

use std::sync::OnceLock;

use super::groups::{entry, find};
use crate::{
    api::{LabelSelector, Pod},
    json::{Cursor, members},
    predicates::{Id, id, indices, pod_affinity::Identity, ports},
    workload::requests::{self, PODS},
};

#[derive(Default)]
pub struct PodIndex<'a> {
    pods: Vec<Listed<'a>>,
    by_node: Vec<(Id, usize)>,
    by_namespace: Vec<(Id, usize)>,
    /// Pods whose anti-affinity may be about other namespaces.
    far_reaching: Vec<usize>,
    /// By the place of a node's first pod in `by_node`.
    requested: Vec<OnceLock<Box<Requested>>>,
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
        within(cursor, &mut |part, value| match part {
            "metadata" | "spec" => within(value, &mut |key, value| {
                match key {
                    "namespace" => pod.namespace = name(value),
                    "labels" => pod.labels = value.skip()?,
                    "nodeName" => pod.node = name(value),
                    "affinity" => {
                        let text = value.skip()?;
                        pod.anti_affinity = if text.contains("topologyKey") { text } else { "" };
                    }
                    _ => {}
                }
                Some(())
            }),
            _ => Some(()),
        })?;
        pod.text = start.get(..start.len() - cursor.rest().len())?;
        Some(pod)
    }

    pub fn read(&self) -> Option<Pod<'a>> {
        let mut pod = serde_json::from_str(self.text).ok()?;
        requests::reserve_for_resize(&mut pod);
        Some(pod)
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
        Some(self.requested.get(first)?.get_or_init(|| Box::new(Requested::of(self.on_node(node)))))
    }
}

impl Requested {
    fn of<'p>(pods: impl Iterator<Item = &'p Listed<'p>>) -> Self {
        let mut sum = Self::default();
        for pod in pods.map(Listed::read) {
            sum.has_unreadable |= pod.is_none();
            let Some(pod) = pod.filter(|pod| !pod.is_finished()) else { continue };
            sum.has_host_ports |= ports::has_any(&pod.spec);
            let Some(amounts) = entry(&mut sum.tiers, Tier::of(&pod)) else { continue };
            let mut added: Vec<&str> = Vec::new();
            for name in requests::mentioned(&pod.spec).chain([PODS]) {
                if let Some(total) = (!added.contains(&name)).then(|| entry(amounts, id(name))).flatten() {
                    *total = total.saturating_add(requests::request(&pod.spec, name));
                    added.push(name);
                }
            }
        }
        sum
    }

    /// What the tiers that `counts` reserve of a resource.
    pub fn amount(&self, resource: Id, counts: impl Fn(Tier) -> bool) -> i64 {
        let tiers = self.tiers.iter().filter(|(tier, _)| counts(*tier));
        tiers.filter_map(|(_, amounts)| find(amounts, resource)).fold(0, |sum, amount| sum.saturating_add(*amount))
    }
}
