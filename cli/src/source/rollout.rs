//! A Deployment with its ReplicaSets and pods, sorted into old and new.

use serde::Serialize;
use serde_json::Value;

use super::object::{condition, controller, created, name, number, text, time};

/// A node that is still not Ready at this age, in seconds, is not joining but broken.
pub const JOINING: i64 = 300;

const HASH: &str = "pod-template-hash";

#[derive(Clone, Copy)]
pub struct Clock {
    /// In seconds since 1970.
    pub now: i64,
    /// A saved cluster shows only that it was saved no earlier.
    pub is_exact: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Pods {
    pub replicas: i64,
    pub ready: i64,
    pub old: i64,
    pub new: i64,
    /// `None` where the pods could not be read.
    pub old_ready: Option<i64>,
    pub new_ready: Option<i64>,
}

pub struct Rollout {
    pub deployment: Value,
    /// That of the Deployment's template. `Recreate` makes it only once the old pods have gone.
    pub new_set: Option<Value>,
    pub old_sets: Vec<Value>,
    /// Those that have neither ended nor are terminating, by name.
    pub new_pods: Vec<Value>,
    pub old_pods: Vec<Value>,
    pub terminating: Vec<Value>,
    pub ended: Vec<Value>,
    pub sees_pods: bool,
    /// Its pods changed while the rest of the cluster was being read.
    pub has_moved: bool,
    pub clock: Clock,
}

pub fn replicas(deployment: &Value) -> i64 {
    if deployment["spec"]["replicas"].is_null() { 1 } else { number(&deployment["spec"]["replicas"]) }
}

pub fn has_ended(pod: &Value) -> bool {
    matches!(text(&pod["status"]["phase"]), "Succeeded" | "Failed")
}

pub fn is_observed(deployment: &Value) -> bool {
    deployment["status"]["observedGeneration"].as_i64() >= deployment["metadata"]["generation"].as_i64()
}

/// As `kubectl rollout status` has it.
pub fn is_finished(deployment: &Value) -> bool {
    let count = |field: &str| number(&deployment["status"][field]);
    let updated = count("updatedReplicas");
    is_observed(deployment)
        && updated >= replicas(deployment)
        && count("replicas") <= updated
        && count("availableReplicas") >= updated
}

/// Whether it has finished, or had before pods went missing or were added.
pub fn is_rolled_out(deployment: &Value) -> bool {
    let count = |field: &str| number(&deployment["status"][field]);
    let was_finished = condition(deployment, "Progressing")["reason"] == "NewReplicaSetAvailable";
    is_finished(deployment)
        || (was_finished && is_observed(deployment) && count("replicas") <= count("updatedReplicas"))
}

pub fn is_ready(pod: &Value) -> bool {
    condition(pod, "Ready")["status"] == "True"
}

pub fn node(pod: &Value) -> Option<&str> {
    pod["spec"]["nodeName"].as_str().filter(|name| !name.is_empty())
}

pub fn hash(set: &Value) -> &str {
    text(&set["spec"]["template"]["metadata"]["labels"][HASH])
}

pub fn revision(set: &Value) -> Option<u64> {
    text(&set["metadata"]["annotations"]["deployment.kubernetes.io/revision"]).parse().ok()
}

pub fn is_of(pod: &Value, set: &Value) -> bool {
    controller(pod).is_some_and(|owner| owner["name"] == name(set))
}

fn template(owner: &Value) -> Value {
    let mut template = owner["spec"]["template"].clone();
    template.pointer_mut("/metadata/labels").and_then(Value::as_object_mut).map(|labels| labels.remove(HASH));
    template
}

impl Rollout {
    pub fn new(deployment: Value, mut sets: Vec<Value>, pods: Option<Vec<Value>>, clock: Clock) -> Self {
        // Of two with one template, the controller takes the older.
        sets.sort_by_key(created);
        let wanted = template(&deployment);
        let new_set = sets.iter().position(|set| template(set) == wanted).map(|at| sets.remove(at));
        let (sees_pods, mut pods) = (pods.is_some(), pods.unwrap_or_default());
        pods.sort_by(|a, b| name(a).cmp(name(b)));
        let mut take = |test: &dyn Fn(&Value) -> bool| pods.extract_if(.., |pod| test(pod)).collect();
        let ended = take(&has_ended);
        let terminating = take(&|pod| !pod["metadata"]["deletionTimestamp"].is_null());
        let new_pods = take(&|pod| new_set.as_ref().is_some_and(|set| is_of(pod, set)));
        Self {
            deployment,
            new_set,
            old_sets: sets,
            new_pods,
            old_pods: pods,
            terminating,
            ended,
            sees_pods,
            has_moved: false,
            clock,
        }
    }

    pub fn replicas(&self) -> i64 {
        replicas(&self.deployment)
    }

    pub fn status(&self, field: &str) -> i64 {
        number(&self.deployment["status"][field])
    }

    pub fn pods(&self) -> Pods {
        let ready = |pods: &[Value]| pods.iter().filter(|pod| is_ready(pod)).count() as i64;
        let (replicas, updated) = (self.replicas(), self.status("updatedReplicas"));
        if self.sees_pods && !is_finished(&self.deployment) {
            let (old, new) = (&self.old_pods, &self.new_pods);
            let (ready, old_ready, new_ready) = (ready(old) + ready(new), Some(ready(old)), Some(ready(new)));
            return Pods { replicas, ready, old: old.len() as i64, new: new.len() as i64, old_ready, new_ready };
        }
        let (ready, old) = (self.status("readyReplicas"), (self.status("replicas") - updated).max(0));
        let (old_ready, new_ready) = (old == 0).then_some((0, ready)).unzip();
        Pods { replicas, ready, old, new: updated, old_ready, new_ready }
    }

    /// Each pod that takes room, and its node.
    pub fn places(&self) -> Vec<(&str, Option<&str>)> {
        let pods = self.new_pods.iter().chain(&self.old_pods).chain(&self.terminating);
        pods.map(|pod| (name(pod), node(pod))).collect()
    }

    /// The old ReplicaSets that have pods, with how many of those are Ready; the one with the most first.
    pub fn serving(&self) -> Vec<(&Value, i64)> {
        let pods = |set| self.old_pods.iter().filter(move |pod| is_of(pod, set));
        let with_pods = self.old_sets.iter().filter(|set| pods(*set).next().is_some());
        let mut sets: Vec<_> = with_pods.map(|set| (set, pods(set).filter(|it| is_ready(it)).count() as i64)).collect();
        sets.sort_by_key(|(set, ready)| std::cmp::Reverse((*ready, revision(set))));
        sets
    }

    /// The controller's complaint that it cannot make a new pod, or null.
    pub fn refusal(&self) -> &Value {
        let failure = condition(self.new_set.as_ref().unwrap_or(&self.deployment), "ReplicaFailure");
        if failure["status"] == "True" && failure["reason"] == "FailedCreate" { failure } else { &Value::Null }
    }

    /// A new pod that the scheduler has turned away.
    pub fn unschedulable(&self) -> Option<&Value> {
        let is_refused = |pod: &&Value| condition(pod, "PodScheduled")["reason"] == "Unschedulable";
        self.new_pods.iter().filter(|pod| node(pod).is_none()).find(is_refused)
    }

    /// A new pod of which the default scheduler has said nothing for `seconds`. If its write of a refusal fails, as
    /// while the API server restarts, it tries that pod again only after five minutes.
    pub fn unanswered(&self, seconds: i64) -> Option<&Value> {
        self.new_pods.iter().find(|pod| {
            (node(pod).is_none() && condition(pod, "PodScheduled").is_null())
                && pod["spec"]["schedulerName"] == "default-scheduler"
                && self.has_lasted(created(pod), seconds)
        })
    }

    /// A new pod that has a node, and is not Ready.
    pub fn starting(&self) -> Option<&Value> {
        self.new_pods.iter().find(|pod| node(pod).is_some() && !is_ready(pod))
    }

    /// Whether a new pod is refused or has no node, while none is starting that could move the rollout on or show that
    /// it is broken.
    pub fn is_held_back(&self) -> bool {
        self.starting().is_none() && (!self.refusal().is_null() || self.new_pods.iter().any(|pod| node(pod).is_none()))
    }

    pub fn may_lack_room(&self) -> bool {
        self.is_held_back() && (self.unschedulable().is_some() || !self.refusal().is_null())
    }

    pub fn is_past_deadline(&self) -> bool {
        condition(&self.deployment, "Progressing")["reason"] == "ProgressDeadlineExceeded"
    }

    /// Whether the template was rolled out in full, and pods have gone missing or been added since.
    pub fn was_complete(&self) -> bool {
        condition(&self.deployment, "Progressing")["reason"] == "NewReplicaSetAvailable" && self.pods().old == 0
    }

    /// When a pod was last made, stopped or became Ready.
    pub fn last_progress(&self) -> Option<i64> {
        let deadline =
            if self.is_past_deadline() { number(&self.deployment["spec"]["progressDeadlineSeconds"]) } else { 0 };
        let noted = time(&condition(&self.deployment, "Progressing")["lastUpdateTime"]).map(|it| it - deadline);
        noted.max(self.new_pods.iter().filter_map(created).max())
    }

    /// Whether `seconds` are known to have passed since `then`.
    pub fn has_lasted(&self, then: Option<i64>, seconds: i64) -> bool {
        then.is_some_and(|then| self.clock.now - then >= seconds)
    }
}
