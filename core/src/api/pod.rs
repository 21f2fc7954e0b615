//! Pods and pod templates.

use serde::de::IgnoredAny;

use super::{Descriptor, GET_AND_LIST, Kind, LabelSelector, Owner, Quantity, Requirement, controller};
use crate::json::{Pairs, Text, TextSet, view};

const MASKS: &[&str] = &[
    "metadata.deletionTimestamp",
    "metadata.finalizers",
    "metadata.labels",
    "metadata.name",
    "metadata.namespace",
    "metadata.ownerReferences.controller",
    "metadata.ownerReferences.kind",
    "metadata.ownerReferences.name",
    "spec.affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution",
    "spec.affinity.podAntiAffinity.requiredDuringSchedulingIgnoredDuringExecution",
    "spec.containers.name",
    "spec.containers.ports",
    "spec.containers.resources",
    "spec.hostNetwork",
    "spec.initContainers.name",
    "spec.initContainers.ports",
    "spec.initContainers.resources",
    "spec.initContainers.restartPolicy",
    "spec.nodeName",
    "spec.nodeSelector",
    "spec.overhead",
    "spec.priority",
    "spec.resourceClaims",
    "spec.resources",
    "spec.restartPolicy",
    "spec.schedulerName",
    "spec.schedulingGates",
    "spec.tolerations.effect",
    "spec.tolerations.key",
    "spec.tolerations.operator",
    "spec.tolerations.value",
    "spec.topologySpreadConstraints.whenUnsatisfiable",
    "spec.volumes.persistentVolumeClaim.claimName",
    "status.conditions.reason",
    "status.containerStatuses.name",
    "status.containerStatuses.resources.requests",
    "status.initContainerStatuses.name",
    "status.initContainerStatuses.resources.requests",
    "status.phase",
    "status.resources.requests",
];

/// Pods that have ended are listed too, because they hold up a `Recreate`.
pub const POD: Kind = &Descriptor { namespaced: true, ..Descriptor::new("v1", "Pod", "pods", GET_AND_LIST, MASKS) };
/// Those that have no node, which are few.
pub const PENDING_POD: Kind = &Descriptor { field_selector: Some("spec.nodeName="), ..*POD };

view! {
    struct Pod<'a> {
        "metadata" metadata: PodMetadata<'a>,
        "spec" spec: PodSpec<'a>,
        "status" status: PodStatus<'a>,
    }

    struct PodMetadata<'a> {
        "name" name: Text<'a>,
        "namespace" namespace: Text<'a>,
        "labels" labels: Pairs<'a>,
        "deletionTimestamp" deletion_timestamp: Option<Text<'a>>,
        "finalizers" finalizers: Vec<IgnoredAny>,
        "ownerReferences" owners: Vec<Owner<'a>>,
    }

    struct PodStatus<'a> {
        "phase" phase: Text<'a>,
        "resources" resources: Resources<'a>,
        "conditions" conditions: Vec<PodCondition<'a>>,
        "containerStatuses" containers: Vec<ContainerStatus<'a>>,
        "initContainerStatuses" init_containers: Vec<ContainerStatus<'a>>,
    }

    struct PodCondition<'a> {
        "reason" reason: Text<'a>,
    }

    struct ContainerStatus<'a> {
        "name" name: Text<'a>,
        "resources" resources: Resources<'a>,
    }

    struct PodSpec<'a> {
        "containers" containers: Vec<Container<'a>>,
        "initContainers" init_containers: Vec<Container<'a>>,
        "resources" resources: Resources<'a>,
        "overhead" overhead: Pairs<'a, Quantity>,
        "resourceClaims" resource_claims: Vec<PodResourceClaim<'a>>,
        "nodeName" node_name: Text<'a>,
        "nodeSelector" node_selector: Pairs<'a>,
        "affinity" affinity: Affinity<'a>,
        "tolerations" tolerations: Vec<Toleration<'a>>,
        "topologySpreadConstraints" spreads: Vec<SpreadConstraint<'a>>,
        "hostNetwork" host_network: bool,
        "volumes" volumes: Vec<Volume<'a>>,
        "restartPolicy" restart_policy: Text<'a>,
        "schedulerName" scheduler_name: Text<'a>,
        "priorityClassName" priority_class: Text<'a>,
        "priority" priority: i32,
        "preemptionPolicy" preemption: Text<'a>,
        "runtimeClassName" runtime_class: Text<'a>,
        "schedulingGates" gates: Vec<IgnoredAny>,
        "readinessGates" readiness_gates: Vec<IgnoredAny>,
        "terminationGracePeriodSeconds" grace: Option<i64>,
        "schedulingGroup" group: Option<IgnoredAny>,
    }

    struct Container<'a> {
        "name" name: Text<'a>,
        "volumeMounts" mounts: Vec<Mount<'a>>,
        "resources" resources: Resources<'a>,
        "ports" ports: Vec<Port<'a>>,
        "restartPolicy" restart_policy: Text<'a>,
        "readinessProbe" readiness_probe: Option<IgnoredAny>,
        "startupProbe" startup_probe: Option<IgnoredAny>,
        "lifecycle" lifecycle: Option<Lifecycle>,
    }

    struct Lifecycle {
        "preStop" pre_stop: Option<Hook>,
    }

    struct Hook {
        "sleep" sleep: Option<Sleep>,
        "exec" exec: Option<IgnoredAny>,
        "httpGet" http_get: Option<IgnoredAny>,
        "tcpSocket" tcp_socket: Option<IgnoredAny>,
    }

    struct Sleep {
        "seconds" seconds: i64,
    }

    struct Mount<'a> {
        "name" volume: Text<'a>,
        "readOnly" read_only: bool,
    }

    struct Resources<'a> {
        "requests" requests: Pairs<'a, Quantity>,
        "limits" limits: Pairs<'a, Quantity>,
    }

    struct Port<'a> {
        "containerPort" container_port: i32,
        "hostPort" host_port: i32,
        "hostIP" host_ip: Text<'a>,
        "protocol" protocol: Text<'a>,
    }

    struct PodResourceClaim<'a> {
        "resourceClaimTemplateName" template: Text<'a>,
        "resourceClaimName" shared_claim: Option<Text<'a>>,
    }

    struct Affinity<'a> {
        "nodeAffinity" node: NodeAffinity<'a>,
        "podAffinity" pod: PodAffinity<'a>,
        "podAntiAffinity" pod_anti: PodAffinity<'a>,
    }

    struct NodeAffinity<'a> {
        "requiredDuringSchedulingIgnoredDuringExecution" required: Option<NodeSelector<'a>>,
    }

    struct NodeSelector<'a> {
        "nodeSelectorTerms" terms: Vec<NodeTerm<'a>>,
    }

    struct NodeTerm<'a> {
        "matchExpressions" expressions: Vec<Requirement<'a>>,
        "matchFields" fields: Vec<Requirement<'a>>,
    }

    struct PodAffinity<'a> {
        "requiredDuringSchedulingIgnoredDuringExecution" required: Vec<PodTerm<'a>>,
        "preferredDuringSchedulingIgnoredDuringExecution" preferred: Vec<WeightedTerm<'a>>,
    }

    struct WeightedTerm<'a> {
        "podAffinityTerm" term: PodTerm<'a>,
    }

    struct PodTerm<'a> {
        "topologyKey" topology_key: Text<'a>,
        "labelSelector" selector: Option<LabelSelector<'a>>,
        "matchLabelKeys" match_keys: Vec<Text<'a>>,
        "mismatchLabelKeys" mismatch_keys: Vec<Text<'a>>,
        "namespaces" namespaces: TextSet<'a>,
        "namespaceSelector" namespace_selector: Option<LabelSelector<'a>>,
    }

    struct Toleration<'a> {
        "key" key: Text<'a>,
        "operator" operator: Text<'a>,
        "value" value: Text<'a>,
        "effect" effect: Text<'a>,
    }

    struct SpreadConstraint<'a> {
        "topologyKey" topology_key: Text<'a>,
        "whenUnsatisfiable" when_unsatisfiable: Text<'a>,
        "maxSkew" max_skew: i32,
        "minDomains" min_domains: i32,
        "labelSelector" selector: Option<LabelSelector<'a>>,
        "matchLabelKeys" match_keys: Vec<Text<'a>>,
        "nodeAffinityPolicy" affinity_policy: Text<'a>,
        "nodeTaintsPolicy" taints_policy: Text<'a>,
    }

    struct Volume<'a> {
        "name" name: Text<'a>,
        "persistentVolumeClaim" claim: Option<ClaimSource<'a>>,
        "ephemeral" ephemeral: Option<Ephemeral<'a>>,
        "hostPath" host_path: Option<HostPath<'a>>,
        "gcePersistentDisk" gce_disk: Option<DiskSource<'a>>,
        "awsElasticBlockStore" aws_disk: Option<IgnoredAny>,
        "azureDisk" azure_disk: Option<IgnoredAny>,
    }

    struct ClaimSource<'a> {
        "claimName" name: Text<'a>,
        "readOnly" read_only: bool,
    }

    struct Ephemeral<'a> {
        "volumeClaimTemplate" template: EphemeralTemplate<'a>,
    }

    struct EphemeralTemplate<'a> {
        "spec" spec: EphemeralSpec<'a>,
    }

    struct EphemeralSpec<'a> {
        "storageClassName" class: Option<Text<'a>>,
        "resources" resources: Resources<'a>,
    }

    struct HostPath<'a> {
        "type" kind: Text<'a>,
    }

    struct DiskSource<'a> {
        "pdName" name: Text<'a>,
        "readOnly" read_only: bool,
    }
}

impl Container<'_> {
    /// Whether this init container keeps running beside the app containers.
    pub fn is_sidecar(&self) -> bool {
        self.restart_policy == "Always"
    }

    /// The seconds of its `preStop` sleep.
    pub fn sleep(&self) -> Option<i64> {
        Some(self.pre_stop()?.sleep.as_ref()?.seconds)
    }

    pub fn pre_stop(&self) -> Option<&Hook> {
        self.lifecycle.as_ref()?.pre_stop.as_ref()
    }

    /// Whether its `preStop` hook has no handler. A client that was built before Kubernetes 1.29 makes that of a sleep.
    pub fn has_empty_hook(&self) -> bool {
        self.pre_stop().is_some_and(|hook| hook.sleep.is_none() && !hook.has_other_handler())
    }
}

impl Hook {
    /// Whether it has another handler than a sleep.
    pub fn has_other_handler(&self) -> bool {
        self.exec.is_some() || self.http_get.is_some() || self.tcp_socket.is_some()
    }
}

/// The `terminationGracePeriodSeconds` that the API server fills in.
pub const DEFAULT_GRACE: i64 = 30;

impl<'a> PodSpec<'a> {
    /// The containers that run while the pod is Ready: the ordinary ones, and the native sidecars.
    fn running_containers(&self) -> impl Iterator<Item = &Container<'a>> {
        self.containers.iter().chain(self.init_containers.iter().filter(|container| container.is_sidecar()))
    }

    pub fn declares_a_port(&self) -> bool {
        self.running_containers().any(|container| !container.ports.is_empty())
    }

    /// Whether the template shows that the pod takes requests.
    pub fn serves(&self) -> bool {
        self.declares_a_port() || self.running_containers().any(|container| container.readiness_probe.is_some())
    }

    /// Whether anything keeps the pod from being Ready as soon as its containers have started.
    pub fn has_readiness_check(&self) -> bool {
        let has_probe =
            |container: &Container| container.readiness_probe.is_some() || container.startup_probe.is_some();
        !self.readiness_gates.is_empty() || self.running_containers().any(has_probe)
    }

    pub fn all_containers(&self) -> impl Iterator<Item = &Container<'a>> {
        self.containers.iter().chain(&self.init_containers)
    }

    pub fn has_custom_scheduler(&self) -> bool {
        !matches!(&*self.scheduler_name, "" | "default-scheduler")
    }

    /// Whether the pod can write to the volume. One that no container mounts may be a raw device.
    pub fn writes_to(&self, volume: &Volume) -> bool {
        let mut mounts =
            self.all_containers().flat_map(|it| &it.mounts).filter(|it| it.volume == volume.name).peekable();
        let read_only = volume.claim.as_ref().is_some_and(|claim| claim.read_only);
        !read_only && (mounts.peek().is_none() || mounts.any(|mount| !mount.read_only))
    }
}

impl Pod<'_> {
    pub fn is_terminating(&self) -> bool {
        self.metadata.deletion_timestamp.is_some()
    }

    /// Whether the pod runs to completion, as a Job's pod does, and then gives its room back.
    pub fn is_batch(&self) -> bool {
        matches!(&*self.spec.restart_policy, "Never" | "OnFailure")
    }

    pub fn is_daemon(&self) -> bool {
        controller(&self.metadata.owners).is_some_and(|owner| owner.kind == "DaemonSet")
    }

    pub fn is_unready(&self) -> bool {
        self.status.conditions.iter().any(|it| matches!(&*it.reason, "ContainersNotReady" | "ReadinessGatesNotReady"))
    }

    /// Whether the scheduler is trying to place it.
    pub fn wants_a_node(&self) -> bool {
        self.spec.node_name.is_empty() && self.spec.gates.is_empty() && !self.is_finished() && !self.is_terminating()
    }

    /// Whether the pod has ended, and so holds nothing.
    pub fn is_finished(&self) -> bool {
        matches!(&*self.status.phase, "Succeeded" | "Failed")
    }
}
