//! Objects of realistic size.

use harness::objects::{self, GPU, HOSTNAME, ZONE, anti_affinity, merged};
use serde_json::{Value, json};

/// A node with 24 labels, 5 annotations and 30 images. Its `@…@` marks are for [`nodes`] to fill in.
pub fn node() -> Value {
    let mut labels =
        json!({HOSTNAME: "ip-@NODE@.ec2.internal", ZONE: "us-east-1@ZONE@", "pool": "pool-@POOL@", "rare": "@RARE@"});
    (0..20).for_each(|index| labels[format!("node.example.com/label-{index}")] = format!("value-{index}").into());
    let annotations: Value = (0..5).map(|index| (format!("node.example.com/note-{index}"), "some text")).collect();
    let image = |index| json!({"names": [format!("registry.example.com/team/image-{index}@sha256:{:064}", 7), format!("registry.example.com/team/image-{index}:1.2.3")], "sizeBytes": 123_456_789});
    let condition = |(kind, status)| json!({"type": kind, "status": status, "reason": "KubeletIsFine", "message": "the kubelet is fine", "lastHeartbeatTime": "2026-01-01T00:00:00Z"});
    let resources = json!({"cpu": "15890m", "memory": "63419332Ki", "pods": "110", "ephemeral-storage": "95491281146", "hugepages-2Mi": "0", GPU: "@GPUS@"});
    json!({
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {
            "name": "ip-@NODE@.ec2.internal",
            "uid": "0b7f5c1e-53f0-4c4b-9d55-@NODE@",
            "resourceVersion": "123456789",
            "creationTimestamp": "2026-01-01T00:00:00Z",
            "labels": labels,
            "annotations": annotations,
        },
        "spec": {"podCIDR": "10.0.0.0/24", "providerID": "aws:///us-east-1a/i-0123456789abcdef0"},
        "status": {
            "allocatable": resources,
            "capacity": resources,
            "conditions": ([("MemoryPressure", "False"), ("DiskPressure", "False"), ("PIDPressure", "False"), ("Ready", "True")].map(condition)),
            "images": (0..30).map(image).collect::<Value>(),
        },
    })
}

/// `count` copies of `template`: 3 zones, 20 pools, GPUs on one in ten, and `rare: kind` on three.
pub fn nodes(template: &str, count: usize) -> impl Iterator<Item = String> {
    (0..count).map(move |index| {
        let text = template.replace("@NODE@", &format!("{index:012}")).replace("@ZONE@", ["a", "b", "c"][index % 3]);
        let text = text
            .replace("@POOL@", &(index % 20).to_string())
            .replace("@GPUS@", if index % 10 == 0 { "4" } else { "0" });
        text.replace("@RARE@", if index < 3 { "kind" } else { "none" })
    })
}

pub fn pod() -> Value {
    let resources = json!({"requests": {"cpu": "100m", "memory": "256Mi"}, "limits": {"memory": "512Mi"}});
    let container = |name| json!({"name": name, "image": "registry.example.com/app:1", "resources": resources, "ports": [{"containerPort": 8080, "protocol": "TCP"}]});
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "name": "service-5d4f8c7b9-@POD@",
            "generateName": "service-5d4f8c7b9-",
            "namespace": "team",
            "uid": "0b7f5c1e-53f0-4c4b-9d55-@POD@",
            "resourceVersion": "123456789",
            "creationTimestamp": "2026-01-01T00:00:00Z",
            "labels": {"app.kubernetes.io/name": "service", "app.kubernetes.io/version": "1.2.3", "pod-template-hash": "5d4f8c7b9"},
            "ownerReferences": [{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "service-5d4f8c7b9", "uid": "0b7f5c1e-53f0-4c4b-9d55-000000000000", "controller": true}],
        },
        "spec": {"nodeName": "ip-@NODE@.ec2.internal", "containers": (["app", "proxy"].map(container))},
        "status": {"phase": "Running"},
    })
}

/// `count` copies of `template`, 30 to a node.
pub fn pods(template: &str, count: usize) -> impl Iterator<Item = String> {
    (0..count).map(move |index| {
        template.replace("@POD@", &format!("{index:012}")).replace("@NODE@", &format!("{:012}", index / 30))
    })
}

/// A Deployment of 5 KB.
pub fn deployment(replicas: i64, pod: Value) -> Value {
    let variable = |index| json!({"name": format!("SERVICE_OPTION_{index}"), "value": format!("https://service-{index}.example.com/api/v1")});
    let probe = json!({"httpGet": {"path": "/healthz", "port": 8080, "scheme": "HTTP"}, "periodSeconds": 10, "timeoutSeconds": 1});
    let container = json!({
        "env": (0..53).map(variable).collect::<Value>(),
        "ports": [{"containerPort": 8080, "protocol": "TCP"}],
        "resources": {"requests": {"cpu": "250m", "memory": "256Mi"}, "limits": {"memory": "512Mi"}},
        "readinessProbe": probe,
        "livenessProbe": probe,
    });
    objects::deployment(replicas, pod, container)
}

/// Only three nodes match, so that all must be read.
pub fn on_rare_nodes() -> Value {
    json!({"nodeSelector": {"rare": "kind"}})
}

/// All nodes match, and all must be read and weighed.
pub fn across_zones() -> Value {
    let selector = json!({"matchLabels": {"app": "app"}});
    json!({"topologySpreadConstraints": [{"topologyKey": ZONE, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": selector}]})
}

/// As many tolerations and affinity requirements as the limits allow, all of which must be tried on each node.
pub fn at_the_limits() -> Value {
    let holds = json!({"key": "node.example.com/label-XX", "operator": "DoesNotExist"});
    let term = |operator: &str| json!({"matchExpressions": [holds, {"key": "node.example.com/label-YY", "operator": operator, "values": (0..78).map(|it| it.to_string()).collect::<Value>()}]});
    let terms: Value = (0..256).map(|index| term(if index < 255 { "In" } else { "NotIn" })).collect();
    let tolerations: Value =
        (0..256).map(|index| json!({"key": format!("taint-{index}"), "operator": "Exists"})).collect();
    let affinity =
        json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}});
    merged(
        merged(across_zones(), anti_affinity(HOSTNAME, false)),
        json!({"affinity": affinity, "tolerations": tolerations}),
    )
}

/// One affinity term with as many requirements and values as the limits allow, all on labels that every node has.
pub fn one_long_term() -> Value {
    let values: Value = (0..39).map(|index| format!("other-{index}")).collect();
    let rule =
        |index| json!({"key": format!("node.example.com/label-{}", index % 20), "operator": "NotIn", "values": values});
    let terms = json!([{"matchExpressions": (0..511).map(rule).collect::<Value>()}]);
    let required = json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}});
    merged(across_zones(), json!({"affinity": {"nodeAffinity": required}}))
}
