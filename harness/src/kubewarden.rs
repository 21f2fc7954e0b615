//! A stand-in for Kubewarden's charts, controller and audit scanner, on a real control plane.
//!
//! It has one PolicyServer, `default`, and acts only when [`Kubewarden::reconcile`] is called. The policy server is a
//! process on loopback, with a token of its service account. No pod runs it.

mod definitions;
mod webhooks;

use std::{fs, path::PathBuf, process::Output, time::Duration};

use anyhow::{Context, Result, ensure};
use serde_json::{Map, Value, json};

use crate::{
    api,
    objects::{create_request, merged},
    plane::{Plane, PolicyServer, ports::serial_number, process::eventually},
    project, registry,
};

/// Where Kubewarden's charts install it.
pub const NAMESPACE: &str = "kubewarden";
/// Where Rancher installs it.
pub const RANCHER_NAMESPACE: &str = "cattle-kubewarden-system";
pub const POLICIES: &str = "/apis/policies.kubewarden.io/v1/clusteradmissionpolicies";
pub const SERVERS: &str = "/apis/policies.kubewarden.io/v1/policyservers";

const ACCOUNT: &str = "policy-server";
/// The name of the policy server's Deployment too.
const SERVICE: &str = "policy-server-default";
const PART_OF: &str = "app.kubernetes.io/part-of";
const PATIENCE: Duration = Duration::from_secs(60);

pub struct Kubewarden<'p> {
    pub plane: &'p Plane,
    pub namespace: &'static str,
    /// Running while there is a policy.
    pub server: Option<PolicyServer>,
}

impl<'p> Kubewarden<'p> {
    /// Creates what a stock install has, in [`NAMESPACE`] or [`RANCHER_NAMESPACE`].
    pub fn install(plane: &'p Plane, namespace: &'static str) -> Result<Self> {
        for object in definitions::all().into_iter().chain(stock_objects(namespace)) {
            plane.api.create(&object)?;
        }
        let discovery = format!("/apis/{}/v1", definitions::GROUP);
        let is_served = || {
            let found = plane.api.get(&discovery).unwrap_or_default().to_string();
            found.contains("clusteradmissionpolicies") && found.contains("policyservers")
        };
        ensure!(eventually(PATIENCE, is_served), "the CRDs were never served");
        plane.api.create(&json!({
            "apiVersion": "policies.kubewarden.io/v1",
            "kind": "PolicyServer",
            "metadata": {"name": "default"},
            "spec": {"image": "policy-server:stand-in", "replicas": 1, "serviceAccountName": ACCOUNT},
        }))?;
        let ready = json!({"replicas": 1, "updatedReplicas": 1, "readyReplicas": 1, "availableReplicas": 1});
        let status = format!("/apis/apps/v1/namespaces/{namespace}/deployments/{SERVICE}/status");
        plane.api.patch(&status, &json!({"status": ready}))?;
        Ok(Self { plane, namespace, server: None })
    }

    /// Runs the real Helm against the plane.
    pub fn helm(&self, arguments: &[&str]) -> Result<Output> {
        let helm = project::tool("helm").context("helm not found; run `scripts/install-tools helm`")?;
        Ok(self.plane.command(&helm).args(arguments).output()?)
    }

    /// Installs or upgrades the project's chart with the built module and more of Helm's `options`, and reconciles.
    pub fn install_chart(&mut self, options: &[&str]) -> Result<()> {
        self.install_release("rollout-guard", options)?;
        self.reconcile()
    }

    /// Installs or upgrades the chart under any name. Its policy is not active yet.
    pub fn install_release(&self, release: &str, options: &[&str]) -> Result<()> {
        let chart = project::path("charts/rollout-guard").display().to_string();
        let module = format!("--set=module=file://{}", project::module()?.display());
        let output = self.helm(&[&["upgrade", "--install", release, &chart, &module], options].concat())?;
        ensure!(output.status.success(), "helm: {}", String::from_utf8_lossy(&output.stderr));
        Ok(())
    }

    /// Restarts the policy server, with cold caches, on the policies as they are now, and makes them active.
    pub fn reconcile(&mut self) -> Result<()> {
        let api = &self.plane.api;
        let mut policies = api.list(POLICIES)?;
        policies.retain(|policy| policy["spec"]["policyServer"] == "default");
        let server = if policies.is_empty() { None } else { Some(self.start_server(&policies)?) };
        webhooks::replace(self.plane, self.namespace, server.as_ref().map_or(0, |it| it.port), &policies)?;
        self.server = server;
        self.mark_active(&policies)
    }

    /// Makes some policies active, in a policy server of their own, and disturbs no other.
    pub fn activate(&self, names: &[String]) -> Result<PolicyServer> {
        let policies = names.iter().map(|name| self.plane.api.get(&format!("{POLICIES}/{name}")));
        let policies = policies.collect::<Result<Vec<_>>>()?;
        let server = self.start_server(&policies)?;
        webhooks::add(self.plane, self.namespace, server.port, &policies)?;
        self.mark_active(&policies).map(|()| server)
    }

    fn start_server(&self, policies: &[Value]) -> Result<PolicyServer> {
        let entry = |policy: &Value| Ok((id(&api::key(policy).1), self.entry(policy)?));
        let entries = policies.iter().map(entry).collect::<Result<Map<_, _>>>()?;
        PolicyServer::start(&self.plane.credentials, &self.kubeconfig()?, entries, true)
    }

    fn mark_active(&self, policies: &[Value]) -> Result<()> {
        let api = &self.plane.api;
        for policy in policies {
            let since = &policy["metadata"]["creationTimestamp"];
            let conditions = ["PolicyActive", "PolicyServerConfigurationUpToDate", "PolicyUniquelyReachable"]
                .map(|name| json!({"type": name, "status": "True", "reason": name, "message": "", "lastTransitionTime": since}));
            let status = json!({"policyStatus": "active", "mode": policy["spec"]["mode"], "conditions": conditions});
            api.patch(&format!("{POLICIES}/{}/status", api::key(policy).1), &json!({"status": status}))?;
        }
        Ok(())
    }

    /// The response that the audit scanner would get for a stored object. It reports only `allowed` and the message.
    pub fn audit(&self, policy: &str, object: &Value) -> Result<Value> {
        let port = self.server.as_ref().context("no policy is active")?.port;
        let mut request = merged(create_request(object), json!({"resource": {"resource": "Deployment"}}));
        request["userInfo"] = json!({});
        let agent = api::agent(Some(&self.plane.credentials.authority))?;
        let post = agent.post(format!("https://127.0.0.1:{port}/audit/{}", id(policy)));
        let mut reply = post.content_type("application/json").send(json!({"request": request}).to_string())?;
        ensure!(reply.status().is_success(), "the server answered {}", reply.status());
        Ok(serde_json::from_slice::<Value>(&reply.body_mut().read_to_vec()?)?["response"].take())
    }

    /// Of the account that the PolicyServer names.
    fn kubeconfig(&self) -> Result<PathBuf> {
        let Plane { api, credentials, url, .. } = self.plane;
        let server = api.get(&format!("{SERVERS}/default"))?;
        let account = server["spec"]["serviceAccountName"].as_str().unwrap_or("default");
        let path = format!("/api/v1/namespaces/{}/serviceaccounts/{account}/token", self.namespace);
        let issued = api.send("POST", &path, Some(&json!({"spec": {}})))?;
        let name = format!("{account}-{}", serial_number());
        credentials.kubeconfig_with_token(url, &name, issued["status"]["token"].as_str().context("no token")?)
    }

    /// A policy's part of the server's configuration.
    fn entry(&self, policy: &Value) -> Result<Value> {
        let spec = &policy["spec"];
        let mut module = spec["module"].as_str().unwrap_or_default().to_owned();
        if let Some(reference) = module.strip_prefix("registry://") {
            let file = self.plane.credentials.file(&format!("{}.wasm", api::key(policy).1));
            fs::write(&file, registry::pull(reference)?)?;
            module = format!("file://{}", file.display());
        }
        let given = json!({
            "policyMode": spec["mode"],
            "allowedToMutate": spec["mutating"],
            "contextAwareResources": spec["contextAwareResources"],
            "timeoutEvalSeconds": spec["timeoutEvalSeconds"],
        });
        let mut entry = merged(json!({"module": module, "hostCapabilities": ["*"]}), given);
        entry["settings"] = spec["settings"].clone();
        Ok(entry)
    }
}

/// A cluster-wide policy's name in the policy server, and its webhook configuration's.
fn id(policy: &str) -> String {
    format!("clusterwide-{policy}")
}

fn stock_objects(namespace: &str) -> [Value; 6] {
    const RBAC: &str = "rbac.authorization.k8s.io/v1";
    const ROLE: &str = "kubewarden-context-watcher";
    let labels = json!({
        "kubewarden/policy-server": "default",
        "app.kubernetes.io/component": "policy-server",
        "app.kubernetes.io/instance": SERVICE,
        PART_OF: "kubewarden",
    });
    let metadata = json!({"name": SERVICE, "namespace": namespace, "labels": labels});
    // On a node that does not exist, the pod takes no room from a test's own.
    let container = json!({"name": SERVICE, "image": "policy-server:stand-in"});
    let pod = json!({"serviceAccountName": ACCOUNT, "nodeName": "elsewhere", "containers": [container]});
    let deployment =
        json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}});
    let service = json!({"type": "ExternalName", "externalName": "127.0.0.1"});
    let rules = json!([
        {"apiGroups": [""], "resources": ["namespaces", "pods", "services"], "verbs": ["get", "list", "watch"]},
        {"apiGroups": ["networking.k8s.io"], "resources": ["ingresses"], "verbs": ["get", "list", "watch"]},
        {"apiGroups": ["authorization.k8s.io"], "resources": ["subjectaccessreviews"], "verbs": ["create"]},
    ]);
    [
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}}),
        json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": ACCOUNT, "namespace": namespace}}),
        json!({"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": service}),
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": deployment}),
        json!({"apiVersion": RBAC, "kind": "ClusterRole", "metadata": {"name": ROLE}, "rules": rules}),
        json!({
            "apiVersion": RBAC,
            "kind": "ClusterRoleBinding",
            "metadata": {"name": ROLE},
            "roleRef": {"kind": "ClusterRole", "name": ROLE},
            "subjects": [{"kind": "ServiceAccount", "name": ACCOUNT, "namespace": namespace}],
        }),
    ]
}
