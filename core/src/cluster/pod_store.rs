//! The pods of a cluster. They can be kept current, and the few that a rollout is about are found by their labels.
//!
//! Replicas differ in little but their name and their node, so they share one text that has neither. A cluster then
//! takes memory for each workload, and little for each pod.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::OnceLock,
};

use crate::{
    api::{LabelSelector, Pod},
    capacity::pods::index::{self, PodIndex, PodText, Requested},
    json::{self, Edit, Pairs, Unreadable},
    predicates::{Id, id, joint_id, pod_affinity},
};

/// Stands for every label, or for every namespace.
const ANY: Id = 0;
const NAME: &[&str] = &["metadata", "name"];
const NODE_NAME: &[&str] = &["spec", "nodeName"];

/// A label, a namespace and a shared text.
type Row = (Id, Id, Id);

#[derive(Default)]
pub struct PodStore {
    pods: HashMap<Id, StoredPod>,
    /// The names of the pods in each namespace.
    names: BTreeMap<String, BTreeSet<Box<str>>>,
    nodes: HashMap<Id, OnNode>,
    texts: HashMap<Id, Box<str>>,
    /// Each shared text with each of its pods.
    sharers: BTreeSet<(Id, Id)>,
    /// Each shared text under each of its labels, and under [`ANY`].
    labelled: BTreeSet<Row>,
    /// Each shared text under labels of which a pod must have one for its anti-affinity to be about that.
    repelling: BTreeSet<Row>,
}

#[derive(PartialEq, Eq)]
struct StoredPod {
    name: Box<str>,
    node: Id,
    text: Id,
}

#[derive(Default)]
struct OnNode {
    name: Box<str>,
    pods: BTreeSet<Id>,
    /// The sum of the pods' requests, once it is asked for.
    requested: OnceLock<Requested>,
}

impl PodStore {
    /// Adds a pod, or replaces the one of that name. Returns whether anything has changed.
    pub fn apply(&mut self, namespace: &str, name: &str, json: &str) -> Result<bool, Unreadable> {
        let pod: Pod = json::read(json)?;
        let text = with_name_and_node(json, None).ok_or_else(|| Unreadable::new("", "it is not an object"))?;
        let key = joint_id(&[namespace, name]);
        let stored = StoredPod { name: name.into(), node: id(&pod.spec.node_name), text: id(&text) };
        if self.pods.get(&key) == Some(&stored) {
            return Ok(false);
        }
        self.delete(namespace, name);
        if !self.texts.contains_key(&stored.text) {
            self.add_text(stored.text, &pod, text);
        }
        let new_node = || OnNode { name: (*pod.spec.node_name).into(), ..OnNode::default() };
        let on_node = self.nodes.entry(stored.node).or_insert_with(new_node);
        on_node.pods.insert(key);
        on_node.requested.take();
        self.sharers.insert((stored.text, key));
        self.names.entry(namespace.into()).or_default().insert(name.into());
        self.pods.insert(key, stored);
        Ok(true)
    }

    pub fn delete(&mut self, namespace: &str, name: &str) {
        let key = joint_id(&[namespace, name]);
        let Some(stored) = self.pods.remove(&key) else { return };
        if self.names.get_mut(namespace).is_some_and(|names| names.remove(name) && names.is_empty()) {
            self.names.remove(namespace);
        }
        if let Some(on_node) = self.nodes.get_mut(&stored.node) {
            on_node.pods.remove(&key);
            on_node.requested.take();
            if on_node.pods.is_empty() {
                self.nodes.remove(&stored.node);
            }
        }
        self.sharers.remove(&(stored.text, key));
        if self.sharers_of(stored.text).next().is_none() {
            self.remove_text(stored.text);
        }
    }

    /// The namespace and the name of each pod.
    pub fn names(&self) -> impl Iterator<Item = (&str, &str)> {
        self.names.iter().flat_map(|(namespace, names)| names.iter().map(move |name| (&**namespace, &**name)))
    }

    /// The names of the pods in a namespace that start with `prefix`.
    pub fn names_from<'s>(&'s self, namespace: &str, prefix: &'s str) -> impl Iterator<Item = &'s str> + use<'s> {
        let names =
            self.names.get(namespace).into_iter().flat_map(move |names| names.range(Box::<str>::from(prefix)..));
        names.map(|name| &**name).take_while(move |name| name.starts_with(prefix))
    }

    /// The JSON of one pod, with only the fields that the planner reads.
    pub fn json(&self, namespace: &str, name: &str) -> Option<String> {
        let text = self.text_of(joint_id(&[namespace, name]))?;
        with_name_and_node(text.json, text.name_and_node)
    }

    fn text_of(&self, key: Id) -> Option<PodText<'_>> {
        let pod = self.pods.get(&key)?;
        let name_and_node = (&*pod.name, &*self.nodes.get(&pod.node)?.name);
        Some(PodText { json: self.texts.get(&pod.text)?, name_and_node: Some(name_and_node) })
    }

    fn sharers_of(&self, text: Id) -> impl Iterator<Item = Id> {
        self.sharers.range((text, Id::MIN)..=(text, Id::MAX)).map(|(_, pod)| *pod)
    }

    /// `pod` is one of those that share the `text`.
    fn add_text(&mut self, key: Id, pod: &Pod, text: String) {
        self.texts.insert(key, text.into());
        self.labelled.extend(ids(&pod.metadata.labels).map(|label| (label, id(&pod.metadata.namespace), key)));
        for (demands, scope) in terms(pod) {
            self.repelling.extend(self.rarest(demands, scope).into_iter().map(|label| (label, scope, key)));
        }
    }

    fn remove_text(&mut self, key: Id) {
        let text = self.texts.remove(&key);
        let Some(pod) = text.as_deref().map(PodText::whole).and_then(index::read) else { return };
        for label in ids(&pod.metadata.labels) {
            self.labelled.remove(&(label, id(&pod.metadata.namespace), key));
        }
        for (demands, scope) in terms(&pod) {
            demands.concat().into_iter().for_each(|label| _ = self.repelling.remove(&(label, scope, key)));
        }
    }

    /// The demand that the fewest texts meet. They are counted in step, so that a common label costs no more.
    fn rarest(&self, mut demands: Vec<Vec<Id>>, scope: Id) -> Vec<Id> {
        let meeting = |labels: &Vec<Id>| labels.clone().into_iter().flat_map(move |it| self.labelled(it, scope));
        let mut rests: Vec<_> = demands.iter().map(meeting).collect();
        loop {
            if let Some(at) = rests.iter_mut().position(|rest| rest.next().is_none()) {
                return demands.swap_remove(at);
            }
        }
    }

    fn labelled(&self, label: Id, scope: Id) -> impl Iterator<Item = &Row> {
        self.labelled.range((label, scope, Id::MIN)..=(label, if scope == ANY { Id::MAX } else { scope }, Id::MAX))
    }
}

impl PodIndex for PodStore {
    fn on_node(&self, node: Id) -> Vec<PodText<'_>> {
        self.nodes.get(&node).into_iter().flat_map(|node| &node.pods).filter_map(|pod| self.text_of(*pod)).collect()
    }

    fn requested(&self, node: Id) -> Option<&Requested> {
        Some(self.nodes.get(&node)?.requested.get_or_init(|| {
            let mut sum = Requested::default();
            self.on_node(node).into_iter().for_each(|pod| sum.add(&Requested::of(pod)));
            sum
        }))
    }

    fn near(&self, selectors: &[&LabelSelector], pod: pod_affinity::Identity, reaches_out: bool) -> Vec<PodText<'_>> {
        let namespace = id(pod.namespace);
        let scope = if reaches_out { ANY } else { namespace };
        let wanted = selectors.iter().flat_map(|selector| self.rarest(demands(selector), scope));
        let repelling =
            |label| [namespace, ANY].map(|it| self.repelling.range((label, it, Id::MIN)..=(label, it, Id::MAX)));
        let rows =
            wanted.flat_map(|label| self.labelled(label, scope)).chain(ids(pod.labels).flat_map(repelling).flatten());
        let texts: BTreeSet<Id> = rows.map(|(.., text)| *text).collect();
        texts.into_iter().flat_map(|text| self.sharers_of(text)).filter_map(|pod| self.text_of(pod)).collect()
    }
}

/// The pod's JSON with this name and node, or with neither.
fn with_name_and_node(pod: &str, name_and_node: Option<(&str, &str)>) -> Option<String> {
    let (name, node) = name_and_node.unwrap_or_default();
    let edit = |path, value: &str| Edit { path, value: (!value.is_empty()).then(|| value.into()) };
    let mut edited = String::with_capacity(pod.len());
    json::splice(pod, &[&edit(NAME, name), &edit(NODE_NAME, node)], &mut edited)?;
    Some(edited)
}

/// Each anti-affinity term's [`demands`], and the namespace that it is about.
fn terms(pod: &Pod) -> impl Iterator<Item = (Vec<Vec<Id>>, Id)> {
    pod.spec.affinity.pod_anti.required.iter().filter_map(|term| {
        let scope = if pod_affinity::reaches_out(term) { ANY } else { id(&pod.metadata.namespace) };
        Some((demands(term.selector.as_ref()?), scope))
    })
}

fn ids(labels: &Pairs) -> impl Iterator<Item = Id> {
    labels.iter().map(|(key, value)| joint_id(&[key, value])).chain([ANY])
}

/// Sets of labels, and at least one. A pod that the selector selects has one of each set.
fn demands(selector: &LabelSelector) -> Vec<Vec<Id>> {
    let choices = selector.expressions.iter().filter(|it| it.operator == "In");
    let choices = choices.map(|it| it.values.iter().map(|value| joint_id(&[&it.key, value])).collect());
    ids(&selector.labels).map(|label| vec![label]).chain(choices).collect()
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;
    use serde_json::{Value, json};
    use wasm_bindgen_test::wasm_bindgen_test;

    use super::{LabelSelector, Pod, PodIndex, PodStore, id, index};
    use crate::predicates::{
        labels::selects,
        pod_affinity::{Identity, matches},
    };

    fn labels(rng: &mut Rng, most: u8) -> Value {
        Value::Object((0..rng.u8(..=most)).map(|_| (rng.u8(..3).to_string(), rng.u8(..4).to_string().into())).collect())
    }

    fn selector(rng: &mut Rng) -> Value {
        let operator = ["In", "In", "NotIn", "Exists"][usize::from(rng.u8(..4))];
        let values: Value = (0..rng.u8(..3)).map(|_| rng.u8(..4).to_string()).collect();
        let expression = json!({"key": rng.u8(..3).to_string(), "operator": operator, "values": values});
        json!({"matchLabels": labels(rng, 2), "matchExpressions": rng.bool().then_some([expression])})
    }

    fn pod(name: usize, rng: &mut Rng) -> String {
        let term = json!({"labelSelector": selector(rng), "namespaces": (rng.u8(..4) == 0).then_some(["0"])});
        let terms = json!({"requiredDuringSchedulingIgnoredDuringExecution": rng.bool().then_some([term])});
        let metadata =
            json!({"name": name.to_string(), "namespace": rng.u8(..2).to_string(), "labels": labels(rng, 3)});
        json!({"metadata": metadata, "spec": {"affinity": {"podAntiAffinity": terms}}}).to_string()
    }

    fn identity<'p>(pod: &'p Pod) -> Identity<'p> {
        Identity { namespace: &pod.metadata.namespace, namespace_labels: None, labels: &pod.metadata.labels }
    }

    #[wasm_bindgen_test(unsupported = test)]
    fn it_finds_every_pod_that_is_selected_or_repels_and_few_others() {
        let rng = &mut Rng::with_seed(3);
        let texts: Vec<_> = (0..200).map(|name| pod(name, rng)).collect();
        let pods: Vec<Pod> = texts.iter().map(|text| serde_json::from_str(text).unwrap()).collect();
        let (mut index, mut needed, mut given) = (PodStore::default(), 0, 0);
        for (pod, text) in pods.iter().zip(&texts) {
            assert_eq!(index.apply(&pod.metadata.namespace, &pod.metadata.name, text).ok(), Some(true));
        }
        for new in pods.iter().map(identity) {
            let (text, reaches_out) = (selector(rng).to_string(), rng.bool());
            let selector: LabelSelector = serde_json::from_str(&text).unwrap();
            let found = index.near(&[&selector], new, reaches_out);
            for (at, pod) in pods.iter().enumerate() {
                let is_near = reaches_out || pod.metadata.namespace == new.namespace;
                let repels = pod.spec.affinity.pod_anti.required.iter().any(|it| matches(it, identity(pod), new));
                if repels || (is_near && selects(&selector, &pod.metadata.labels)) {
                    let name_and_node = Some((&*pod.metadata.name, ""));
                    assert!(found.iter().any(|found| found.name_and_node == name_and_node), "{text} {}", texts[at]);
                    needed += 1;
                }
            }
            given += found.len();
        }
        assert!(needed > 1000 && given < 2 * needed, "{given} for {needed}");
        pods.iter().for_each(|pod| index.delete(&pod.metadata.namespace, &pod.metadata.name));
        let PodStore { pods, names, nodes, texts, sharers, labelled, repelling } = index;
        assert_eq!(pods.len() + names.len() + nodes.len() + texts.len() + sharers.len(), 0);
        assert_eq!(labelled.len() + repelling.len(), 0);
    }

    #[wasm_bindgen_test(unsupported = test)]
    fn replicas_share_one_text_and_each_keeps_its_name_and_node() {
        let replica = |name: &str, node: &str, phase: &str| json!({"metadata": {"name": name, "namespace": "a"}, "spec": {"nodeName": node}, "status": {"phase": phase}});
        let mut store = PodStore::default();
        let mut apply = |pod: Value| store.apply("a", pod["metadata"]["name"].as_str().unwrap(), &pod.to_string()).ok();
        assert_eq!(apply(replica("web-1", "n1", "Running")), Some(true));
        assert_eq!(apply(replica("web-2", "n2", "Pending")), Some(true));
        assert_eq!(apply(replica("web-2", "n2", "Running")), Some(true));
        assert_eq!(apply(replica("web-2", "n2", "Running")), Some(false));
        assert_eq!(store.texts.len(), 1);

        store.delete("a", "web-1");
        assert_eq!(store.json("a", "web-1"), None);
        assert_eq!(store.json("a", "web-2").unwrap().parse::<Value>().unwrap(), replica("web-2", "n2", "Running"));
        let on_node = Vec::from_iter(store.on_node(id("n2")).into_iter().filter_map(index::read));
        assert_eq!((on_node.len(), &*on_node[0].metadata.name, &*on_node[0].spec.node_name), (1, "web-2", "n2"));
    }
}
