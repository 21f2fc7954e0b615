//! A namespace in which a test takes a user's steps.

use std::{
    fmt,
    net::{IpAddr, SocketAddr, TcpStream},
    process::Output,
    thread,
};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::{
    App, Cluster, Connections, PATIENCE, Pool, Program, Traffic, has_condition, images::APP_PORT,
    installation::RELEASE_LABEL, traffic, unique,
};
use crate::{
    api, chart,
    objects::merged,
    plane::process::{eventually, run},
    project,
};

/// What writes the manifests.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Applier {
    ClientSide,
    ServerSide,
    Helm,
}

impl fmt::Display for Applier {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(match self {
            Self::ClientSide => "kubectl apply",
            Self::ServerSide => "kubectl apply --server-side",
            Self::Helm => "helm upgrade",
        })
    }
}

pub struct Namespace<'c> {
    pub name: String,
    cluster: &'c Cluster,
    applier: Applier,
}

impl<'c> Namespace<'c> {
    pub(super) fn new(cluster: &'c Cluster, release: &str) -> Result<Self> {
        let this = Self { name: unique("team"), cluster, applier: Applier::ClientSide };
        let metadata = json!({"name": this.name, "labels": {RELEASE_LABEL: release}});
        cluster.plane.api.create(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}))?;
        this.wait_until("the namespace has its account", || Ok(!this.list("v1", "ServiceAccount")?.is_empty()))?;
        Ok(this)
    }

    pub fn applying_with(mut self, applier: Applier) -> Self {
        self.applier = applier;
        self
    }

    /// Writes the app, and gives what the user would read, with the policy's warnings.
    pub fn apply(&self, app: &App) -> Result<String> {
        let chart = chart::with_template(&app.manifests())?;
        let folder = chart.path().display();
        match self.applier {
            Applier::ClientSide => self.kubectl(&format!("apply -f {folder}/templates")),
            Applier::ServerSide => self.kubectl(&format!("apply --server-side -f {folder}/templates")),
            Applier::Helm => self.run("helm", &format!("upgrade --install {} {folder}", app.name)),
        }
    }

    /// Applies the app and waits until it has rolled out.
    pub fn release(&self, app: &App) -> Result<String> {
        let said = self.apply(app)?;
        self.wait_for_rollout(app).map(|()| said)
    }

    /// Waits until only the newest version's pods are left, and all of them are Ready.
    pub fn wait_for_rollout(&self, app: &App) -> Result<()> {
        self.wait_until("the rollout finishes", || self.has_rolled_out(app))
    }

    pub fn has_rolled_out(&self, app: &App) -> Result<bool> {
        let stored = self.stored(app)?;
        let (status, wanted) = (&stored["status"], stored["spec"]["replicas"].as_u64().unwrap_or_default());
        let is_wanted = |count: &&str| status[count].as_u64().unwrap_or_default() == wanted;
        Ok(status["observedGeneration"] == stored["metadata"]["generation"]
            && ["replicas", "updatedReplicas", "availableReplicas"].iter().all(is_wanted)
            && self.pods(app)?.len() as u64 == wanted)
    }

    /// Starts a client of the app's Service, once all its pods answer. Each request has a new connection.
    pub fn traffic(&self, app: &App) -> Result<Traffic> {
        self.traffic_with(app, Connections::New)
    }

    pub fn traffic_with(&self, app: &App, connections: Connections) -> Result<Traffic> {
        let service = self.get("v1", "Service", &app.name)?;
        let address = SocketAddr::new(address(&service["spec"]["clusterIP"])?, 80);
        self.wait_until("all pods of the Service answer", || Ok(traffic::answers_steadily(address)))?;
        Ok(Traffic::start(address, connections))
    }

    /// Starts a Job that holds this much of a node in `pool` until [`Self::finish_job`].
    pub fn start_job(&self, pool: &Pool, millicores: usize) -> Result<()> {
        let resources = json!({"requests": {"cpu": format!("{millicores}m")}});
        let container =
            json!({"name": "job", "image": self.cluster.images.build(Program::Job)?, "resources": resources});
        let pod = json!({"restartPolicy": "Never", "nodeSelector": pool.selector(), "containers": [container]});
        let template = json!({"metadata": {"labels": {"app": "job"}}, "spec": pod});
        let job = json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "job"}, "spec": {"template": template}});
        self.create(&job)?;
        self.wait_until("the Job runs", || Ok(self.pods_of("job")?.iter().any(|pod| has_condition(pod, "Ready"))))
    }

    pub fn finish_job(&self) -> Result<()> {
        let pod = self.pods_of("job")?.pop().context("the Job has no pod")?;
        let address = SocketAddr::new(address(&pod["status"]["podIP"])?, APP_PORT);
        self.wait_until("the Job listens", || Ok(TcpStream::connect(address).is_ok()))?;
        self.wait_until("the Job succeeds", || Ok(self.get("batch/v1", "Job", "job")?["status"]["succeeded"] == 1))
    }

    pub fn kubectl(&self, words: &str) -> Result<String> {
        self.run("kubectl", words)
    }

    /// Runs the `rollout-guard` command in this namespace, whatever its exit code.
    pub fn rollout_guard(&self, words: &str) -> Result<Output> {
        let mut command = self.cluster.plane.command(&project::sibling("rollout-guard")?);
        Ok(command.args(words.split_whitespace()).args(["--namespace", &self.name]).output()?)
    }

    fn run(&self, program: &str, words: &str) -> Result<String> {
        let mut command = self.cluster.plane.command(&project::tool(program)?);
        run(command.args(["--namespace", &self.name]).args(words.split_whitespace()))
    }

    pub fn create(&self, object: &Value) -> Result<Value> {
        self.cluster.plane.api.create(&merged(object.clone(), json!({"metadata": {"namespace": self.name}})))
    }

    fn collection(&self, api_version: &str, kind: &str) -> String {
        api::collection(api_version, kind, Some(&self.name))
    }

    pub fn get(&self, api_version: &str, kind: &str, name: &str) -> Result<Value> {
        self.cluster.plane.api.get(&format!("{}/{name}", self.collection(api_version, kind)))
    }

    pub fn list(&self, api_version: &str, kind: &str) -> Result<Vec<Value>> {
        self.cluster.plane.api.list(&self.collection(api_version, kind))
    }

    /// The app's Deployment, as the API server has it.
    pub fn stored(&self, app: &App) -> Result<Value> {
        self.get("apps/v1", "Deployment", &app.name)
    }

    /// All of the app's pods, those that are terminating too.
    pub fn pods(&self, app: &App) -> Result<Vec<Value>> {
        self.pods_of(&app.name)
    }

    fn pods_of(&self, label: &str) -> Result<Vec<Value>> {
        self.cluster.plane.api.list(&format!("{}?labelSelector=app%3D{label}", self.collection("v1", "Pod")))
    }

    /// The names of the app's pods that are Ready and not terminating.
    pub fn serving_pods(&self, app: &App) -> Result<Vec<String>> {
        let serves = |pod: &&Value| has_condition(pod, "Ready") && pod["metadata"]["deletionTimestamp"].is_null();
        Ok(self.pods(app)?.iter().filter(serves).map(|pod| api::key(pod).1).collect())
    }

    /// The Events on the app's Deployment, each as `REASON: MESSAGE`.
    pub fn events(&self, app: &App) -> Result<Vec<String>> {
        let is_about_app = |event: &&Value| {
            event["involvedObject"]["kind"] == "Deployment" && event["involvedObject"]["name"] == app.name
        };
        let line = |event: &Value| ["reason", "message"].map(|key| event[key].as_str().unwrap_or_default()).join(": ");
        Ok(self.list("v1", "Event")?.iter().filter(is_about_app).map(line).collect())
    }

    /// Waits until `holds`. If that never comes, the error names `what` and shows the namespace.
    pub fn wait_until(&self, what: &str, mut holds: impl FnMut() -> Result<bool>) -> Result<()> {
        let mut last = Ok(false);
        eventually(PATIENCE, || {
            last = holds();
            matches!(last, Ok(true))
        });
        ensure!(last?, "waited in vain until {what}:\n{}", self.cluster.describe(&self.name));
        Ok(())
    }
}

impl Drop for Namespace<'_> {
    /// Shows the namespace after a failed assertion, and removes what runs in it.
    fn drop(&mut self) {
        if thread::panicking() {
            eprintln!("{}", self.cluster.describe(&self.name));
        }
        let kinds = [
            ("apps/v1", "Deployment"),
            ("apps/v1", "ReplicaSet"),
            ("batch/v1", "Job"),
            ("v1", "Service"),
            ("v1", "Pod"),
        ];
        for (api_version, kind) in kinds {
            let path = format!("{}?gracePeriodSeconds=0", self.collection(api_version, kind));
            let _ = self.cluster.plane.api.send("DELETE", &path, None);
        }
    }
}

fn address(text: &Value) -> Result<IpAddr> {
    Ok(text.as_str().context("there is no address yet")?.parse()?)
}
