//! What the command says of drains.

use crate::support::*;

fn deployment(name: &str, replicas: i64, is_labelled: bool) -> Value {
    let labels = json!({"app": name});
    let container = json!({"name": "app", "image": "app:1", "readinessProbe": {"tcpSocket": {"port": 80}}});
    json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": name, "namespace": "shop", "labels": {"rollout-guard/highly-available": is_labelled.to_string()}},
        "spec": {"replicas": replicas, "selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": {"containers": [container]}}},
        "status": {"replicas": replicas, "availableReplicas": replicas},
    })
}

fn pod(deployment: &str, node: &str) -> Value {
    let owner = json!({"kind": "ReplicaSet", "name": format!("{deployment}-1"), "controller": true});
    let labels = json!({"app": deployment, "pod-template-hash": "1"});
    let metadata = json!({"name": format!("{deployment}-1-{node}"), "namespace": "shop", "labels": labels, "ownerReferences": [owner]});
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {"nodeName": node}, "status": {"phase": "Running"}})
}

fn budget(deployment: &str) -> Value {
    let spec = json!({"minAvailable": 1, "selector": {"matchLabels": {"app": deployment}}});
    let metadata = json!({"name": deployment, "namespace": "shop"});
    json!({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": metadata, "spec": spec, "status": {"disruptionsAllowed": 0}})
}

fn list(items: Vec<Value>) -> String {
    json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string()
}

#[test]
fn explain_gives_the_fate_of_each_pod_on_a_node() {
    let node = |name: &str| {
        let status =
            json!({"allocatable": {"cpu": "8", "pods": "110"}, "conditions": [{"type": "Ready", "status": "True"}]});
        json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name}, "spec": {"unschedulable": name == "a"}, "status": status})
    };
    let mut objects = vec![node("a"), node("b"), budget("guarded"), budget("movable"), pod("pair", "b")];
    for (name, replicas, is_labelled) in
        [("guarded", 1, false), ("lone", 1, false), ("movable", 1, true), ("pair", 2, false)]
    {
        objects.extend([deployment(name, replicas, is_labelled), pod(name, "a")]);
    }
    let mut moving = pod("moving", "a");
    moving["metadata"]["labels"]["rollout-guard/move"] = "replacing".into();
    objects.extend([deployment("moving", 1, true), moving]);
    let folder = folder().with("saved.json", list(objects));

    let run = folder.run("explain node/a --cluster saved.json");
    let expected = "\
Node a is cordoned. A drain has 5 pods to evict.
  blocks     shop/guarded-1-a: PodDisruptionBudget guarded allows no eviction; the drain rule does not cover it
  goes-down  shop/lone-1-a: Deployment lone has no available pod on another node; the drain rule does not cover it
  held       shop/moving-1-a: its replacement is starting
  moved      shop/movable-1-a: a running controller starts its replacement first
  evicted    shop/pair-1-a: the drain rule does not cover it
";
    assert_eq!((run.code, &*run.out), (1, expected), "{}", run.errors);

    let run = folder.run("explain node/b --cluster saved.json --format json");
    let report: Value = run.out.parse().unwrap();
    assert_eq!((run.code, &report["draining"], &report["pods"][0]["fate"]), (0, &json!(false), &json!("evicted")));
    folder.run("explain node/c --cluster saved.json").fails_with("there is no Node");
}

#[test]
fn check_says_which_deployments_a_drain_takes_down_or_is_blocked_by() {
    let spec = json!({"selector": {"app": "app"}});
    let service =
        json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "app", "namespace": "shop"}, "spec": spec});
    let mut recreated = deployment("app", 1, true);
    recreated["spec"]["strategy"] = json!({"type": "Recreate"});
    for (objects, expected) in [
        (vec![deployment("app", 1, false), service.clone()], Some("stops its only pod before a replacement starts")),
        (vec![recreated, service.clone()], Some("its strategy allows no extra pod")),
        (vec![deployment("app", 1, false), service.clone(), budget("app")], Some("so a node drain hangs")),
        (vec![deployment("app", 1, true), service.clone(), budget("app")], Some("never choose its nodes")),
        (vec![deployment("app", 1, true), service.clone()], None),
        (vec![deployment("app", 2, false), service], None),
        (vec![deployment("app", 1, false)], None),
    ] {
        let said = folder().with("app.json", list(objects)).run("check app.json --format json").out;
        let findings = said.matches("\"drain-downtime\"").count() + said.matches("\"budget-blocks-drain\"").count();
        assert!(
            (findings > 0) == expected.is_some() && said.contains(expected.unwrap_or("app")),
            "{expected:?}: {said}"
        );
    }
}
