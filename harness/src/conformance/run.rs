//! One scenario, once, in a sandbox of its own.

use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::scenario::{Revision, Scenario, Volume};
use crate::{
    api::Refused,
    objects::{HOSTNAME, merged, rolling},
    plane::{Plane, Sandbox, process::eventually},
};

/// A rollout is stuck when no pod has changed for this long. A step takes about a second.
pub const PATIENCE: Duration = Duration::from_secs(15);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Variant {
    NoPolicy,
    DefaultLookups,
    AllLookups,
    // The references: no policy, and this strategy in place of the author's.
    Default,
    Surge,
    StopFirst,
}

impl Variant {
    pub const COMPARED: [Self; 3] = [Self::NoPolicy, Self::DefaultLookups, Self::AllLookups];
    pub const REFERENCES: [Self; 3] = [Self::StopFirst, Self::Surge, Self::Default];
}

#[derive(Clone, Debug)]
pub enum Outcome {
    Rejected,
    /// The first pods never all became Ready.
    NotStarted,
    Ran {
        finished: bool,
        lost_pods: bool,
        /// What was admitted, and where the old pods ran.
        account: String,
    },
}

impl Outcome {
    pub fn started(&self) -> bool {
        matches!(self, Self::Ran { .. })
    }

    pub fn finished(&self) -> bool {
        matches!(self, Self::Ran { finished: true, .. })
    }

    pub fn lost_pods(&self) -> bool {
        matches!(self, Self::Ran { lost_pods: true, .. })
    }
}

pub fn run(plane: &Plane, scenario: &Scenario, variant: Variant) -> Result<Outcome> {
    let (policies, strategy): (&[&str], Value) = match variant {
        Variant::NoPolicy => (&[], scenario.strategy.clone()),
        Variant::DefaultLookups => (&["default-lookups"], scenario.strategy.clone()),
        Variant::AllLookups => (&["all-lookups"], scenario.strategy.clone()),
        Variant::Default => (&[], Value::Null),
        Variant::Surge => (&[], rolling("25%", 0)),
        Variant::StopFirst => (&[], rolling(0, 1)),
    };
    let sandbox = Sandbox::new(plane, policies)?;
    let tenants: Vec<Value> = scenario.tenants.iter().map(|it| it.pod(&sandbox.node_name(it.node))).collect();
    tenants.iter().try_for_each(|pod| plane.api.create(pod).map(drop))?;
    let outcome = prepare(&sandbox, scenario).and_then(|()| roll(&sandbox, scenario, &strategy));
    for pod in &tenants {
        let name = pod["metadata"]["name"].as_str().unwrap_or_default();
        plane.api.send("DELETE", &format!("/api/v1/namespaces/default/pods/{name}?gracePeriodSeconds=0"), None)?;
    }
    let is_rejection = |refused: &Refused| refused.message.contains("denied the request: rollout-guard: ");
    outcome.or_else(
        |error| if error.downcast_ref().is_some_and(is_rejection) { Ok(Outcome::Rejected) } else { Err(error) },
    )
}

fn prepare(sandbox: &Sandbox, scenario: &Scenario) -> Result<()> {
    let is_ready = |path: &str, field: &str| {
        let path = format!("/api/v1/namespaces/{}/{path}", sandbox.name);
        ensure!(
            eventually(PATIENCE * 8, || sandbox.plane.api.get(&path).is_ok_and(|it| it.pointer(field).is_some())),
            "{path} has no {field}"
        );
        Ok(())
    };
    if let Some((entry, limit)) = scenario.quota {
        sandbox.create(&json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "team"}, "spec": {"hard": {entry: limit}}}))?;
        is_ready("resourcequotas/team", "/status/used")?;
    }
    if let Some(volume) = scenario.volume {
        add_volume(sandbox, volume)?;
        is_ready("persistentvolumeclaims/data", "/status/capacity")?;
    }
    sandbox.add_nodes(0, &scenario.nodes.iter().map(|node| node.patch(&sandbox.name)).collect::<Vec<_>>())
}

fn add_volume(sandbox: &Sandbox, volume: Volume) -> Result<()> {
    let mode = match volume {
        Volume::Shared => "ReadWriteMany",
        Volume::OnePod => "ReadWriteOncePod",
        Volume::Local => "ReadWriteOnce",
    };
    let node = (volume == Volume::Local).then(|| sandbox.node_name(0));
    let near = |node| json!({"required": {"nodeSelectorTerms": [{"matchExpressions": [{"key": HOSTNAME, "operator": "In", "values": [node]}]}]}});
    let spec = json!({
        "accessModes": [mode],
        "capacity": {"storage": "1Gi"},
        "csi": {"driver": "test.example.com", "volumeHandle": sandbox.name},
        "claimRef": {"namespace": sandbox.name, "name": "data"},
        "nodeAffinity": node.as_ref().map(near),
    });
    sandbox.plane.api.create(
        &json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": sandbox.name}, "spec": spec}),
    )?;
    let metadata =
        merged(json!({"name": "data"}), json!({"annotations": {"volume.kubernetes.io/selected-node": node}}));
    let spec =
        json!({"accessModes": [mode], "volumeName": sandbox.name, "resources": {"requests": {"storage": "1Gi"}}});
    sandbox
        .create(&json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata, "spec": spec}))
        .map(drop)
}

fn roll(sandbox: &Sandbox, scenario: &Scenario, strategy: &Value) -> Result<Outcome> {
    let manifest = |revision: &Revision, image: &str| {
        let (pod, container) = revision.pod(image, scenario.volume.is_some());
        merged(sandbox.deployment(revision.replicas, pod, container), json!({"spec": {"strategy": strategy}}))
    };
    let created = sandbox.create(&manifest(&scenario.before, "app:1"))?;
    if !sandbox.wait(&created, PATIENCE).finished {
        return Ok(Outcome::NotStarted);
    }
    scenario.cordon.map(|node| sandbox.cordon(node, true)).transpose()?;
    let nodes = sandbox.plane.kubelets.with(&sandbox.name, |activity| {
        let mut nodes: Vec<char> = activity.pods.values().filter_map(|pod| pod.node.as_ref()?.chars().last()).collect();
        nodes.sort_unstable();
        String::from_iter(nodes)
    });
    sandbox.start_watching();
    let updated = sandbox.plane.api.send("PUT", &sandbox.path(), Some(&manifest(&scenario.after, "app:2")))?;
    let rollout = sandbox.wait(&updated, PATIENCE);
    let spread = &updated["spec"]["template"]["spec"]["topologySpreadConstraints"][0]["whenUnsatisfiable"];
    Ok(Outcome::Ran {
        finished: rollout.finished,
        lost_pods: (rollout.fewest_ready as i64) < scenario.before.replicas.min(scenario.after.replicas),
        account: format!(
            "old pods on nodes {nodes}, {}, spread {spread}, fewest Ready {}",
            updated["spec"]["strategy"], rollout.fewest_ready
        ),
    })
}
