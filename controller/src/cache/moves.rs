//! The few pods that carry the mark of a move, and the few nodes that are being drained or lately were.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::{
    api::{
        apps::v1::ReplicaSet,
        core::v1::{Pod, PodCondition, Taint},
    },
    jiff::Timestamp,
};
use rollout_guard_core::{MOVE, Move, Sign, Snapshot};
use rollout_guard_diagnosis::{
    Readiness,
    objects::{ObjectExt, PodExt, seconds},
};

use super::{Cache, pods::deployment_of};
use crate::{key::Key, watch::Object};

/// cluster-autoscaler puts this taint on a node that it means to remove unless the node gets more to do.
const DELETION_CANDIDATE: &str = "DeletionCandidateOfClusterAutoscaler";

#[derive(Default)]
pub struct Moves {
    marks: BTreeMap<Key, MarkedPod>,
    nodes: BTreeMap<String, NodeDrain>,
    /// The nodes with news of a drain that their Deployments have yet to be enqueued for.
    changed_nodes: BTreeSet<String>,
}

struct MarkedPod {
    deployment: Key,
    mark: Move,
    version: Option<String>,
}

#[derive(Clone, Copy, Default)]
pub struct NodeDrain {
    pub sign: Option<Sign>,
    /// When a pod was last evicted from the node, under this sign.
    pub last_eviction: Option<i64>,
    is_deletion_candidate: bool,
    /// When the node was last seen to change in one of these ways.
    changed: i64,
}

impl Moves {
    pub fn apply_pod(&mut self, pod: &Object) {
        let mark = pod.field::<String>(&["metadata", "annotations", MOVE]).and_then(|text| Move::parse(&text));
        match mark.and_then(|mark| Some((mark, deployment_of(pod)?))) {
            Some((mark, deployment)) => {
                let version = pod.field(&["metadata", "resourceVersion"]);
                self.marks.insert(Key::of(pod), MarkedPod { deployment, mark, version });
            }
            None => self.delete_pod(&Key::of(pod)),
        }
        let drained = self.note_eviction(pod);
        self.changed_nodes.extend(drained);
    }

    /// Returns the pod's node, if that is being drained and the pod shows a new eviction from it.
    fn note_eviction(&mut self, pod: &Object) -> Option<String> {
        pod.field::<String>(&["metadata", "deletionTimestamp"])?;
        let name: String = pod.field(&["spec", "nodeName"])?;
        let node = self.nodes.get_mut(&name).filter(|node| node.sign.is_some())?;
        let conditions: Vec<PodCondition> = pod.field(&["status", "conditions"])?;
        let eviction = conditions.iter().find(|state| state.reason.as_deref() == Some("EvictionByEvictionAPI"))?;
        let evicted = seconds(&eviction.last_transition_time);
        (evicted > node.last_eviction).then(|| {
            node.last_eviction = evicted;
            name
        })
    }

    pub fn delete_pod(&mut self, pod: &Key) {
        self.marks.remove(pod);
    }

    pub fn retain_pods(&mut self, exists: impl Fn(&str, &str) -> bool) {
        self.marks.retain(|pod, _| exists(&pod.namespace, &pod.name));
    }

    pub fn apply_node(&mut self, node: &Object) {
        let taints: Vec<Taint> = node.field(&["spec", "taints"]).unwrap_or_default();
        let is_deletion_candidate = taints.iter().any(|taint| taint.key == DELETION_CANDIDATE);
        let sign = Sign::of(&node.json);
        let before = self.nodes.get(node.name()).copied().unwrap_or_default();
        if (sign, is_deletion_candidate) != (before.sign, before.is_deletion_candidate) {
            let changed = Timestamp::now().as_second();
            let drain = NodeDrain { sign, last_eviction: None, is_deletion_candidate, changed };
            self.nodes.insert(node.name().into(), drain);
            self.changed_nodes.insert(node.name().into());
        }
    }

    pub fn retain_nodes(&mut self, exists: impl Fn(&str) -> bool) {
        self.nodes.retain(|name, _| exists(name));
    }

    /// The Deployments that have a marked pod.
    pub fn marked_deployments(&self) -> BTreeSet<&Key> {
        self.marks.values().map(|pod| &pod.deployment).collect()
    }

    pub fn has_marks_of(&self, deployment: &Key) -> bool {
        self.marks_in(&deployment.namespace).any(|(_, pod)| pod.deployment == *deployment)
    }

    pub fn is_any_node_drained(&self) -> bool {
        self.nodes.values().any(|node| node.sign.is_some())
    }

    fn marks_in(&self, namespace: &str) -> impl Iterator<Item = (&Key, &MarkedPod)> {
        self.marks.range(Key::new(namespace, "")..).take_while(move |(pod, _)| pod.namespace == namespace)
    }
}

/// One of a Deployment's pods, in or out of its ReplicaSet.
pub struct Member {
    pub pod: Pod,
    pub mark: Option<Move>,
    /// The resource version at which the mark was read.
    pub version: Option<String>,
    pub drain: NodeDrain,
}

impl Cache {
    /// The Deployments with a pod on a node that has had news of a drain since the last call.
    pub fn take_deployments_on_changed_nodes(&mut self) -> BTreeSet<Key> {
        let (nodes, cluster) = (std::mem::take(&mut self.moves.changed_nodes), Snapshot::of(&self.cluster));
        let deployments = nodes.iter().flat_map(|node| cluster.deployments_on(node));
        deployments.map(|(namespace, name)| Key { namespace, name }).collect()
    }

    /// The ReplicaSets of the Deployment with this `uid`, and its pods that are not terminating, by name.
    pub fn members(&self, deployment: &Key, uid: Option<&str>) -> (Vec<ReplicaSet>, Vec<Member>) {
        let sets = self.replica_sets.of(deployment, uid);
        let marked = self.moves.marks_in(&deployment.namespace).filter(|(_, pod)| pod.deployment == *deployment);
        let is_detached = |pod: &Pod| pod.controller().is_some_and(|owner| owner.kind == "Deployment");
        let detached = marked.filter_map(|(key, _)| self.pod(key)).filter(is_detached);
        let member = |pod: Pod| {
            let marked = self.moves.marks.get(&Key::new(&deployment.namespace, pod.name()));
            Member {
                mark: marked.map(|marked| marked.mark.clone()),
                version: marked.and_then(|marked| marked.version.clone()),
                drain: pod.node().and_then(|node| self.moves.nodes.get(node)).copied().unwrap_or_default(),
                pod,
            }
        };
        let pods = sets.iter().flat_map(|set| self.pods_of(set)).chain(detached);
        let mut members = Vec::from_iter(pods.filter(|pod| pod.metadata.deletion_timestamp.is_none()).map(member));
        members.sort_by(|one, other| one.pod.name().cmp(other.pod.name()));
        (sets, members)
    }

    /// Since when the node has been Ready, with nobody about to drain it. `None` if it is not so now.
    pub fn calm_since(&self, node: &str) -> Option<i64> {
        let state = self.nodes.get(node).filter(|state| state.readiness == Readiness::Ready)?;
        let drain = self.moves.nodes.get(node).copied().unwrap_or_default();
        let is_calm = drain.sign.is_none() && !drain.is_deletion_candidate;
        is_calm.then(|| state.since.or(state.created).unwrap_or(0).max(drain.changed))
    }
}
