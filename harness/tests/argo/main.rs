//! Each claim and recipe of docs/gitops.md about Argo CD, with its real application controller and repository server.
//!
//! The kubelets and Kubewarden's controller are stand-ins.

mod app;
mod autoscaled;
mod drift;
mod recipes;
mod rescue;
mod stage;

use std::time::Duration;

use harness::{
    objects::{GPU, HOSTNAME, anti_affinity, deployment, merged, rolling},
    project,
};
use serde_json::{Value, json};

const PATIENCE: Duration = Duration::from_secs(120);

/// The one YAML example of the page that has `word`.
fn recipe(word: &str) -> Value {
    let page = project::read(&project::path("docs/gitops.md")).unwrap();
    let blocks = page.split("```yaml\n").skip(1).map(|block| block.split("```").next().unwrap());
    let [block] = blocks.filter(|block| block.contains(word)).collect::<Vec<_>>()[..] else { panic!("{word}") };
    project::documents(block).unwrap().remove(0)
}

fn with_spec(manifest: &Value, spec: Value) -> Value {
    merged(manifest.clone(), json!({"spec": spec}))
}

fn with_new_image(manifest: &Value) -> Value {
    let mut manifest = manifest.clone();
    manifest["spec"]["template"]["spec"]["containers"][0]["image"] = "app:2".into();
    manifest
}

fn web(replicas: i64) -> Value {
    deployment(replicas, json!({}), json!({}))
}

fn highly_available(replicas: i64) -> Value {
    merged(web(replicas), json!({"metadata": {"labels": {"rollout-guard/highly-available": "true"}}}))
}

/// It gets `Recreate`, though the nodes have free devices.
fn inference() -> Value {
    let asks = json!({"metadata": {"annotations": {"rollout-guard/gpu-strategy": "Recreate"}}});
    merged(deployment(1, json!({}), json!({"resources": {"limits": {GPU: "1"}}})), asks)
}

/// One pod on each of the three nodes, and a strategy in Git that would stick.
fn blocked() -> Value {
    with_spec(&deployment(3, anti_affinity(HOSTNAME, false), json!({})), json!({"strategy": rolling(1, 0)}))
}
