//! What the `gpu` and `surge` rules decide from, and what they decide.

use std::cell::OnceCell;

use super::{context::Context, evidence};
use crate::{
    capacity::estimate::{Estimate, Progress},
    finding::{Code, Finding},
    history::{Reason, Standing},
    workload::strategy::Strategy,
};

/// A strategy, and the words for setting it.
pub struct Choice {
    pub strategy: Strategy,
    pub reason: Reason,
    pub code: Code,
    /// Why, to follow "because".
    pub problem: String,
    /// Further clauses of that.
    pub details: Vec<String>,
    pub from_cluster: bool,
    pub notes: Vec<Finding>,
    /// Why no pod is stopped, although that would free the rollout.
    pub restraint: Option<Restraint>,
}

/// Why no more pods are stopped than the author's strategy allows, although the rollout is stuck.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Restraint {
    /// The end of a Job, or the return of an absent node, would free the rollout.
    RoomMayCome,
    /// The pod is the last one, so to stop it is downtime, and it holds nothing that only it could free.
    LastPod {
        /// Whether the end of a Job, or the return of an absent node, would free the rollout.
        room_may_come: bool,
    },
    /// Another workload's Pending pod could take the room that a stopped pod frees.
    RoomMayBeTaken,
    /// The pod of this name, which is another workload's, would keep the volume attached to its node.
    VolumeHeld(String),
}

/// What the scheduler or a kubelet has said of a new pod of a rollout that is under way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Symptom {
    /// No node or quota has room for the pod.
    NoRoom,
    /// No node has a free device for the pod.
    NoDevice,
    /// The pod has a node, but its volume is attached to another.
    VolumeInUse,
}

/// What the controller has seen of a rollout that is stuck.
#[derive(Clone, Copy)]
pub struct Observation {
    pub symptom: Symptom,
    /// Whether the rollout has stayed stuck for so long that room is no longer expected to come by itself.
    pub has_lasted: bool,
}

impl Choice {
    pub fn new(strategy: Strategy, reason: Reason, code: Code, problem: impl Into<String>) -> Self {
        Self {
            strategy,
            reason,
            code,
            problem: problem.into(),
            details: Vec::new(),
            from_cluster: false,
            notes: Vec::new(),
            restraint: None,
        }
    }

    /// The author's own, which is a change only where the policy had set another.
    pub fn authors(author: Strategy) -> Self {
        Self::new(author, Reason::Surge, Code::StrategyRestored, "the policy's earlier choice no longer fits")
    }

    pub fn keeping(standing: Standing, why: &str) -> Self {
        Self::new(standing.strategy, standing.reason.unwrap_or(Reason::NoRoom), Code::StrategyKept, why)
    }

    pub fn resting_on_cluster(self) -> Self {
        Self { from_cluster: true, ..self }
    }

    pub fn noting(mut self, note: Option<Finding>) -> Self {
        self.notes.extend(note);
        self
    }
}

pub struct Case<'c, 'a> {
    pub context: &'c Context<'c, 'a>,
    pub author: Strategy,
    pub replicas: i32,
    /// `None` at admission.
    pub observation: Option<Observation>,
    estimate: OnceCell<Estimate>,
}

impl<'c, 'a> Case<'c, 'a> {
    pub fn new(context: &'c Context<'c, 'a>, author: Strategy, replicas: i32) -> Self {
        Self { context, author, replicas, observation: None, estimate: OnceCell::new() }
    }

    /// For a rollout that is under way. `estimate` is of the pods that have yet to be replaced.
    pub fn observed(
        context: &'c Context<'c, 'a>,
        author: Strategy,
        estimate: Estimate,
        observation: Observation,
    ) -> Self {
        let replicas = context.facts.workload.replicas;
        Self { context, author, replicas, observation: Some(observation), estimate: estimate.into() }
    }

    /// Looked up on first use.
    pub fn estimate(&self) -> &Estimate {
        self.estimate.get_or_init(|| evidence::estimate(self.context.facts, self.replicas))
    }

    /// Whether `strategy` lets every pod stop before a new one is Ready.
    pub fn is_downtime(&self, strategy: Strategy) -> bool {
        strategy.unavailable(self.replicas) >= self.replicas.into()
    }

    pub fn is_stuck(&self, strategy: Strategy) -> bool {
        self.estimate().is_stuck(strategy.pace(self.replicas))
    }

    pub fn progress(&self, strategy: Strategy) -> Progress {
        self.estimate().progress_once_nodes_are_back(strategy.pace(self.replicas))
    }

    /// The author's strategy. An earlier `maxUnavailable: 0` of the policy's stays only if it makes no difference.
    pub fn leave(&self) -> Choice {
        let stored = self.context.history.and_then(|history| history.record.strategy);
        let makes_no_difference = self.author.unavailable(self.replicas) == 0;
        match stored.filter(|note| note.reason == Reason::Surge) {
            Some(note) if makes_no_difference && self.context.facts.workload.strategy.is(note.set) => {
                Choice::keeping(Standing { strategy: note.set, reason: Some(note.reason) }, "")
            }
            Some(_) => Choice { problem: "room to surge is no longer proven".into(), ..Choice::authors(self.author) },
            None => Choice::authors(self.author),
        }
    }
}
