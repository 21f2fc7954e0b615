//! Services, PodDisruptionBudgets and StatefulSets, which only `check` reads.

use serde_json::Value;

use super::{Descriptor, Kind, LIST, LabelSelector, ObjectName};
use crate::json::{Pairs, Text, view};

const SERVICE_MASKS: &[&str] =
    &["metadata.name", "spec.ports.name", "spec.publishNotReadyAddresses", "spec.selector", "spec.type"];
const BUDGET_MASKS: &[&str] = &[
    "metadata.name",
    "spec.maxUnavailable",
    "spec.minAvailable",
    "spec.selector",
    "status.disruptionsAllowed",
    "status.expectedPods",
];

/// Shows which pods get requests.
pub const SERVICE: Kind =
    &Descriptor { namespaced: true, ..Descriptor::new("v1", "Service", "services", LIST, SERVICE_MASKS) };

/// Shows which pods a drain may evict.
pub const BUDGET: Kind = &Descriptor {
    namespaced: true,
    ..Descriptor::new("policy/v1", "PodDisruptionBudget", "poddisruptionbudgets", LIST, BUDGET_MASKS)
};

/// Its pods can share a budget with a Deployment's. The view of a Deployment fits these fields.
pub const STATEFUL_SET: Kind = &Descriptor {
    namespaced: true,
    ..Descriptor::new(
        "apps/v1",
        "StatefulSet",
        "statefulsets",
        LIST,
        &["spec.replicas", "spec.template.metadata.labels"],
    )
};

view! {
    struct Service<'a> {
        "metadata" metadata: ObjectName<'a>,
        "spec" spec: ServiceSpec<'a>,
    }

    struct ServiceSpec<'a> {
        "type" kind: Text<'a>,
        "selector" selector: Pairs<'a>,
        "ports" ports: Vec<NamedPort<'a>>,
        "publishNotReadyAddresses" publishes_unready: bool,
    }

    struct NamedPort<'a> {
        "name" name: Text<'a>,
    }

    struct Budget<'a> {
        "metadata" metadata: ObjectName<'a>,
        "spec" spec: BudgetSpec<'a>,
        "status" status: BudgetStatus,
    }

    struct BudgetSpec<'a> {
        "selector" selector: Option<LabelSelector<'a>>,
        "minAvailable" min_available: Option<Value>,
        "maxUnavailable" max_unavailable: Option<Value>,
    }

    struct BudgetStatus {
        "disruptionsAllowed" disruptions_allowed: i32,
        "expectedPods" pods: i32,
    }
}
