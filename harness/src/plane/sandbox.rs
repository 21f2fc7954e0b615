//! A namespace with a node pool of its own, so that many rollouts can run side by side.

use std::{
    io::Write,
    process::{Output, Stdio},
    sync::atomic::{AtomicUsize, Ordering},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::{Plane, kubelets::Activity, process::eventually};
use crate::{
    objects::{self, merged},
    project,
};

const POOL: &str = "pool";
/// Every plane that has sandboxes serves a policy of this id, with default settings.
const PROBE_POLICY: &str = "every";
const PATIENCE: Duration = Duration::from_secs(60);

pub struct Sandbox<'p> {
    pub plane: &'p Plane,
    pub name: String,
}

/// How a rollout went.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rollout {
    pub finished: bool,
    pub fewest_ready: usize,
}

fn unique(prefix: &str) -> String {
    static COUNT: AtomicUsize = AtomicUsize::new(0);
    format!("{prefix}{}", COUNT.fetch_add(1, Ordering::Relaxed))
}

impl<'p> Sandbox<'p> {
    /// A namespace under `policies`, by id.
    pub fn new(plane: &'p Plane, policies: &[&str]) -> Result<Self> {
        Self::with_metadata(plane, policies, json!({}))
    }

    /// The same, with more labels or annotations.
    pub fn with_metadata(plane: &'p Plane, policies: &[&str], metadata: Value) -> Result<Self> {
        let name = unique("box");
        let labels: serde_json::Map<_, _> = policies.iter().map(|id| ((*id).to_owned(), "on".into())).collect();
        let metadata = merged(json!({"name": name, "labels": labels}), metadata);
        plane.api.create(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}))?;
        Ok(Self { plane, name })
    }

    /// Puts a namespace that exists under a mutating policy, and waits until the API server has noticed.
    pub fn install(&self, policy: &str) -> Result<()> {
        self.plane
            .api
            .patch(&format!("/api/v1/namespaces/{}", self.name), &json!({"metadata": {"labels": {policy: "on"}}}))?;
        let probe = merged(objects::deployment(0, json!({}), json!({})), json!({"metadata": {"name": "probe"}}));
        let path = format!("/apis/apps/v1/namespaces/{}/deployments?dryRun=All", self.name);
        let mutated = || {
            self.plane.api.send("POST", &path, Some(&probe)).is_ok_and(|it| it["metadata"].get("annotations").is_some())
        };
        ensure!(eventually(PATIENCE, mutated), "the policy {policy} never took effect");
        Ok(())
    }

    pub fn node_name(&self, index: usize) -> String {
        format!("{}-n{index}", self.name)
    }

    /// Adds one node for each patch of [`objects::node`], numbered from `first`.
    pub fn add_nodes(&self, first: usize, patches: &[Value]) -> Result<()> {
        for (index, patch) in (first..).zip(patches) {
            let node =
                merged(objects::node(&self.node_name(index)), json!({"metadata": {"labels": {POOL: self.name}}}));
            self.plane.api.create(&merged(node, patch.clone()))?;
        }
        self.settle_nodes()
    }

    /// Cordons as `kubectl cordon` and the node controller do together.
    pub fn cordon(&self, index: usize, cordoned: bool) -> Result<()> {
        let path = format!("/api/v1/nodes/{}", self.node_name(index));
        self.plane.api.patch(&path, &json!({"spec": {"unschedulable": cordoned}}))?;
        self.taint(index, "node.kubernetes.io/unschedulable", cordoned)
    }

    /// Puts a `NoSchedule` taint on a node, or takes it off.
    pub fn taint(&self, index: usize, key: &str, on: bool) -> Result<()> {
        let path = format!("/api/v1/nodes/{}", self.node_name(index));
        let mut taints = self.plane.api.get(&path)?["spec"]["taints"].as_array().cloned().unwrap_or_default();
        taints.retain(|taint| taint["key"] != key);
        taints.extend(on.then(|| json!({"key": key, "effect": "NoSchedule"})));
        self.plane.api.patch(&path, &json!({"spec": {"taints": taints}}))?;
        self.settle_nodes()
    }

    /// Waits until the policy server has seen every change to the nodes so far: a watch keeps them in order, so
    /// it is enough that it sees a new label on node 0.
    pub fn settle_nodes(&self) -> Result<()> {
        let mark = unique("mark");
        self.plane
            .api
            .patch(&format!("/api/v1/nodes/{}", self.node_name(0)), &json!({"metadata": {"labels": {"mark": mark}}}))?;
        let pod = json!({"nodeSelector": {"mark": mark}, "tolerations": [{"operator": "Exists"}]});
        let probe = objects::deployment(1, pod, json!({}));
        let admitted =
            || self.plane.api.send("POST", "/apis/apps/v1/namespaces/probes/deployments?dryRun=All", Some(&probe));
        ensure!(eventually(PATIENCE, || admitted().is_ok()), "the policy never saw the nodes: {:?}", admitted());
        Ok(())
    }

    /// Waits until the webhooks, the controllers and the scheduler all work, and prepares [`Self::settle_nodes`].
    pub fn warm_up(plane: &'p Plane) -> Result<()> {
        plane.api.create(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "probes"}}))?;
        Self { plane, name: "probes".into() }.install(PROBE_POLICY)?;
        let sandbox = Self::new(plane, &[])?;
        sandbox.add_nodes(0, &[json!({})])?;
        let created = sandbox.create(&sandbox.deployment(1, json!({}), json!({})))?;
        ensure!(sandbox.wait(&created, PATIENCE).finished, "the control plane runs no pod");
        Ok(())
    }

    /// As [`objects::deployment`], in this namespace and on this pool.
    pub fn deployment(&self, replicas: i64, pod: Value, container: Value) -> Value {
        let pod = merged(json!({"nodeSelector": {POOL: self.name}}), pod);
        merged(objects::deployment(replicas, pod, container), json!({"metadata": {"namespace": self.name}}))
    }

    pub fn create(&self, object: &Value) -> Result<Value> {
        self.plane.api.create(&merged(object.clone(), json!({"metadata": {"namespace": self.name}})))
    }

    /// Creates or changes its quota, and waits until it is in force.
    pub fn set_quota(&self, entry: &str, limit: &str) -> Result<()> {
        let (api, spec) = (&self.plane.api, json!({"hard": {entry: limit}}));
        let path = format!("/api/v1/namespaces/{}/resourcequotas/team", self.name);
        let quota = json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "team"}, "spec": spec});
        api.patch(&path, &json!({"spec": spec})).or_else(|_| self.create(&quota))?;
        let holds = |it: Value| it["status"]["hard"] == it["spec"]["hard"] && it["status"]["used"].is_object();
        ensure!(eventually(PATIENCE, || api.get(&path).is_ok_and(holds)), "the quota never took effect");
        Ok(())
    }

    pub fn path(&self) -> String {
        format!("/apis/apps/v1/namespaces/{}/deployments/app", self.name)
    }

    /// The Deployment as it is stored.
    pub fn stored(&self) -> Result<Value> {
        self.plane.api.get(&self.path())
    }

    /// The warnings that kubectl shows on a dry run of writing `manifest` over the Deployment.
    pub fn warnings_on_replace(&self, manifest: &Value) -> Result<Vec<String>> {
        let arguments = ["replace", "--raw", &format!("{}?dryRun=All", self.path()), "-f", "-"];
        let said = String::from_utf8(self.run("kubectl", &arguments, &manifest.to_string())?.stderr)?;
        Ok(said.lines().filter(|line| line.starts_with("Warning: ")).map(String::from).collect())
    }

    /// Starts counting the fewest Ready pods, and the time with none, from now.
    pub fn start_watching(&self) {
        self.plane.kubelets.with(&self.name, Activity::start_counting);
    }

    /// How far the rollout of `written` has come.
    pub fn progress(&self, written: &Value) -> Rollout {
        self.plane.kubelets.with(&self.name, |activity| {
            let is_complete = activity.complete.get("app").copied() >= written["metadata"]["generation"].as_i64();
            let is_all_seen = activity.is_calm() && written["spec"]["replicas"] == activity.ready();
            Rollout { finished: is_complete && is_all_seen, fewest_ready: activity.fewest_ready }
        })
    }

    /// Waits until the rollout of `written` is complete, or no pod has changed for `patience`.
    pub fn wait(&self, written: &Value, patience: Duration) -> Rollout {
        self.wait_while(written, patience, || {})
    }

    /// The same, doing `meanwhile` at each look.
    pub fn wait_while(&self, written: &Value, patience: Duration, mut meanwhile: impl FnMut()) -> Rollout {
        let start = Instant::now();
        let mut rollout = Rollout { finished: false, fewest_ready: 0 };
        eventually(patience * 20, || {
            meanwhile();
            rollout = self.progress(written);
            let last_change = self.plane.kubelets.with(&self.name, |activity| activity.last_change);
            rollout.finished || last_change.map_or(start, |last| last.max(start)).elapsed() > patience
        });
        rollout
    }

    /// Has the scheduler try the Pending pods again, as it does by itself once they have waited for five minutes. That
    /// of 1.34 needs this to see that a pod has gone whose anti-affinity kept another out. Where a time is measured,
    /// this must not be used. Returns whether any pod was Pending.
    ///
    /// A node that their selector matches comes and goes. It has no room, and is in no topology domain. The scheduler
    /// heeds it only for a pod that the selector has kept off some node, so another sandbox must have had one by then.
    pub fn hasten_sweep(&self) -> Result<bool> {
        let (api, name) = (&self.plane.api, unique("passing"));
        let pending = api.list(&format!("/api/v1/namespaces/{}/pods?fieldSelector=spec.nodeName%3D", self.name))?;
        let Some(pod) = pending.first() else { return Ok(false) };
        let mut node = merged(objects::node(&name), json!({"status": {"allocatable": {"pods": "0"}}}));
        node["metadata"]["labels"] = pod["spec"]["nodeSelector"].clone();
        api.create(&node)?;
        api.send("DELETE", &format!("/api/v1/nodes/{name}"), None)?;
        Ok(true)
    }

    /// Runs `program` against the plane with `input` on its standard input.
    pub fn run(&self, program: &str, arguments: &[&str], input: &str) -> Result<Output> {
        let mut command = self.plane.command(&project::tool(program)?);
        command.args(["--namespace", &self.name]).args(arguments);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        child.stdin.take().context("no pipe")?.write_all(input.as_bytes())?;
        Ok(child.wait_with_output()?)
    }
}

impl Drop for Sandbox<'_> {
    /// Frees the scheduler and the policy of this sandbox's objects. The empty namespace stays.
    fn drop(&mut self) {
        let name = &self.name;
        for path in [
            format!("/apis/apps/v1/namespaces/{name}/deployments"),
            format!("/apis/apps/v1/namespaces/{name}/replicasets"),
            format!("/api/v1/namespaces/{name}/pods?gracePeriodSeconds=0"),
            format!("/api/v1/namespaces/{name}/resourcequotas"),
            format!("/api/v1/nodes?labelSelector={POOL}%3D{name}"),
        ] {
            let _ = self.plane.api.send("DELETE", &path, None);
        }
    }
}
