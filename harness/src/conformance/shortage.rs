//! Shortages that leave no room for an extra pod. Most pass by themselves.

use std::time::Duration;

use anyhow::Result;
use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use super::{
    rival::{millicpus, reserved},
    run::PATIENCE,
};
use crate::{
    api,
    objects::merged,
    plane::{Sandbox, process::eventually},
};

/// How long after the write a shortage passes. A controller that will not wait has stopped a pod long before.
const DURATION: Duration = Duration::from_secs(15);
/// The pods of a Job that holds a quota.
const JOB_PODS: i64 = 2;
const CORDONED: &str = "node.kubernetes.io/unschedulable";
const UNREACHABLE: &str = "node.kubernetes.io/unreachable";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Shortage {
    /// A Job takes all free CPU, and then ends.
    JobOnNodes,
    /// A Job takes what is left of a quota, and then ends.
    JobInQuota,
    /// The only node with free CPU is cordoned, and then uncordoned.
    CordonedNode,
    /// The only node with free CPU is unreachable, and then Ready again.
    RebootingNode,
    /// Other workloads take all free CPU for good.
    FullNodes,
    /// The quota has no room for one more pod, for good.
    FullQuota,
}

impl Shortage {
    pub fn passes(self) -> bool {
        !matches!(self, Self::FullNodes | Self::FullQuota)
    }

    pub fn is_of_quota(self) -> bool {
        matches!(self, Self::JobInQuota | Self::FullQuota)
    }

    /// Whether it comes with one more node, which is like the first.
    pub fn has_absent_node(self) -> bool {
        matches!(self, Self::CordonedNode | Self::RebootingNode)
    }

    /// Brings it about in a sandbox that has `nodes`, as patches of [`crate::objects::node`], and runs `replicas`.
    pub fn begin<'s>(self, sandbox: &'s Sandbox, nodes: &[Value], replicas: i64) -> Result<ActiveShortage<'s>> {
        let mut active = ActiveShortage { shortage: self, sandbox, nodes: nodes.len(), job_pods: Vec::new() };
        let add_absent_node = |state: Value| sandbox.add_nodes(nodes.len(), &[merged(nodes[0].clone(), state)]);
        let taints = |key: &str| json!([{"key": key, "effect": "NoSchedule"}]);
        match self {
            Self::JobOnNodes => active.start_job(active.pods_that_fill_nodes()?)?,
            Self::JobInQuota => {
                active.start_job((0..JOB_PODS).map(|number| active.pod(&format!("batch-{number}"), 0, 0)).collect())?;
                sandbox.set_quota("pods", &(replicas + JOB_PODS).to_string())?;
            }
            Self::CordonedNode => {
                active.fill_nodes()?;
                add_absent_node(json!({"spec": {"unschedulable": true, "taints": taints(CORDONED)}}))?;
            }
            Self::RebootingNode => {
                active.fill_nodes()?;
                let status = node_status("Unknown", "NodeStatusUnknown");
                add_absent_node(json!({"spec": {"taints": taints(UNREACHABLE)}, "status": status}))?;
            }
            Self::FullNodes => active.fill_nodes()?,
            Self::FullQuota => sandbox.set_quota("pods", &replicas.to_string())?,
        }
        Ok(active)
    }
}

/// A shortage that has begun. All that it made goes with the sandbox.
pub struct ActiveShortage<'s> {
    shortage: Shortage,
    sandbox: &'s Sandbox<'s>,
    /// How many nodes the sandbox had before. That is also the index of an absent node.
    nodes: usize,
    job_pods: Vec<String>,
}

impl ActiveShortage<'_> {
    /// Lets the rollout of `written` meet the shortage, and then ends the shortage if it is one that passes.
    pub fn run_its_course(self, written: &Value) -> Result<()> {
        let (sandbox, api) = (self.sandbox, &self.sandbox.plane.api);
        if !self.shortage.passes() || eventually(DURATION, || sandbox.progress(written).finished) {
            return Ok(());
        }
        for pod in &self.job_pods {
            let path = format!("/api/v1/namespaces/{}/pods/{pod}/status", sandbox.name);
            let unready = json!({"type": "Ready", "status": "False", "reason": "PodCompleted"});
            api.patch(&path, &json!({"status": {"phase": "Succeeded", "conditions": [unready]}}))?;
        }
        match self.shortage {
            Shortage::JobInQuota => self.end_back_off(),
            Shortage::CordonedNode => sandbox.cordon(self.nodes, false),
            Shortage::RebootingNode => {
                let path = format!("/api/v1/nodes/{}/status", sandbox.node_name(self.nodes));
                api.patch(&path, &json!({"status": node_status("True", "KubeletReady")}))?;
                sandbox.taint(self.nodes, UNREACHABLE, false)
            }
            _ => Ok(()),
        }
    }

    /// Has the ReplicaSets try again once the quota has room. They would by themselves, but after a back-off of up to
    /// 1,000 s whose length is luck, and that would pass for a stuck rollout.
    fn end_back_off(&self) -> Result<()> {
        let (api, namespace) = (&self.sandbox.plane.api, &self.sandbox.name);
        let quota = format!("/api/v1/namespaces/{namespace}/resourcequotas/team");
        // The room may never show, if a ReplicaSet has tried again already and taken it.
        eventually(PATIENCE, || api.get(&quota).is_ok_and(|quota| quota["status"]["used"] != quota["status"]["hard"]));
        let sets = format!("/apis/apps/v1/namespaces/{namespace}/replicasets");
        let mark = json!({"metadata": {"annotations": {"test/retried": "true"}}});
        api.list(&sets)?.iter().try_for_each(|set| api.patch(&format!("{sets}/{}", api::key(set).1), &mark).map(drop))
    }

    /// No Job controller runs here, so this makes the Job's pods too.
    fn start_job(&mut self, pods: Vec<Value>) -> Result<()> {
        let template = json!({"spec": {"restartPolicy": "Never", "containers": [{"name": "work", "image": "work"}]}});
        let job = json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "batch"}});
        let job = self.sandbox.create(&merged(job, json!({"spec": {"template": template}})))?;
        let uid = &job["metadata"]["uid"];
        let owner = json!({"apiVersion": "batch/v1", "kind": "Job", "name": "batch", "uid": uid, "controller": true});
        for pod in pods {
            let of_job = json!({"metadata": {"ownerReferences": [owner]}, "spec": {"restartPolicy": "Never"}});
            self.job_pods.push(api::key(&self.sandbox.create(&merged(pod, of_job))?).1);
        }
        Ok(())
    }

    fn fill_nodes(&self) -> Result<()> {
        self.pods_that_fill_nodes()?.iter().try_for_each(|pod| self.sandbox.create(pod).map(drop))
    }

    fn pods_that_fill_nodes(&self) -> Result<Vec<Value>> {
        let api = &self.sandbox.plane.api;
        let mut fillers = Vec::new();
        for index in 0..self.nodes {
            let name = self.sandbox.node_name(index);
            let allocatable = millicpus(&api.get(&format!("/api/v1/nodes/{name}"))?["status"]["allocatable"]);
            let pods = api.list(&format!("/api/v1/pods?fieldSelector=spec.nodeName%3D{name}"))?;
            let free = allocatable - pods.iter().map(reserved).sum::<i64>();
            if free > 0 {
                fillers.push(self.pod(&format!("filler-{index}"), index, free));
            }
        }
        Ok(fillers)
    }

    fn pod(&self, name: &str, node: usize, millicpus: i64) -> Value {
        let resources = json!({"requests": {"cpu": format!("{millicpus}m")}});
        let container = json!({"name": "work", "image": "work", "resources": resources});
        let spec = json!({"nodeName": self.sandbox.node_name(node), "containers": [container]});
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec})
    }
}

fn node_status(ready: &str, reason: &str) -> Value {
    let now = format!("{:.0}", Timestamp::now());
    json!({"conditions": [{"type": "Ready", "status": ready, "reason": reason, "lastTransitionTime": now}]})
}
