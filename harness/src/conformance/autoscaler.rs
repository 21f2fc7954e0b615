//! A stand-in for Karpenter and cluster-autoscaler. It writes their objects, and adds a node for a pod that has none.

use std::{
    collections::BTreeMap,
    sync::Mutex,
    thread,
    time::{Duration, Instant},
};

use anyhow::Result;
use serde_json::{Value, json};

use super::twist::Autoscaler;
use crate::{
    crd::definition,
    objects::merged,
    plane::{Plane, Sandbox},
};

const STATUS: &str = "cluster-autoscaler-status";
const POOLS: &str = "/apis/karpenter.sh/v1/nodepools";
/// How long a pod waits before a node comes, and how long the policy's watches get to see a change.
const REACTION: Duration = Duration::from_secs(2);

pub fn install_node_pools(plane: &Plane) -> Result<()> {
    plane.api.create(&definition("karpenter.sh", "v1", "NodePool", "nodepools", "Cluster")).map(drop)
}

/// One cluster-autoscaler, which has one status for all its node groups.
pub struct Groups {
    namespace: &'static str,
    groups: Mutex<BTreeMap<String, String>>,
}

impl Groups {
    pub fn install(plane: &Plane, namespace: &'static str) -> Result<Self> {
        let metadata = json!({"name": STATUS, "namespace": namespace});
        let data = json!({"status": "clusterWide: {}"});
        plane.api.create(&json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}))?;
        Ok(Self { namespace, groups: Mutex::default() })
    }

    fn set(&self, plane: &Plane, name: &str, group: Option<String>) -> Result<()> {
        let mut groups = self.groups.lock().unwrap();
        groups.remove(name);
        groups.extend(group.map(|text| (name.to_owned(), text)));
        let list: String = groups.values().map(String::as_str).collect();
        let status = format!("clusterWide:\n  health:\n    status: Healthy\nnodeGroups:\n{list}");
        let path = format!("/api/v1/namespaces/{}/configmaps/{STATUS}", self.namespace);
        plane.api.patch(&path, &json!({"data": {"status": status}})).map(drop)
    }
}

/// One sandbox's nodes, which are all alike.
pub struct Pool<'p> {
    sandbox: &'p Sandbox<'p>,
    groups: &'p Groups,
    kind: Autoscaler,
    /// A patch of [`crate::objects::node`].
    shape: Value,
    first: usize,
    size: usize,
    waiting_since: Option<Instant>,
}

impl<'p> Pool<'p> {
    /// What marks a node as the pool's.
    pub fn member(kind: Autoscaler, name: &str, shape: Value) -> Value {
        let label = if kind.is_karpenter { "karpenter.sh/nodepool" } else { "eks.amazonaws.com/nodegroup" };
        let capacity = shape["status"]["allocatable"].clone();
        merged(shape, json!({"metadata": {"labels": {label: name}}, "status": {"capacity": capacity}}))
    }

    pub fn start(sandbox: &'p Sandbox, groups: &'p Groups, kind: Autoscaler, nodes: &[Value]) -> Result<Self> {
        let size = nodes.len();
        let pool = Self { sandbox, groups, kind, shape: nodes[0].clone(), first: size, size, waiting_since: None };
        if kind.is_karpenter {
            let metadata =
                json!({"labels": merged(pool.shape["metadata"]["labels"].clone(), json!({"pool": sandbox.name}))});
            let template = json!({"metadata": metadata, "spec": {"taints": pool.shape["spec"]["taints"]}});
            let spec = json!({"limits": pool.cpus(size + kind.spare), "template": template});
            let metadata = json!({"name": sandbox.name});
            let object =
                json!({"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": metadata, "spec": spec});
            sandbox.plane.api.create(&object)?;
        }
        pool.publish()?;
        thread::sleep(REACTION);
        Ok(pool)
    }

    fn cpus(&self, nodes: usize) -> Value {
        let each = self.shape["status"]["capacity"]["cpu"].as_str().and_then(|cpus| cpus.parse::<usize>().ok());
        json!({"cpu": (each.unwrap_or(0) * nodes).to_string()})
    }

    fn publish(&self) -> Result<()> {
        let Sandbox { plane, name } = self.sandbox;
        if self.kind.is_karpenter {
            let status = json!({"status": {"resources": self.cpus(self.size)}});
            return plane.api.patch(&format!("{POOLS}/{name}"), &status).map(drop);
        }
        let (most, scale_up) =
            (self.first + self.kind.spare, if self.kind.backing_off { "Backoff" } else { "NoActivity" });
        let group = format!(
            "- name: eks-{name}-00000000-0000-0000-0000-000000000000\n  health:\n    status: Healthy\n    \
             cloudProviderTarget: {}\n    minSize: 0\n    maxSize: {most}\n  scaleUp:\n    status: {scale_up}\n",
            self.size
        );
        self.groups.set(plane, name, Some(group))
    }

    /// Adds a node once a pod of the workload has waited for one, unless the last new node was of no use to it.
    /// Karpenter, with its default flags, ignores a pod that claims a DRA device.
    pub fn react(&mut self, claims_a_device: bool) -> Result<()> {
        if claims_a_device && self.kind.is_karpenter {
            return Ok(());
        }
        let last = Some(self.sandbox.node_name(self.size - 1));
        let wants_node = self.sandbox.plane.kubelets.with(&self.sandbox.name, |activity| {
            let is_used = self.size == self.first || activity.pods.values().any(|pod| pod.node == last);
            is_used && activity.pods.values().any(|pod| pod.node.is_none())
        });
        self.waiting_since = wants_node.then(|| self.waiting_since.unwrap_or_else(Instant::now));
        let can_grow = self.kind.can_grow() && self.size < self.first + self.kind.spare;
        if can_grow && self.waiting_since.is_some_and(|since| since.elapsed() > REACTION) {
            self.sandbox.add_nodes(self.size, std::slice::from_ref(&self.shape))?;
            self.size += 1;
            self.publish()?;
        }
        Ok(())
    }
}

impl Drop for Pool<'_> {
    /// A group whose nodes have gone matches none, which would leave the room unknown in every other sandbox.
    fn drop(&mut self) {
        let Sandbox { plane, name } = self.sandbox;
        let _ = match self.kind.is_karpenter {
            true => plane.api.send("DELETE", &format!("{POOLS}/{name}"), None).map(drop),
            false => self.groups.set(plane, name, None).map(|()| thread::sleep(REACTION)),
        };
    }
}
