//! `nodeName`, `nodeSelector` and required node affinity.

use super::{Id, id, indices, joint_id, labels::holds};
use crate::api::{HOSTNAME_LABEL, Node, NodeSelector, NodeTerm, PodSpec, Requirement};

/// Up to this many requirements are quickest tried one by one.
const FEW: usize = 8;

/// One pod's demands on a node's name and labels, made ready to be tried on many nodes.
pub struct NodeFilter<'p> {
    pod: &'p PodSpec<'p>,
    index: Option<Index<'p>>,
}

impl<'p> NodeFilter<'p> {
    pub fn of(pod: &'p PodSpec<'p>) -> Self {
        let terms = pod.affinity.node.required.iter().flat_map(|selector| &selector.terms);
        let requirements: Vec<&Requirement> = terms.flat_map(|term| &term.expressions).collect();
        Self { pod, index: (requirements.len() > FEW).then(|| Index::of(requirements)) }
    }

    pub fn selects(&self, node: &Node) -> bool {
        let pod = self.pod;
        (pod.node_name.is_empty() || pod.node_name == node.metadata.name)
            && node.metadata.labels.include(&pod.node_selector)
            && pod.affinity.node.required.as_ref().is_none_or(|selector| match &self.index {
                Some(index) => index.selects(selector, node),
                None => selects(selector, node),
            })
    }
}

pub fn selects(selector: &NodeSelector, node: &Node) -> bool {
    let labels_hold = |term: &NodeTerm| term.expressions.iter().all(|it| holds(it, node.metadata.labels.text(&it.key)));
    selector.terms.iter().any(|term| labels_hold(term) && fields_hold(term, node))
}

/// Whether the selector names the very nodes that it allows, and how many at most.
pub fn named_nodes(selector: &NodeSelector) -> Option<usize> {
    let named = |term: &NodeTerm| {
        let by_host = term.expressions.iter().filter(|it| it.key == HOSTNAME_LABEL);
        by_host.chain(&term.fields).filter(|it| it.operator == "In").map(|it| it.values.len()).min()
    };
    selector.terms.iter().map(named).sum()
}

/// An empty term matches nothing.
fn fields_hold(term: &NodeTerm, node: &Node) -> bool {
    let field_holds = |field: &Requirement| {
        let well_formed = field.key == "metadata.name" && field.values.len() == 1 && field.operator.ends_with("In");
        well_formed && holds(field, Some(&node.metadata.name))
    };
    !(term.expressions.is_empty() && term.fields.is_empty()) && term.fields.iter().all(field_holds)
}

/// Goes from a node's labels to the requirements that they touch, so that a node costs next to the same however many
/// requirements and values there are.
struct Index<'p> {
    requirements: Vec<&'p Requirement<'p>>,
    /// Whether each holds on a node that lacks its key.
    without_key: Vec<bool>,
    /// Whether each holds for a value that it does not list, or `None` if it compares numbers.
    with_other_value: Vec<Option<bool>>,
    by_key: Vec<(Id, usize)>,
    /// Of `In` and `NotIn`, by key and value together.
    by_value: Vec<(Id, usize)>,
}

impl<'p> Index<'p> {
    fn of(requirements: Vec<&'p Requirement<'p>>) -> Self {
        let (mut by_key, mut by_value) = (Vec::new(), Vec::new());
        for (at, it) in requirements.iter().enumerate() {
            by_key.push((id(&it.key), at));
            if it.operator == "In" || it.operator == "NotIn" {
                by_value.extend(it.values.iter().map(|value| (joint_id(&[&it.key, value]), at)));
            }
        }
        by_key.sort_unstable();
        by_value.sort_unstable();
        // No label has a space for its value.
        let unlisted = |it: &&Requirement| (!it.operator.starts_with(['G', 'L'])).then(|| holds(it, Some(" ")));
        Self {
            without_key: requirements.iter().map(|it| holds(it, None)).collect(),
            with_other_value: requirements.iter().map(unlisted).collect(),
            requirements,
            by_key,
            by_value,
        }
    }

    fn selects(&self, selector: &NodeSelector, node: &Node) -> bool {
        let mut answers = self.without_key.clone();
        for (key, value) in node.metadata.labels.iter() {
            let mut touched = false;
            for at in indices(&self.by_key, id(key)) {
                let (Some(answer), Some(usual)) = (answers.get_mut(at), self.with_other_value.get(at)) else {
                    continue;
                };
                *answer = usual.unwrap_or_else(|| self.requirements.get(at).is_some_and(|it| holds(it, Some(value))));
                touched = true;
            }
            for at in touched.then(|| indices(&self.by_value, joint_id(&[key, value]))).into_iter().flatten() {
                let Some(answer) = answers.get_mut(at) else { continue };
                *answer = self.with_other_value.get(at) == Some(&Some(false));
            }
        }
        let mut rest = &answers[..];
        selector.terms.iter().any(|term| {
            let own = rest.split_off(..term.expressions.len()).unwrap_or_default();
            !own.contains(&false) && fields_hold(term, node)
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};
    use wasm_bindgen_test::wasm_bindgen_test;

    use super::{Index, Node, NodeSelector, selects};

    #[wasm_bindgen_test(unsupported = test)]
    fn the_index_agrees_with_trying_each_requirement() {
        let rng = &mut fastrand::Rng::with_seed(5);
        let word = |rng: &mut fastrand::Rng| rng.u8(..4).to_string();
        let mut selected = 0;
        for _ in 0..3000 {
            let requirement = |rng: &mut fastrand::Rng| {
                let operator = ["In", "NotIn", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"][usize::from(rng.u8(..7))];
                json!({"key": word(rng), "operator": operator, "values": (0..rng.u8(..3)).map(|_| word(rng)).collect::<Value>()})
            };
            let term = |_| json!({"matchExpressions": (0..rng.u8(..4)).map(|_| requirement(rng)).collect::<Value>()});
            let selector = json!({"nodeSelectorTerms": (0..3).map(term).collect::<Value>()}).to_string();
            let node =
                json!({"metadata": {"labels": (0..3).map(|_| (word(rng), word(rng))).collect::<Value>()}}).to_string();
            let (parsed, on): (NodeSelector, Node) =
                (serde_json::from_str(&selector).unwrap(), serde_json::from_str(&node).unwrap());
            let index = Index::of(parsed.terms.iter().flat_map(|term| &term.expressions).collect());
            assert_eq!(index.selects(&parsed, &on), selects(&parsed, &on), "{selector} {node}");
            selected += usize::from(selects(&parsed, &on));
        }
        assert!((300..2700).contains(&selected), "{selected}");
    }
}
