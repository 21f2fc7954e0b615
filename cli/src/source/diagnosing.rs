//! A [`Source`] answers a diagnosis's questions about the cluster, and reads only what is asked for.

use anyhow::Result;
use k8s_openapi::api::core::v1::Pod;
use rollout_guard_core::{Kind, SERVICE, WEBHOOK_CONFIGURATIONS};
use rollout_guard_diagnosis::{Cluster, Inventory, NodeState, PodEvent};

use super::{live::Filter, rollouts::Source};

impl Cluster for Source {
    fn events(&self, pod: &Pod) -> Result<Vec<PodEvent>> {
        Ok(self.events_about(pod)?.iter().map(PodEvent::from).collect())
    }

    fn inventory(&self) -> Result<Inventory<'_>> {
        let surroundings = self.surroundings()?;
        Ok(Inventory { store: &surroundings.store, lacks: &surroundings.lacks })
    }

    fn node(&self, name: &str) -> Result<Option<NodeState>> {
        self.node_state(name)
    }

    fn services(&self, namespace: &str) -> Result<Vec<String>> {
        as_json(self, &[SERVICE], namespace)
    }

    fn webhook_configurations(&self) -> Result<Vec<String>> {
        as_json(self, &WEBHOOK_CONFIGURATIONS, "")
    }
}

fn as_json(source: &Source, kinds: &[Kind], namespace: &str) -> Result<Vec<String>> {
    let mut objects = Vec::new();
    for kind in kinds {
        source.each(kind, namespace, Filter::default(), &mut |object| objects.push(object.to_string()))?;
    }
    Ok(objects)
}
