//! The pods in a workload's own namespace, which share its quotas and can mount its claims.

use super::index::{self, PodIndex};
use crate::{
    api::{LabelSelector, Pod, controller},
    predicates::labels,
    workload::{PodInfo, Workload},
};

/// The pods in the namespace of `pod` that have not ended.
pub fn of<'i>(index: &'i dyn PodIndex, pod: &PodInfo) -> impl Iterator<Item = Pod<'i>> {
    let candidates = index.near(&[&LabelSelector::default()], pod.identity(), false);
    let pods = candidates.into_iter().filter_map(index::read);
    pods.filter(|other| other.metadata.namespace == pod.namespace && !other.is_finished())
}

/// The name of another workload's pod that keeps `claim` attached to its node.
pub fn holder_of(claim: &str, index: &dyn PodIndex, pod: &PodInfo, workload: &Workload) -> Option<String> {
    let mounts_claim =
        |other: &Pod| other.spec.volumes.iter().flat_map(|volume| &volume.claim).any(|source| source.name == claim);
    let holders = of(index, pod).filter(|other| mounts_claim(other) && !other.spec.node_name.is_empty());
    // The first by name is chosen, so that the order of the list does not show.
    holders.filter(|other| !is_own(other, workload)).map(|other| other.metadata.name.to_string()).min()
}

/// Whether the pod is the Deployment's. Another controller's pod may carry the same labels.
pub fn is_own(pod: &Pod, workload: &Workload) -> bool {
    let is_revision = |name: &str| {
        let hash = name.strip_prefix(&*workload.metadata.name).and_then(|rest| rest.strip_prefix('-'));
        hash.is_some_and(|hash| !hash.contains('-'))
    };
    pod.metadata.namespace == workload.metadata.namespace
        && !labels::is_empty(&workload.selector)
        && labels::selects(&workload.selector, &pod.metadata.labels)
        && controller(&pod.metadata.owners).is_none_or(|owner| owner.kind == "ReplicaSet" && is_revision(&owner.name))
}
