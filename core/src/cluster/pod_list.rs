//! An index over one list of all pods, cheap enough to make for a single request.

use std::{
    cell::OnceCell,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
};

use crate::{
    api::LabelSelector,
    capacity::pods::index::{PodIndex, PodText, Requested},
    json::{Cursor, members},
    predicates::{Id, id, indices, pod_affinity::Identity},
};

const MOST_ALIKE: usize = 8191;

pub struct PodList<'a> {
    pods: Vec<Listed<'a>>,
    by_node: Vec<(Id, usize)>,
    by_namespace: Vec<(Id, usize)>,
    /// Pods whose anti-affinity may be about other namespaces.
    far_reaching: Vec<usize>,
    /// By the place of a node's first pod in `by_node`.
    requested: Vec<OnceCell<Box<Requested>>>,
    /// What one pod reserves, by its likeness. The first to come keeps a slot.
    alike: Vec<OnceCell<(Id, Box<Requested>)>>,
}

/// A pod, with the little that it takes to tell whether it matters.
#[derive(Clone, Copy, Default)]
pub struct Listed<'a> {
    text: &'a str,
    labels: &'a str,
    anti_affinity: &'a str,
    namespace: Id,
    node: Id,
    terminating: bool,
    /// Where the metadata and the node's name start and end in the text.
    own_parts: [(usize, usize); 2],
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

    /// The same for replicas of one template, wherever they run. Pods that share it reserve the same.
    fn likeness(&self) -> Id {
        let [one, other] = self.own_parts;
        let (first, last) = (one.min(other), one.max(other));
        let parts = [(0, first.0), (first.1, last.0), (last.1, self.text.len())];
        let parts = parts.map(|(from, to)| self.text.get(from..to).unwrap_or(self.text));
        BuildHasherDefault::<DefaultHasher>::new().hash_one((parts, self.terminating))
    }

    fn may_repel(&self) -> bool {
        !self.anti_affinity.is_empty()
    }

    /// False only if the selector is sure not to select the pod. A label needs no escapes in JSON.
    fn may_be_selected(&self, selector: &LabelSelector) -> bool {
        selector.labels.iter().all(|(_, value)| self.labels.contains(&**value))
    }
}

impl<'a> PodList<'a> {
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
            alike: pods.iter().take(MOST_ALIKE).map(|_| OnceCell::new()).collect(),
            requested: pods.iter().map(|_| OnceCell::new()).collect(),
            pods,
        }
    }

    fn listed_on(&self, node: Id) -> impl Iterator<Item = &Listed<'a>> {
        indices(&self.by_node, node).filter_map(|at| self.pods.get(at))
    }

    /// Reading pods is most of the work where nodes are full, so only one of each likeness is read.
    fn sum_up(&self, node: Id) -> Requested {
        let mut sum = Requested::default();
        for pod in self.listed_on(node) {
            let likeness = pod.likeness();
            let slot = likeness.checked_rem(self.alike.len() as Id).and_then(|at| self.alike.get(at as usize));
            match slot.map(|slot| slot.get_or_init(|| (likeness, Box::new(Requested::of(PodText::whole(pod.text)))))) {
                Some((known, requested)) if *known == likeness && !requested.has_unreadable => sum.add(requested),
                _ => sum.add(&Requested::of(PodText::whole(pod.text))),
            }
        }
        sum
    }
}

impl PodIndex for PodList<'_> {
    fn on_node(&self, node: Id) -> Vec<PodText<'_>> {
        self.listed_on(node).map(|pod| PodText::whole(pod.text)).collect()
    }

    fn requested(&self, node: Id) -> Option<&Requested> {
        let first = self.by_node.partition_point(|(other, _)| *other < node);
        self.by_node.get(first).filter(|(other, _)| *other == node)?;
        Some(self.requested.get(first)?.get_or_init(|| Box::new(self.sum_up(node))))
    }

    fn near(&self, selectors: &[&LabelSelector], pod: Identity, reaches_out: bool) -> Vec<PodText<'_>> {
        let (namespace, mut found) = (id(pod.namespace), Vec::new());
        let mut meet = |at: usize| {
            let may_matter = |pod: &&Listed| pod.may_repel() || selectors.iter().any(|it| pod.may_be_selected(it));
            found.extend(self.pods.get(at).filter(may_matter).map(|pod| PodText::whole(pod.text)));
        };
        let is_elsewhere = |at: &usize| self.pods.get(*at).is_some_and(|pod| pod.namespace != namespace);
        match reaches_out {
            true => (0..self.pods.len()).for_each(&mut meet),
            false => indices(&self.by_namespace, namespace)
                .chain(self.far_reaching.iter().copied().filter(is_elsewhere))
                .for_each(&mut meet),
        }
        found
    }
}
