//! Karpenter's NodePools.

use super::{Condition, Descriptor, Kind, LIST, Metadata, Quantity, Requirement, Taint, TemplateMetadata};
use crate::json::{Pairs, view};

/// The label that names a node's pool.
pub const NODE_POOL_LABEL: &str = "karpenter.sh/nodepool";

/// Karpenter's NodePools.
pub const NODE_POOL: Kind = &Descriptor {
    optional: true,
    ..Descriptor::new(
        "karpenter.sh/v1",
        "NodePool",
        "nodepools",
        LIST,
        &[
            "metadata.deletionTimestamp",
            "metadata.name",
            "spec.limits",
            "spec.replicas",
            "spec.template",
            "status.conditions.status",
            "status.conditions.type",
            "status.resources",
        ],
    )
};

view! {
    struct NodePool<'a> {
        "metadata" metadata: Metadata<'a>,
        "spec" spec: NodePoolSpec<'a>,
        "status" status: NodePoolStatus<'a>,
    }

    struct NodePoolSpec<'a> {
        "limits" limits: Pairs<'a, Quantity>,
        "replicas" static_size: Option<i64>,
        "template" template: NodeTemplate<'a>,
    }

    struct NodeTemplate<'a> {
        "metadata" metadata: TemplateMetadata<'a>,
        "spec" spec: NodeTemplateSpec<'a>,
    }

    struct NodeTemplateSpec<'a> {
        "requirements" requirements: Vec<Requirement<'a>>,
        "taints" taints: Vec<Taint<'a>>,
    }

    struct NodePoolStatus<'a> {
        "conditions" conditions: Vec<Condition<'a>>,
        "resources" resources: Pairs<'a, Quantity>,
    }
}
