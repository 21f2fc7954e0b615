//! Metadata and selectors.

use serde_json::value::RawValue;

use crate::json::{Pairs, Text, TextSet, view};

view! {
    struct Metadata<'a> {
        "name" name: Text<'a>,
        "namespace" namespace: Text<'a>,
        "uid" uid: Text<'a>,
        "generation" generation: i64,
        "labels" labels: Pairs<'a>,
        "annotations" annotations: Pairs<'a>,
        "deletionTimestamp" deletion_timestamp: Option<Text<'a>>,
        "ownerReferences" owners: Vec<Owner<'a>>,
        "managedFields" managed_fields: Option<&'a RawValue>,
    }

    struct ObjectName<'a> {
        "name" name: Text<'a>,
        "namespace" namespace: Text<'a>,
    }

    struct Owner<'a> {
        "kind" kind: Text<'a>,
        "name" name: Text<'a>,
        "controller" controller: bool,
    }

    struct FieldManager<'a> {
        "manager" name: Text<'a>,
        "operation" operation: Text<'a>,
        "subresource" subresource: Text<'a>,
        "time" time: Text<'a>,
        "fieldsV1" fields: Option<&'a RawValue>,
    }

    struct LabelSelector<'a> {
        "matchLabels" labels: Pairs<'a>,
        "matchExpressions" expressions: Vec<Requirement<'a>>,
    }

    struct Requirement<'a> {
        "key" key: Text<'a>,
        "operator" operator: Text<'a>,
        "values" values: TextSet<'a>,
    }
}

impl Owner<'_> {
    /// The Deployment that a pod with this owner belongs to: the one that its ReplicaSet is named after, or the owner
    /// itself while the pod is being moved.
    pub fn deployment(&self) -> Option<&str> {
        match &*self.kind {
            "ReplicaSet" => self.name.rsplit_once('-').map(|(deployment, _hash)| deployment),
            "Deployment" => Some(&self.name),
            _ => None,
        }
    }
}

/// The owner that controls an object.
pub fn controller<'o, 'a>(owners: &'o [Owner<'a>]) -> Option<&'o Owner<'a>> {
    owners.iter().find(|owner| owner.controller)
}
