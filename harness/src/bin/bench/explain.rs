//! `rollout-guard explain -A` where many rollouts are stuck at once.

use std::{fs, path::Path};

use anyhow::{Result, ensure};
use harness::objects::{deployment, merged, node};
use serde_json::{Value, json};

use crate::command::measure;

const NODES: usize = 50;

/// Its old pod runs, and its new one has no room.
fn stuck(number: usize) -> Vec<Value> {
    let (name, status) = (format!("app{number}"), json!({"replicas": 2, "updatedReplicas": 1, "availableReplicas": 1}));
    let template = |hash: &str| {
        let mut all = deployment(1, json!({}), json!({"image": hash, "resources": {"requests": {"cpu": 1}}}));
        merged(
            all["spec"]["template"].take(),
            json!({"metadata": {"labels": {"app": name, "pod-template-hash": hash}}}),
        )
    };
    let object = |kind: &str, name: &str, owner: Value, rest: Value| {
        let metadata = json!({"name": name, "namespace": "shop", "ownerReferences": owner});
        merged(rest, json!({"kind": kind, "metadata": metadata}))
    };
    let spec = json!({"selector": {"matchLabels": {"app": name}}, "template": template("new")});
    let mut objects = vec![object("Deployment", &name, Value::Null, json!({"spec": spec, "status": status}))];
    let running = json!({"spec": {"nodeName": format!("n{}", number % NODES)}, "status": {"conditions": [{"type": "Ready", "status": "True"}]}});
    let pending = json!({"status": {"conditions": [{"type": "PodScheduled", "reason": "Unschedulable", "message": "Insufficient cpu"}]}});
    for (hash, state) in [("old", running), ("new", pending)] {
        let (set, owner) =
            (format!("{name}-{hash}"), |kind, name: &str| json!([{"kind": kind, "name": name, "controller": true}]));
        objects.push(object(
            "ReplicaSet",
            &set,
            owner("Deployment", &name),
            json!({"spec": {"template": template(hash)}}),
        ));
        objects.push(object("Pod", &format!("{set}-a"), owner("ReplicaSet", &set), merged(template(hash), state)));
    }
    objects
}

pub fn run(program: &Path, folder: &Path) -> Result<()> {
    println!("`rollout-guard explain -A` on a saved cluster of {NODES} full nodes:\n");
    println!("| Stuck Deployments | Seconds |\n|--:|--:|");
    for count in [200, 2000] {
        let full =
            |number| merged(node(&format!("n{number}")), json!({"status": {"allocatable": {"cpu": count / NODES}}}));
        let items = Vec::from_iter((0..NODES).map(full).chain((0..count).flat_map(stuck)));
        fs::write(folder.join("stuck.json"), json!({"kind": "List", "items": items}).to_string())?;
        let explain = measure(program, folder, "explain -A --cluster stuck.json")?;
        ensure!(
            explain.output.matches("has no room until an old one stops").count() == count,
            "not all were explained"
        );
        println!("| {count} | {:.1} |", explain.seconds);
    }
    println!();
    Ok(())
}
