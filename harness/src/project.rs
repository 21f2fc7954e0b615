//! Where the project's files and tools are.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::Value;

use crate::objects::merged;

/// The programs that `scripts/install-tools control-plane` installs.
pub const CONTROL_PLANE: &[&str] = &["etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubectl"];

/// The variable that names a copy of the project's files, for a process that cannot reach the checkout.
pub const COPY: &str = "ROLLOUT_GUARD_COPY";

pub fn path(relative: &str) -> PathBuf {
    let checkout = Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("the harness is in the workspace");
    env::var_os(COPY).map_or_else(|| checkout.into(), PathBuf::from).join(relative)
}

pub fn module() -> Result<PathBuf> {
    let module = path("annotated-policy.wasm");
    ensure!(module.exists(), "there is no {}; run `make annotated-policy.wasm`", module.display());
    Ok(module)
}

/// Looks in the folder `$CONTROL_PLANE`, then among the tools that `scripts/install-tools` installed, then on PATH.
pub fn find_tool(name: &str) -> Option<PathBuf> {
    let search_path = env::var_os("PATH").unwrap_or_default();
    let chosen = env::var_os("CONTROL_PLANE").map(PathBuf::from);
    let mut folders = chosen.into_iter().chain([path(".tools/bin")]).chain(env::split_paths(&search_path));
    folders.find_map(|folder| Some(folder.join(name)).filter(|program| program.is_file()))
}

/// The same, for a program that must be there.
pub fn tool(name: &str) -> Result<PathBuf> {
    let package = if CONTROL_PLANE.contains(&name) { "control-plane" } else { name };
    find_tool(name).with_context(|| format!("{name} not found; run `scripts/install-tools {package}`"))
}

/// Fails unless all `tools` are there. It is for those that a shell will run, whose own error would not help.
pub fn require(tools: &[&str]) -> Result<()> {
    tools.iter().try_for_each(|name| tool(name).map(drop))
}

/// A program of this workspace, built beside the running one.
pub fn sibling(name: &str) -> Result<PathBuf> {
    let current = env::current_exe()?;
    let mut candidates = current.ancestors().skip(1).take(2).map(|folder| folder.join(name));
    candidates.find(|program| program.is_file()).with_context(|| format!("{name} is not built; run `make programs`"))
}

/// Prints past the test runner's capture.
pub fn announce(message: &str) {
    use std::io::Write;
    let _ = writeln!(std::io::stderr(), "{message}");
}

pub fn read(file: &Path) -> Result<String> {
    fs::read_to_string(file).with_context(|| format!("cannot read {}", file.display()))
}

/// The documents of YAML or JSON text, without the empty ones and with `List`s unwrapped.
pub fn documents(text: &str) -> Result<Vec<Value>> {
    let mut found = Vec::new();
    for document in yaml_serde::Deserializer::from_str(text) {
        match Value::deserialize(document)? {
            Value::Null => {}
            mut list if list["kind"] == "List" => {
                found.extend(serde_json::from_value::<Vec<Value>>(list["items"].take())?)
            }
            object => found.push(object),
        }
    }
    Ok(found)
}

pub fn objects(file: &Path) -> Result<Vec<Value>> {
    documents(&read(file)?).with_context(|| format!("cannot parse {}", file.display()))
}

pub fn object(file: &Path) -> Result<Value> {
    objects(file)?.into_iter().next().with_context(|| format!("{} is empty", file.display()))
}

/// What `kubectl apply -k` would create from one of the project's folders.
pub fn kustomized(folder: &str) -> Result<Vec<Value>> {
    let kubectl = tool("kubectl")?;
    let output = Command::new(kubectl).arg("kustomize").arg(path(folder)).output()?;
    ensure!(output.status.success(), "{folder}: {}", String::from_utf8_lossy(&output.stderr));
    documents(str::from_utf8(&output.stdout)?)
}

/// The ClusterAdmissionPolicy of a profile.
pub fn profile(folder: &str) -> Result<Value> {
    let is_policy = |object: &Value| object["kind"] == "ClusterAdmissionPolicy";
    kustomized(folder)?.into_iter().find(is_policy).with_context(|| format!("{folder} has no policy"))
}

/// The settings of `deploy`. It takes no tool to read them.
pub fn shipped_settings() -> Result<Value> {
    Ok(object(&path("deploy/base/policy.yaml"))?["spec"]["settings"].take())
}

/// The settings under which any Deployment meets every rule, going by the nodes alone; with the role of `deploy`.
pub fn every_deployment() -> Result<Value> {
    Ok(merged(object(&path("examples/every-deployment.yaml"))?, shipped_settings()?))
}
