//! Bounds on what a pod may ask the planner to check against every node and every pod.

use super::{Workload, requests};
use crate::api::{LabelSelector, Requirement};

pub const MOST_RESOURCES: usize = 32;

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
    let spread_sizes =
        pod.spreads.iter().map(|spread| spread.selector.as_ref().map_or(0, size) + spread.match_keys.len());
    let containers = || pod.containers.iter().chain(&pod.init_containers);
    let host_ports = containers().flat_map(|it| &it.ports).filter(|port| port.host_port > 0 || pod.host_network);
    let mut resources: Vec<&str> = Vec::new();
    for name in requests::mentioned(pod) {
        if resources.len() <= MOST_RESOURCES && !resources.contains(&name) {
            resources.push(name);
        }
    }
    [
        ("tolerations", pod.tolerations.len(), 256),
        ("node affinity terms", node_terms().count(), 256),
        ("nodeSelector and node affinity requirements", pod.node_selector.0.len() + node_requirements().count(), 512),
        ("node affinity values", node_requirements().map(|it: &Requirement| it.values.len()).sum(), 20_000),
        ("pod affinity and anti-affinity terms", pod_terms().count(), 32),
        ("topologySpreadConstraints", pod.spreads.len(), 16),
        ("label selector requirements", term_sizes.chain(spread_sizes).sum::<usize>(), 512),
        ("spec.selector requirements", size(&workload.selector), 128),
        ("template labels", workload.template.labels.0.len(), 1024),
        ("containers", containers().count(), 512),
        ("host ports", host_ports.count(), 4096),
        ("volumes", pod.volumes.len(), 1024),
        ("kinds of resource", resources.len(), MOST_RESOURCES),
    ]
    .into_iter()
    .find(|(_, count, limit)| count > limit)
    .map(|(what, count, limit)| Exceeded { what, count, limit })
}
