//! Short ways to use a sandbox.

use std::{collections::BTreeSet, process::Output, time::Duration};

use harness::plane::{Plane, SCHEDULER_BACK_OFF};
pub use harness::{
    objects::*,
    plane::{Rollout, Sandbox, process::eventually},
};
pub use serde_json::{Value, json};

/// How long a rollout that should finish may go without progress on a busy machine.
pub const PATIENT: Duration = Duration::from_secs(60);
/// How long a rollout must stand still to be called stuck.
pub const STILL: Duration = SCHEDULER_BACK_OFF.saturating_add(Duration::from_secs(1));

/// A sandbox whose methods fail the test.
pub struct Bench<'p>(pub Sandbox<'p>);

impl<'p> Bench<'p> {
    /// Under `policies`, with `count` nodes that are each patched with `node`.
    pub fn new(plane: &'p Plane, policies: &[&str], count: usize, node: Value) -> Self {
        let sandbox = Sandbox::new(plane, policies).unwrap();
        sandbox.add_nodes(0, &vec![node; count]).unwrap();
        Self(sandbox)
    }

    pub fn app(&self, replicas: i64) -> Value {
        self.0.deployment(replicas, json!({}), json!({}))
    }

    pub fn gpu_app(&self, replicas: i64) -> Value {
        self.0.deployment(replicas, json!({}), json!({"resources": {"limits": {GPU: 1}}}))
    }

    pub fn try_kubectl(&self, words: &str, input: &Value) -> Output {
        let input = if input.is_null() { String::new() } else { input.to_string() };
        let run = || self.0.run("kubectl", &words.split_whitespace().collect::<Vec<_>>(), &input).unwrap();
        // Some commands read and then write, and lose to a controller that updates the status in between.
        let lost = |output: &Output| String::from_utf8_lossy(&output.stderr).contains("the object has been modified");
        (0..10).map(|_| run()).find(|output| !lost(output)).unwrap_or_else(run)
    }

    /// Gives standard output and standard error together.
    #[track_caller]
    pub fn kubectl_with(&self, words: &str, input: &Value) -> String {
        let output = self.try_kubectl(words, input);
        let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        assert!(output.status.success(), "kubectl {words}: {text}");
        text
    }

    #[track_caller]
    pub fn kubectl(&self, words: &str) -> String {
        self.kubectl_with(words, &Value::Null)
    }

    #[track_caller]
    pub fn apply(&self, manifest: &Value) -> String {
        self.kubectl_with("apply -f -", manifest)
    }

    /// Applies the manifest, and waits for its pods.
    #[track_caller]
    pub fn start(&self, manifest: &Value) {
        self.apply(manifest);
        self.finish();
    }

    /// Waits for the rollout under way, and gives the fewest Ready pods since the last one ended.
    #[track_caller]
    pub fn finish(&self) -> usize {
        let rollout = self.0.wait(&self.stored(), PATIENT);
        assert!(rollout.finished, "stuck: {}", self.kubectl("get deployments,pods -o yaml"));
        self.0.start_watching();
        rollout.fewest_ready
    }

    /// The same, for new pods that only the old ones' anti-affinity keeps out. On 1.34 each step of such a rollout
    /// waits five minutes for the scheduler, which this cuts short.
    #[track_caller]
    pub fn finish_with_sweeps(&self) -> usize {
        let stored = self.stored();
        eventually(PATIENT * 2, || {
            self.0.hasten_sweep().unwrap();
            self.0.wait(&stored, STILL / 4).finished
        });
        self.finish()
    }

    /// Waits until the scheduler has turned a pod away and nothing moves, and gives the fewest Ready pods.
    #[track_caller]
    pub fn stall(&self) -> usize {
        let is_refused = |pod: &Value| pod["status"]["conditions"][0]["reason"] == "Unschedulable";
        assert!(eventually(PATIENT, || self.list("/api/v1", "pods").iter().any(is_refused)), "no pod was turned away");
        let Rollout { finished, fewest_ready } = self.0.wait(&self.stored(), STILL);
        assert!(!finished);
        fewest_ready
    }

    pub fn set_image(&self, tag: u8) -> String {
        self.kubectl(&format!("set image deployment/app app=app:{tag}"))
    }

    pub fn stored(&self) -> Value {
        self.0.stored().unwrap()
    }

    pub fn strategy(&self) -> Value {
        self.stored()["spec"]["strategy"].take()
    }

    pub fn list(&self, group: &str, plural: &str) -> Vec<Value> {
        self.0.plane.api.list(&format!("{group}/namespaces/{}/{plural}", self.0.name)).unwrap()
    }

    /// Once the controller has caught up.
    #[track_caller]
    pub fn revisions(&self) -> usize {
        self.finish();
        self.list("/apis/apps/v1", "replicasets").len()
    }

    pub fn nodes_in_use(&self) -> BTreeSet<String> {
        self.0
            .plane
            .kubelets
            .with(&self.0.name, |activity| activity.pods.values().filter_map(|pod| pod.node.clone()).collect())
    }
}

/// The code of each finding in what kubectl printed, once.
pub fn codes(said: &str) -> Vec<&str> {
    rollout_guard_core::Code::ALL
        .iter()
        .map(|it| it.name())
        .filter(|code| said.contains(&format!("[{code}]")))
        .collect()
}

pub fn with_gpu() -> Value {
    json!({"status": {"allocatable": {GPU: "1"}}})
}

pub fn with_strategy(manifest: &Value, strategy: Value) -> Value {
    merged(manifest.clone(), json!({"spec": {"strategy": strategy}}))
}

pub fn with_pod(manifest: &Value, pod: Value) -> Value {
    merged(manifest.clone(), json!({"spec": {"template": {"spec": pod}}}))
}

pub fn recreate() -> Value {
    json!({"type": "Recreate"})
}

pub fn labelled(manifest: Value) -> Value {
    merged(manifest, json!({"metadata": {"labels": {"rollout-guard/highly-available": "true"}}}))
}
