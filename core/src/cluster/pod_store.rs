//! An index of pods that can be kept current, and finds the few that a rollout is about by their labels.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::{Arc, OnceLock},
};

use crate::{
    api::{LabelSelector, Pod},
    capacity::pods::index::{PodIndex, Requested},
    json::Pairs,
    predicates::{Id, id, joint_id, pod_affinity},
};

/// Stands for every label, or for every namespace.
const ANY: Id = 0;

/// A label, a namespace and a pod.
type Row = (Id, Id, Id);

/// The pods on one node, and their sum once it is asked for.
type OnNode = (BTreeMap<Id, Arc<str>>, OnceLock<Requested>);

#[derive(Default)]
pub struct PodStore {
    pods: HashMap<Id, Arc<str>>,
    nodes: HashMap<Id, OnNode>,
    /// Each pod under each of its labels, and under [`ANY`].
    labelled: BTreeSet<Row>,
    /// Each pod under labels of which a pod must have one for its anti-affinity to be about that.
    repelling: BTreeSet<Row>,
}

impl PodStore {
    /// `pod` is what `text` holds.
    pub fn insert(&mut self, key: Id, pod: &Pod, text: &Arc<str>) {
        let (on_node, requested) = self.nodes.entry(id(&pod.spec.node_name)).or_default();
        on_node.insert(key, Arc::clone(text));
        requested.take();
        self.pods.insert(key, Arc::clone(text));
        self.labelled.extend(ids(&pod.metadata.labels).map(|label| (label, id(&pod.metadata.namespace), key)));
        for (demands, scope) in terms(pod) {
            self.repelling.extend(self.rarest(demands, scope).into_iter().map(|label| (label, scope, key)));
        }
    }

    pub fn remove(&mut self, key: Id, pod: &Pod) {
        let node = id(&pod.spec.node_name);
        if let Some((mut on_node, _)) = self.nodes.remove(&node) {
            on_node.remove(&key);
            self.nodes.extend((!on_node.is_empty()).then(|| (node, (on_node, OnceLock::new()))));
        }
        self.pods.remove(&key);
        for label in ids(&pod.metadata.labels) {
            self.labelled.remove(&(label, id(&pod.metadata.namespace), key));
        }
        for (demands, scope) in terms(pod) {
            demands.concat().into_iter().for_each(|label| _ = self.repelling.remove(&(label, scope, key)));
        }
    }

    /// The demand that the fewest pods meet. They are counted in step, so that a common label costs no more.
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
    fn on_node(&self, node: Id) -> Vec<&str> {
        self.nodes.get(&node).into_iter().flat_map(|(pods, _)| pods.values()).map(|pod| &**pod).collect()
    }

    fn requested(&self, node: Id) -> Option<&Requested> {
        let (pods, requested) = self.nodes.get(&node)?;
        Some(requested.get_or_init(|| {
            let mut sum = Requested::default();
            pods.values().for_each(|pod| sum.add(&Requested::of(pod)));
            sum
        }))
    }

    fn near(&self, selectors: &[&LabelSelector], pod: pod_affinity::Identity, reaches_out: bool) -> Vec<&str> {
        let namespace = id(pod.namespace);
        let scope = if reaches_out { ANY } else { namespace };
        let wanted = selectors.iter().flat_map(|selector| self.rarest(demands(selector), scope));
        let repelling =
            |label| [namespace, ANY].map(|it| self.repelling.range((label, it, Id::MIN)..=(label, it, Id::MAX)));
        let rows =
            wanted.flat_map(|label| self.labelled(label, scope)).chain(ids(pod.labels).flat_map(repelling).flatten());
        let keys: BTreeSet<Id> = rows.map(|(.., key)| *key).collect();
        keys.iter().filter_map(|key| Some(&**self.pods.get(key)?)).collect()
    }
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

    use super::{LabelSelector, Pod, PodIndex, PodStore};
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

    fn pod(rng: &mut Rng) -> String {
        let term = json!({"labelSelector": selector(rng), "namespaces": (rng.u8(..4) == 0).then_some(["0"])});
        let terms = json!({"requiredDuringSchedulingIgnoredDuringExecution": rng.bool().then_some([term])});
        let metadata = json!({"namespace": rng.u8(..2).to_string(), "labels": labels(rng, 3)});
        json!({"metadata": metadata, "spec": {"affinity": {"podAntiAffinity": terms}}}).to_string()
    }

    fn identity<'p>(pod: &'p Pod) -> Identity<'p> {
        Identity { namespace: &pod.metadata.namespace, namespace_labels: None, labels: &pod.metadata.labels }
    }

    #[wasm_bindgen_test(unsupported = test)]
    fn it_finds_every_pod_that_is_selected_or_repels_and_few_others() {
        let rng = &mut Rng::with_seed(3);
        let texts: Vec<_> = (0..200).map(|_| pod(rng)).collect();
        let pods: Vec<Pod> = texts.iter().map(|text| serde_json::from_str(text).unwrap()).collect();
        let (mut index, mut needed, mut given) = (PodStore::default(), 0, 0);
        (0..).zip(pods.iter().zip(&texts)).for_each(|(key, (pod, text))| index.insert(key, pod, &text.as_str().into()));
        for new in pods.iter().map(identity) {
            let (text, reaches_out) = (selector(rng).to_string(), rng.bool());
            let selector: LabelSelector = serde_json::from_str(&text).unwrap();
            let found = index.near(&[&selector], new, reaches_out);
            for (at, pod) in pods.iter().enumerate() {
                let is_near = reaches_out || pod.metadata.namespace == new.namespace;
                let repels = pod.spec.affinity.pod_anti.required.iter().any(|it| matches(it, identity(pod), new));
                if repels || (is_near && selects(&selector, &pod.metadata.labels)) {
                    assert!(found.contains(&&*texts[at]), "{text} {}", texts[at]);
                    needed += 1;
                }
            }
            given += found.len();
        }
        assert!(needed > 1000 && given < 2 * needed, "{given} for {needed}");
        (0..).zip(&pods).for_each(|(key, pod)| index.remove(key, pod));
        assert_eq!([index.pods.len(), index.nodes.len(), index.labelled.len(), index.repelling.len()], [0; 4]);
    }
}
