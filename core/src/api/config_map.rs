//! cluster-autoscaler's status, which is the only ConfigMap that the policy reads.

use super::{Descriptor, Kind, LIST, ObjectName};
use crate::json::{Pairs, view};

/// The status is in the autoscaler's own namespace. In any other than this, a tenant could have written it.
pub const STATUS_NAMESPACE: &str = "kube-system";
pub const STATUS_NAME: &str = "cluster-autoscaler-status";

/// A list of one name rather than a get, which would log an error wherever there is no such autoscaler.
pub const CONFIG_MAP: Kind = &Descriptor {
    namespaced: true,
    only_name: Some(STATUS_NAME),
    field_selector: Some("metadata.name=cluster-autoscaler-status"),
    ..Descriptor::new("v1", "ConfigMap", "configmaps", LIST, &["data", "metadata.name", "metadata.namespace"])
};

view! {
    struct ConfigMap<'a> {
        "metadata" metadata: ObjectName<'a>,
        "data" data: Pairs<'a>,
    }
}
