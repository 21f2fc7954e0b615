//! A cluster in memory, and short ways to say what went in and what came out.

use std::{cell::RefCell, collections::BTreeSet};

use rollout_guard::Host;
pub use rollout_guard_core::STOCK_ACCOUNT;
pub use serde_json::{Value, json};
pub use wasm_bindgen_test::wasm_bindgen_test;

use crate::masks::{masked, masked_item};
pub use crate::objects::*;

/// The kinds that show room.
pub const ALL_LOOKUPS: [&str; 5] = ["Node", "Deployment", "Pod", "PersistentVolumeClaim", "ResourceQuota"];
pub const AUTOSCALER: &str = "system:serviceaccount:kube-system:horizontal-pod-autoscaler";
pub const RECORD: &str = "/metadata/annotations/rollout-guard~1applied";
pub const SPREADS: &str = "/spec/template/spec/topologySpreadConstraints";

/// Answers a host call in place of the cluster, or leaves it to the cluster.
pub type Interference = Box<dyn Fn(&str, &Value) -> Option<Result<String, String>>>;

pub struct World {
    pub objects: Vec<Value>,
    pub settings: Value,
    pub user: &'static str,
    /// The field manager that requests name, if it is not empty.
    pub manager: &'static str,
    pub interference: Interference,
    calls: RefCell<Vec<(String, Value)>>,
}

/// A cluster of `count` nodes of 8 CPUs, `n0` and up, in zones `a` and `b` by turns.
///
/// Its settings are those of `examples/every-deployment.yaml`, under which any object meets every rule.
pub fn nodes(count: usize) -> World {
    let zoned = |index: usize| {
        merged(node(&format!("n{index}")), json!({"metadata": {"labels": {ZONE: (["a", "b"][index % 2])}}}))
    };
    let objects = (0..count).map(zoned).collect();
    World {
        objects,
        settings: json!({
            "explicitStrategy": "replace",
            "gpu": {"strategy": "Recreate"},
            "spread": {"selector": {}},
            "replicas": {"selector": {}},
            "cluster": {"lookups": ["Node", "Deployment"], "serviceAccount": STOCK_ACCOUNT},
        }),
        user: "developer",
        manager: "",
        interference: Box::new(|_, _| None),
        calls: RefCell::default(),
    }
}

impl World {
    pub fn set(mut self, settings: Value) -> Self {
        self.settings = merged(self.settings, settings);
        self
    }

    /// With `{}`.
    pub fn defaults(self) -> Self {
        Self { settings: json!({}), ..self }
    }

    pub fn lookups(self, kinds: &[&str]) -> Self {
        self.set(json!({"cluster": {"lookups": kinds}}))
    }

    /// With the lookups, the role and the `explicitStrategy` of `deploy`. All rules apply to every Deployment.
    pub fn shipped(self) -> Self {
        let cluster = json!({"lookups": every_kind(), "role": "rollout-guard", "maxNodesForPods": 250});
        self.set(json!({"explicitStrategy": "unblock", "cluster": cluster}))
    }

    pub fn adaptive(self) -> Self {
        self.set(json!({"gpu": {"strategy": "Adaptive"}}))
    }

    /// Adds a pod of `deployment` on each of the nodes `on`.
    pub fn running(self, deployment: &Value, on: impl IntoIterator<Item = usize>) -> Self {
        self.with(on.into_iter().map(|node| own_pod(deployment, node)))
    }

    /// Changes the image of a Deployment whose pods are all Ready.
    pub fn roll(&self, old: &Value) -> Reply {
        self.update(&old.clone().ready(), &old.clone().image(2))
    }

    pub fn each(self, patch: Value) -> Self {
        let count = self.objects.iter().filter(|it| it["kind"] == "Node").count();
        (0..count).fold(self, |world, index| world.node(index, patch.clone()))
    }

    /// Lifts the replica bound to what the nodes can hold.
    pub fn crowded(self) -> Self {
        self.set(json!({"replicas": {"maxPerNode": 1000}}))
    }

    pub fn node(mut self, index: usize, patch: Value) -> Self {
        json_patch::merge(&mut self.objects[index], &patch);
        self
    }

    pub fn each_has(self, resource: &str, amount: &str) -> Self {
        self.each(allocatable(resource, amount))
    }

    pub fn with(mut self, objects: impl IntoIterator<Item = Value>) -> Self {
        self.objects.extend(objects);
        self
    }

    pub fn user(self, user: &'static str) -> Self {
        Self { user, ..self }
    }

    pub fn manager(self, manager: &'static str) -> Self {
        Self { manager, ..self }
    }

    pub fn interfering(self, interference: impl Fn(&str, &Value) -> Option<Result<String, String>> + 'static) -> Self {
        Self { interference: Box::new(interference), ..self }
    }

    pub fn failing(self, error: &'static str) -> Self {
        self.interfering(move |_, _| Some(Err(error.into())))
    }

    pub fn create(&self, object: &Value) -> Reply {
        self.admit(merged(create_request(object), json!({"userInfo": {"username": self.user}})))
    }

    /// The object as the API server would store it.
    #[track_caller]
    pub fn stored(&self, object: &Value) -> Value {
        self.create(object).admitted()
    }

    pub fn update(&self, old: &Value, new: &Value) -> Reply {
        self.admit(self.update_request(old, new))
    }

    pub fn update_request(&self, old: &Value, new: &Value) -> Value {
        let mut request =
            merged(create_request(new), json!({"operation": "UPDATE", "userInfo": {"username": self.user}}));
        request["oldObject"] = create_request(old)["object"].take();
        request
    }

    /// A merge patch of the stored object, as `kubectl patch`, `label` and `apply` make.
    pub fn patch(&self, old: &Value, patch: Value) -> Reply {
        self.update(old, &merged(old.clone(), patch))
    }

    pub fn scale(&self, from: i64, to: i64) -> Reply {
        let scale = |count: i64| {
            merged(
                json!({"metadata": {"name": "app"}, "spec": {}}),
                json!({"spec": {"replicas": (count > 0).then_some(count)}}),
            )
        };
        self.admit(json!({
            "kind": {"group": "autoscaling", "version": "v1", "kind": "Scale"},
            "resource": {"group": "apps", "version": "v1", "resource": "deployments"},
            "subResource": "scale",
            "operation": "UPDATE",
            "name": "app",
            "namespace": "default",
            "userInfo": {"username": self.user},
            "object": scale(to),
            "oldObject": scale(from),
        }))
    }

    pub fn admit(&self, mut request: Value) -> Reply {
        if !self.manager.is_empty() {
            request["options"]["fieldManager"] = self.manager.into();
        }
        let payload = json!({"request": request, "settings": self.settings});
        self.send(payload.to_string().as_bytes(), payload["request"]["object"].clone())
    }

    pub fn send(&self, payload: &[u8], sent: Value) -> Reply {
        let response: Value =
            serde_json::from_slice(&rollout_guard::validate(payload, self)).expect("the response is JSON");
        let mutated = !response["mutated_object"].is_null();
        Reply {
            accepted: response["accepted"].as_bool().expect("the response has a verdict"),
            object: if mutated { response["mutated_object"].clone() } else { sent.clone() },
            message: response["message"].as_str().unwrap_or_default().into(),
            warnings: serde_json::from_value(response["warnings"].clone()).unwrap_or_default(),
            audit: response["audit_annotations"].clone(),
            calls: self.calls.take(),
            mutated,
            sent,
        }
    }
}

impl World {
    /// As the host does, with its field masks and field selectors.
    fn answer(&self, operation: &str, query: &Value) -> Result<String, String> {
        let masks: Option<BTreeSet<String>> = serde_json::from_value(query["field_masks"].clone()).unwrap();
        let role = object(
            "ClusterRole",
            "rollout-guard",
            json!({"rules": [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]}),
        );
        let mut objects = self.objects.iter().chain([&role]).filter(|object| object["kind"] == query["kind"]).cloned();
        let is_selected = |object: &Value| match query["field_selector"].as_str() {
            Some("spec.nodeName=") => object["spec"]["nodeName"].is_null(),
            Some(selector) => {
                selector.contains(&format!("name={}", object["metadata"]["name"].as_str().unwrap_or("?")))
            }
            None => true,
        };
        match operation {
            "can_i" => Ok(json!({"allowed": true}).to_string()),
            "list_resources_all" => {
                let items: Vec<String> =
                    objects.filter(is_selected).map(|it| masked_item(it, masks.as_ref())).collect();
                Ok(format!(r#"{{"metadata":{{}},"items":[{}]}}"#, items.join(",")))
            }
            _ => objects
                .find(|it| it["metadata"]["name"] == query["name"])
                .map(|it| masked(it, masks.as_ref()))
                .ok_or_else(|| {
                    "Callback evaluation failure: Cannot find v1/Node named 'x' inside of namespace 'None'".into()
                }),
        }
    }
}

impl Host for World {
    fn call(&self, operation: &str, payload: &[u8]) -> Result<Vec<u8>, String> {
        let query: Value = serde_json::from_slice(payload).unwrap();
        self.calls.borrow_mut().push((operation.into(), query.clone()));
        let reply = (self.interference)(operation, &query).unwrap_or_else(|| self.answer(operation, &query));
        reply.map(String::into_bytes)
    }

    /// 2026-01-01T00:00:00Z.
    fn now(&self) -> Option<i64> {
        Some(1_767_225_600)
    }
}

#[derive(Debug, PartialEq)]
pub struct Reply {
    pub accepted: bool,
    pub mutated: bool,
    pub sent: Value,
    /// After any mutation.
    pub object: Value,
    pub message: String,
    pub warnings: Vec<String>,
    pub audit: Value,
    pub calls: Vec<(String, Value)>,
}

impl Reply {
    #[track_caller]
    pub fn admitted(self) -> Value {
        assert!(self.accepted, "{}", self.message);
        self.object
    }

    /// `rejected`, `Recreate`, or `maxSurge/maxUnavailable`.
    pub fn strategy(&self) -> String {
        let strategy = &self.object["spec"]["strategy"];
        let short = |name: &str| strategy["rollingUpdate"][name].to_string().replace('"', "");
        match strategy["type"].as_str() {
            _ if !self.accepted => "rejected".into(),
            Some("Recreate") if strategy.get("rollingUpdate").is_none() => "Recreate".into(),
            Some("RollingUpdate") => format!("{}/{}", short("maxSurge"), short("maxUnavailable")),
            _ => strategy.to_string(),
        }
    }

    /// Such as `hard hostname, soft zone`.
    pub fn spread(&self) -> String {
        let short = |it: &Value| {
            let kind = if it["whenUnsatisfiable"] == "DoNotSchedule" { "hard" } else { "soft" };
            format!("{kind} {}", it["topologyKey"].as_str().unwrap().rsplit('/').next().unwrap())
        };
        assert!(self.accepted, "{}", self.message);
        self.object
            .pointer(SPREADS)
            .and_then(Value::as_array)
            .into_iter()
            .flatten()
            .map(short)
            .collect::<Vec<_>>()
            .join(", ")
    }

    /// `None` if it was rejected.
    pub fn replicas(&self) -> Option<i64> {
        self.accepted.then(|| self.object["spec"]["replicas"].as_i64().unwrap_or(0))
    }

    /// All that it says: the message, and each finding as the audit log has it.
    pub fn text(&self) -> String {
        let findings = self.audit.as_object().into_iter().flatten().filter(|(code, _)| !self.message.contains(*code));
        findings.fold(self.message.clone(), |all, (code, text)| format!("{all}\n[{code}] {}", text.as_str().unwrap()))
    }

    #[track_caller]
    pub fn says(&self, words: &str) -> &Self {
        assert!(self.text().contains(words), "{words:?} is not in: {}", self.text());
        self
    }

    pub fn is_untouched(&self) -> bool {
        self.accepted && !self.mutated
    }

    /// The kinds that were listed, in order. The short list of pods that have no node is `Pending`.
    pub fn listed(&self) -> Vec<&str> {
        let lists = self.calls.iter().filter(|(operation, _)| operation == "list_resources_all");
        let is_short = |query: &Value| query["field_selector"] == "spec.nodeName=";
        lists.map(|(_, query)| if is_short(query) { "Pending" } else { query["kind"].as_str().unwrap() }).collect()
    }
}

/// A Deployment of a small pod.
pub fn app(replicas: i64) -> Value {
    deployment(replicas, json!({}), json!({}))
}

/// Short ways to change a Deployment.
pub trait Build {
    fn spec(self, patch: Value) -> Value;
    fn pod(self, patch: Value) -> Value;
    fn container(self, patch: Value) -> Value;
    fn needs(self, resource: &str, amount: &str) -> Value;
    fn strategy(self, strategy: Value) -> Value;
    fn annotated(self, name: &str, value: &str) -> Value;
    /// With the label that asks for `spread` and `replicas`.
    fn labelled(self) -> Value;
    fn image(self, tag: u8) -> Value;
    fn host_port(self) -> Value;
    /// With a readiness probe, and the grace period that the API server fills in.
    fn serving(self) -> Value;
    fn one_per(self, key: &str) -> Value;
    fn claim(self) -> Value;
    fn hard_spread(self, key: &str, patch: Value) -> Value;
    /// With the status of a finished rollout.
    fn ready(self) -> Value;
    /// With the status of a rollout that has replaced only one pod.
    fn rolling_out(self) -> Value;
}

impl Build for Value {
    fn spec(self, patch: Value) -> Value {
        merged(self, json!({"spec": patch}))
    }

    fn pod(self, patch: Value) -> Value {
        self.spec(json!({"template": {"spec": patch}}))
    }

    fn container(mut self, patch: Value) -> Value {
        json_patch::merge(&mut self["spec"]["template"]["spec"]["containers"][0], &patch);
        self
    }

    fn needs(self, resource: &str, amount: &str) -> Value {
        self.container(json!({"resources": {"limits": {resource: amount}}}))
    }

    fn strategy(mut self, strategy: Value) -> Value {
        self["spec"]["strategy"] = strategy;
        self
    }

    fn annotated(self, name: &str, value: &str) -> Value {
        merged(self, json!({"metadata": {"annotations": {name: value}}}))
    }

    fn labelled(self) -> Value {
        merged(self, json!({"metadata": {"labels": {"rollout-guard/highly-available": "true"}}}))
    }

    fn image(self, tag: u8) -> Value {
        self.container(json!({"image": format!("app:{tag}")}))
    }

    fn host_port(self) -> Value {
        self.container(json!({"ports": [{"containerPort": 80, "hostPort": 8080}]}))
    }

    fn serving(self) -> Value {
        self.container(json!({"readinessProbe": {"tcpSocket": {"port": 80}}}))
            .pod(json!({"terminationGracePeriodSeconds": 30}))
    }

    fn one_per(self, key: &str) -> Value {
        self.pod(anti_affinity(key, false))
    }

    fn claim(self) -> Value {
        self.pod(json!({"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]}))
    }

    fn hard_spread(self, key: &str, patch: Value) -> Value {
        let selector = json!({"matchLabels": {"app": "app"}});
        let spread =
            json!({"topologyKey": key, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": selector});
        self.pod(json!({"topologySpreadConstraints": [merged(spread, patch)]}))
    }

    fn ready(self) -> Value {
        let all = &self["spec"]["replicas"];
        let status = json!({"replicas": all, "updatedReplicas": all, "availableReplicas": all});
        merged(self, json!({"status": status}))
    }

    fn rolling_out(self) -> Value {
        let replicas = self["spec"]["replicas"].as_i64().unwrap();
        merged(self, json!({"status": {"replicas": replicas + 1, "updatedReplicas": 1, "availableReplicas": replicas}}))
    }
}

pub fn every_kind() -> Vec<&'static str> {
    rollout_guard_core::KINDS.map(|it| it.name).into()
}

/// A Deployment whose pod needs one GPU.
pub fn gpu(replicas: i64) -> Value {
    app(replicas).needs(GPU, "1")
}

/// One GPU on each node.
pub fn gpus(count: usize) -> World {
    nodes(count).each_has(GPU, "1")
}

pub fn mistyped(object: &Value, pool: &str) -> Value {
    object.clone().pod(json!({"nodeSelector": {"pool": pool}}))
}

/// An object in the namespace `default`, which a cluster-scoped kind ignores.
pub fn object(kind: &str, name: &str, rest: Value) -> Value {
    merged(json!({"kind": kind, "metadata": {"name": name, "namespace": "default"}}), rest)
}

pub fn namespace(metadata: Value) -> Value {
    object("Namespace", "default", json!({"metadata": metadata}))
}

pub fn with_sidecar(object: &Value, cpu: &str) -> Value {
    let sidecar = json!({"name": "proxy", "restartPolicy": "Always", "resources": {"requests": {"cpu": cpu}}});
    object.clone().pod(json!({"initContainers": [sidecar]}))
}

/// A pod template without any `preStop` sleep, and without a grace period.
pub fn undelayed(template: &Value) -> Value {
    let mut template = merged(template.clone(), json!({"spec": {"terminationGracePeriodSeconds": null}}));
    for container in template["spec"]["containers"].as_array_mut().into_iter().flatten() {
        let Some(hook) = container.pointer("/lifecycle/preStop").and_then(Value::as_object) else { continue };
        let hook = if hook.keys().eq(["sleep"]) { Value::Null } else { json!({"preStop": {"sleep": null}}) };
        json_patch::merge(container, &json!({"lifecycle": hook}));
    }
    template
}

pub fn dead() -> Value {
    merged(
        tainted("node.kubernetes.io/unreachable"),
        json!({"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}}),
    )
}

pub fn recreate() -> Value {
    json!({"type": "Recreate"})
}

pub fn allocatable(resource: &str, amount: &str) -> Value {
    json!({"status": {"allocatable": {resource: amount}}})
}

pub fn tainted(key: &str) -> Value {
    json!({"spec": {"taints": [{"key": key, "value": "5", "effect": "NoSchedule"}]}})
}

pub fn cordoned() -> Value {
    merged(tainted("node.kubernetes.io/unschedulable"), json!({"spec": {"unschedulable": true}}))
}

/// A running pod of `deployment` on node `n{node}`.
pub fn own_pod(deployment: &Value, node: usize) -> Value {
    let owner = json!({"kind": "ReplicaSet", "name": "app-5d4f8", "controller": true});
    let metadata =
        json!({"namespace": "default", "ownerReferences": [owner], "labels": {"pod-template-hash": "5d4f8"}});
    let pod = json!({"kind": "Pod", "metadata": metadata, "spec": {"nodeName": format!("n{node}")}, "status": {"phase": "Running"}});
    merged(deployment["spec"]["template"].clone(), pod)
}

/// The same pod, but someone else's.
pub fn other_pod(like: &Value, node: usize) -> Value {
    merged(own_pod(like, node), json!({"metadata": {"labels": {"app": "other"}}}))
}

pub fn claim(mode: &str) -> Value {
    json!({"kind": "PersistentVolumeClaim", "metadata": {"name": "data", "namespace": "default"}, "spec": {"accessModes": [mode]}})
}

pub fn quota(entry: &str, hard: &str, used: &str) -> Value {
    let metadata = json!({"name": "team", "namespace": "default"});
    json!({"kind": "ResourceQuota", "metadata": metadata, "spec": {}, "status": {"hard": {entry: hard}, "used": {entry: used}}})
}

/// Checks the strategy of each create, and one thing that it says.
#[track_caller]
pub fn check_strategies<const N: usize>(cases: [(&str, World, Value, &str, &str); N]) {
    for (name, world, object, strategy, words) in cases {
        let reply = world.create(&object);
        assert_eq!(reply.strategy(), strategy, "{name}: {}", reply.text());
        assert!(reply.text().contains(words), "{name}: {words:?} is not in: {}", reply.text());
    }
}
