//! What an engineer on call does with a [`Stage`].

use std::{env, process::Output, time::Duration};

use anyhow::{Context, Result, ensure};
pub use harness::conformance::{BLIND, SHIPPED, Stage};
use harness::{
    plane::{Plane, SCHEDULER_BACK_OFF, Sandbox},
    project,
};
use serde_json::{Value, json};

/// How long something that should happen may take on a busy machine.
pub const PATIENT: Duration = Duration::from_secs(60);
/// A rollout is stuck when no pod has changed for this long. A step takes about a second.
pub const STILL: Duration = SCHEDULER_BACK_OFF.saturating_add(Duration::from_secs(1));

/// Runs a line in a shell that has the project's tools and programs.
pub fn shell(plane: &Plane, line: &str) -> Result<Output> {
    let programs = project::sibling("rollout-guard")?.parent().context("no folder")?.to_owned();
    let usual = env::var_os("PATH").unwrap_or_default();
    let path = env::join_paths([programs, project::path(".tools/bin")].into_iter().chain(env::split_paths(&usual)))?;
    Ok(plane.command("sh".as_ref()).env("PATH", path).args(["-c", line]).output()?)
}

/// The same, for a line that must succeed. Gives all that it printed.
pub fn paste(plane: &Plane, line: &str) -> Result<String> {
    let output = shell(plane, line)?;
    let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    ensure!(output.status.success(), "`{line}` failed: {said}");
    Ok(said)
}

/// What `explain` says of the sandbox's Deployment.
pub fn explain(sandbox: &Sandbox) -> Result<Value> {
    let output = shell(sandbox.plane, &format!("rollout-guard explain -n {} app --format json", sandbox.name))?;
    let mut report: Value =
        serde_json::from_slice(&output.stdout).with_context(|| String::from_utf8_lossy(&output.stderr).into_owned())?;
    let explanation = report["deployments"][0].take();
    ensure!(output.status.code() == Some((explanation["state"] == "stuck").into()), "explain's exit code is wrong");
    Ok(explanation)
}

pub fn commands(explanation: &Value) -> Vec<&str> {
    explanation["wayOut"]["commands"].as_array().into_iter().flatten().filter_map(Value::as_str).collect()
}

/// Brings a ReplicaSet that a quota refuses to the longest wait, as a quarter of an hour of refusals would: each
/// change to it is one more failure. Returns whether there was one.
pub fn hasten_back_off(sandbox: &Sandbox) -> Result<bool> {
    let (api, path) = (&sandbox.plane.api, format!("/apis/apps/v1/namespaces/{}/replicasets", sandbox.name));
    let is_refused = |set: &Value| set["status"]["conditions"][0]["reason"] == "FailedCreate";
    let Some(set) = api.list(&path)?.into_iter().find(is_refused) else { return Ok(false) };
    for count in 0..20 {
        let mark = json!({"metadata": {"annotations": {"test/failures": count.to_string()}}});
        api.patch(&format!("{path}/{}", harness::api::key(&set).1), &mark)?;
        std::thread::sleep(Duration::from_millis(100));
    }
    Ok(true)
}
