//! HorizontalPodAutoscalers. KEDA scales through one too.

use super::{Condition, Descriptor, Kind, LIST, ObjectName};
use crate::json::{Text, view};

const MASKS: &[&str] = &[
    "metadata.name",
    "metadata.namespace",
    "spec.maxReplicas",
    "spec.minReplicas",
    "spec.scaleTargetRef",
    "status.conditions.status",
    "status.conditions.type",
    "status.currentReplicas",
];

/// `autoscaling/v1` has the same fields, but for the conditions.
pub const AUTOSCALER: Kind = &Descriptor {
    namespaced: true,
    ..Descriptor::new("autoscaling/v2", "HorizontalPodAutoscaler", "horizontalpodautoscalers", LIST, MASKS)
};

view! {
    struct Autoscaler<'a> {
        "metadata" metadata: ObjectName<'a>,
        "spec" spec: AutoscalerSpec<'a>,
        "status" status: AutoscalerStatus<'a>,
    }

    struct AutoscalerSpec<'a> {
        "scaleTargetRef" target: Target<'a>,
        "minReplicas" min_replicas: i32,
        "maxReplicas" max_replicas: i32,
    }

    struct Target<'a> {
        "apiVersion" api_version: Text<'a>,
        "kind" kind: Text<'a>,
        "name" name: Text<'a>,
    }

    struct AutoscalerStatus<'a> {
        "currentReplicas" replicas: i32,
        "conditions" conditions: Vec<Condition<'a>>,
    }
}

impl Autoscaler<'_> {
    pub fn targets(&self, deployment: &str) -> bool {
        let Target { api_version, kind, name } = &self.spec.target;
        // A custom resource's group has a dot.
        *kind == "Deployment" && *name == deployment && !api_version.contains('.')
    }

    /// One that has no status yet is taken to work.
    pub fn can_scale(&self) -> bool {
        let is_fault =
            |it: &Condition| it.status == "False" && (it.kind == "ScalingActive" || it.kind == "AbleToScale");
        !self.status.conditions.iter().any(is_fault)
    }
}
