//! Whether a Karpenter NodePool can add a node for a pod.

use crate::{
    api::{NODE_POOL_LABEL, NodePool, NodeTerm, Requirement},
    capacity::arithmetic::room::PLENTY,
    known::Side,
    predicates::labels::holds,
    workload::{PodInfo, requests::PODS},
};

/// The limit that counts nodes rather than a resource of theirs.
const NODES: &str = "nodes";

/// Labels of a well-known domain that neither Karpenter nor the cloud puts on Karpenter's nodes.
const OF_OTHER_NODES: [&str; 3] =
    ["eks.amazonaws.com/nodegroup", "node-role.kubernetes.io/", "node-restriction.kubernetes.io/"];

/// Whether the pool may have a node for the pod. It names no sizes or devices, so this is no proof that it has.
pub fn may_grow_for(pool: &NodePool, pod: &PodInfo) -> bool {
    let is_broken = pool.status.conditions.iter().any(|it| it.kind == "Ready" && it.status == "False");
    let is_active = pool.spec.static_size.is_none() && pool.metadata.deletion_timestamp.is_none() && !is_broken;
    let has_selector = pod.spec.node_selector.iter().all(|(key, value)| {
        let wanted = Requirement { key: key.into(), operator: "In".into(), values: vec![value.clone()].into() };
        may_meet(pool, &wanted)
    });
    let meets = |term: &NodeTerm| !term.expressions.is_empty() && term.expressions.iter().all(|it| may_meet(pool, it));
    let mut selectors = pod.spec.affinity.node.required.iter().chain(&pod.reach);
    is_active
        && has_selector
        && selectors.all(|selector| selector.terms.iter().any(meets))
        && pod.tolerates(&pool.spec.template.spec.taints).0.on(Side::AtMost)
        && spare_nodes(pool, &|resource| pod.request(resource, Side::AtMost).max(is_on_every_node(resource).into())) > 0
}

fn is_on_every_node(resource: &str) -> bool {
    matches!(resource, "cpu" | "memory" | "ephemeral-storage" | PODS)
}

/// How many more nodes of `size` the pool's limits allow.
pub fn spare_nodes(pool: &NodePool, size: &dyn Fn(&str) -> i64) -> i64 {
    let spare = pool.spec.limits.iter().filter_map(|(resource, limit)| {
        let left = limit.of(resource) - pool.status.resources.get(resource).map_or(0, |used| used.of(resource));
        // A pool that is past any of its limits adds no node at all.
        if left < 0 { Some(0) } else { left.checked_div(if resource == NODES { 1 } else { size(resource) }) }
    });
    spare.fold(PLENTY, i64::min)
}

/// Whether a node with these labels is one that the pool could make today. An older one may have drifted from it.
pub fn still_makes(pool: &NodePool, labels: &[(String, String)]) -> bool {
    let template = &pool.spec.template;
    labels.iter().all(|(key, value)| {
        template.metadata.labels.text(key).is_none_or(|wanted| wanted == value)
            && template.spec.requirements.iter().all(|rule| rule.key != &**key || holds(rule, Some(value)))
    })
}

/// The values that the pool's nodes can have for a label, if it lists them.
pub fn values<'p>(pool: &'p NodePool, key: &str) -> Option<Vec<&'p str>> {
    let template = &pool.spec.template;
    let rules = || template.spec.requirements.iter().filter(|it| it.key == key);
    let mut values = match template.metadata.labels.text(key) {
        _ if key == NODE_POOL_LABEL => vec![&*pool.metadata.name],
        Some(value) => vec![value],
        None => rules().find(|it| it.operator == "In")?.values.iter().map(|value| &**value).collect(),
    };
    values.retain(|value| rules().all(|rule| holds(rule, Some(value))));
    Some(values)
}

fn may_meet(pool: &NodePool, wanted: &Requirement) -> bool {
    if let Some(values) = values(pool, &wanted.key) {
        return values.iter().any(|value| holds(wanted, Some(value)));
    }
    let rules = || pool.spec.template.spec.requirements.iter().filter(|it| it.key == wanted.key);
    // Karpenter and the cloud set these by themselves. Any other label is on a node only if the pool names it.
    let is_well_known = ["kubernetes.io", "k8s.", "karpenter.", "amazonaws.com", "azure.com", "google.com", ".csi."]
        .iter()
        .any(|domain| wanted.key.split_once('/').is_some_and(|(prefix, _)| prefix.contains(domain)))
        && !OF_OTHER_NODES.iter().any(|start| wanted.key.starts_with(start));
    match &*wanted.operator {
        _ if !is_well_known && rules().next().is_none() => holds(wanted, None),
        "In" => wanted.values.iter().any(|value| rules().all(|rule| holds(rule, Some(value)))),
        _ => true,
    }
}
