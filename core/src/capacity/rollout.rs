//! The rollout that a question is about.

use super::arithmetic::groups::distinct;
use crate::{
    api::{HOSTNAME_LABEL, SpreadConstraint},
    known::Missing,
    predicates::Id,
    workload::{PodInfo, Running},
};

#[derive(Clone)]
pub struct Rollout<'a> {
    pub new: PodInfo<'a>,
    pub old: PodInfo<'a>,
    /// The old pod is only a stand-in for the new one's own earlier revision.
    pub same_template: bool,
    /// The hard constraint that the policy may add to the new pod.
    pub candidate: Option<SpreadConstraint<'a>>,
    /// The most replicas that any question will be about.
    pub most_replicas: i64,
    pub running: Running,
    /// Once it has begun: the new pods' `pod-template-hash`. Those that have a node stay there, like another workload's.
    pub underway: Option<&'a str>,
    /// The ReplicaSets, by namespace and name, whose Pending pods would give back any room that they took.
    pub yielding: &'a [(String, String)],
    /// The DRA devices that it needs, where they could be counted.
    pub devices: Option<Devices>,
    /// Something about the pod that could not be found out, and that could cut either way.
    pub missing: Option<Missing>,
    /// A volume that has to be made before a new pod can start.
    pub unmade_volume: Option<String>,
    pub horizon: Horizon,
}

/// How far ahead a question about room looks. Each horizon includes what the one before it brings.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Horizon {
    /// The cluster is as it is now.
    Now,
    /// What passes by itself has passed: Jobs have ended, and absent nodes are back.
    AfterWaiting,
    /// Someone has also made room in CPU, memory, pod slots and quota. Only what a pod holds exclusively is still short.
    AfterMakingRoom,
}

/// The devices of the one class that the new pod asks for.
#[derive(Clone)]
pub struct Devices {
    pub class: String,
    pub new: i64,
    pub old: i64,
    /// By node, sorted.
    pub nodes: Vec<(Id, Stock)>,
}

#[derive(Clone, Copy, Default)]
pub struct Stock {
    pub all: i64,
    pub taken: i64,
}

impl<'a> Rollout<'a> {
    /// The new pod's hard constraints, with the candidate last.
    pub fn spreads(&self, with_spread: bool) -> impl Iterator<Item = &SpreadConstraint<'a>> {
        self.new.spec.spreads.iter().chain(self.candidate.as_ref().filter(move |_| with_spread))
    }

    /// The topology keys that limit where the new pods go, whatever else runs.
    pub fn limiting_keys(&self) -> Vec<&str> {
        distinct(self.spreads(true).map(|spread| &*spread.topology_key).chain(self.repelling_keys()))
    }

    pub fn repelling_keys(&self) -> impl Iterator<Item = &str> {
        self.new.repelling_keys(&self.new).into_iter().chain(self.new.repelling_keys(&self.old))
    }

    /// Whether any new node is a new domain for all of the pod's anti-affinity.
    pub fn repels_only_by_node(&self) -> bool {
        self.repelling_keys().all(|key| key == HOSTNAME_LABEL)
    }
}
