//! A real OCI registry on loopback, and `make push` to it.

use std::{
    fs,
    net::{Ipv4Addr, TcpStream},
    process::Command,
};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{
    api,
    plane::{ports::free_port, process::Process},
    project,
};

/// What [`Registry`] and `make push` run.
pub const PROGRAMS: &[&str] = &["docker-registry", "oras", "helm"];

/// The user and the password of a private registry, and the line of an htpasswd file for them.
pub const LOGIN: (&str, &str) = ("tester", "password");
const HTPASSWD: &str = "tester:$2y$04$abcdefghijklmnopqrstuughE8Ev8uGFaUgY2cNEySvxngrb/Jzdm";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Access {
    Public,
    Private,
}

pub struct Registry {
    /// The host and port.
    pub address: String,
    _process: Process,
    _folder: TempDir,
}

impl Registry {
    pub fn start() -> Result<Self> {
        Self::start_on(Ipv4Addr::LOCALHOST, Access::Public)
    }

    /// Real nodes pull from one on their bridge.
    pub(crate) fn start_on(host: Ipv4Addr, access: Access) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let address = format!("{host}:{}", free_port()?);
        let storage = json!({"filesystem": {"rootdirectory": folder.path()}});
        let config = folder.path().join("config.yml");
        let mut settings = json!({"version": "0.1", "http": {"addr": address}, "storage": storage});
        if access == Access::Private {
            let users = folder.path().join("htpasswd");
            fs::write(&users, HTPASSWD)?;
            settings["auth"] = json!({"htpasswd": {"realm": "tests", "path": users}});
        }
        fs::write(&config, settings.to_string())?;
        let program = project::tool("docker-registry").context("docker-registry not found")?;
        let process = Process::start(&program, folder.path().join("log"), |command| {
            command.arg("serve").arg(&config);
        })?;
        process.wait_until(|| TcpStream::connect(&address).is_ok())?;
        Ok(Self { address, _process: process, _folder: folder })
    }

    /// Runs `make push` to the path `policies`, and gives what it printed.
    pub fn make_push(&self) -> Result<String> {
        self.make_push_with(&[])
    }

    /// The same, with more of make's variables, each as `NAME=VALUE`.
    pub fn make_push_with(&self, variables: &[String]) -> Result<String> {
        let mut make = Command::new("make");
        // Other tests are using the module and the programs, so nothing may be rebuilt.
        make.args(["push", "--old-file=packager", "--old-file=annotated-policy.wasm", "--no-print-directory"]);
        make.arg("INSECURE=1").arg(format!("REGISTRY={}/policies", self.address));
        make.arg(format!(
            "CONTROLLER={}",
            if cfg!(target_os = "linux") { project::sibling("rollout-guard")? } else { "".into() }.display()
        ));
        let output = make.args(variables).current_dir(project::path("")).output()?;
        ensure!(output.status.success(), "make push: {}", String::from_utf8_lossy(&output.stderr));
        Ok(String::from_utf8(output.stdout)?)
    }
}

/// The manifest or the index of `HOST:PORT/PATH:TAG`. A digest may take the tag's place.
pub fn manifest(reference: &str) -> Result<Value> {
    let (address, repository, tag) = parts(reference)?;
    Ok(serde_json::from_slice(&get(address, &format!("{repository}/manifests/{tag}"))?)?)
}

/// The first layer of `HOST:PORT/PATH:TAG`.
pub fn pull(reference: &str) -> Result<Vec<u8>> {
    blob(reference, &manifest(reference)?["layers"][0])
}

/// What a descriptor in the manifest of `HOST:PORT/PATH:TAG` names.
pub fn blob(reference: &str, descriptor: &Value) -> Result<Vec<u8>> {
    let (address, repository, _) = parts(reference)?;
    get(address, &format!("{repository}/blobs/{}", descriptor["digest"].as_str().context("no such blob")?))
}

fn parts(reference: &str) -> Result<(&str, &str, &str)> {
    ensure!(reference.starts_with("127.0.0.1:"), "{reference} is not in a test's registry on loopback");
    let (address, name) = reference.split_once('/').with_context(|| format!("{reference} has no path"))?;
    let (repository, tag) = name.split_once(':').with_context(|| format!("{reference} has no tag"))?;
    Ok((address, repository, tag))
}

fn get(address: &str, path: &str) -> Result<Vec<u8>> {
    let request = api::agent(None)?.get(format!("http://{address}/v2/{path}"));
    let accepted = "application/vnd.oci.image.manifest.v1+json, application/vnd.oci.image.index.v1+json";
    let mut reply = request.header("Accept", accepted).call()?;
    ensure!(reply.status().is_success(), "the registry answered {} for {path}", reply.status());
    Ok(reply.body_mut().with_config().limit(u64::MAX).read_to_vec()?)
}
