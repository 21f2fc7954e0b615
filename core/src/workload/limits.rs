//! Bounds on what a pod may ask the planner to check against every node and every pod.

use super::{Workload, requests};
use crate::{
    api::{LabelSelector, Requirement, SpreadConstraint},
    predicates::labels,
};

pub const MOST_SPREADS: usize = 16;

/// A limit that a Deployment is past.
pub struct Exceeded {
    pub what: &'static str,
    pub count: usize,
    pub limit: usize,
}

pub fn exceeded_limit(workload: &Workload) -> Option<Exceeded> {
    let pod = &workload.pod;
    let node_terms = || pod.affinity.node.required.iter().flat_map(|selector| &selector.terms);
    let node_requirements = || node_terms().flat_map(|term| term.expressions.iter().chain(&term.fields));
    let pod_terms = || pod.affinity.pod.required.iter().chain(&pod.affinity.pod_anti.required);
    let size = |selector: &LabelSelector| selector.labels.0.len() + selector.expressions.len();
    let term_sizes = pod_terms().map(|term| {
        let selectors = term.selector.iter().chain(&term.namespace_selector);
        selectors.map(size).sum::<usize>() + term.match_keys.len() + term.mismatch_keys.len()
    });
    // The policy's own constraints, of which there are at most two, never take a pod past a limit.
    let may_be_ours = |it: &&SpreadConstraint| {
        let selects_all = it.selector.as_ref().is_some_and(|it| labels::is_same(it, &workload.selector));
        selects_all && !it.taints_policy.is_empty() && it.match_keys.len() <= 1
    };
    let authors = || pod.spreads.iter().filter(|it| !may_be_ours(it));
    let spread_sizes = authors().map(|spread| spread.selector.as_ref().map_or(0, size) + spread.match_keys.len());
    let containers = || pod.all_containers();
    let host_ports = containers().flat_map(|it| &it.ports).filter(|port| port.host_port > 0 || pod.host_network);
    [
        ("tolerations", pod.tolerations.len(), 256),
        ("node affinity terms", node_terms().count(), 256),
        ("nodeSelector and node affinity requirements", pod.node_selector.0.len() + node_requirements().count(), 512),
        ("node affinity values", node_requirements().map(|it: &Requirement| it.values.len()).sum(), 20_000),
        ("pod affinity and anti-affinity terms", pod_terms().count(), 32),
        ("topologySpreadConstraints", authors().count().max(pod.spreads.len().saturating_sub(2)), MOST_SPREADS),
        ("label selector requirements", term_sizes.chain(spread_sizes).sum::<usize>(), 512),
        ("spec.selector requirements", size(&workload.selector), 128),
        ("template labels", workload.template.labels.0.len(), 1024),
        ("containers", containers().count(), 512),
        ("host ports", host_ports.count(), 4096),
        ("volumes", pod.volumes.len(), 1024),
        ("kinds of resource", requests::named(pod).len(), requests::MOST_RESOURCES),
    ]
    .into_iter()
    .find(|(_, count, limit)| count > limit)
    .map(|(what, count, limit)| Exceeded { what, count, limit })
}
