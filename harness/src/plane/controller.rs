//! `rollout-guard controller` as a process, with the account, the rights and the limits of `deploy/controller`.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::{
    Plane,
    ports::{free_port, serial_number},
    process::Process,
};
use crate::{api, objects::merged, project};

/// The id of the policy that reads the Lease, and the label of the namespaces that the controller covers.
pub const WATCHED: &str = "watched";
pub const LEASE: &str = "/apis/coordination.k8s.io/v1/namespaces/kubewarden/leases/rollout-guard";

pub struct Controller {
    pub address: String,
    process: Process,
}

/// Those of `deploy`, with `controller.patience`.
pub fn settings(patience: u64) -> Result<Value> {
    Ok(merged(project::profile("deploy")?["spec"]["settings"].take(), json!({"controller": {"patience": patience}})))
}

impl Plane {
    /// Creates all of `deploy/controller` but the Deployment and the policy for evictions.
    pub fn install_controller(&self) -> Result<()> {
        self.api.create(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "kubewarden"}}))?;
        ["rbac", "limits", "moves"]
            .iter()
            .try_for_each(|name| self.install_rbac(&format!("deploy/controller/{name}.yaml")))
    }

    /// A token of the controller's account in `namespace`.
    pub fn controller_token(&self, namespace: &str) -> Result<String> {
        let path = format!("/api/v1/namespaces/{namespace}/serviceaccounts/rollout-guard-controller/token");
        let issued = self.api.send("POST", &path, Some(&json!({"spec": {"expirationSeconds": 86_400}})))?;
        Ok(issued["status"]["token"].as_str().context("no token")?.into())
    }

    pub fn controller_kubeconfig(&self) -> Result<PathBuf> {
        let name = format!("controller-{}", serial_number());
        let file = self.credentials.kubeconfig_with_token(&self.url, &name, &self.controller_token("kubewarden")?)?;
        let mut config = project::object(&file)?;
        config["contexts"][0]["context"]["namespace"] = "kubewarden".into();
        Ok(fs::write(&file, config.to_string()).map(|()| file)?)
    }
}

impl Controller {
    /// With `settings`, for the namespaces that have `label`. It returns once the watches are in sync.
    pub fn start(plane: &Plane, label: &str, settings: &Value) -> Result<Self> {
        Self::start_program(plane, &project::sibling("rollout-guard")?, label, settings)
    }

    pub fn start_program(plane: &Plane, program: &Path, label: &str, settings: &Value) -> Result<Self> {
        Self::start_with(plane, program, &plane.controller_kubeconfig()?, label, settings)
    }

    pub fn start_with(plane: &Plane, program: &Path, kubeconfig: &Path, label: &str, settings: &Value) -> Result<Self> {
        let file = plane.credentials.file(&format!("{}.json", serial_number()));
        let selector = json!({"matchExpressions": [{"key": label, "operator": "Exists"}]});
        let spec = json!({"settings": settings, "namespaceSelector": selector});
        fs::write(&file, json!({"kind": "ClusterAdmissionPolicy", "spec": spec}).to_string())?;
        Self::run(plane, program, |command, address| {
            command
                .args(["controller", "--metrics-address", address, "--settings"])
                .arg(file)
                .env("KUBECONFIG", kubeconfig);
        })
    }

    /// `configure` gets the address at which the controller must serve.
    pub fn run(plane: &Plane, program: &Path, configure: impl FnOnce(&mut Command, &str)) -> Result<Self> {
        let address = format!("127.0.0.1:{}", free_port()?);
        let process =
            Process::start(program, plane.credentials.file(&format!("{address}.log")), |it| configure(it, &address))?;
        let this = Self { address, process };
        this.process.wait_until(|| this.get("readyz").is_ok())?;
        Ok(this)
    }

    pub fn get(&self, path: &str) -> Result<String> {
        let mut reply = api::agent(None)?.get(format!("http://{}/{path}", self.address)).call()?;
        ensure!(reply.status().is_success(), "{path}: {}", reply.status());
        Ok(reply.body_mut().read_to_string()?)
    }

    /// Whether its metrics have this line.
    pub fn shows(&self, line: &str) -> bool {
        self.get("metrics").is_ok_and(|all| all.lines().any(|it| it == line))
    }

    pub fn leads(&self) -> bool {
        self.shows(r#"rollout_guard_controller_role{role="leader"} 1"#)
    }

    /// Waits until it leads.
    pub fn leading(self) -> Result<Self> {
        self.process.wait_until(|| self.leads()).map(|()| self)
    }

    pub fn log(&self) -> String {
        self.process.log()
    }

    /// Its identity ends in that.
    pub fn process_id(&self) -> Result<String> {
        let log = self.log();
        let identity = log.lines().find_map(|line| line.parse::<Value>().ok()?["identity"].as_str().map(String::from));
        Ok(identity.as_deref().and_then(|it| it.rsplit('_').next()).context("it has logged no identity")?.into())
    }
}
