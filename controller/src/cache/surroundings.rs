//! The cache as a diagnosis sees it.

use anyhow::Result;
use k8s_openapi::api::core::v1::Pod;
use rollout_guard_core::{SERVICE, WEBHOOK_CONFIGURATIONS};
use rollout_guard_diagnosis::{Cluster, Inventory, NodeState, PodEvent, objects::ObjectExt};

use super::Cache;
use crate::key::Key;

impl Cluster for Cache {
    fn events(&self, pod: &Pod) -> Result<Vec<PodEvent>> {
        Ok(self.events.about(&Key::new(pod.namespace_name(), pod.name())))
    }

    fn inventory(&self) -> Result<Inventory<'_>> {
        Ok(Inventory { store: &self.cluster, lacks: &[] })
    }

    fn node(&self, name: &str) -> Result<Option<NodeState>> {
        Ok(self.nodes.get(name).cloned())
    }

    fn services(&self, namespace: &str) -> Result<Vec<String>> {
        Ok(self.cluster.objects(SERVICE, Some(namespace)).into_iter().map(String::from).collect())
    }

    fn webhook_configurations(&self) -> Result<Vec<String>> {
        let configurations = WEBHOOK_CONFIGURATIONS.into_iter().flat_map(|kind| self.cluster.objects(kind, None));
        Ok(configurations.map(String::from).collect())
    }
}

impl Cache {
    /// Whether the node has just been added, and is not Ready yet.
    pub fn is_joining(&self, node: &str, now: i64) -> bool {
        self.nodes.get(node).is_some_and(|node| node.is_joining(now))
    }
}
