//! Nodes.

use super::Quantity;
use crate::json::{Pairs, Text, view};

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
        "conditions" conditions: Vec<Condition<'a>>,
    }

    struct Condition<'a> {
        "type" kind: Text<'a>,
        "status" status: Text<'a>,
    }
}
