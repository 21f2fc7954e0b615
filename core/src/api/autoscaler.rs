//! HorizontalPodAutoscalers.

use super::{Descriptor, Kind, LIST, ObjectName};
use crate::json::{Text, view};

const MASKS: &[&str] = &["metadata.name", "metadata.namespace", "spec.maxReplicas", "spec.scaleTargetRef"];

/// Only the command reads these. `autoscaling/v1` has the same fields.
pub const AUTOSCALER: Kind = &Descriptor {
    namespaced: true,
    ..Descriptor::new("autoscaling/v2", "HorizontalPodAutoscaler", "horizontalpodautoscalers", LIST, MASKS)
};

view! {
    struct Autoscaler<'a> {
        "metadata" metadata: ObjectName<'a>,
        "spec" spec: AutoscalerSpec<'a>,
    }

    struct AutoscalerSpec<'a> {
        "scaleTargetRef" target: Target<'a>,
        "maxReplicas" max_replicas: i32,
    }

    struct Target<'a> {
        "kind" kind: Text<'a>,
        "name" name: Text<'a>,
    }
}
