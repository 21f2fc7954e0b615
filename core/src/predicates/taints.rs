//! Taints, tolerations and nodes that are unavailable.

use crate::api::{Condition, Node, PodSpec, Taint, Toleration};

/// Taints that say a node is unavailable, rather than meant for other pods.
const PASSING: &[&str] = &[
    "node.kubernetes.io/unschedulable",
    "node.kubernetes.io/not-ready",
    "node.kubernetes.io/unreachable",
    "node.kubernetes.io/memory-pressure",
    "node.kubernetes.io/disk-pressure",
    "node.kubernetes.io/pid-pressure",
    "node.kubernetes.io/network-unavailable",
    "node.kubernetes.io/out-of-service",
    "node.cloudprovider.kubernetes.io/uninitialized",
    "node.cloudprovider.kubernetes.io/shutdown",
    "ToBeDeletedByClusterAutoscaler",
    "karpenter.sh/disrupted",
    "karpenter.sh/unregistered",
];

fn is_passing(key: &str) -> bool {
    PASSING.contains(&key) || key.starts_with("readiness.k8s.io/")
}

/// Whether the taint keeps the pod off. Without the scheduler only `NoExecute` does.
pub fn repels(taint: &Taint, pod: &PodSpec) -> bool {
    (taint.effect == "NoExecute" || (pod.node_name.is_empty() && taint.effect == "NoSchedule"))
        && !is_tolerated(taint, &pod.tolerations)
}

pub fn is_tolerated(taint: &Taint, tolerations: &[Toleration]) -> bool {
    tolerations.iter().any(|toleration| tolerates(toleration, taint))
}

/// The taints that keep the pod off for good.
pub fn lasting<'n, 'a>(taints: &'n [Taint<'a>], pod: &'n PodSpec) -> impl Iterator<Item = &'n Taint<'a>> {
    taints.iter().filter(move |taint| !is_passing(&taint.key) && repels(taint, pod))
}

pub fn has_passing_taint(node: &Node, pod: &PodSpec) -> bool {
    node.spec.taints.iter().any(|taint| is_passing(&taint.key) && repels(taint, pod))
}

/// Whether Karpenter still waits for the node. Some of its taints are then the pool's `startupTaints`, which will go.
pub fn is_starting(node: &Node) -> bool {
    let has = |label| node.metadata.labels.get(label).is_some();
    !node.spec.taints.is_empty() && has("karpenter.sh/registered") && !has("karpenter.sh/initialized")
}

/// Whether the node's state keeps the pod off. The node controller turns that into a taint, but may be behind.
pub fn is_unwell(node: &Node, pod: &PodSpec) -> bool {
    let cordon = node.spec.unschedulable.then_some("node.kubernetes.io/unschedulable");
    let mut keys = node.status.conditions.iter().filter_map(taint_for).chain(cordon);
    keys.any(|key| repels(&Taint { key: key.into(), value: "".into(), effect: "NoSchedule".into() }, pod))
}

/// Whether no kubelet can be counted on to stop the node's pods.
pub fn is_dead(node: &Node) -> bool {
    let mut conditions = node.status.conditions.iter().filter_map(taint_for);
    let mut taints = node.spec.taints.iter().map(|taint| &*taint.key);
    let is_fatal = |key: &str| matches!(key, "node.kubernetes.io/not-ready" | "node.kubernetes.io/unreachable");
    conditions.any(is_fatal) || taints.any(is_fatal)
}

/// The key of the taint that a node's condition leads to, if any.
pub fn taint_for(condition: &Condition) -> Option<&'static str> {
    match (&*condition.kind, &*condition.status) {
        ("Ready", "False") => Some("node.kubernetes.io/not-ready"),
        ("Ready", "Unknown") => Some("node.kubernetes.io/unreachable"),
        ("MemoryPressure", "True") => Some("node.kubernetes.io/memory-pressure"),
        ("DiskPressure", "True") => Some("node.kubernetes.io/disk-pressure"),
        ("PIDPressure", "True") => Some("node.kubernetes.io/pid-pressure"),
        ("NetworkUnavailable", "True") => Some("node.kubernetes.io/network-unavailable"),
        _ => None,
    }
}

fn tolerates(toleration: &Toleration, taint: &Taint) -> bool {
    let numbers = || taint.value.parse::<i64>().ok().zip(toleration.value.parse::<i64>().ok());
    (toleration.key.is_empty() || toleration.key == taint.key)
        && (toleration.effect.is_empty() || toleration.effect == taint.effect)
        && match &*toleration.operator {
            "" | "Equal" => toleration.value == taint.value,
            "Exists" => true,
            // The API server admits these two only where the scheduler knows them.
            "Lt" => numbers().is_some_and(|(value, bound)| value < bound),
            "Gt" => numbers().is_some_and(|(value, bound)| value > bound),
            _ => false,
        }
}
