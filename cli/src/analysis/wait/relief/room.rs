//! Room that is on its way.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, anyhow};
use k8s_openapi::api::{
    apps::v1::Deployment,
    core::v1::{Node, Pod, PodSpec},
};
use rollout_guard_core::{DEPLOYMENT, Manifest, NODE, NodeRow, POD};
use rollout_guard_diagnosis::{
    NodeState, Readiness, diagnose,
    objects::{DeploymentExt, ObjectExt, PodExt, items, text},
};
use serde_json::json;

use super::search::{Search, is_batch};
use crate::source::live::{Filter, Live};

/// The Events in which cluster-autoscaler and Karpenter promise a node, and those in which they take that back.
const PROMISES: [&str; 2] = ["TriggeredScaleUp", "Nominated"];
const REFUSALS: [&str; 2] = ["NotTriggerScaleUp", "FailedScaleUp"];
/// Words in the keys of the taints that a node has until its agents run.
const START_UP: [&str; 4] = ["not-ready", "uninitialized", "unregistered", "startup"];

/// Whether a node that the pod may select is not all there yet. Its devices come last.
fn is_setting_up(node: &Node, pod: &PodSpec) -> bool {
    let taints = node.spec.as_ref().map_or(&[][..], |spec| items(&spec.taints));
    let lacks = |device: &String| {
        let allocatable = node.status.as_ref().and_then(|status| status.allocatable.as_ref()?.get(device));
        let is_expected = || taints.iter().any(|taint| taint.key == *device);
        device.contains('/') && allocatable.map_or_else(is_expected, |count| count.0 == "0")
    };
    let mut limits = pod.containers.iter().filter_map(|container| container.resources.as_ref()?.limits.as_ref());
    let is_selected = pod.node_selector.iter().flatten().all(|(key, value)| node.label(key) == Some(value));
    is_selected
        && (NodeState::from(node).readiness != Readiness::Ready
            || taints.iter().any(|taint| START_UP.iter().any(|word| taint.key.contains(word)))
            || limits.any(|limits| limits.keys().any(lacks)))
}

/// What `pods` request together of each resource, pod slots among them.
fn requests<'p>(pods: impl Iterator<Item = &'p Pod>) -> Result<BTreeMap<String, i64>> {
    let mut total = BTreeMap::new();
    for pod in pods {
        let json = json!({"spec": {"template": {"spec": pod.spec}}}).to_string();
        let manifest = Manifest::read(&json, "").map_err(|error| anyhow!("pod {}: {error}", pod.name()))?;
        let mut own = manifest.requests();
        own.insert("pods".into(), 1);
        for (resource, amount) in own {
            *total.entry(resource).or_default() += amount;
        }
    }
    Ok(total)
}

impl Search<'_> {
    pub fn new_node(&self) -> Result<Option<String>> {
        let Some(pod) = self.rollout.unschedulable() else { return Ok(None) };
        let events = self.context.source.events_about(pod)?;
        let mut reasons = events.iter().map(|event| text(&event.reason));
        let last_word = reasons.rfind(|reason| PROMISES.contains(reason) || REFUSALS.contains(reason));
        if last_word.is_some_and(|reason| PROMISES.contains(&reason)) {
            return Ok(Some("an autoscaler is adding a node".into()));
        }
        let nodes = Live::if_allowed(self.live.all_typed::<Node>(NODE, None, Filter::default()))?;
        let joining = nodes.into_iter().flatten().rfind(|node| {
            NodeState::from(node).is_young(self.rollout.clock.now)
                && pod.pod_spec().is_some_and(|spec| is_setting_up(node, spec))
        });
        Ok(joining.map(|node| format!("node {} is joining", node.name())))
    }

    /// Jobs and other rollouts give their room back. Under a quota any of them counts. On a node, they count if what
    /// they hold there would let the next pod in.
    pub fn passing_pods(&self) -> Result<Option<String>> {
        let Some(room) = &self.diagnosis.room else { return Ok(None) };
        let short_nodes: BTreeMap<&str, &NodeRow> = room
            .remainder
            .nodes
            .rows
            .iter()
            .filter(|row| row.shortfall.is_some())
            .map(|row| (&*row.name, row))
            .collect();
        let store = &self.context.source.surroundings()?.store;
        let mut near = Vec::new();
        for json in store.objects(POD, room.is_over_quota.then(|| self.rollout.namespace())) {
            let pod: Pod = serde_json::from_str(&json)?;
            let is_near = room.is_over_quota || pod.node().is_some_and(|node| short_nodes.contains_key(node));
            if is_near && !pod.has_ended() && pod.controller().is_some() {
                near.push(pod);
            }
        }
        let moving = self.moving_sets(near.iter().map(Pod::namespace_name).collect())?;
        let mut by_node = BTreeMap::<_, Vec<&Pod>>::new();
        for pod in &near {
            let owner = pod.controller().map(|owner| (pod.namespace_name().to_owned(), owner.name.clone()));
            if is_batch(pod) || owner.is_some_and(|owner| moving.contains(&owner)) {
                by_node.entry(pod.node().unwrap_or_default()).or_default().push(pod);
            }
        }
        for (node, passing) in by_node {
            let freed = requests(passing.iter().copied())?;
            let would_fit = |row: &&NodeRow| row.would_fit_with(|resource| freed.get(resource).copied().unwrap_or(0));
            let is_enough = room.is_over_quota || short_nodes.get(node).is_some_and(would_fit);
            if let Some(owner) = passing[0].controller().filter(|_| is_enough) {
                return Ok(Some(format!(
                    "{} {}/{} may give room back",
                    owner.kind,
                    passing[0].namespace_name(),
                    owner.name
                )));
            }
        }
        Ok(None)
    }

    /// The ReplicaSets, by namespace and name, of the other rollouts in `namespaces` that are progressing.
    fn moving_sets(&self, namespaces: BTreeSet<&str>) -> Result<BTreeSet<(String, String)>> {
        let list = |scope| Live::if_allowed(self.live.all_typed::<Deployment>(DEPLOYMENT, scope, Filter::default()));
        let everywhere = if namespaces.len() > 1 { list(None)? } else { None };
        let mut others = Vec::new();
        match everywhere {
            Some(all) => others = all,
            None => {
                for namespace in &namespaces {
                    others.extend(list(Some(namespace))?.into_iter().flatten());
                }
            }
        }
        others.retain(|other| {
            let is_own = other.namespace_name() == self.rollout.namespace() && other.name() == self.rollout.name();
            !is_own && namespaces.contains(other.namespace_name()) && !other.is_finished()
        });
        let mut sets = BTreeSet::new();
        for other in self.context.source.rollouts(others)? {
            if self.context.with_question(&other, diagnose)?.is_some_and(|diagnosis| !diagnosis.is_stuck()) {
                let names = other.old_sets.iter().chain(&other.new_set).map(|set| set.name().to_owned());
                sets.extend(names.map(|name| (other.namespace().to_owned(), name)));
            }
        }
        Ok(sets)
    }
}
