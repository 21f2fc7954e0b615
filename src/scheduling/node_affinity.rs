//! `nodeName`, `nodeSelector` and required node affinity.

use super::labels::holds;
use crate::api::{Node, NodeTerm, PodSpec, Requirement};

pub fn selects(pod: &PodSpec, node: &Node) -> bool {
    (pod.node_name.is_empty() || pod.node_name == node.metadata.name)
        && node.metadata.labels.include(&pod.node_selector)
        && pod.affinity.node.required.as_ref().is_none_or(|it| it.terms.iter().any(|term| term_selects(term, node)))
}

/// An empty term matches nothing.
fn term_selects(term: &NodeTerm, node: &Node) -> bool {
    let field_holds = |field: &Requirement| {
        let well_formed = field.key == "metadata.name" && field.values.len() == 1 && field.operator.ends_with("In");
        well_formed && holds(field, Some(&node.metadata.name))
    };
    !(term.expressions.is_empty() && term.fields.is_empty())
        && term.expressions.iter().all(|it| holds(it, node.metadata.labels.text(&it.key)))
        && term.fields.iter().all(field_holds)
}
