//! A small blocking client of the Kubernetes API.

use std::{
    fmt,
    io::{BufRead, BufReader},
    path::Path,
    sync::{Arc, Weak},
    thread,
    time::Duration,
};

use anyhow::{Context, Result};
use serde_json::Value;
use ureq::{
    Agent, Body,
    http::{Request, Response},
    tls::{Certificate, RootCerts, TlsConfig},
};

use crate::project;

#[derive(Clone)]
pub struct Api {
    agent: Agent,
    server: String,
    token: String,
}

/// An answer other than success.
#[derive(Debug)]
pub struct Refused {
    pub code: u16,
    pub reason: String,
    pub message: String,
}

impl fmt::Display for Refused {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "ApiError: {}: {} (code: {})", self.message, self.reason, self.code)
    }
}

impl std::error::Error for Refused {}

/// What a watch reports.
pub enum Event {
    /// All objects, at the start and after each reconnection.
    Listed(Vec<Value>),
    Changed(Value),
    Deleted(Value),
}

/// An HTTP client that trusts only `authority`, a PEM certificate, and uses no proxy.
pub fn agent(authority: Option<&str>) -> Result<Agent> {
    // Only the first call installs it.
    #[expect(deprecated, reason = "loopback tests need no post-quantum TLS, and the other provider is slow to build")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let roots = authority.map(|pem| Certificate::from_pem(pem.as_bytes())).transpose()?;
    let tls = TlsConfig::builder().root_certs(RootCerts::new_with_certs(roots.as_slice())).build();
    let config = Agent::config_builder().http_status_as_error(false).proxy(None).tls_config(tls);
    let config = config.max_idle_connections(64).max_idle_connections_per_host(64);
    Ok(config.timeout_recv_response(Some(Duration::from_secs(90))).build().into())
}

impl Api {
    /// Reads a kubeconfig as the harness writes them: one cluster, and one user with a token.
    pub fn from_kubeconfig(file: &Path) -> Result<Self> {
        let config = project::object(file)?;
        let cluster = &config["clusters"][0]["cluster"];
        let authority =
            cluster["certificate-authority"].as_str().map(|file| project::read(file.as_ref())).transpose()?;
        Ok(Self {
            agent: agent(authority.as_deref())?,
            server: cluster["server"].as_str().context("the kubeconfig names no server")?.into(),
            token: config["users"][0]["user"]["token"].as_str().context("the kubeconfig has no token")?.into(),
        })
    }

    fn open(&self, method: &str, path: &str, body: Option<&Value>) -> Result<Response<Body>> {
        let media_type = if method == "PATCH" { "application/merge-patch+json" } else { "application/json" };
        let request = Request::builder().method(method).uri(format!("{}{path}", self.server));
        let request =
            request.header("Authorization", format!("Bearer {}", self.token)).header("Content-Type", media_type);
        let mut response = match body {
            Some(body) => self.agent.run(request.body(body.to_string())?)?,
            None => self.agent.run(request.body(())?)?,
        };
        if response.status().is_success() {
            return Ok(response);
        }
        let status: Value = serde_json::from_reader(response.body_mut().as_reader()).unwrap_or_default();
        let text = |key: &str| status[key].as_str().unwrap_or_default().to_owned();
        Err(Refused { code: response.status().as_u16(), reason: text("reason"), message: text("message") }.into())
    }

    pub fn send(&self, method: &str, path: &str, body: Option<&Value>) -> Result<Value> {
        let bytes = self.open(method, path, body)?.into_body().into_with_config().limit(u64::MAX).read_to_vec()?;
        Ok(serde_json::from_slice(&bytes).unwrap_or_default())
    }

    pub fn get(&self, path: &str) -> Result<Value> {
        self.send("GET", path, None)
    }

    /// The reply to a get, unparsed.
    pub fn text(&self, path: &str) -> Result<String> {
        Ok(self.open("GET", path, None)?.into_body().into_with_config().limit(u64::MAX).read_to_string()?)
    }

    pub fn list(&self, path: &str) -> Result<Vec<Value>> {
        Ok(serde_json::from_value(self.get(path)?["items"].take())?)
    }

    pub fn patch(&self, path: &str, patch: &Value) -> Result<Value> {
        self.send("PATCH", path, Some(patch))
    }

    pub fn create(&self, object: &Value) -> Result<Value> {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let path =
            collection(&text(&object["apiVersion"]), &text(&object["kind"]), object["metadata"]["namespace"].as_str());
        self.send("POST", &path, Some(object))
    }

    /// Lists and watches `path` on a thread of its own, retrying for as long as `owner` lives.
    pub fn watch<T: Send + Sync + 'static>(&self, path: &str, owner: &Arc<T>, handle: fn(&T, Event)) {
        let (api, path, owner) = (self.clone(), path.to_owned(), Arc::downgrade(owner));
        thread::spawn(move || {
            while owner.strong_count() > 0 {
                let _ = api.follow(&path, &owner, handle);
                thread::sleep(Duration::from_millis(200));
            }
        });
    }

    fn follow<T>(&self, path: &str, owner: &Weak<T>, handle: fn(&T, Event)) -> Result<()> {
        let report = |event| owner.upgrade().map(|owner| handle(&owner, event)).context("the owner is gone");
        let joint = if path.contains('?') { '&' } else { '?' };
        let mut list = self.get(&format!("{path}{joint}resourceVersion=0"))?;
        report(Event::Listed(serde_json::from_value(list["items"].take())?))?;
        let version = list["metadata"]["resourceVersion"].as_str().context("the list has no version")?;
        let stream = self.open("GET", &format!("{path}{joint}watch=true&resourceVersion={version}"), None)?;
        for line in BufReader::new(stream.into_body().into_reader()).lines() {
            let mut event: Value = serde_json::from_str(&line?)?;
            let object = event["object"].take();
            match event["type"].as_str() {
                Some("ADDED" | "MODIFIED") => report(Event::Changed(object))?,
                Some("DELETED") => report(Event::Deleted(object))?,
                _ => break,
            }
        }
        Ok(())
    }
}

/// The path of a kind's collection.
pub fn collection(api_version: &str, kind: &str, namespace: Option<&str>) -> String {
    let root = if api_version.contains('/') { "apis" } else { "api" };
    let scope = namespace.map(|name| format!("/namespaces/{name}")).unwrap_or_default();
    format!("/{root}/{api_version}{scope}/{}", plural(kind))
}

/// Good for the kinds whose plural only adds s or es, or turns the y of a policy into ies.
pub fn plural(kind: &str) -> String {
    match kind.strip_suffix("Policy") {
        Some(start) => start.to_lowercase() + "policies",
        None => kind.to_lowercase() + if kind.ends_with('s') { "es" } else { "s" },
    }
}

/// An object's namespace and name.
pub fn key(object: &Value) -> (String, String) {
    let text = |key: &str| object["metadata"][key].as_str().unwrap_or_default().to_owned();
    (text("namespace"), text("name"))
}
