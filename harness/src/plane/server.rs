//! The module behind an HTTPS webhook: the real policy-server if there is one, else the development host.

use std::{fs, net::TcpStream, path::Path};

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Map, Value, json};
use ureq::Agent;

use super::{
    Plane,
    credentials::Credentials,
    ports::free_port,
    process::{Process, take_turn},
};
use crate::{api, objects::merged, project};

pub struct PolicyServer {
    /// Which program it is.
    pub name: &'static str,
    pub port: u16,
    url: String,
    ids: Vec<String>,
    agent: Agent,
    process: Process,
}

/// An entry of policy-server's configuration: the built module, granted what its metadata lists.
pub fn policy_entry(settings: Value) -> Result<Value> {
    let metadata = project::object(&project::path("metadata.yml"))?;
    Ok(json!({
        "module": format!("file://{}", project::module()?.display()),
        "allowedToMutate": true,
        "hostCapabilities": metadata["hostCapabilities"],
        "contextAwareResources": metadata["contextAwareResources"],
        "timeoutEvalSeconds": 25,
        "settings": settings,
    }))
}

/// The entry that Kubewarden makes of a profile under `deploy`: its settings and grants, as they are shipped.
pub fn profile_entry(folder: &str) -> Result<Value> {
    let spec = project::profile(folder)?["spec"].take();
    let shipped = json!({"contextAwareResources": spec["contextAwareResources"], "allowedToMutate": spec["mutating"]});
    Ok(merged(policy_entry(spec["settings"].clone())?, shipped))
}

impl PolicyServer {
    /// Serves `policies`, by id. The API server needs `tls`; a benchmark does without.
    pub fn start(
        credentials: &Credentials,
        kubeconfig: &Path,
        policies: Map<String, Value>,
        tls: bool,
    ) -> Result<Self> {
        let _turn = take_turn();
        let port = free_port()?;
        let own = |name: &str| format!("{port}-{name}");
        fs::write(credentials.file(&own("policies.yml")), serde_json::to_string(&policies)?)?;
        let mut arguments = vec![
            "--addr=127.0.0.1".into(),
            format!("--port={port}"),
            credentials.flag("policies", &own("policies.yml")),
        ];
        if tls {
            arguments.extend([credentials.flag("cert-file", "tls.crt"), credentials.flag("key-file", "tls.key")]);
        }
        let (name, program) = if let Some(program) = project::find_tool("policy-server") {
            // An unusable trust file keeps it from contacting Sigstore.
            fs::write(credentials.file("no-trust.json"), "{}")?;
            arguments.extend([
                format!("--readiness-probe-port={}", free_port()?),
                credentials.flag("sigstore-trust-config", "no-trust.json"),
                credentials.flag("policies-download-dir", &own("store")),
                "--log-level=warn".into(),
                "--workers=4".into(),
            ]);
            ("the real policy-server", program)
        } else {
            arguments.insert(0, "serve".into());
            ("the development host, a stand-in for policy-server", project::sibling("dev-host")?)
        };
        let process = Process::start(&program, credentials.file(&own("server.log")), |command| {
            command.args(arguments).env("KUBECONFIG", kubeconfig).current_dir(credentials.file(""));
        })?;
        process.wait_until(|| TcpStream::connect(("127.0.0.1", port)).is_ok())?;
        let url = format!("{}://127.0.0.1:{port}", if tls { "https" } else { "http" });
        let agent = api::agent(Some(&credentials.authority))?;
        Ok(Self { name, port, url, ids: policies.keys().cloned().collect(), agent, process })
    }

    /// Makes each policy a mutating webhook, with the rules of the module's metadata, for the namespaces that
    /// have its id as a label.
    pub fn register(&self, plane: &Plane) -> Result<()> {
        let rules = project::object(&project::path("metadata.yml"))?["rules"].take();
        for id in &self.ids {
            let client = json!({"url": format!("{}/validate/{id}", self.url), "caBundle": BASE64_STANDARD.encode(&plane.credentials.authority)});
            let webhook = json!({
                "name": format!("{id}.rollout-guard.test"),
                "admissionReviewVersions": ["v1"],
                "sideEffects": "None",
                "timeoutSeconds": 30,
                "clientConfig": client,
                "rules": rules,
                "namespaceSelector": {"matchLabels": {id: "on"}},
            });
            // A twin that may not mutate runs among the validating webhooks, after all mutation.
            let phase = if id.ends_with("twin") { "Validating" } else { "Mutating" };
            let kind = json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": format!("{phase}WebhookConfiguration")});
            plane.api.create(&merged(kind, json!({"metadata": {"name": id}, "webhooks": [webhook]})))?;
        }
        Ok(())
    }

    /// What it has logged so far.
    pub fn log(&self) -> String {
        self.process.log()
    }

    pub fn admit(&self, id: &str, request: &Value) -> Result<Value> {
        let post = self.agent.post(format!("{}/validate/{id}", self.url)).content_type("application/json");
        let mut reply = post.send(json!({"request": request}).to_string())?;
        anyhow::ensure!(reply.status().is_success(), "the server answered {}", reply.status());
        Ok(serde_json::from_slice::<Value>(&reply.body_mut().read_to_vec()?)?["response"].take())
    }
}
