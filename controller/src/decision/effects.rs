//! What a decision can be: writes, Events, and when to look again.

use std::{fmt::Display, time::Duration};

use k8s_openapi::api::core::v1::Pod;
use rollout_guard_core::{Correction, Goal};
use rollout_guard_diagnosis::{Code, objects::ObjectExt};
use serde_json::Value;

#[derive(Debug, Default)]
pub struct Decision {
    /// The Events to publish.
    pub notices: Vec<Notice>,
    /// The writes, in order.
    pub writes: Vec<Write>,
    /// How soon to reconcile again if nothing changes.
    pub requeue: Option<Duration>,
    /// Whether rollouts of larger pods on the same nodes must wait for this one.
    pub is_in_line: bool,
    /// Whether the pods of a rollout that has just finished are failing.
    pub has_failed_after_finishing: bool,
}

impl Decision {
    pub(super) fn requeue_within(&mut self, wait: Duration) {
        self.requeue = Some(self.requeue.map_or(wait, |earlier| earlier.min(wait)));
    }
}

#[derive(Debug)]
pub enum Write {
    /// Patches the Deployment's strategy or count, and its record. The Event is published once that is done.
    Correct { correction: Correction, notice: Notice },
    /// Gives up the ownership of the fields that a correction set, with this JSON patch.
    Disown(Value),
    /// Ends the back-off of a ReplicaSet whose pods were refused.
    RetryReplicaSet(Target),
    /// Sees to it that the ReplicaSet `set` gets the room in a quota that the deleted pod `leaving` frees.
    RaceForQuota { set: String, leaving: String },
    /// Raises the count of an old ReplicaSet.
    ScaleReplicaSet { set: Target, replicas: i64 },
    /// Has the scheduler keep room on a node for a Pending pod.
    Nominate { pod: Target, node: String },
    /// Deletes a pod that is not Ready.
    DeletePod { pod: Target, why: &'static str },
    /// Creates a probe pod. The Event is published only if admission refuses that.
    CreateProbe { pod: Box<Pod>, if_refused: Notice },
}

/// An object in the Deployment's namespace. A write to it fails if it has changed since the cache saw it.
#[derive(Debug)]
pub struct Target {
    pub name: String,
    pub version: Option<String>,
}

impl Target {
    pub fn of(object: &impl ObjectExt) -> Self {
        Self { name: object.name().into(), version: object.metadata().resource_version.clone() }
    }
}

/// An Event on the Deployment. It is published once for each topic and revision.
#[derive(Debug)]
pub struct Notice {
    pub topic: Topic,
    /// The `pod-template-hash` of the rollout.
    pub revision: String,
    pub message: String,
}

impl Notice {
    pub fn because(self, cause: &kube::Error) -> Self {
        let cause: &dyn Display = if let kube::Error::Api(status) = cause { &status.message } else { cause };
        Self { message: format!("{}: {cause}", self.message), ..self }
    }
}

/// What an Event is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Topic {
    RolloutStuck(Code),
    RolloutWaiting,
    RolloutRecovered,
    /// The Deployment had this generation before the correction.
    Corrected(Option<i64>),
    BroughtBack(Option<i64>),
    CorrectionWithheld(Goal),
    CorrectionUndone(Goal),
    CorrectionFailed(Goal),
    ProbeRefused,
}

impl Topic {
    /// The Event's reason.
    pub fn reason(self) -> &'static str {
        match self {
            Self::RolloutStuck(_) => "RolloutStuck",
            Self::RolloutWaiting => "RolloutWaiting",
            Self::RolloutRecovered => "RolloutRecovered",
            Self::Corrected(_) => "Corrected",
            Self::BroughtBack(_) => "BroughtBack",
            Self::CorrectionWithheld(_) => "CorrectionWithheld",
            Self::CorrectionUndone(_) => "CorrectionUndone",
            Self::CorrectionFailed(_) => "CorrectionFailed",
            Self::ProbeRefused => "ProbeRefused",
        }
    }

    pub fn is_warning(self) -> bool {
        !matches!(self, Self::RolloutWaiting | Self::RolloutRecovered | Self::Corrected(_))
    }
}
