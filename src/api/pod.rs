//! Pods and pod templates.

use serde::de::IgnoredAny;

use super::{LabelSelector, Owner, Quantity, Requirement};
use crate::json::{Pairs, Text, TextSet, view};

view! {
    struct Pod<'a> {
        "metadata" metadata: PodMetadata<'a>,
        "spec" spec: PodSpec<'a>,
        "status" status: PodStatus<'a>,
    }

    struct PodMetadata<'a> {
        "namespace" namespace: Text<'a>,
        "labels" labels: Pairs<'a>,
        "deletionTimestamp" deletion_timestamp: Option<Text<'a>>,
        "ownerReferences" owners: Vec<Owner<'a>>,
    }

    struct PodStatus<'a> {
        "phase" phase: Text<'a>,
    }

    struct PodSpec<'a> {
        "containers" containers: Vec<Container<'a>>,
        "initContainers" init_containers: Vec<Container<'a>>,
        "resources" resources: Resources<'a>,
        "overhead" overhead: Pairs<'a, Quantity>,
        "resourceClaims" resource_claims: Vec<ResourceClaim<'a>>,
        "nodeName" node_name: Text<'a>,
        "nodeSelector" node_selector: Pairs<'a>,
        "affinity" affinity: Affinity<'a>,
        "tolerations" tolerations: Vec<Toleration<'a>>,
        "topologySpreadConstraints" spreads: Vec<SpreadConstraint<'a>>,
        "hostNetwork" host_network: bool,
        "volumes" volumes: Vec<Volume<'a>>,
        "schedulerName" scheduler_name: Text<'a>,
        "priorityClassName" priority_class: Text<'a>,
    }

    struct Container<'a> {
        "resources" resources: Resources<'a>,
        "ports" ports: Vec<Port<'a>>,
        "restartPolicy" restart_policy: Text<'a>,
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

    struct ResourceClaim<'a> {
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
        "gcePersistentDisk" gce_disk: Option<DiskSource>,
        "awsElasticBlockStore" aws_disk: Option<IgnoredAny>,
        "azureDisk" azure_disk: Option<IgnoredAny>,
    }

    struct ClaimSource<'a> {
        "claimName" name: Text<'a>,
        "readOnly" read_only: bool,
    }

    struct DiskSource {
        "readOnly" read_only: bool,
    }
}

impl Container<'_> {
    /// Whether this init container keeps running beside the app containers.
    pub fn is_sidecar(&self) -> bool {
        self.restart_policy == "Always"
    }
}

impl Pod<'_> {
    /// Whether the pod has ended, and so holds nothing.
    pub fn is_finished(&self) -> bool {
        matches!(&*self.status.phase, "Succeeded" | "Failed")
    }
}
