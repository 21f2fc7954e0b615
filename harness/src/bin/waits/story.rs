//! Rollouts that finish though they look stuck for a while, and rollouts that do not.

use anyhow::Result;
use harness::{
    conformance::queue,
    objects::{HOSTNAME, anti_affinity, merged, rolling},
    plane::{
        Sandbox,
        scripted::{Doing, scripted},
    },
};
use serde_json::{Value, json};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Plot {
    Plain,
    SlowStart,
    OneRestart,
    RetriedPull,
    NodePromised,
    NodeJoining,
    Corrected,
    QueueTakenBack,
    NeighbourRolling,
    JobEnding,
    LateSecret,
    DatabaseStarting,
    /// The registry denies the pull until the pull secret arrives.
    LatePullSecret,

    NoRoom,
    AntiAffinity,
    TooLarge,
    MistypedSelector,
    Quota,
    MissingSecret,
    MissingVolume,
    AbsentImage,
    /// The registry's answer is only in an Event, as before Kubernetes 1.32.
    AbsentImageInEvent,
    CrashLoop,
    Refused,
    FailingProbe,
    DeniedPull,
}

use Plot::*;

pub const PLOTS: [Plot; 26] = [
    Plain,
    NoRoom,
    SlowStart,
    AntiAffinity,
    OneRestart,
    TooLarge,
    RetriedPull,
    MistypedSelector,
    NodePromised,
    Quota,
    NodeJoining,
    MissingSecret,
    Corrected,
    MissingVolume,
    QueueTakenBack,
    AbsentImage,
    NeighbourRolling,
    AbsentImageInEvent,
    JobEnding,
    CrashLoop,
    LateSecret,
    Refused,
    DatabaseStarting,
    FailingProbe,
    LatePullSecret,
    DeniedPull,
];

/// These are containerd's words. It wrote the first on real nodes, and the others are in its users' reports.
const NOT_FOUND: &str = "rpc error: code = NotFound desc = failed to pull and unpack image \"app:2\": failed to resolve \
                         reference \"app:2\": app:2: not found";
const DENIED: &str = "failed to pull and unpack image \"app:2\": failed to resolve reference \"app:2\": pull access \
                      denied, repository does not exist or may require authorization: server message: \
                      insufficient_scope: authorization failed";
const LOST_SNAPSHOT: &str = "rpc error: code = NotFound desc = failed to pull and unpack image \"app:2\": failed to \
                             prepare extraction snapshot \"extract-1 sha256:1\": parent snapshot sha256:0 does not \
                             exist: not found";
const NO_SECRET: &str = "secret \"key\" not found";

#[derive(Clone, Copy, Debug)]
pub struct Story {
    pub plot: Plot,
    pub replicas: i64,
    /// The seconds for which its trouble lasts, if that passes.
    pub lasts: u64,
    /// Whoever waits may only view the namespace.
    pub is_limited: bool,
}

impl Story {
    pub fn generate(seed: u64) -> Self {
        let (plot, mut rng) = (PLOTS[seed as usize % PLOTS.len()], fastrand::Rng::with_seed(seed));
        let (is_limited, replicas) = ((seed / 2 + seed / PLOTS.len() as u64).is_multiple_of(4), rng.i64(1..=3));
        let lasts = match plot {
            LateSecret => 12,
            LatePullSecret => rng.u64(25..60),
            SlowStart | RetriedPull | NodePromised => rng.u64(20..90),
            DatabaseStarting => rng.u64(35..65),
            _ => rng.u64(15..30),
        };
        // The default strategy lets a pod go only from four on.
        Self { plot, replicas: if plot == QueueTakenBack { 4 } else { replicas }, lasts, is_limited }
    }

    /// The cause that must be named. `None` if it finishes.
    pub fn cause(&self) -> Option<&'static str> {
        Some(match self.plot {
            NoRoom | AntiAffinity => "no-room",
            // Only the nodes would show that no strategy can help.
            MistypedSelector if self.is_limited => "unschedulable",
            TooLarge if self.is_limited => "no-room",
            TooLarge | MistypedSelector => "does-not-fit",
            Quota => "quota",
            MissingSecret => "bad-config",
            MissingVolume => "not-starting",
            AbsentImage | AbsentImageInEvent | DeniedPull => "image-pull",
            CrashLoop => "crash-loop",
            Refused => "refused",
            FailingProbe => "not-ready",
            _ => return None,
        })
    }

    pub fn has_controller(&self) -> bool {
        matches!(self.plot, Corrected | QueueTakenBack)
    }

    /// One for each replica, and one more where a neighbour takes it.
    pub fn nodes(&self) -> usize {
        self.replicas as usize + usize::from(matches!(self.plot, NeighbourRolling | JobEnding))
    }

    pub fn manifest(&self, sandbox: &Sandbox, is_new: bool) -> Value {
        let cpu = match self.plot {
            TooLarge if is_new => 9,
            NoRoom | NodePromised | NodeJoining | Corrected | NeighbourRolling | JobEnding => 5,
            _ => 1,
        };
        let pod = match self.plot {
            AntiAffinity => anti_affinity(HOSTNAME, false),
            MistypedSelector if is_new => json!({"nodeSelector": {"pool": "mistyped"}}),
            MissingVolume if is_new => json!({"volumes": [{"name": "key", "secret": {"secretName": "key"}}]}),
            Refused if is_new => json!({"priorityClassName": "absent"}),
            QueueTakenBack => json!({"schedulingGates": [{"name": "queue"}]}),
            _ => json!({}),
        };
        let container =
            json!({"image": if is_new { "app:2" } else { "app:1" }, "resources": {"requests": {"cpu": cpu}}});
        let strategy = (self.lasts.is_multiple_of(2) && !self.has_controller()).then(|| rolling(1, 0));
        merged(scripted(sandbox.deployment(self.replicas, pod, container)), json!({"spec": {"strategy": strategy}}))
    }

    /// What is there just before the new revision.
    pub fn begin(&self, sandbox: &Sandbox) -> Result<()> {
        let pod = |name: &str, node: usize, cpu: u8| {
            let mut pod = scripted(sandbox.deployment(
                1,
                json!({"nodeName": sandbox.node_name(node)}),
                json!({"image": name, "resources": {"requests": {"cpu": cpu}}}),
            ))["spec"]["template"]
                .take();
            pod["metadata"]["labels"] = json!({"app": name});
            merged(pod, json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}}))
        };
        let used = Vec::from_iter(sandbox.pods()?.into_iter().map(|mut it| it["spec"]["nodeName"].take()));
        let spare = (0..self.nodes()).find(|it| !used.contains(&sandbox.node_name(*it).into())).unwrap_or(0);
        match self.plot {
            DatabaseStarting => drop(sandbox.create(&pod("slow", 0, 0))?),
            NodeJoining => {
                let (key, is_ready) =
                    [("node.kubernetes.io/not-ready", "False"), ("node.cilium.io/agent-not-ready", "True")]
                        [self.lasts as usize % 2];
                let taints = json!([{"key": key, "effect": "NoSchedule"}]);
                let status = json!({"conditions": [{"type": "Ready", "status": is_ready}]});
                sandbox.add_nodes(self.nodes(), &[json!({"spec": {"taints": taints}, "status": status})])?;
            }
            JobEnding => {
                let pod = merged(pod("job", spare, 5), json!({"spec": {"restartPolicy": "Never"}}));
                let job = json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "job"}, "spec": {"template": {"spec": pod["spec"]}}});
                let uid = sandbox.create(&job)?["metadata"]["uid"].take();
                let owners =
                    json!([{"apiVersion": "batch/v1", "kind": "Job", "name": "job", "uid": uid, "controller": true}]);
                sandbox.create(&merged(pod, json!({"metadata": {"ownerReferences": owners}})))?;
            }
            NeighbourRolling => {
                // Its extra pod takes the room on the spare node.
                let of = |pod: Value| json!({"metadata": {"labels": {"app": "other"}, "annotations": pod["metadata"]["annotations"]}, "spec": pod["spec"]});
                let spec =
                    json!({"selector": {"matchLabels": {"app": "other"}}, "template": of(pod("other", spare, 3))});
                sandbox.create(&json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "other"}, "spec": spec}))?;
                self.until(sandbox, |pods| {
                    pods.iter().any(|it| image(it) == "other" && it["status"]["phase"] == "Running")
                })?;
                sandbox.plane.api.patch(
                    &sandbox.path().replace("deployments/app", "deployments/other"),
                    &json!({"spec": {"template": of(pod("slow", spare, 3))}}),
                )?;
                self.until(sandbox, |pods| pods.iter().any(|it| image(it) == "slow"))?;
            }
            _ => {}
        }
        Ok(())
    }

    fn until(&self, sandbox: &Sandbox, holds: impl Fn(&[Value]) -> bool) -> Result<()> {
        let is_so = || self.act(sandbox, None).is_ok() && sandbox.pods().is_ok_and(|it| holds(&it));
        anyhow::ensure!(harness::plane::process::eventually(crate::trial::PATIENT, is_so), "its pods never came");
        Ok(())
    }

    /// Does what the kubelets and the rest of the cluster would, so many `seconds` after the new revision.
    pub fn act(&self, sandbox: &Sandbox, seconds: Option<u64>) -> Result<()> {
        let (api, is_over) = (&sandbox.plane.api, seconds >= Some(self.lasts));
        sandbox.attend(|pod, _| match (image(pod), self.plot) {
            ("slow", _) if !is_over => Doing::Starting(0),
            ("app:2", AbsentImage) => Doing::Waiting("ErrImagePull", NOT_FOUND),
            ("app:2", DeniedPull) => Doing::Waiting("ErrImagePull", DENIED),
            ("app:2", AbsentImageInEvent) => {
                sandbox.report(pod, "Failed", &format!("Failed to pull image \"app:2\": {NOT_FOUND}"));
                Doing::Waiting("ImagePullBackOff", "Back-off pulling image \"app:2\"")
            }
            ("app:2", MissingVolume) => {
                sandbox.report(
                    pod,
                    "FailedMount",
                    &format!("MountVolume.SetUp failed for volume \"key\" : {NO_SECRET}"),
                );
                Doing::Waiting("ContainerCreating", "")
            }
            ("app:2", MissingSecret) => Doing::Waiting("CreateContainerConfigError", NO_SECRET),
            // It crashes at once, and after back-offs of 10 and 20 s.
            ("app:2", CrashLoop) => Doing::Crashing(restarts(seconds)),
            ("app:2", FailingProbe) => Doing::Starting(0),
            // Each of these two gets through at its first try after that.
            ("app:2", DatabaseStarting) if restarts(seconds) <= restarts(Some(self.lasts + 2)) => {
                Doing::Crashing(restarts(seconds))
            }
            ("app:2", LatePullSecret) if restarts(seconds) <= restarts(Some(self.lasts)) => {
                Doing::Waiting("ErrImagePull", DENIED)
            }
            _ if is_over => Doing::Serving,
            ("app:2", SlowStart) => Doing::Starting(0),
            ("app:2", OneRestart) if seconds < Some(10) => Doing::Crashing(1),
            ("app:2", OneRestart) => Doing::Starting(1),
            ("app:2", RetriedPull) => Doing::Waiting("ErrImagePull", LOST_SNAPSHOT),
            ("app:2", LateSecret) => Doing::Waiting("CreateContainerConfigError", NO_SECRET),
            _ => Doing::Serving,
        })?;
        let (pods_path, new_node) = (format!("/api/v1/namespaces/{}/pods", sandbox.name), self.nodes());
        let node_path = format!("/api/v1/nodes/{}", sandbox.node_name(new_node));
        match self.plot {
            LateSecret if seconds >= Some(2) => {
                drop(sandbox.create(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "key"}})))
            }
            NodePromised if !is_over => {
                let pending = sandbox.pods()?.into_iter().filter(|it| it["spec"]["nodeName"].is_null());
                pending.for_each(|pod| sandbox.report(&pod, "TriggeredScaleUp", "pod triggered scale-up"));
            }
            NodePromised if api.get(&node_path).is_err() => sandbox.add_nodes(new_node, &[json!({})])?,
            NodeJoining if is_over => {
                api.patch(&node_path, &json!({"spec": {"taints": null}}))?;
                api.patch(
                    &format!("{node_path}/status"),
                    &json!({"status": {"conditions": [{"type": "Ready", "status": "True"}]}}),
                )?;
            }
            JobEnding if is_over => drop(api.send("DELETE", &format!("{pods_path}/job?gracePeriodSeconds=0"), None)),
            QueueTakenBack => queue::admit(sandbox, self.replicas)?,
            _ => {}
        }
        Ok(())
    }
}

fn image(pod: &Value) -> &str {
    pod["spec"]["containers"][0]["image"].as_str().unwrap_or_default()
}

fn restarts(seconds: Option<u64>) -> u32 {
    [0, 10, 30, 70, 150].iter().filter(|it| Some(**it) <= seconds).count() as u32
}
