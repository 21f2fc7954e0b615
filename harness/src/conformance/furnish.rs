//! A scenario's objects, made in a sandbox.

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::{
    autoscaler::Pool,
    queue,
    revision::Revision,
    rival::Rival,
    run::PATIENCE,
    scenario::{ALLOW_DOWNTIME, Scenario, Volume},
    twist::{Filler, Twist},
};
use crate::{
    objects::{GPU, HOSTNAME, ZONE, merged},
    plane::{DRA, Plane, Sandbox, kubelets::VOLUME_NODE, process::eventually},
};

const DRIVER: &str = "gpu.example.com";

/// The classes that all scenarios share.
pub fn install_classes(plane: &Plane) -> Result<()> {
    // A rival evicts nobody, and no room is kept from it for a pod that does.
    let classes = [("expendable", -20), ("placeholder", -10), ("high", 100), ("rival", 200)];
    for (name, value) in classes {
        let evicts = (name == "rival").then_some("Never");
        let fields = json!({"value": value, "preemptionPolicy": evicts});
        plane.api.create(&object("scheduling.k8s.io/v1", "PriorityClass", name, fields))?;
    }
    Ok(())
}

/// Fails unless a pod that claims a device starts. Otherwise no scenario with DRA would, and none would be judged.
pub fn install_dra(plane: &Plane) -> Result<()> {
    let selectors = json!([{"cel": {"expression": format!("device.driver == '{DRIVER}'")}}]);
    let class = object(DRA, "DeviceClass", "gpu", json!({"spec": {"selectors": selectors}}));
    plane.api.create(&class).with_context(|| format!("this Kubernetes should serve {DRA}"))?;
    let sandbox = Sandbox::new(plane, &[])?;
    sandbox.add_nodes(0, &[json!({})])?;
    sandbox.create(&claim_template())?;
    let node = sandbox.node_name(0);
    plane.api.create(&slice(&node, 1))?;
    let created = sandbox.create(&sandbox.deployment(1, json!({"resourceClaims": claims()}), json!({})))?;
    ensure!(sandbox.wait(&created, PATIENCE * 10).finished, "the control plane runs no pod that claims a DRA device");
    plane.api.send("DELETE", &format!("/apis/{DRA}/resourceslices/{node}"), None).map(drop)
}

fn claim_template() -> Value {
    let request = json!({"name": "gpu", "exactly": {"deviceClassName": "gpu"}});
    object(DRA, "ResourceClaimTemplate", "one", json!({"spec": {"spec": {"devices": {"requests": [request]}}}}))
}

/// Of a pod that takes one device.
fn claims() -> Value {
    json!([{"name": "gpu", "resourceClaimTemplateName": "one"}])
}

fn slice(node: &str, devices: i64) -> Value {
    let devices: Vec<Value> = (0..devices).map(|number| json!({"name": format!("d{number}")})).collect();
    let pool = json!({"name": node, "generation": 1, "resourceSliceCount": 1});
    let spec = json!({"driver": DRIVER, "nodeName": node, "pool": pool, "devices": devices});
    object(DRA, "ResourceSlice", node, json!({"spec": spec}))
}

fn object(version: &str, kind: &str, name: &str, rest: Value) -> Value {
    merged(json!({"apiVersion": version, "kind": kind, "metadata": {"name": name}}), rest)
}

/// It removes what it made outside the sandbox when it is dropped.
pub struct Furnished<'f> {
    pub sandbox: &'f Sandbox<'f>,
    pub scenario: &'f Scenario,
}

impl Furnished<'_> {
    pub fn namespace_metadata(scenario: &Scenario) -> Value {
        // Nothing can foretell an unannounced sidecar to a create, and a create is where a hard spread is chosen.
        let is_announced = |twist: &Twist| matches!(twist, Twist::Sidecar { announced, .. } if *announced || scenario.highly_available);
        let injection = scenario.twists.iter().any(is_announced).then_some("enabled");
        let selector = scenario.has(Twist::NamespaceSelector).then_some("rack=r0");
        json!({"labels": {"sidecar-injection": injection}, "annotations": {"scheduler.alpha.kubernetes.io/node-selector": selector}})
    }

    fn has_runtime_class(&self) -> bool {
        self.scenario.overhead() > 0 || self.scenario.has(Twist::RuntimeToleration)
    }

    /// Patches of [`crate::objects::node`].
    pub fn nodes(&self) -> Vec<Value> {
        let (scenario, name) = (self.scenario, &self.sandbox.name);
        let device = scenario.before.device.filter(|_| scenario.has(Twist::DeviceTaint) && !scenario.has(Twist::Dra));
        let keys = device.into_iter().chain(scenario.has(Twist::RuntimeToleration).then_some("sandboxed"));
        let taints: Vec<Value> = keys.map(|key| json!({"key": key, "effect": "NoSchedule"})).collect();
        let finish = |mut node: Value| {
            let own = node["spec"]["taints"].as_array().into_iter().flatten();
            node["spec"]["taints"] = own.chain(&taints).cloned().collect();
            match scenario.autoscaler() {
                Some(kind) => Pool::member(kind, name, node),
                None => node,
            }
        };
        scenario.nodes.iter().map(|node| finish(node.patch(name))).collect()
    }

    /// All that is there before the workload.
    pub fn prepare(&self) -> Result<()> {
        let Self { sandbox, scenario } = *self;
        let api = &sandbox.plane.api;
        for tenant in &scenario.tenants {
            api.create(&merged(tenant.pod(&sandbox.node_name(tenant.node)), self.mark()))?;
        }
        if scenario.has(Twist::LimitRange) {
            let item = json!({"type": "Container", "default": {"cpu": format!("{}m", scenario.before.millicpus)}});
            sandbox.create(&object("v1", "LimitRange", "usual", json!({"spec": {"limits": [item]}})))?;
        }
        if self.has_runtime_class() {
            let overhead = json!({"podFixed": {"cpu": format!("{}m", scenario.overhead())}});
            let scheduling = json!({"tolerations": [{"key": "sandboxed", "operator": "Exists"}]});
            let rest = json!({"handler": "kata", "overhead": (scenario.overhead() > 0).then_some(overhead), "scheduling": scheduling});
            api.create(&object("node.k8s.io/v1", "RuntimeClass", &sandbox.name, rest))?;
        }
        if scenario.has(Twist::Dra) {
            sandbox.create(&claim_template())?;
            // The nodes that an autoscaler may add publish theirs ahead, which no pod can use until they exist.
            for index in 0..scenario.nodes.len() + scenario.autoscaler().map_or(0, |it| it.spare) {
                let devices = scenario.nodes.get(index).unwrap_or(&scenario.nodes[0]).devices;
                api.create(&merged(slice(&sandbox.node_name(index), devices), self.mark()))?;
            }
        }
        if let Some((entry, limit)) = scenario.quota {
            let scope = json!({"matchExpressions": [{"scopeName": "CrossNamespacePodAffinity", "operator": "Exists"}]});
            let spec =
                json!({"hard": {entry: limit}, "scopeSelector": scenario.has(Twist::ScopedQuota).then_some(scope)});
            sandbox.create(&object("v1", "ResourceQuota", "team", json!({"spec": spec})))?;
            self.wait_for("resourcequotas/team", "/status/used")?;
        }
        if let Some(volume) = scenario.volume {
            self.add_volume(volume)?;
            self.wait_for("persistentvolumeclaims/data", "/status/capacity")?;
        }
        if scenario.volume == Some(Volume::Held) {
            let spec = json!({
                "nodeName": sandbox.node_name(0),
                "containers": [{"name": "worker", "image": "worker"}],
                "volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}],
            });
            sandbox.create(&object("v1", "Pod", "worker", json!({"spec": spec})))?;
            let path = format!("/api/v1/namespaces/{}/pods/worker/status", sandbox.name);
            api.patch(&path, &json!({"status": {"phase": "Running"}}))?;
        }
        sandbox.add_nodes(0, &self.nodes())
    }

    fn mark(&self) -> Value {
        json!({"metadata": {"labels": {"sandbox": self.sandbox.name}}})
    }

    fn wait_for(&self, path: &str, field: &str) -> Result<()> {
        let path = format!("/api/v1/namespaces/{}/{path}", self.sandbox.name);
        let is_there = || self.sandbox.plane.api.get(&path).is_ok_and(|it| it.pointer(field).is_some());
        ensure!(eventually(PATIENCE * 30, is_there), "{path} has no {field}");
        Ok(())
    }

    fn add_volume(&self, volume: Volume) -> Result<()> {
        let sandbox = self.sandbox;
        let (mode, near) = match volume {
            Volume::Shared => ("ReadWriteMany", None),
            Volume::OnePod => ("ReadWriteOncePod", None),
            Volume::Local => ("ReadWriteOnce", Some((HOSTNAME, sandbox.node_name(0)))),
            Volume::Held => ("ReadWriteOnce", None),
            Volume::Zonal => ("ReadWriteMany", Some((ZONE, format!("{}-z0", sandbox.name)))),
        };
        let terms = |(key, value)| json!([{"matchExpressions": [{"key": key, "operator": "In", "values": [value]}]}]);
        let spec = json!({
            "accessModes": [mode],
            "capacity": {"storage": "1Gi"},
            "csi": {"driver": "test.example.com", "volumeHandle": sandbox.name},
            "claimRef": {"namespace": sandbox.name, "name": "data"},
            "nodeAffinity": near.map(|near| json!({"required": {"nodeSelectorTerms": terms(near)}})),
        });
        sandbox.plane.api.create(&object("v1", "PersistentVolume", &sandbox.name, json!({"spec": spec})))?;
        let spec =
            json!({"accessModes": [mode], "volumeName": sandbox.name, "resources": {"requests": {"storage": "1Gi"}}});
        sandbox.create(&object("v1", "PersistentVolumeClaim", "data", json!({"spec": spec}))).map(drop)
    }

    pub fn manifest(&self, revision: &Revision, image: &str, strategy: &Value) -> Value {
        let Self { sandbox, scenario } = *self;
        let (mut pod, mut container) = revision.pod(image, scenario.volume.is_some());
        let mut omit =
            |resource: &str| json_patch::merge(&mut container, &json!({"resources": {"limits": {resource: null}}}));
        if scenario.has(Twist::LimitRange) && !revision.sidecar && revision.millicpus == scenario.before.millicpus {
            omit("cpu");
        }
        if scenario.has(Twist::Dra) && revision.device == Some(GPU) {
            omit(GPU);
            pod["resourceClaims"] = claims();
        }
        if scenario.has(Twist::ScopedQuota) {
            let term = json!({"topologyKey": ZONE, "namespaces": ["other"], "labelSelector": {}});
            pod["affinity"]["podAffinity"] =
                json!({"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 1, "podAffinityTerm": term}]});
        }
        let outranks = (scenario.filler() == Some(Filler::LowerWork)).then_some("high");
        let classes = json!({
            "runtimeClassName": self.has_runtime_class().then_some(&sandbox.name),
            "priorityClassName": outranks.or(scenario.has(Twist::Expendable).then_some("expendable")),
        });
        let labels = json!({
            "rollout-guard/highly-available": scenario.highly_available.then_some("true"),
            queue::LABEL: scenario.has(Twist::Queue).then_some("team"),
        });
        let mut rest = json!({"metadata": {"labels": labels}, "spec": {"strategy": strategy}});
        if scenario.allows_downtime {
            rest["metadata"]["annotations"][ALLOW_DOWNTIME] = "true".into();
        }
        if scenario.volume == Some(Volume::Held) {
            rest["spec"]["template"]["metadata"]["annotations"][VOLUME_NODE] = sandbox.node_name(0).into();
        }
        merged(sandbox.deployment(revision.replicas, merged(pod, classes), container), rest)
    }

    /// What happens between the start and the update. `placement` has each old pod's node.
    pub fn complicate(&self, placement: &[usize]) -> Result<()> {
        let Self { sandbox, scenario } = *self;
        let api = &sandbox.plane.api;
        let free = |node: usize| {
            let own = placement.iter().filter(|it| **it == node).count() as i64 * scenario.millicpus(&scenario.before);
            (scenario.nodes[node].cpus - scenario.tenant(node).map_or(0, |it| it.cpus)) * 1000 - own
        };
        let cpu = |millicpus: i64| json!({"requests": {"cpu": format!("{millicpus}m")}});
        let pod = |name: &str, millicpus: i64, spec: Value| {
            let container = json!({"name": "other", "image": "other", "resources": cpu(millicpus)});
            let spec = merged(json!({"containers": [container], "terminationGracePeriodSeconds": 0}), spec);
            merged(object("v1", "Pod", name, json!({"metadata": {"namespace": "default"}, "spec": spec})), self.mark())
        };
        let mut most_free = (0..scenario.nodes.len()).map(free).max().unwrap_or(0);
        if let Some(filler) = scenario.filler() {
            for node in (0..scenario.nodes.len()).filter(|node| free(*node) > 0) {
                let name = format!("{}-filler", sandbox.node_name(node));
                let class = (filler == Filler::Placeholders).then_some("placeholder");
                let spec = json!({"nodeName": sandbox.node_name(node), "priorityClassName": class});
                api.create(&pod(&name, if filler == Filler::Shrinking { 1 } else { free(node) }, spec))?;
                let status =
                    json!({"phase": "Running", "containerStatuses": [{"name": "other", "resources": cpu(free(node))}]});
                api.patch(&format!("/api/v1/namespaces/default/pods/{name}/status"), &json!({"status": status}))?;
            }
            most_free *= i64::from(filler == Filler::Placeholders);
        }
        if scenario.has(Twist::Rival) {
            let spec = json!({"nodeSelector": {"pool": sandbox.name}, "tolerations": [{"operator": "Exists"}]});
            let spec = merged(spec, json!({"priorityClassName": "rival"}));
            api.create(&pod(&Rival::name(sandbox), most_free + scenario.millicpus(&scenario.before), spec))?;
        }
        if scenario.has(Twist::PassingTaint) {
            sandbox.taint(scenario.nodes.len() - 1, "karpenter.sh/unregistered", true)?;
        }
        match scenario.cordon {
            Some(node) => sandbox.cordon(node, true),
            None => sandbox.settle_nodes(),
        }
    }

    /// The other workloads' pods, placeholders aside.
    pub fn real_work(&self) -> Result<usize> {
        let pods = self.sandbox.plane.api.list(&self.marked("/api/v1/namespaces/default/pods"))?;
        Ok(pods
            .iter()
            .filter(|it| it["spec"]["priority"] == 0 && it["metadata"]["deletionTimestamp"].is_null())
            .count())
    }

    fn marked(&self, collection: &str) -> String {
        format!("{collection}?labelSelector=sandbox%3D{}", self.sandbox.name)
    }
}

impl Drop for Furnished<'_> {
    fn drop(&mut self) {
        let delete = |path: String| drop(self.sandbox.plane.api.send("DELETE", &path, None));
        delete(self.marked("/api/v1/namespaces/default/pods") + "&gracePeriodSeconds=0");
        if self.scenario.has(Twist::Dra) {
            delete(self.marked(&format!("/apis/{DRA}/resourceslices")));
        }
    }
}
