//! Taints, tolerations and nodes that are out for now.

use crate::api::{Condition, Node, PodSpec, Taint, Toleration};

/// Taints that say a node is out for now, rather than meant for other pods.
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
];

/// How a node's taints and state meet one pod.
pub struct Reception<'n> {
    /// The key of a taint that keeps the pod off for good.
    pub barred_by: Option<&'n str>,
    pub out_for_now: bool,
    /// Whether the pod tolerates every taint that is on the node now, which is what a spread's `Honor` asks.
    pub tolerated: bool,
}

pub fn reception<'n>(pod: &PodSpec, node: &'n Node) -> Reception<'n> {
    // Without the scheduler only NoExecute matters.
    let scheduled = pod.node_name.is_empty();
    let repels = |taint: &Taint| {
        (taint.effect == "NoExecute" || (scheduled && taint.effect == "NoSchedule"))
            && !pod.tolerations.iter().any(|toleration| tolerates(toleration, taint))
    };
    // The node controller turns these states into taints, but may be behind.
    let repels_as = |key: &str| repels(&Taint { key: key.into(), value: "".into(), effect: "NoSchedule".into() });
    let states = node.status.conditions.iter().filter_map(taint_for);
    let cordon = node.spec.unschedulable.then_some("node.kubernetes.io/unschedulable");
    let mut reception =
        Reception { barred_by: None, out_for_now: states.chain(cordon).any(repels_as), tolerated: true };
    for taint in node.spec.taints.iter().filter(|taint| repels(taint)) {
        reception.tolerated = false;
        if PASSING.contains(&&*taint.key) {
            reception.out_for_now = true;
        } else {
            reception.barred_by.get_or_insert(&taint.key);
        }
    }
    reception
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
