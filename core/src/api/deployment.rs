//! Deployments.

use serde_json::Value;

use super::{Descriptor, GET, Kind, LabelSelector, Metadata, PodSpec};
use crate::json::{Pairs, Text, view};

/// Only ever fetched by name, for a scale request, which has no template.
pub const DEPLOYMENT: Kind = &Descriptor {
    namespaced: true,
    ..Descriptor::new("apps/v1", "Deployment", "deployments", GET, &["metadata", "spec", "status"])
};

view! {
    struct Deployment<'a> {
        "metadata" metadata: Metadata<'a>,
        "spec" spec: Option<DeploymentSpec<'a>>,
        "status" status: DeploymentStatus,
    }

    struct DeploymentSpec<'a> {
        "replicas" replicas: Option<i32>,
        "paused" paused: bool,
        "selector" selector: LabelSelector<'a>,
        "strategy" strategy: StrategyFields<'a>,
        "template" template: Option<Template<'a>>,
    }

    struct StrategyFields<'a> {
        "type" kind: Text<'a>,
        "rollingUpdate" rolling: Option<RollingFields>,
    }

    struct RollingFields {
        "maxSurge" surge: Option<Value>,
        "maxUnavailable" unavailable: Option<Value>,
    }

    struct Template<'a> {
        "metadata" metadata: TemplateMetadata<'a>,
        "spec" spec: Option<PodSpec<'a>>,
    }

    struct TemplateMetadata<'a> {
        "labels" labels: Pairs<'a>,
        "annotations" annotations: Pairs<'a>,
    }

    struct DeploymentStatus {
        "observedGeneration" observed_generation: Option<i64>,
        "replicas" replicas: Option<i32>,
        "updatedReplicas" updated: i32,
        "availableReplicas" available: i32,
    }

    struct DeploymentCondition<'a> {
        "reason" reason: Text<'a>,
    }

    struct Scale {
        "spec" spec: ScaleSpec,
    }

    struct ScaleSpec {
        "replicas" replicas: i32,
    }
}
