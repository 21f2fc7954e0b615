//! A large cluster, made up on demand.

use anyhow::Result;
use harness::{objects::merged, project};
use serde_json::{Value, json};

use crate::fixtures;

/// Of every workload. The one that is updated has a pod on each of the first nodes.
pub const REPLICAS: usize = 4;
const PODS_PER_NODE: usize = 30;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Room {
    Ample,
    /// No node has room for one more pod of the workload.
    Full,
    /// The same, in a Karpenter pool that has no limit.
    CanGrow,
}

#[derive(Clone, Copy)]
pub struct Cluster {
    pub nodes: usize,
    pub room: Room,
}

/// Turns an object into the text that is sent of it.
pub type Render<'r> = &'r dyn Fn(Value) -> String;

impl Cluster {
    /// The Deployment that runs here, with `pod` merged into its pod's spec.
    pub fn running(pod: Value) -> Value {
        let mut object = fixtures::deployment(REPLICAS as i64, pod);
        object["spec"]["template"]["spec"]["containers"][0]["resources"]["requests"]["cpu"] = "500m".into();
        let counts = ["replicas", "updatedReplicas", "readyReplicas", "availableReplicas"].map(|it| (it, REPLICAS));
        merged(object, json!({"metadata": {"namespace": "default"}, "status": counts.into_iter().collect::<Value>()}))
    }

    pub fn serves(&self, kind: &str) -> bool {
        kind != "NodePool" || self.room == Room::CanGrow
    }

    pub fn list(&self, kind: &str, render: Render) -> String {
        let items = match kind {
            "Node" => fixtures::nodes(&render(self.node()), self.nodes).collect(),
            "Pod" => self.pods(render),
            "NodePool" => vec![render(object("karpenter.sh/v1", kind, "general"))],
            _ => Vec::new(),
        };
        let items = items.join(",");
        format!(r#"{{"apiVersion":"v1","kind":"{kind}List","metadata":{{"resourceVersion":"1"}},"items":[{items}]}}"#)
    }

    /// The workload's namespace, or the shipped role.
    pub fn get(kind: &str) -> Result<Value> {
        match kind {
            "ClusterRole" => project::object(&project::path("deploy/base/rbac.yaml")),
            _ => Ok(object("v1", kind, "default")),
        }
    }

    fn node(&self) -> Value {
        let pool = (self.room == Room::CanGrow).then_some("general");
        merged(fixtures::node(), json!({"metadata": {"labels": {"karpenter.sh/nodepool": pool}}}))
    }

    fn pods(&self, render: Render) -> Vec<String> {
        let mut other = fixtures::pod();
        for container in other["spec"]["containers"].as_array_mut().into_iter().flatten() {
            container["resources"]["requests"]["cpu"] = if self.room == Room::Ample { "100m" } else { "260m" }.into();
        }
        other["spec"]["containers"][0]["name"] = "app-@WORKLOAD@".into();
        let mut own = merged(fixtures::pod(), Self::running(json!({}))["spec"]["template"].take());
        own["metadata"]["namespace"] = "default".into();
        own["metadata"]["ownerReferences"][0]["name"] = "app-5d4f8c7b9".into();
        let (other, count) = (render(other), self.nodes * PODS_PER_NODE);
        let of_workload =
            |(at, pod): (usize, String)| pod.replace("@WORKLOAD@", &(at % (count / REPLICAS)).to_string());
        let mut pods: Vec<String> = fixtures::pods(&other, count).enumerate().map(of_workload).collect();
        let own = render(own);
        for (pod, own) in pods.iter_mut().zip(fixtures::pods(&own, REPLICAS * PODS_PER_NODE)).step_by(PODS_PER_NODE) {
            *pod = own;
        }
        pods
    }
}

fn object(version: &str, kind: &str, name: &str) -> Value {
    json!({"apiVersion": version, "kind": kind, "metadata": {"name": name}})
}
