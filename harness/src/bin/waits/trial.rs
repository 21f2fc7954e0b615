//! One story, with `rollout-guard wait` and perhaps `kubectl rollout status` beside it.

use std::{
    fmt,
    fs::{self, File},
    path::PathBuf,
    process::{Child, Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use harness::{
    conformance::{self, Runner},
    objects::merged,
    plane::{
        Plane, PolicyServer, Sandbox,
        controller::{self, Controller, WATCHED},
        credentials::STRANGER,
    },
    project,
};
use serde_json::{Value, json};

use crate::story::{Plot, Story};

pub const PATIENT: Duration = Duration::from_secs(120);
/// After this, neither program waits any longer. Every progress deadline is earlier.
const TIMEOUT: &str = "--timeout=15m";

pub struct Stage {
    _controller: Controller,
    _server: PolicyServer,
    /// The installed policy, for `--settings`.
    settings: PathBuf,
    viewer: PathBuf,
    pub plane: Plane,
}

pub struct Trial {
    pub seed: u64,
    pub story: Story,
    pub report: Value,
    /// From the write of the new revision until each ended.
    pub took: Duration,
    pub kubectl_took: Option<Duration>,
    /// How `wait` fell short.
    pub miss: Option<&'static str>,
}

impl fmt::Display for Trial {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { seed, story, report, took, kubectl_took, miss } = self;
        write!(f, "seed {seed}: {story:?}, in {took:.0?}, kubectl in {kubectl_took:.0?}")?;
        miss.map_or(Ok(()), |miss| write!(f, ": {miss}: {report}"))
    }
}

/// A program that ends with the trial at the latest.
struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

impl Stage {
    pub fn start() -> Result<Self> {
        let (plane, _server) = conformance::stage()?;
        let (file, settings) = (plane.credentials.file("installed.json"), controller::settings(60)?);
        let _controller = Controller::start(&plane, WATCHED, &settings)?.leading()?;
        let selector = json!({"matchExpressions": [{"key": WATCHED, "operator": "Exists"}]});
        let spec = json!({"settings": settings, "namespaceSelector": selector});
        fs::write(&file, json!({"kind": "ClusterAdmissionPolicy", "spec": spec}).to_string())?;
        let viewer = plane.credentials.kubeconfig(&plane.url, STRANGER)?;
        Ok(Self { _controller, _server, settings: file, viewer, plane })
    }

    /// All at once, each a `stagger` after the last. With kubectl, a broken one lasts until its progress deadline.
    pub fn run_all(&self, seeds: &[u64], stagger: Duration, with_kubectl: bool) -> Result<Vec<Trial>> {
        Runner::staggered(stagger).run(seeds, |seed| self.run(seed, with_kubectl), |_| {})
    }

    fn run(&self, seed: u64, with_kubectl: bool) -> Result<Trial> {
        let story = Story::generate(seed);
        let sandbox = Sandbox::new(&self.plane, if story.has_controller() { &[WATCHED] } else { &[] })?;
        prepare(&sandbox, &story)?;
        let deadline = (story.plot == Plot::FailingProbe && !with_kubectl).then_some(60);
        let manifest = merged(story.manifest(&sandbox, true), json!({"spec": {"progressDeadlineSeconds": deadline}}));
        self.plane.api.send("PUT", &sandbox.path(), Some(&manifest))?;

        let (start, output) = (Instant::now(), self.plane.credentials.file(&format!("{}.json", sandbox.name)));
        let spawn = |command: &mut Command| {
            let command = command.args(["deploy/app", "-n", &sandbox.name, TIMEOUT]).stderr(Stdio::null());
            command.spawn().map(Running)
        };
        let mut command = self.plane.command(&project::sibling("rollout-guard")?);
        command.args(["wait", "-o", "json", "--settings"]).arg(&self.settings).stdout(File::create(&output)?);
        let mut ours = spawn(command.envs(story.is_limited.then_some(("KUBECONFIG", &self.viewer))))?;
        let mut command = self.plane.command(&project::tool("kubectl")?);
        let mut theirs =
            with_kubectl.then(|| spawn(command.args(["rollout", "status"]).stdout(Stdio::null()))).transpose()?;
        let (mut end, mut their_end) = (None, None);
        while end.is_none() || (with_kubectl && their_end.is_none()) {
            thread::sleep(Duration::from_millis(500));
            if end.is_none() || story.cause().is_none() {
                story.act(&sandbox, Some(start.elapsed().as_secs()))?;
            }
            let ended = |it: &mut Running| Some((it.0.try_wait().ok()??.code(), start.elapsed()));
            end = end.or_else(|| ended(&mut ours));
            their_end = their_end.or_else(|| ended(theirs.as_mut()?));
        }
        let expected = Some(story.cause().is_some().into());
        ensure!(their_end.is_none_or(|(code, _)| code == expected), "kubectl disagrees with the story");
        let ((code, took), report) = (end.context("no end")?, project::object(&output).unwrap_or_default());
        let miss = match story.cause() {
            None if code != expected => Some("it failed a rollout that finishes"),
            Some(_) if code != expected || report["outcome"] != "failed" => Some("it gave no verdict"),
            Some(it) if report["deployments"][0]["explanation"]["cause"]["code"] != it => {
                Some("it named another cause")
            }
            _ => None,
        };
        Ok(Trial { seed, story, report, took, kubectl_took: their_end.map(|(_, took)| took), miss })
    }
}

/// Lets [`STRANGER`] read what the stock role `view` would in the sandbox, which is no Secret.
pub fn let_view(sandbox: &Sandbox) -> Result<()> {
    let (version, metadata) = ("rbac.authorization.k8s.io/v1", json!({"name": "view"}));
    let resources = [
        "deployments",
        "replicasets",
        "pods",
        "pods/log",
        "events",
        "resourcequotas",
        "limitranges",
        "persistentvolumeclaims",
        "configmaps",
    ];
    let rules = json!([{"apiGroups": ["", "apps"], "resources": resources, "verbs": ["get", "list", "watch"]}]);
    sandbox.create(&json!({"apiVersion": version, "kind": "Role", "metadata": metadata, "rules": rules}))?;
    let (role, subjects) = (json!({"kind": "Role", "name": "view"}), json!([{"kind": "User", "name": STRANGER}]));
    sandbox.create(&json!({"apiVersion": version, "kind": "RoleBinding", "metadata": metadata, "roleRef": role, "subjects": subjects}))?;
    Ok(())
}

/// Up to a first revision that runs.
fn prepare(sandbox: &Sandbox, story: &Story) -> Result<()> {
    let_view(sandbox)?;
    sandbox.add_nodes(0, &vec![json!({}); story.nodes()])?;
    if story.plot == Plot::Quota {
        sandbox.set_quota("pods", &story.replicas.to_string())?;
    }
    let created = sandbox.create(&story.manifest(sandbox, false))?;
    ensure!(sandbox.wait_while(&created, PATIENT, || drop(story.act(sandbox, None))).finished, "it never started");
    story.begin(sandbox)
}
