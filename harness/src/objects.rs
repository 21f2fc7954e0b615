//! Small Kubernetes objects and admission requests to build on.

use serde_json::{Value, json};

pub const HOSTNAME: &str = "kubernetes.io/hostname";
pub const ZONE: &str = "topology.kubernetes.io/zone";
pub const GPU: &str = "nvidia.com/gpu";

/// `base` with `patch` merged in. A null removes a key.
pub fn merged(mut base: Value, patch: Value) -> Value {
    json_patch::merge(&mut base, &patch);
    base
}

/// A Ready node of 8 CPUs.
pub fn node(name: &str) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": {HOSTNAME: name}},
        "status": {
            "allocatable": {"cpu": "8", "memory": "32Gi", "pods": "110"},
            "conditions": [{"type": "Ready", "status": "True"}],
        },
    })
}

/// A Deployment named `app`, whose pods carry the label `app: app`.
pub fn deployment(replicas: i64, pod: Value, container: Value) -> Value {
    let container = merged(json!({"name": "app", "image": "app:1"}), container);
    json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": "app"},
        "spec": {
            "replicas": replicas,
            "selector": {"matchLabels": {"app": "app"}},
            "template": {"metadata": {"labels": {"app": "app"}}, "spec": merged(json!({"containers": [container]}), pod)},
        },
    })
}

/// Required anti-affinity to the pods of [`deployment`].
pub fn anti_affinity(key: &str, per_revision: bool) -> Value {
    let keys = per_revision.then_some(["pod-template-hash"]);
    let term = json!({"topologyKey": key, "labelSelector": {"matchLabels": {"app": "app"}}});
    let term = merged(term, json!({"matchLabelKeys": keys}));
    json!({"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}})
}

pub fn rolling(surge: impl Into<Value>, unavailable: impl Into<Value>) -> Value {
    json!({"type": "RollingUpdate", "rollingUpdate": {"maxSurge": surge.into(), "maxUnavailable": unavailable.into()}})
}

/// The request that creates `object`, with the defaults that the API server would have filled in.
pub fn create_request(object: &Value) -> Value {
    let strategy = &object["spec"]["strategy"];
    let defaults = if strategy["type"] == "Recreate" { json!({}) } else { rolling("25%", "25%") };
    let strategy = if strategy.is_object() { merged(defaults, strategy.clone()) } else { defaults };
    json!({
        "uid": "00000000-0000-0000-0000-000000000000",
        "kind": {"group": "apps", "version": "v1", "kind": "Deployment"},
        "resource": {"group": "apps", "version": "v1", "resource": "deployments"},
        "operation": "CREATE",
        "name": object["metadata"]["name"],
        "namespace": object["metadata"]["namespace"].as_str().unwrap_or("default"),
        "userInfo": {"username": "developer"},
        "object": merged(object.clone(), json!({"spec": {"strategy": strategy}})),
    })
}

/// A HorizontalPodAutoscaler for [`deployment`].
pub fn autoscaler(least: i64, most: i64) -> Value {
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "app"});
    json!({
        "apiVersion": "autoscaling/v2",
        "kind": "HorizontalPodAutoscaler",
        "metadata": {"name": "app", "namespace": "default"},
        "spec": {"scaleTargetRef": target, "minReplicas": least, "maxReplicas": most},
    })
}
