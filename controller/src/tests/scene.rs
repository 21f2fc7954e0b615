//! A cluster in the cache, with one Deployment in the middle of a rollout from revision `old` to revision `new`.
//! A revision `mid` may stand between them.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use rollout_guard_core::{EVENT, Kind, NODE, POD, Policy, REPLICA_SET};
pub use serde_json::{Value, json};

use crate::{
    cache::{self, Cache},
    decision::{Decision, Memory, Write},
    key::Key,
    neighbours::{Neighbour, Neighbours},
    observe::View,
};

/// When the rollout last made progress. The controller has been enforcing for an hour by then.
const START: i64 = 1_800_000_000;
const RECORD: &str = "rollout-guard/applied";

pub fn time(seconds: i64) -> Timestamp {
    Timestamp::from_second(START + seconds).unwrap()
}

pub fn merged(mut base: Value, patch: Value) -> Value {
    json_patch::merge(&mut base, &patch);
    base
}

pub fn rolling(surge: impl Into<Value>, unavailable: impl Into<Value>) -> Value {
    json!({"maxSurge": surge.into(), "maxUnavailable": unavailable.into()})
}

fn record(set: Value, reason: &str) -> Value {
    json!({"version": 1, "strategy": {"author": rolling("25%", "25%"), "set": set, "reason": reason}})
}

/// What a pod is doing.
#[derive(Clone)]
pub enum Doing {
    Serving,
    /// It is within a long grace period.
    Terminating,
    /// It was deleted long ago, and its node has not answered.
    Lingering,
    /// The scheduler lacks this resource for it.
    Lacking(&'static str),
    /// A queue keeps it from the scheduler.
    Gated,
    /// Its container has this status.
    Failing(Value),
}

pub fn waiting(reason: &str, message: &str) -> Doing {
    Doing::Failing(json!({"state": {"waiting": {"reason": reason, "message": message}}}))
}

pub fn pulling_in_vain() -> Doing {
    waiting("ErrImagePull", "rpc error: code = NotFound desc = failed to resolve reference \"app:2\": app:2: not found")
}

pub fn crashing() -> Doing {
    let ended = json!({"terminated": {"exitCode": 1, "reason": "Error"}});
    Doing::Failing(json!({"restartCount": 3, "state": {"waiting": {"reason": "CrashLoopBackOff"}}, "lastState": ended}))
}

pub fn loading() -> Doing {
    Doing::Failing(json!({"started": true, "state": {"running": {"startedAt": time(0)}}}))
}

#[derive(Clone)]
pub struct Scene {
    deployment: Value,
    nodes: Vec<Value>,
    /// The revision of each pod, and what it is doing. Each has a node to itself, unless it lacks room.
    pods: Vec<(&'static str, Doing)>,
    /// The record on the ReplicaSet of `mid`, if there is one.
    middle_record: Option<Value>,
    others: Vec<(Kind, Value)>,
    /// The steps that another rollout has taken on the same nodes, a minute apart.
    neighbour: Vec<Scene>,
    /// The API server's refusal of a new pod.
    refusal: Option<&'static str>,
    enforcing_since: Option<Timestamp>,
}

impl Scene {
    /// Each of `nodes` has 8 CPUs and one GPU. The strategy is the default one, and there are no pods yet.
    pub fn new(replicas: i64, requests: Value, nodes: usize) -> Self {
        let container = json!({"name": "app", "image": "app:2", "resources": {"requests": requests}});
        let template = json!({"metadata": {"labels": {"app": "app"}}, "spec": {"schedulerName": "default-scheduler", "containers": [container]}});
        let progressing =
            json!({"type": "Progressing", "status": "True", "reason": "ReplicaSetUpdated", "lastUpdateTime": time(0)});
        let deployment = json!({
            "metadata": {"name": "app", "namespace": "team", "uid": "1", "generation": 2, "annotations": {"deployment.kubernetes.io/revision": "2"}},
            "spec": {
                "replicas": replicas,
                "progressDeadlineSeconds": 600,
                "selector": {"matchLabels": {"app": "app"}},
                "strategy": {"type": "RollingUpdate", "rollingUpdate": rolling("25%", "25%")},
                "template": template,
            },
            "status": {"observedGeneration": 2, "conditions": [progressing]},
        });
        let node = |number| {
            let status = json!({"allocatable": {"cpu": "8", "pods": "110", "nvidia.com/gpu": "1"}, "conditions": [{"type": "Ready", "status": "True"}]});
            json!({"metadata": {"name": format!("n{number}"), "creationTimestamp": time(-9999)}, "status": status})
        };
        let nodes = (0..nodes).map(node).collect();
        Self {
            deployment,
            nodes,
            pods: Vec::new(),
            middle_record: None,
            others: Vec::new(),
            neighbour: Vec::new(),
            refusal: None,
            enforcing_since: Some(time(-3600)),
        }
    }

    pub fn old(self, count: usize, doing: Doing) -> Self {
        self.pods("old", count, doing)
    }

    pub fn new_pod(self, doing: Doing) -> Self {
        self.pods("new", 1, doing)
    }

    pub fn middle_pod(self, doing: Doing) -> Self {
        self.pods("mid", 1, doing)
    }

    /// The revision `mid` came before this one, and got the strategy `set` for `reason`.
    pub fn after(self, set: Value, reason: &str) -> Self {
        Self { middle_record: Some(record(set, reason)), ..self.annotated("deployment.kubernetes.io/revision", "3") }
    }

    /// The record says that the rollout of this `revision` had not finished when this one began.
    pub fn interrupting(self, revision: u64) -> Self {
        let record = self.deployment["metadata"]["annotations"][RECORD].as_str().unwrap().parse().unwrap();
        self.annotated(RECORD, &merged(record, json!({"interrupts": revision})).to_string())
    }

    fn pods(mut self, revision: &'static str, count: usize, doing: Doing) -> Self {
        self.pods.extend(std::iter::repeat_n((revision, doing), count));
        self
    }

    /// The strategy is `set`, which the record says is ours for `reason`, in place of the default one.
    pub fn ours(self, set: Value, reason: &str) -> Self {
        self.authors(set.clone()).annotated(RECORD, &record(set, reason).to_string())
    }

    pub fn authors(mut self, strategy: Value) -> Self {
        self.deployment["spec"]["strategy"] = match strategy == "Recreate" {
            true => json!({"type": "Recreate"}),
            false => json!({"type": "RollingUpdate", "rollingUpdate": strategy}),
        };
        self
    }

    pub fn annotated(self, key: &str, value: &str) -> Self {
        self.patched(json!({"metadata": {"annotations": {key: value}}}))
    }

    pub fn patched(self, patch: Value) -> Self {
        Self { deployment: merged(self.deployment, patch), ..self }
    }

    pub fn container(mut self, patch: Value) -> Self {
        json_patch::merge(&mut self.deployment["spec"]["template"]["spec"]["containers"][0], &patch);
        self
    }

    /// The reason of the `Progressing` condition, and when it was set.
    pub fn progressing(self, reason: &str, at: i64) -> Self {
        self.patched(json!({"status": {"conditions": [{"type": "Progressing", "status": "True", "reason": reason, "lastUpdateTime": time(at)}]}}))
    }

    pub fn node(mut self, number: usize, patch: Value) -> Self {
        json_patch::merge(&mut self.nodes[number], &patch);
        self
    }

    pub fn with(mut self, kind: Kind, object: Value) -> Self {
        self.others.push((kind, merged(object, json!({"metadata": {"namespace": "team"}}))));
        self
    }

    /// With an Event about the pod of that name.
    pub fn event(self, pod: &str, reason: &str, message: &str, at: i64) -> Self {
        let about = json!({"kind": "Pod", "name": pod});
        self.with(EVENT, json!({"metadata": {"name": reason}, "involvedObject": about, "reason": reason, "message": message, "lastTimestamp": time(at)}))
    }

    pub fn refused(self, message: &'static str) -> Self {
        Self { refusal: Some(message), ..self }
    }

    pub fn beside(self, neighbour: &[Scene]) -> Self {
        Self { neighbour: neighbour.into(), ..self }
    }

    pub fn enforcing_since(self, enforcing_since: Option<Timestamp>) -> Self {
        Self { enforcing_since, ..self }
    }

    /// Runs a reconcile every second. Gives each write and Event that is new, as `SECOND: WHAT`, until `last`.
    /// The cluster does not react, so the first correction ends the run.
    pub fn run(&self, first: i64, last: i64) -> Vec<String> {
        self.run_with(&mut Memory::default(), first, last)
    }

    pub fn run_with(&self, memory: &mut Memory, first: i64, last: i64) -> Vec<String> {
        let (cache, neighbours) = (self.cache(), self.neighbours());
        let (mut log, mut seen) = (Vec::new(), Vec::new());
        for second in first..=last {
            let (decision, _) = self.judge(&cache, &neighbours, memory, second);
            assert!(memory.stuck.is_none() || decision.requeue.is_some_and(|wait| wait <= Duration::from_secs(30)));
            for what in describe(&decision) {
                if !seen.contains(&what) {
                    log.push(format!("{second}: {what}"));
                    seen.push(what);
                }
            }
            if decision.writes.iter().any(|write| matches!(write, Write::Correct { .. })) {
                break;
            }
        }
        log
    }

    /// The message of the first Event of a controller that first sees the rollout at `second`.
    pub fn first_event(&self, second: i64) -> String {
        let (mut decision, _) = self.judge(&self.cache(), &Neighbours::default(), &mut Memory::default(), second);
        decision.notices.remove(0).message
    }

    fn judge(
        &self,
        cache: &Cache,
        neighbours: &Neighbours,
        memory: &mut Memory,
        second: i64,
    ) -> (Decision, Option<Neighbour>) {
        let json = &self.stored().to_string();
        let policy = &Policy::of_spec(&Value::Null, String::new()).unwrap();
        let view = View { policy, cache, neighbours, enforcing_since: self.enforcing_since };
        view.judge(&Key::new("team", "app"), json, memory, time(second)).unwrap()
    }

    fn neighbours(&self) -> Neighbours {
        let (mut neighbours, memory) = (Neighbours::default(), &mut Memory::default());
        for (minute, step) in (0..).zip(&self.neighbour) {
            let (_, neighbour) = step.judge(&step.cache(), &Neighbours::default(), memory, minute * 60);
            neighbours.set(&Key::new("team", "other"), neighbour);
        }
        neighbours
    }

    fn count(&self, is_counted: impl Fn(&str, &Doing) -> bool) -> usize {
        self.pods
            .iter()
            .filter(|(revision, doing)| {
                !matches!(doing, Doing::Terminating | Doing::Lingering) && is_counted(revision, doing)
            })
            .count()
    }

    fn stored(&self) -> Value {
        let serving = self.count(|_, doing| matches!(doing, Doing::Serving));
        let (all, updated) = (self.count(|_, _| true), self.count(|revision, _| revision == "new"));
        let counts = json!({"replicas": all, "updatedReplicas": updated, "readyReplicas": serving, "availableReplicas": serving});
        merged(self.deployment.clone(), json!({"status": counts}))
    }

    fn template(&self, revision: &str) -> Value {
        let mut template = self.deployment["spec"]["template"].clone();
        template["metadata"]["labels"]["pod-template-hash"] = revision.into();
        if revision != "new" {
            template["spec"]["containers"][0]["image"] = format!("app:{revision}").into();
        }
        template
    }

    fn replica_set(&self, revision: &str, number: &str) -> Value {
        let desired = self.deployment["spec"]["replicas"].to_string();
        let annotations =
            json!({"deployment.kubernetes.io/revision": number, "deployment.kubernetes.io/desired-replicas": desired});
        let owner = json!({"kind": "Deployment", "name": "app", "uid": "1", "controller": true});
        let spec = json!({"replicas": self.count(|of, _| of == revision), "selector": self.deployment["spec"]["selector"], "template": self.template(revision)});
        json!({"metadata": {"name": format!("app-{revision}"), "namespace": "team", "annotations": annotations, "ownerReferences": [owner]}, "spec": spec})
    }

    fn pod(&self, number: usize, node: usize) -> Value {
        let (revision, doing) = &self.pods[number];
        let condition =
            |kind: &str, status: &str| json!({"type": kind, "status": status, "lastTransitionTime": time(0)});
        let patch = match doing {
            Doing::Serving => json!({"status": {"phase": "Running", "conditions": [condition("Ready", "True")]}}),
            Doing::Terminating => json!({"metadata": {"deletionTimestamp": time(999)}, "status": {"phase": "Running"}}),
            Doing::Lingering => json!({"metadata": {"deletionTimestamp": time(-999)}, "status": {"phase": "Running"}}),
            Doing::Lacking(resource) => {
                let message = format!("0/{0} nodes are available: {0} Insufficient {resource}.", self.nodes.len());
                let refusal =
                    merged(condition("PodScheduled", "False"), json!({"reason": "Unschedulable", "message": message}));
                json!({"spec": {"nodeName": null}, "status": {"phase": "Pending", "conditions": [refusal]}})
            }
            Doing::Gated => {
                let gated = merged(condition("PodScheduled", "False"), json!({"reason": "SchedulingGated"}));
                let spec = json!({"nodeName": null, "schedulingGates": [{"name": "queue"}]});
                json!({"spec": spec, "status": {"phase": "Pending", "conditions": [gated]}})
            }
            Doing::Failing(status) => {
                let has_run = status["state"]["running"].is_object() || status["lastState"].is_object();
                json!({"status": {
                    "phase": if has_run { "Running" } else { "Pending" },
                    "conditions": [condition("PodScheduled", "True"), condition("Ready", "False")],
                    "containerStatuses": [merged(json!({"name": "app", "ready": false, "restartCount": 0}), status.clone())],
                }})
            }
        };
        let owner = json!({"kind": "ReplicaSet", "name": format!("app-{revision}"), "controller": true});
        let name = format!("app-{revision}-{number}");
        let metadata = json!({"name": name, "namespace": "team", "uid": name, "creationTimestamp": time(0), "ownerReferences": [owner]});
        let placed = json!({"metadata": metadata, "spec": {"nodeName": format!("n{node}")}});
        merged(merged(self.template(revision), placed), patch)
    }

    fn cache(&self) -> Cache {
        let mut cache = Cache::default();
        cache::kinds().for_each(|kind| cache.retain(kind, |_, _| true));
        let node_of = |number| {
            self.pods[..number].iter().filter(|(_, doing)| !matches!(doing, Doing::Lacking(_) | Doing::Gated)).count()
                % self.nodes.len()
        };
        let nodes = self.nodes.iter().map(|node| (NODE, node.clone()));
        let mut sets = vec![self.replica_set("old", "1")];
        if let Some(record) = &self.middle_record {
            sets.push(merged(
                self.replica_set("mid", "2"),
                json!({"metadata": {"annotations": {RECORD: record.to_string()}}}),
            ));
        }
        let failure =
            |message| json!({"type": "ReplicaFailure", "status": "True", "reason": "FailedCreate", "message": message});
        let status = json!({"status": {"conditions": Vec::from_iter(self.refusal.map(failure))}});
        sets.push(merged(self.replica_set("new", &(sets.len() + 1).to_string()), status));
        let sets = sets.into_iter().map(|set| (REPLICA_SET, set));
        let pods = (0..self.pods.len()).map(|number| (POD, self.pod(number, node_of(number))));
        for (kind, object) in nodes.chain(sets).chain(pods).chain(self.others.iter().cloned()) {
            cache.apply(kind, &serde_json::from_str(&object.to_string()).unwrap());
        }
        cache
    }
}

fn describe(decision: &Decision) -> Vec<String> {
    let writes = decision.writes.iter().map(|write| match write {
        Write::Correct { correction, .. } => {
            let record: Value =
                correction.edits.last().unwrap().value.as_ref().unwrap().as_str().unwrap().parse().unwrap();
            format!("{} as {}", correction.words, record["strategy"]["reason"].as_str().unwrap())
        }
        Write::Disown(_) => "disown".into(),
        Write::RetryReplicaSet(set) => format!("retry {}", set.name),
        Write::RaceForQuota { set, .. } => format!("race with {set}"),
        Write::ScaleReplicaSet { set, replicas } => format!("scale {} to {replicas}", set.name),
        Write::Nominate { pod, node } => format!("nominate {} for {node}", pod.name),
        Write::DeletePod { pod, .. } => format!("delete {}", pod.name),
        Write::CreateProbe { pod, .. } => format!("create {}", pod.metadata.name.as_ref().unwrap()),
    });
    decision.notices.iter().map(|notice| notice.topic.reason().to_owned()).chain(writes).collect()
}

/// Runs each scene from the moment of its last progress for `seconds`, and compares all that the controller does.
#[track_caller]
pub fn check<const N: usize>(seconds: i64, cases: [(&str, Scene, &[&str]); N]) {
    for (name, scene, expected) in cases {
        assert_eq!(scene.run(0, seconds), expected, "{name}");
    }
}
