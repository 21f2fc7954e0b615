//! `explain` and `doctor` on a real control plane, with the real kubectl and Helm. The kubelets, Kubewarden's
//! controller and Argo CD are stand-ins.

mod advice;
mod deployer;
mod doctor;
mod habits;
mod pastes;
mod releases;
mod rescues;
#[path = "../../src/bin/rescues/scenario.rs"]
mod scenario;
#[path = "../../src/bin/rescues/stage.rs"]
mod stage;
#[path = "../../src/bin/rescues/trial.rs"]
mod trial;
mod updates;

use std::sync::{Arc, Mutex, PoisonError, Weak};

use harness::{
    objects::merged,
    plane::{Plane, Sandbox, process::eventually},
    project,
};
use serde_json::{Value, json};

use stage::{PATIENT, Stage};

/// It stops when the last test that uses it ends.
fn shared_stage() -> Arc<Stage> {
    static SHARED: Mutex<Weak<Stage>> = Mutex::new(Weak::new());
    project::require(&["helm"]).unwrap();
    // After a failed start, each test is to give the cause itself.
    let mut shared = SHARED.lock().unwrap_or_else(PoisonError::into_inner);
    shared.upgrade().unwrap_or_else(|| {
        let stage = Arc::new(Stage::start().unwrap());
        project::announce(&format!("Kubernetes {}, with {}", stage.plane.version().unwrap(), stage.server.name));
        *shared = Arc::downgrade(&stage);
        stage
    })
}

/// A sandbox under `policies`, with `nodes` nodes.
fn sandbox<'s>(stage: &'s Stage, policies: &[&str], nodes: usize) -> Sandbox<'s> {
    let sandbox = Sandbox::new(&stage.plane, policies).unwrap();
    sandbox.add_nodes(0, &vec![json!({}); nodes]).unwrap();
    sandbox
}

#[track_caller]
fn paste(plane: &Plane, line: &str) -> String {
    stage::paste(plane, line).unwrap()
}

/// The exit code, and all that was printed.
fn run(plane: &Plane, line: &str) -> (i32, String) {
    let output = stage::shell(plane, line).unwrap();
    (output.status.code().unwrap(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

/// Gives kubectl's words, with the warnings.
#[track_caller]
fn apply(sandbox: &Sandbox, options: &str, manifest: &Value) -> String {
    paste(sandbox.plane, &format!("echo '{manifest}' | kubectl -n {} apply {options} -f -", sandbox.name))
}

/// Waits for the rollout under way, and gives the fewest Ready pods since the last one ended.
#[track_caller]
fn finish(sandbox: &Sandbox) -> usize {
    let rollout = sandbox.wait(&sandbox.stored().unwrap(), PATIENT);
    assert!(rollout.finished, "{:#}", stage::explain(sandbox).unwrap());
    sandbox.start_watching();
    rollout.fewest_ready
}

/// Waits until `explain` calls the rollout stuck, and gives what it says.
#[track_caller]
fn stuck(sandbox: &Sandbox) -> Value {
    let mut explanation = Value::Null;
    let is_stuck = eventually(PATIENT, || {
        std::thread::sleep(stage::STILL / 12);
        explanation = stage::explain(sandbox).unwrap();
        explanation["state"] == "stuck"
    });
    assert!(is_stuck, "{explanation:#}");
    explanation
}

fn with_spec(manifest: &Value, spec: Value) -> Value {
    merged(manifest.clone(), json!({"spec": spec}))
}

fn with_image(manifest: &Value, image: &str) -> Value {
    serde_json::from_str(&manifest.to_string().replace("app:1", image)).unwrap()
}

fn strategy(sandbox: &Sandbox) -> Value {
    sandbox.stored().unwrap()["spec"]["strategy"].take()
}
