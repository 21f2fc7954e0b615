//! A saved cluster with one rollout in it.

use std::{fs, process::Command};

pub use serde_json::{Value, json};

pub const LONG_AGO: &str = "2026-01-01T00:00:00Z";
/// When the cluster was saved.
pub const NOW: &str = "2026-01-01T00:20:00Z";

#[derive(Clone)]
pub struct Scene {
    pub deployment: Value,
    pub old_set: Value,
    pub new_set: Value,
    pub others: Vec<Value>,
}

pub struct Run {
    pub code: i32,
    pub out: String,
    pub errors: String,
}

pub fn merged(mut base: Value, patch: Value) -> Value {
    json_patch::merge(&mut base, &patch);
    base
}

pub fn template(image: &str, cpu: &str) -> Value {
    let container = json!({"name": "app", "image": image, "resources": {"requests": {"cpu": cpu}}});
    json!({"metadata": {"labels": {"app": "web"}}, "spec": {"containers": [container]}})
}

fn owned(kind: &str, name: &str, owner: (&str, &str)) -> Value {
    let owners = json!([{"kind": owner.0, "name": owner.1, "controller": true}]);
    let version = if kind == "Pod" { "v1" } else { "apps/v1" };
    let metadata = json!({"name": name, "namespace": "shop", "ownerReferences": owners, "creationTimestamp": LONG_AGO});
    json!({"apiVersion": version, "kind": kind, "metadata": metadata})
}

pub fn set(hash: &str, revision: &str, template: Value) -> Value {
    let template = merged(template, json!({"metadata": {"labels": {"pod-template-hash": hash}}}));
    let metadata = json!({"annotations": {"deployment.kubernetes.io/revision": revision}});
    let set = owned("ReplicaSet", &format!("web-{hash}"), ("Deployment", "web"));
    merged(set, json!({"metadata": metadata, "spec": {"template": template}}))
}

pub fn node(name: &str, cpu: &str) -> Value {
    let ready = json!({"type": "Ready", "status": "True", "lastHeartbeatTime": NOW});
    let status = json!({"allocatable": {"cpu": cpu, "pods": "110"}, "conditions": [ready]});
    json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name}, "status": status})
}

pub fn ready() -> Value {
    json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]})
}

pub fn turned_away(message: &str) -> Value {
    let refused = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": message});
    json!({"phase": "Pending", "conditions": [refused]})
}

impl Scene {
    /// `shop/web`, between pods of `cpus`, which may stop none of its `replicas`. It has no pod or node yet.
    pub fn new(replicas: i64, cpus: [&str; 2]) -> Self {
        let (old, new) = (template("web:1", cpus[0]), template("web:2", cpus[1]));
        let strategy = json!({"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}});
        let spec = json!({"replicas": replicas, "selector": {"matchLabels": {"app": "web"}}, "strategy": strategy, "template": new});
        let metadata = json!({"name": "web", "namespace": "shop"});
        let deployment = json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": spec});
        Self { deployment, old_set: set("old", "1", old), new_set: set("new", "2", new), others: Vec::new() }
    }

    /// Two old pods that fill nodes `a` and `b`.
    pub fn full() -> Self {
        Self::new(2, ["3", "3"]).with(node("a", "4")).with(node("b", "4")).old("a").old("b")
    }

    /// The same, with a new pod that waits for room.
    pub fn stuck() -> Self {
        Self::full().pod(
            "new",
            "",
            turned_away("0/2 nodes are available: 2 Insufficient cpu. no new claims to deallocate, preemption: none"),
        )
    }

    pub fn with(mut self, object: Value) -> Self {
        self.others.push(object);
        self
    }

    pub fn patched(mut self, patch: Value) -> Self {
        json_patch::merge(&mut self.deployment, &patch);
        self
    }

    /// Patches the object that was added last.
    pub fn last(mut self, patch: Value) -> Self {
        json_patch::merge(self.others.last_mut().unwrap(), &patch);
        self
    }

    pub fn old(self, node: &str) -> Self {
        self.pod("old", node, ready())
    }

    /// It is named `web-HASH-NODE`.
    pub fn pod(mut self, hash: &str, node: &str, status: Value) -> Self {
        let mut count = |field: &str, counts: bool| {
            let count = &mut self.deployment["status"][field];
            *count = (count.as_i64().unwrap_or(0) + i64::from(counts)).into();
        };
        count("replicas", true);
        count("updatedReplicas", hash == "new");
        ["readyReplicas", "availableReplicas"].into_iter().for_each(|field| count(field, status == ready()));
        let set = if hash == "new" { &self.new_set } else { &self.old_set };
        let twins = self
            .others
            .iter()
            .filter(|it| it["spec"]["nodeName"] == node && it["metadata"]["labels"]["pod-template-hash"] == hash);
        let name = format!("web-{hash}-{node}{}", "x".repeat(twins.count()));
        let pod = merged(owned("Pod", &name, ("ReplicaSet", &format!("web-{hash}"))), set["spec"]["template"].clone());
        self.with(merged(pod, json!({"spec": {"nodeName": node}, "status": status})))
    }

    /// A warning about the pod that was added last.
    pub fn warning(self, reason: &str, message: &str) -> Self {
        let about = json!({"name": self.others.last().unwrap()["metadata"]["name"]});
        self.with(json!({"kind": "Event", "metadata": {"namespace": "shop"}, "involvedObject": about, "reason": reason, "message": message}))
    }

    pub fn objects(&self) -> Value {
        let items: Vec<_> = [&self.deployment, &self.old_set, &self.new_set].into_iter().chain(&self.others).collect();
        json!({"kind": "List", "items": items})
    }

    pub fn run(&self, words: &str) -> Run {
        run(&self.objects().to_string(), words)
    }

    #[track_caller]
    pub fn explained(&self) -> Value {
        let Run { out, errors, .. } = self.run("-n shop web --format json");
        serde_json::from_str::<Value>(&out).unwrap_or_else(|_| panic!("{errors}"))["deployments"][0].take()
    }

    /// The cause's code, and the way out.
    #[track_caller]
    pub fn verdict(&self) -> String {
        let it = self.explained();
        format!("{} {}", it["cause"]["code"], it["wayOut"]["action"]).replace('"', "")
    }
}

pub fn run(saved: &str, words: &str) -> Run {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("saved.json"), saved).unwrap();
    fs::write(folder.path().join("elastic.yaml"), "cluster: {elastic: true}").unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_rollout-guard"));
    command.args(["explain", "--cluster", "saved.json"]).args(words.split_whitespace());
    let output = command.current_dir(folder.path()).env("KUBECONFIG", "none").output().unwrap();
    let [out, errors] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    Run { code: output.status.code().unwrap(), out, errors }
}
