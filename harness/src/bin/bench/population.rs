//! Fills a real control plane with running workloads. Each node comes with one Deployment, which has 30 Ready pods and
//! five ReplicaSets. The objects go straight into etcd, since the API server takes a status only in a second write.

use std::{ops::Range, time::Duration};

use anyhow::{Result, ensure};
use base64::{Engine, engine::general_purpose::STANDARD};
use harness::{
    api,
    objects::merged,
    plane::{Plane, kubelets::SCENERY, process::eventually},
};
use serde_json::{Value, json};

use crate::fixtures;

const NAMESPACES: usize = 100;
const REPLICAS: usize = 30;
const REVISIONS: usize = 5;
const LONG_AGO: &str = "2026-01-01T00:00:00Z";

/// Adds the nodes with these numbers, and their workloads.
pub fn add(plane: &Plane, numbers: Range<usize>) -> Result<()> {
    for index in numbers.start..numbers.end.min(NAMESPACES) {
        plane.api.create(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace(index)}}))?;
    }
    let node = merged(fixtures::node(), json!({"metadata": {"resourceVersion": null}})).to_string();
    let sets = Vec::from_iter((1..=REVISIONS).map(|revision| replica_set(revision).to_string()));
    let (deployment, pod) = (deployment().to_string(), pod().to_string());
    let agent = api::agent(None)?;
    for (number, node) in fixtures::nodes(&node, numbers.end).enumerate().skip(numbers.start) {
        let (team, workload) = (namespace(number), format!("{number:012}"));
        let fill = |template: &str| template.replace("@TEAM@", &team).replace("@WORKLOAD@", &workload);
        let name = format!("{team}/service-{workload}");
        let mut writes = vec![
            put(&format!("minions/ip-{workload}.ec2.internal"), &node),
            put(&format!("deployments/{name}"), &fill(&deployment)),
        ];
        for (revision, set) in (1..).zip(&sets) {
            writes.push(put(&format!("replicasets/{name}-{}", hash(revision)), &fill(set)));
        }
        let pod = fill(&pod);
        for replica in 0..REPLICAS {
            let host = numbers.start + (number + replica) % numbers.len();
            let pod = pod.replace("@POD@", &format!("{replica:05}")).replace("@NODE@", &format!("{host:012}"));
            writes.push(put(&format!("pods/{name}-{}-{replica:05}", hash(REVISIONS)), &pod));
        }
        let reply = agent.post(format!("{}/v3/kv/txn", plane.etcd)).send(json!({"success": writes}).to_string())?;
        ensure!(reply.status().is_success(), "etcd answered {}", reply.status());
    }
    // A list from the cache shows how far the API server has got.
    let last = format!("/api/v1/namespaces/{}/pods?resourceVersion=0", namespace(numbers.end - 1));
    let has_all = || plane.api.text(&last).is_ok_and(|pods| pods.contains(&format!("service-{:012}", numbers.end - 1)));
    ensure!(eventually(Duration::from_secs(600), has_all), "the API server has not seen all pods");
    Ok(())
}

fn put(key: &str, object: &str) -> Value {
    json!({"request_put": {"key": STANDARD.encode(format!("/registry/{key}")), "value": STANDARD.encode(object)}})
}

fn namespace(number: usize) -> String {
    format!("team-{}", number % NAMESPACES)
}

fn hash(revision: usize) -> String {
    format!("5d4f8c7b{revision}")
}

/// The uid of the Deployment is that of revision 0.
fn uid(revision: usize) -> String {
    format!("0b7f5c1e-53f0-4c4b-000{revision}-@WORKLOAD@")
}

fn labels() -> Value {
    json!({"app.kubernetes.io/name": "service-@WORKLOAD@", SCENERY: ""})
}

fn template(revision: usize) -> Value {
    let labels = merged(labels(), json!({"app.kubernetes.io/version": format!("1.2.{revision}")}));
    json!({"metadata": {"labels": labels}, "spec": {"containers": fixtures::pod()["spec"]["containers"]}})
}

fn metadata(name: &str, uid: &str) -> Value {
    json!({"name": name, "namespace": "@TEAM@", "uid": uid, "generation": 1, "creationTimestamp": LONG_AGO})
}

fn owner(object: &Value) -> Value {
    let (name, uid) = (&object["metadata"]["name"], &object["metadata"]["uid"]);
    json!([{"apiVersion": "apps/v1", "kind": object["kind"], "name": name, "uid": uid, "controller": true, "blockOwnerDeletion": true}])
}

fn status(replicas: usize, other_count: &str) -> Value {
    let counts = ["replicas", "readyReplicas", "availableReplicas", other_count].map(|count| (count, replicas));
    counts.into_iter().chain([("observedGeneration", 1)]).collect()
}

fn deployment() -> Value {
    let annotations = json!({"deployment.kubernetes.io/revision": REVISIONS.to_string()});
    let condition = |(kind, reason)| json!({"type": kind, "status": "True", "reason": reason, "lastUpdateTime": LONG_AGO, "lastTransitionTime": LONG_AGO});
    let conditions = [("Available", "MinimumReplicasAvailable"), ("Progressing", "NewReplicaSetAvailable")];
    json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": merged(metadata("service-@WORKLOAD@", &uid(0)), json!({"labels": labels(), "annotations": annotations})),
        "spec": {"replicas": REPLICAS, "selector": {"matchLabels": labels()}, "template": template(REVISIONS)},
        "status": merged(status(REPLICAS, "updatedReplicas"), json!({"conditions": conditions.map(condition)})),
    })
}

fn replica_set(revision: usize) -> Value {
    let replicas = if revision == REVISIONS { REPLICAS } else { 0 };
    let of_revision = json!({"pod-template-hash": hash(revision)});
    let template = merged(template(revision), json!({"metadata": {"labels": of_revision}}));
    let annotations = json!({
        "deployment.kubernetes.io/revision": revision.to_string(),
        "deployment.kubernetes.io/desired-replicas": REPLICAS.to_string(),
        "deployment.kubernetes.io/max-replicas": (REPLICAS + REPLICAS.div_ceil(4)).to_string(),
    });
    let more = json!({"labels": template["metadata"]["labels"], "annotations": annotations, "ownerReferences": owner(&deployment())});
    json!({
        "apiVersion": "apps/v1",
        "kind": "ReplicaSet",
        "metadata": merged(metadata(&format!("service-@WORKLOAD@-{}", hash(revision)), &uid(revision)), more),
        "spec": {"replicas": replicas, "selector": {"matchLabels": merged(labels(), of_revision)}, "template": template},
        "status": status(replicas, "fullyLabeledReplicas"),
    })
}

/// A pod with the tolerations that admission adds, and the status that a kubelet gives it.
fn pod() -> Value {
    let mut set = replica_set(REVISIONS);
    let name = format!("service-@WORKLOAD@-{}-@POD@", hash(REVISIONS));
    let metadata =
        merged(metadata(&name, "0b7f5c1e-53f0-4c4@POD@-@WORKLOAD@"), json!({"ownerReferences": owner(&set)}));
    let toleration = |state| json!({"key": format!("node.kubernetes.io/{state}"), "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300});
    let conditions = ["PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled"]
        .map(|kind| json!({"type": kind, "status": "True", "lastTransitionTime": LONG_AGO}));
    let template = set["spec"]["template"].take();
    let containers = template["spec"]["containers"].as_array().into_iter().flatten().map(|container| {
        json!({
            "name": container["name"], "image": container["image"], "resources": container["resources"],
            "imageID": format!("registry.example.com/app@sha256:{:064}", 7), "containerID": format!("containerd://{:064}", 7),
            "ready": true, "started": true, "restartCount": 0, "state": {"running": {"startedAt": LONG_AGO}},
        })
    });
    let rest = json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": metadata,
        "spec": {"nodeName": "ip-@NODE@.ec2.internal", "priority": 0, "tolerations": (["not-ready", "unreachable"].map(toleration))},
        "status": {"phase": "Running", "conditions": conditions, "containerStatuses": containers.collect::<Value>()},
    });
    merged(template, rest)
}
