//! One revision's pod, as the scheduler will see it.

use super::{Workload, accelerators, requests, strangers};
use crate::{
    api::{HOSTNAME_LABEL, NodeSelector, PodSpec, PodTerm, REVISION_LABEL, SpreadConstraint, Taint, Toleration},
    finding::shown,
    json::{Pairs, Text},
    known::{Answer, Bounds, Side},
    predicates::{
        Id,
        disks::Disk,
        node_affinity::named_nodes,
        pod_affinity::{self, Identity},
        ports, taints,
    },
};

#[derive(Clone)]
pub struct PodInfo<'a> {
    /// The template, with all that admission is sure to do to it. Of its constraints only the hard ones are left.
    pub spec: PodSpec<'a>,
    pub namespace: &'a str,
    pub namespace_labels: Option<Pairs<'a>>,
    /// The template's labels, and a stand-in for the revision's hash.
    pub labels: Pairs<'a>,
    /// The annotation that asks for part of a GPU.
    pub fraction: Option<&'static str>,
    /// The annotation that pins its addresses.
    pub addresses: Option<&'a str>,
    /// What webhooks add to its requests and limits.
    pub added: Vec<Addition>,
    /// The CPU and memory that are allowed for a sidecar, if it asks for one.
    pub sidecar: Option<[i64; 2]>,
    pub perhaps: Perhaps<'a>,
    /// The nodes from which each of its bound volumes can be reached.
    pub reach: Vec<NodeSelector<'a>>,
    pub disks: Vec<Disk>,
    pub attach_limits: Vec<(Id, usize)>,
    /// The namespace's LimitRanges were seen, so none will fill in what a container still lacks.
    pub has_defaults: bool,
    /// Why admission will refuse it.
    pub refusal: Option<Refusal>,
}

/// An amount may be negative, as where a VerticalPodAutoscaler lowers requests.
#[derive(Clone)]
pub struct Addition {
    pub resource: String,
    pub request: Bounds<i64>,
    pub limit: Bounds<i64>,
}

/// What admission may or may not add.
#[derive(Clone, Default)]
pub struct Perhaps<'a> {
    pub node_selector: Pairs<'a>,
    pub node_affinity: Option<NodeSelector<'a>>,
    pub tolerations: Vec<Toleration<'a>>,
    /// A RuntimeClass that was not read may bring any toleration.
    pub any_toleration: bool,
}

#[derive(Clone, Debug)]
pub enum Refusal {
    NoSuchClass {
        kind: &'static str,
        name: String,
    },
    OutOfRange {
        range: String,
        resource: String,
        amount: i64,
        bound: i64,
    },
    /// The limit is too far above the request, which allows one of `most`.
    OverRatio {
        range: String,
        resource: String,
        request: i64,
        limit: i64,
        most: i64,
    },
    /// A LimitRange or a quota demands a `field`, `request` or `limit`, that a container lacks.
    Unstated {
        kind: &'static str,
        name: String,
        resource: String,
        field: &'static str,
    },
}

impl<'a> PodInfo<'a> {
    pub fn of(workload: &'a Workload<'a>, revision: &'a str) -> Self {
        let mut spec = workload.pod.clone();
        let is_scheduled = spec.node_name.is_empty();
        spec.spreads.retain(|spread| spread.when_unsatisfiable == "DoNotSchedule" && is_scheduled);
        let mut labels = workload.template.labels.clone();
        labels.0.push((REVISION_LABEL.into(), revision.into()));
        Self {
            spec,
            namespace: &workload.metadata.namespace,
            namespace_labels: None,
            labels,
            fraction: accelerators::fraction(workload),
            addresses: strangers::pinned_addresses(workload),
            added: Vec::new(),
            sidecar: None,
            perhaps: Perhaps::default(),
            reach: Vec::new(),
            disks: workload.pod.volumes.iter().filter_map(Disk::inline).collect(),
            attach_limits: Vec::new(),
            has_defaults: false,
            refusal: None,
        }
    }

    pub fn identity(&self) -> Identity<'_> {
        Identity { namespace: self.namespace, namespace_labels: self.namespace_labels.as_ref(), labels: &self.labels }
    }

    pub fn request(&self, resource: &str, side: Side) -> i64 {
        let added = self.added.iter().find(|it| it.resource == resource).map_or(0, |it| *it.request.on(side));
        requests::request(&self.spec, resource).saturating_add(added).max(0)
    }

    pub fn limit(&self, resource: &str, side: Side) -> i64 {
        let added = self.added.iter().find(|it| it.resource == resource).map_or(0, |it| *it.limit.on(side));
        requests::limit(&self.spec, resource).saturating_add(added).max(0)
    }

    /// The resources of which the pod may need any, by name.
    pub fn resources(&self) -> Vec<&str> {
        let mut names = requests::named(&self.spec);
        self.added.iter().for_each(|it| requests::add_name(&mut names, &it.resource));
        names.retain(|name| self.request(name, Side::AtLeast) > 0);
        names
    }

    /// Whether the pod will tolerate all of `taints` but those that pass, and the first that it surely will not.
    pub fn tolerates<'t>(&'t self, taints: &'t [Taint]) -> (Answer, Option<&'t Text<'t>>) {
        let mut answer = Answer::Yes;
        for taint in taints::lasting(taints, &self.spec) {
            if !(self.perhaps.any_toleration || taints::is_tolerated(taint, &self.perhaps.tolerations)) {
                return (Answer::No, Some(&taint.key));
            }
            answer = Answer::Perhaps;
        }
        (answer, None)
    }

    /// A pod with a `nodeName` never meets the scheduler, which alone enforces affinity and spread.
    pub fn is_scheduled(&self) -> bool {
        self.spec.node_name.is_empty()
    }

    /// Whether it may evict a pod of this priority.
    pub fn outranks(&self, priority: i32) -> bool {
        self.is_scheduled() && self.spec.preemption != "Never" && self.spec.priority > priority
    }

    pub fn anti_affinity(&self) -> &[PodTerm<'a>] {
        if self.is_scheduled() { &self.spec.affinity.pod_anti.required } else { &[] }
    }

    pub fn affinity(&self) -> &[PodTerm<'a>] {
        if self.is_scheduled() { &self.spec.affinity.pod.required } else { &[] }
    }

    /// The topology keys within whose domains this pod and `other` cannot both run.
    pub fn repelling_keys<'s>(&'s self, other: &'s Self) -> Vec<&'s str> {
        let one_way = pod_affinity::matching_keys(self.anti_affinity(), self.identity(), other.identity());
        one_way.chain(pod_affinity::matching_keys(other.anti_affinity(), other.identity(), self.identity())).collect()
    }

    pub fn has_host_port(&self) -> bool {
        ports::has_any(&self.spec)
    }

    pub fn is_one_per_node(&self) -> bool {
        self.has_host_port() || !self.repelling_keys(self).is_empty()
    }

    /// Whether the pod or a volume names the very nodes that it may run on, so that a new node cannot help it.
    pub fn names_its_nodes(&self) -> bool {
        let mut selectors = self.spec.affinity.node.required.iter().chain(&self.reach);
        selectors.any(|it| named_nodes(it).is_some())
            || !self.is_scheduled()
            || self.spec.node_selector.get(HOSTNAME_LABEL).is_some()
    }

    /// Whether a volume can be reached from one node only.
    pub fn is_tied_to_a_node(&self) -> bool {
        self.reach.iter().any(|selector| named_nodes(selector) == Some(1))
    }

    pub fn scarce_resource(&self) -> Option<&str> {
        self.resources().into_iter().find(|name| accelerators::is_scarce(name))
    }

    /// The resources that a node's `allocatable` must cover.
    pub fn countable_resources(&self) -> impl Iterator<Item = &str> {
        self.resources().into_iter().filter(|name| accelerators::is_countable(name))
    }

    /// Whether the pod holds part of a device, which no object counts.
    pub fn has_device_slice(&self) -> bool {
        self.fraction.is_some() || self.resources().into_iter().any(accelerators::is_slice)
    }

    /// Fargate has no devices, lets no pod at the host's network, and goes up to 16 CPUs and 120 GB.
    pub fn may_suit_fargate(&self) -> bool {
        let needs = |resource| self.request(resource, Side::AtMost);
        let is_too_large = needs("cpu") > 16_000 || needs("memory") > 120 << 30;
        !(is_too_large || self.spec.host_network || self.has_host_port() || self.scarce_resource().is_some())
    }

    /// Whether the pods on other nodes decide if a new node will take it.
    pub fn depends_on_other_pods(&self) -> bool {
        !self.affinity().is_empty() || self.anti_affinity().iter().any(|term| term.topology_key != HOSTNAME_LABEL)
    }

    /// Something that the scheduler lets two pods share, though their programs may not.
    pub fn may_be_exclusive(&self) -> Option<String> {
        let spec = &self.spec;
        let is_mounted = |name: &Text| spec.all_containers().flat_map(|it| &it.mounts).any(|it| it.volume == *name);
        let host_path = spec.volumes.iter().find(|it| {
            it.host_path.as_ref().is_some_and(|path| path.kind != "Socket")
                && is_mounted(&it.name)
                && spec.writes_to(it)
        });
        let is_gpu_runtime = ["nvidia", "gpu", "rocm"].iter().any(|word| spec.runtime_class.contains(word));
        let asks_for_device = || self.scarce_resource().is_some() || !spec.resource_claims.is_empty();
        if let Some(volume) = host_path {
            Some(format!("writable hostPath {}", shown(&volume.name)))
        } else if let Some(annotation) = self.addresses {
            Some(format!("the addresses of {}", shown(annotation)))
        } else if spec.host_network && !self.has_host_port() {
            Some("the host's network, as it declares no port".into())
        } else {
            (is_gpu_runtime && !asks_for_device())
                .then(|| format!("the GPU of runtime class {}", shown(&spec.runtime_class)))
        }
    }

    /// What the pods hold that could keep out a pod of the revision after `old`, as far as nodes decide that.
    pub fn exclusive(&self, old: &Self) -> Option<String> {
        let counts_old = |rule: &SpreadConstraint| pod_affinity::counts(rule, self.identity(), old.identity());
        if !self.repelling_keys(old).is_empty() {
            Some("required anti-affinity".into())
        } else if self.has_host_port() {
            Some(ports::describe(&self.spec))
        } else if let Some(resource) = self.scarce_resource() {
            Some(shown(resource).to_string())
        } else {
            self.spec.spreads.iter().any(counts_old).then(|| "a hard spread that is not per revision".into())
        }
    }
}
