//! The annotation in which the controller keeps the whole state of a pod's move.

use serde_json::{Value, json};

use super::Sign;
use crate::json;

/// The key of the annotation. A label of the same key holds the phase, so that selectors can find the pod.
pub const MOVE: &str = "rollout-guard/move";

/// How far a move has got.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Phase {
    /// The Deployment already has as many extra pods as `maxSurge` allows.
    Waiting,
    /// The pod is out of its ReplicaSet, which starts a replacement.
    Replacing,
    /// The replacement is available, so the pod can go at no cost.
    Replaced,
    /// The replacement is not available at the deadline. It keeps its head start while the drainer tries again.
    Overdue,
    /// No move is possible at present.
    Declined,
    /// The pod was replaced, but nobody evicted it, and it is back in its ReplicaSet.
    Unclaimed,
    /// The move was given up, and the pod is in its ReplicaSet.
    Failed,
}

impl Phase {
    const ALL: [Self; 7] =
        [Self::Waiting, Self::Replacing, Self::Replaced, Self::Overdue, Self::Declined, Self::Unclaimed, Self::Failed];

    pub(super) fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|phase| phase.name() == name)
    }

    /// As in the label and the annotation.
    pub fn name(self) -> &'static str {
        match self {
            Self::Waiting => "waiting",
            Self::Replacing => "replacing",
            Self::Replaced => "replaced",
            Self::Overdue => "overdue",
            Self::Declined => "declined",
            Self::Unclaimed => "unclaimed",
            Self::Failed => "failed",
        }
    }

    /// Whether the pod is out of its ReplicaSet, and owned by the Deployment itself.
    pub fn is_detached(self) -> bool {
        matches!(self, Self::Replacing | Self::Replaced | Self::Overdue)
    }

    /// Whether the policy holds the pod's eviction, until the deadline.
    pub fn holds_eviction(self) -> bool {
        matches!(self, Self::Waiting | Self::Replacing)
    }
}

/// One pod's move. Times are in seconds since 1970.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Move {
    /// How far it has got.
    pub phase: Phase,
    /// The Lease of the controller that wrote the mark. A cluster can have several installations.
    pub by: String,
    /// The name of the ReplicaSet that the pod belongs to.
    pub replica_set: String,
    /// When the pod left its ReplicaSet, or else was first marked.
    pub began: i64,
    /// When the phase last changed.
    pub changed: i64,
    /// The deadline of the phase.
    pub until: i64,
    /// The pod counts as replaced once the Deployment has this many other pods available.
    pub serving: i64,
    /// For a move that mends the spread: the [`super::Placement::crowding`] that it has to lower.
    pub crowding: Option<i64>,
    /// Whether the controller has told cluster-autoscaler that the detached pod is safe to evict.
    pub vouched: bool,
    /// The phase in words, for people.
    pub note: String,
}

impl Move {
    /// Reads the annotation's value.
    pub fn parse(annotation: &str) -> Option<Self> {
        let fields: Value = serde_json::from_str(annotation).ok()?;
        let text = |key| fields.get(key)?.as_str();
        // Anyone who may edit the pod can write these numbers, and sums of them must not overflow.
        let number = |key| fields.get(key)?.as_i64().filter(|number| (0..1 << 62).contains(number));
        Some(Self {
            phase: Phase::named(text("phase")?)?,
            by: text("by").unwrap_or_default().into(),
            replica_set: text("replicaSet")?.into(),
            began: number("began")?,
            changed: number("changed")?,
            until: number("until")?,
            serving: number("serving")?,
            crowding: number("crowding"),
            vouched: fields.get("vouched").and_then(Value::as_bool).unwrap_or(false),
            note: text("note").unwrap_or_default().into(),
        })
    }

    /// The annotation's value.
    pub fn annotation(&self) -> String {
        json::text(&json!({
            "phase": self.phase.name(),
            "by": self.by,
            "replicaSet": self.replica_set,
            "began": self.began,
            "changed": self.changed,
            "until": self.until,
            "serving": self.serving,
            "crowding": self.crowding,
            "vouched": self.vouched,
            "note": self.note,
        }))
    }

    /// Whether the move had ended before `sign` appeared, and so says nothing about that drain.
    pub fn ended_before(&self, sign: Sign) -> bool {
        !self.phase.is_detached() && !self.phase.holds_eviction() && Some(self.changed) < sign.since
    }
}
