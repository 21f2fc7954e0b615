//! One revision's pod, as the scheduler will see it.

use super::{Workload, accelerators, limits::MOST_RESOURCES, requests};
use crate::{
    api::{HOSTNAME_LABEL, PodSpec, PodTerm, REVISION_LABEL, SpreadConstraint},
    json::Pairs,
    scheduling::{
        pod_affinity::{self, Identity},
        ports::HostPorts,
    },
};

#[derive(Clone)]
pub struct Shape<'a> {
    pub pod: &'a PodSpec<'a>,
    pub namespace: &'a str,
    /// The template's labels, and a stand-in for the revision's hash.
    pub labels: Pairs<'a>,
    /// Each resource of which the pod needs any, by name.
    pub requests: Vec<(&'a str, i64)>,
    pub ports: HostPorts<'a>,
    /// The `DoNotSchedule` constraints.
    pub spreads: Vec<&'a SpreadConstraint<'a>>,
    /// The annotation that asks for part of a GPU.
    pub fraction: Option<&'static str>,
}

impl<'a> Shape<'a> {
    pub fn of(workload: &'a Workload<'a>, revision: &'static str) -> Self {
        let pod = &workload.pod;
        let mut labels = workload.template.labels.clone();
        labels.0.push((REVISION_LABEL.into(), revision.into()));
        let mut requests: Vec<(&str, i64)> = Vec::new();
        for name in requests::mentioned(pod) {
            // A pod past the limit still comes here for a scale-down, which must be quick.
            if let Err(at) = requests.binary_search_by_key(&name, |(known, _)| known)
                && requests.len() < MOST_RESOURCES
            {
                requests.insert(at, (name, requests::request(pod, name)));
            }
        }
        requests.retain(|(_, amount)| *amount > 0);
        let is_hard =
            |spread: &&SpreadConstraint| spread.when_unsatisfiable == "DoNotSchedule" && pod.node_name.is_empty();
        let annotated = |name: &&str| workload.template.annotations.get(name).is_some();
        Self {
            pod,
            namespace: &workload.metadata.namespace,
            labels,
            requests,
            ports: HostPorts::of(pod),
            spreads: pod.spreads.iter().filter(is_hard).collect(),
            fraction: accelerators::FRACTION_ANNOTATIONS.into_iter().find(annotated),
        }
    }

    pub fn identity(&self) -> Identity<'_> {
        Identity { namespace: self.namespace, labels: &self.labels }
    }

    /// A pod with a `nodeName` never meets the scheduler, which alone enforces affinity and spread.
    pub fn is_scheduled(&self) -> bool {
        self.pod.node_name.is_empty()
    }

    pub fn anti_affinity(&self) -> &'a [PodTerm<'a>] {
        if self.is_scheduled() { &self.pod.affinity.pod_anti.required } else { &[] }
    }

    pub fn affinity(&self) -> &'a [PodTerm<'a>] {
        if self.is_scheduled() { &self.pod.affinity.pod.required } else { &[] }
    }

    /// The topology keys within whose domains this pod and `other` cannot both run.
    pub fn repelling_keys(&self, other: &Self) -> Vec<&'a str> {
        let one_way = pod_affinity::matching_keys(self.anti_affinity(), self.identity(), other.identity());
        one_way.chain(pod_affinity::matching_keys(other.anti_affinity(), other.identity(), self.identity())).collect()
    }

    pub fn is_one_per_node(&self) -> bool {
        !self.ports.is_empty() || !self.repelling_keys(self).is_empty()
    }

    /// Whether the pod names the very nodes it may run on, so that a new node cannot help it.
    pub fn names_its_nodes(&self) -> bool {
        let by_name = self.pod.affinity.node.required.as_ref().is_some_and(|selector| {
            selector.terms.iter().all(|term| {
                let host_labels = term.expressions.iter().filter(|it| it.key == HOSTNAME_LABEL);
                host_labels.chain(&term.fields).any(|it| it.operator == "In")
            })
        });
        by_name || !self.is_scheduled() || self.pod.node_selector.get(HOSTNAME_LABEL).is_some()
    }

    pub fn scarce_resource(&self) -> Option<&'a str> {
        self.requests.iter().map(|(name, _)| *name).find(|name| accelerators::is_scarce(name))
    }

    /// The resources that a node's `allocatable` must cover.
    pub fn countable_resources(&self) -> impl Iterator<Item = &'a str> {
        self.requests.iter().map(|(name, _)| *name).filter(|name| accelerators::is_countable(name))
    }

    /// Whether the pod holds a device that `allocatable` does not count.
    pub fn has_uncounted_device(&self) -> bool {
        let slice = self.requests.iter().any(|(name, _)| accelerators::is_slice(name));
        slice || self.fraction.is_some() || !self.pod.resource_claims.is_empty()
    }

    pub fn has_custom_scheduler(&self) -> bool {
        !matches!(&*self.pod.scheduler_name, "" | "default-scheduler")
    }

    pub fn has_writable_claim(&self) -> bool {
        self.pod.volumes.iter().filter_map(|volume| volume.claim.as_ref()).any(|claim| !claim.read_only)
    }
}
