//! Finds the few pods that a rollout can be about, for a cluster that is asked about many rollouts.

use crate::{
    api::{LabelSelector, Pod},
    capacity::pod_index::Shortlist,
    json::Pairs,
    predicates::{Id, id, joint_id, pod_affinity},
};

/// Stands for every label, or for every namespace.
const ANY: Id = 0;

/// A label, a namespace, and a pod's place in the list.
type Row = (Id, Id, usize);

/// Takes the pods in the order of their list.
#[derive(Default)]
pub struct Builder {
    pods: usize,
    labelled: Vec<Row>,
    /// Each anti-affinity term's [`demands`], the namespace that it is about, and its pod.
    terms: Vec<(Vec<Vec<Id>>, Id, usize)>,
}

pub struct LabelIndex {
    /// Each pod under each of its labels, and under [`ANY`]. Sorted.
    labelled: Vec<Row>,
    /// Each pod under labels of which a pod must have one for its anti-affinity to be about that. Sorted.
    repelling: Vec<Row>,
}

impl Builder {
    pub fn add(&mut self, pod: &Pod) {
        let (namespace, at) = (id(&pod.metadata.namespace), self.pods);
        self.labelled.extend(ids(&pod.metadata.labels).map(|label| (label, namespace, at)));
        for term in &pod.spec.affinity.pod_anti.required {
            let scope = if pod_affinity::reaches_out(term) { ANY } else { namespace };
            self.terms.extend(term.selector.as_ref().map(|selector| (demands(selector), scope, at)));
        }
        self.pods += 1;
    }

    pub fn finish(self) -> LabelIndex {
        let Self { mut labelled, terms, .. } = self;
        labelled.sort_unstable();
        let mut repelling = Vec::new();
        for (demands, scope, at) in terms {
            repelling.extend(rarest(&labelled, demands, scope).into_iter().map(|label| (label, scope, at)));
        }
        repelling.sort_unstable();
        LabelIndex { labelled, repelling }
    }
}

impl Shortlist for LabelIndex {
    fn find(&self, selectors: &[&LabelSelector], pod: pod_affinity::Identity, reaches_out: bool) -> Vec<usize> {
        let namespace = id(pod.namespace);
        let scope = if reaches_out { ANY } else { namespace };
        let wanted = selectors.iter().flat_map(|selector| rarest(&self.labelled, demands(selector), scope));
        let selected = wanted.flat_map(|label| rows(&self.labelled, label, scope));
        let repelling =
            ids(pod.labels).flat_map(|label| [namespace, ANY].map(|it| exactly(&self.repelling, label, it))).flatten();
        let mut found: Vec<usize> = selected.chain(repelling).map(|(.., at)| *at).collect();
        found.sort_unstable();
        found.dedup();
        found
    }
}

fn ids(labels: &Pairs) -> impl Iterator<Item = Id> {
    labels.iter().map(|(key, value)| joint_id(&[key, value])).chain([ANY])
}

/// Sets of labels. A pod that the selector selects has one of each set.
fn demands(selector: &LabelSelector) -> Vec<Vec<Id>> {
    let choices = selector.expressions.iter().filter(|it| it.operator == "In");
    let choices = choices.map(|it| it.values.iter().map(|value| joint_id(&[&it.key, value])).collect());
    ids(&selector.labels).map(|label| vec![label]).chain(choices).collect()
}

/// The demand that the fewest pods meet.
fn rarest(labelled: &[Row], demands: Vec<Vec<Id>>, scope: Id) -> Vec<Id> {
    let count = |labels: &Vec<Id>| labels.iter().map(|label| rows(labelled, *label, scope).len()).sum::<usize>();
    demands.into_iter().min_by_key(count).unwrap_or_default()
}

fn rows(table: &[Row], label: Id, scope: Id) -> &[Row] {
    if scope == ANY { between(table, (label, Id::MIN), (label, Id::MAX)) } else { exactly(table, label, scope) }
}

fn exactly(table: &[Row], label: Id, namespace: Id) -> &[Row] {
    between(table, (label, namespace), (label, namespace))
}

fn between(table: &[Row], first: (Id, Id), last: (Id, Id)) -> &[Row] {
    let start = table.partition_point(|row| (row.0, row.1) < first);
    table.get(start..table.partition_point(|row| (row.0, row.1) <= last)).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;
    use serde_json::{Value, json};
    use wasm_bindgen_test::wasm_bindgen_test;

    use super::{Builder, LabelSelector, Pod, Shortlist};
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
        let mut builder = Builder::default();
        pods.iter().for_each(|pod| builder.add(pod));
        let (index, mut needed, mut given) = (builder.finish(), 0, 0);
        for new in pods.iter().map(identity) {
            let (text, reaches_out) = (selector(rng).to_string(), rng.bool());
            let selector: LabelSelector = serde_json::from_str(&text).unwrap();
            let found = index.find(&[&selector], new, reaches_out);
            for (at, pod) in pods.iter().enumerate() {
                let is_near = reaches_out || pod.metadata.namespace == new.namespace;
                let repels = pod.spec.affinity.pod_anti.required.iter().any(|it| matches(it, identity(pod), new));
                if repels || (is_near && selects(&selector, &pod.metadata.labels)) {
                    assert!(found.contains(&at), "{text} {}", texts[at]);
                    needed += 1;
                }
            }
            given += found.len();
        }
        assert!(needed > 1000 && given < 2 * needed, "{given} for {needed}");
    }
}
