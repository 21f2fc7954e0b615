//! Nodes.

use serde_json::value::RawValue;

use super::{Descriptor, GET_AND_LIST, Kind, Quantity};
use crate::json::{Pairs, Text, view};

const MASKS: &[&str] = &[
    "metadata.labels",
    "metadata.name",
    "spec.taints",
    "spec.unschedulable",
    "status.allocatable",
    "status.capacity",
    "status.conditions.status",
    "status.conditions.type",
    "status.volumesAttached.name",
];

/// Nodes.
pub const NODE: Kind = &Descriptor::new("v1", "Node", "nodes", GET_AND_LIST, MASKS);

view! {
    struct Node<'a> {
        "metadata" metadata: NodeMetadata<'a>,
        "spec" spec: NodeSpec<'a>,
        "status" status: NodeStatus<'a>,
    }

    struct NodeMetadata<'a> {
        "name" name: Text<'a>,
        "labels" labels: Pairs<'a>,
    }

    struct NodeSpec<'a> {
        "unschedulable" unschedulable: bool,
        "taints" taints: Vec<Taint<'a>>,
    }

    struct Taint<'a> {
        "key" key: Text<'a>,
        "value" value: Text<'a>,
        "effect" effect: Text<'a>,
    }

    struct NodeStatus<'a> {
        "allocatable" allocatable: Pairs<'a, Quantity>,
        "capacity" capacity: Option<&'a RawValue>,
        "conditions" conditions: Vec<Condition<'a>>,
        "volumesAttached" attached: Vec<Attachment<'a>>,
    }

    struct Attachment<'a> {
        "name" name: Text<'a>,
    }

    struct Condition<'a> {
        "type" kind: Text<'a>,
        "status" status: Text<'a>,
    }
}
