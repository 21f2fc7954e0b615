//! Installing, upgrading and uninstalling, with the real Helm, kubectl, registry and API server.
//!
//! Kubewarden's controller and audit scanner are stand-ins. A policy is cluster-wide, so each test has its own plane.

mod audit;
mod chart;
#[cfg(target_os = "linux")]
mod image;
mod rights;
mod upgrade;

use std::{fs, process::Output};

use harness::{
    objects::{deployment, merged, node},
    plane::Plane,
    project,
};
use serde_json::{Value, json};

/// With three nodes.
fn plane(more_programs: &[&str]) -> Plane {
    project::require(&[&["helm"], more_programs].concat()).unwrap();
    let plane = Plane::start().unwrap();
    ["a", "b", "c"].iter().for_each(|name| drop(plane.api.create(&node(name)).unwrap()));
    plane
}

/// Standard output and standard error together.
#[track_caller]
fn succeeded(output: Output) -> String {
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success(), "{text}");
    text
}

/// In the project's folder.
#[track_caller]
fn kubectl(plane: &Plane, words: &str) -> String {
    let mut command = plane.command(&project::tool("kubectl").unwrap());
    succeeded(command.args(words.split_whitespace()).current_dir(project::path("")).output().unwrap())
}

/// As `kubectl apply -k`, with the built module and no other edit.
#[track_caller]
fn apply_profile(plane: &Plane, folder: &str) {
    let manifests = plane.credentials.file("profile.yaml");
    let placeholder = project::profile("deploy").unwrap()["spec"]["module"].take();
    let module = format!("file://{}", project::module().unwrap().display());
    let folder = for_this_version(folder);
    let built = kubectl(plane, &format!("kustomize {folder}")).replace(placeholder.as_str().unwrap(), &module);
    fs::write(&manifests, built).unwrap();
    kubectl(plane, &format!("apply -f {}", manifests.display()));
}

/// The folder that the manual gives in place of the default profile where there can be no controller.
fn for_this_version(folder: &str) -> &str {
    if matches!(folder, "deploy" | "deploy/capacity") && !has_controller() { "deploy/base" } else { folder }
}

/// Whether the Kubernetes is new enough for it.
fn has_controller() -> bool {
    harness::plane::minor_version().unwrap() >= 30
}

fn highly_available(replicas: i64) -> Value {
    let metadata = json!({"namespace": "default", "labels": {"rollout-guard/highly-available": "true"}});
    merged(deployment(replicas, json!({}), json!({})), json!({"metadata": metadata}))
}

fn dry_run(plane: &Plane, object: &Value) -> anyhow::Result<Value> {
    plane.api.send("POST", "/apis/apps/v1/namespaces/default/deployments?dryRun=All", Some(object))
}

/// Each of these takes lookups that work: a tightening needs proof of room, and a bound needs the nodes.
#[track_caller]
fn check_enforces(plane: &Plane) {
    let said = kubectl(plane, "create deployment probe --image=probe --replicas=4 --dry-run=server -o json");
    assert!(said.contains(r#""maxUnavailable": 0"#) && !said.contains("lookup-unavailable"), "{said}");
    let refusal = dry_run(plane, &highly_available(4)).unwrap_err().to_string();
    assert!(refusal.contains("[replicas-exceeded]"), "{refusal}");
}

/// Everything in the cluster that has the project's name in its own, and that an install could have made.
fn traces(plane: &Plane) -> Vec<String> {
    let kinds = "clusteradmissionpolicies,clusterroles,clusterrolebindings,roles,rolebindings,secrets,configmaps,\
                 serviceaccounts,deployments,\
                 mutatingwebhookconfigurations,validatingwebhookconfigurations";
    let names = kubectl(plane, &format!("get {kinds} --all-namespaces -o name"));
    names.lines().filter(|name| name.contains("rollout-guard")).map(String::from).collect()
}
