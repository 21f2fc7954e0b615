//! How rollouts that share nodes or a quota stand to each other.

use std::collections::{BTreeMap, BTreeSet};

use rollout_guard_core::Manifest;
use rollout_guard_diagnosis::{
    Cause, Diagnosis, Rollout, Room, StoppingOldPods,
    objects::{ObjectExt, PodExt},
};

use crate::key::Key;

/// What one pod requests of each resource.
pub type Requests = BTreeMap<String, i64>;

/// Each rollout that is under way, as its last reconcile found it.
#[derive(Default)]
pub struct Neighbours(BTreeMap<Key, Neighbour>);

pub struct Neighbour {
    requests: Requests,
    /// The nodes that its pods are on.
    nodes: BTreeSet<String>,
    standing: Standing,
    /// As in [`crate::decision::Decision::is_in_line`].
    is_in_line: bool,
}

enum Standing {
    /// It moves by itself, and will give back the room of as many pods as it has beyond its replica count.
    Progressing {
        extra_pods: i64,
        /// The node of each old pod. The room comes back on some of these.
        outgoing: Vec<String>,
    },
    /// Its new pods have no room until an old one stops.
    NeedsRoom { new_set: String },
    /// It is stuck on something else.
    Stuck,
}

impl Neighbour {
    pub fn of(rollout: &Rollout, manifest: &Manifest, diagnosis: &Diagnosis, is_in_line: bool) -> Self {
        let nodes = Vec::from_iter(rollout.places().into_iter().filter_map(|(_, node)| node));
        let is_unhindered =
            diagnosis.stopping_old_pods == StoppingOldPods::NotIndicated || !rollout.terminating.is_empty();
        let standing = match (&diagnosis.cause, &rollout.new_set) {
            (Cause::Progressing(_), _) if is_unhindered => {
                let outgoing = rollout.old_pods.iter().chain(&rollout.terminating).filter_map(|pod| pod.node());
                let extra_pods = nodes.len() as i64 - rollout.replicas();
                Standing::Progressing { extra_pods, outgoing: outgoing.map(String::from).collect() }
            }
            (Cause::NoRoom(_), Some(set)) => Standing::NeedsRoom { new_set: set.name().into() },
            _ => Standing::Stuck,
        };
        let nodes = nodes.into_iter().map(String::from).collect();
        Self { requests: manifest.requests(), nodes, standing, is_in_line }
    }

    /// The most that it will give back of a resource, on one node or on all.
    fn will_free(&self, resource: &str, node: Option<&str>) -> i64 {
        let Standing::Progressing { extra_pods, outgoing } = &self.standing else { return 0 };
        let pods = outgoing.iter().filter(|other| node.is_none_or(|node| node == *other)).count() as i64;
        pods.min(*extra_pods).max(0).saturating_mul(self.requests.get(resource).copied().unwrap_or(0))
    }
}

fn is_no_larger(one: &Requests, other: &Requests) -> bool {
    one.iter().all(|(resource, amount)| *amount <= other.get(resource).copied().unwrap_or(0))
}

impl Neighbours {
    pub fn set(&mut self, key: &Key, neighbour: Option<Neighbour>) {
        match neighbour {
            Some(neighbour) => self.0.insert(key.clone(), neighbour),
            None => self.0.remove(key),
        };
    }

    pub fn retain(&mut self, keeps: impl Fn(&Key) -> bool) {
        self.0.retain(|key, _| keeps(key));
    }

    /// The new ReplicaSets, by namespace and name, that wait for room on `nodes` with pods no smaller than `requests`.
    /// If one of their pods takes room that was freed for another, an old pod of theirs stops and gives as much back.
    pub fn yielding(&self, requests: &Requests, nodes: &BTreeSet<String>) -> Vec<(String, String)> {
        let alike =
            self.0.iter().filter(|(_, other)| other.nodes.is_subset(nodes) && is_no_larger(requests, &other.requests));
        let new_set = |(key, other): (&Key, &Neighbour)| match &other.standing {
            Standing::NeedsRoom { new_set } => Some((key.namespace.clone(), new_set.clone())),
            _ => None,
        };
        alike.filter_map(new_set).collect()
    }

    /// A progressing rollout that holds the room which `own` lacks. What the progressing ones will free must let a pod in.
    pub fn holder_of(&self, own: &Key, room: &Room) -> Option<&Key> {
        let is_progressing =
            |(key, other): &(&Key, &Neighbour)| *key != own && matches!(other.standing, Standing::Progressing { .. });
        let progressing = Vec::from_iter(self.0.iter().filter(is_progressing));
        if let Some(resource) = room.remainder.short_in_quota.as_ref().filter(|_| room.is_over_quota) {
            let frees_quota = |(key, other): &&(&Key, &Neighbour)| {
                key.namespace == own.namespace && other.will_free(resource, None) > 0
            };
            return progressing.iter().find(frees_quota).map(|(key, _)| *key);
        }
        room.remainder.nodes.rows.iter().find_map(|row| {
            let freed = |resource: &str| {
                progressing
                    .iter()
                    .map(|(_, other)| other.will_free(resource, Some(&row.name)))
                    .fold(0, i64::saturating_add)
            };
            let (lacking, _) = row.shortfall.as_ref()?.first().filter(|_| row.would_fit_with(freed))?;
            progressing.iter().find(|(_, other)| other.will_free(lacking, Some(&row.name)) > 0).map(|(key, _)| *key)
        })
    }

    /// A rollout of smaller pods on the same `nodes` that is in line for room, and must get it first.
    ///
    /// If a large pod stopped while a small one waited, the small one would take part of the room, and leave a hole
    /// elsewhere that is of no use to the large one. Pods of equal size go together, as each brings its own room.
    pub fn first_in_line(&self, requests: &Requests, nodes: &BTreeSet<String>) -> Option<&Key> {
        let goes_first = |other: &Neighbour| {
            other.is_in_line
                && (is_no_larger(&other.requests, requests) && !is_no_larger(requests, &other.requests))
                && !other.nodes.is_disjoint(nodes)
        };
        self.0.iter().find(|(_, other)| goes_first(other)).map(|(key, _)| key)
    }
}
