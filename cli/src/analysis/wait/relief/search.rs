//! What the search for relief goes by.

use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use rollout_guard_core::Manifest;
use rollout_guard_diagnosis::{Diagnosis, Rollout, objects::ObjectExt};

use crate::{analysis::explain::Context, source::live::Live};

pub struct Search<'s> {
    pub rollout: &'s Rollout,
    pub manifest: &'s Manifest<'s>,
    pub diagnosis: &'s Diagnosis,
    /// For how long `wait` itself has seen this diagnosis.
    pub seen_for: Duration,
    pub context: Context<'s>,
    pub live: &'s Live,
}

impl Search<'_> {
    /// Whether the cause is known to have begun less than `seconds` ago.
    pub fn is_younger_than(&self, seconds: i64) -> bool {
        self.diagnosis.since.is_some() && !self.rollout.has_lasted(self.diagnosis.since, seconds)
    }
}

/// Whether the pod's owner is of a kind whose pods end by themselves.
pub fn is_batch(pod: &Pod) -> bool {
    pod.controller().is_some_and(|owner| matches!(&*owner.kind, "Job" | "TaskRun" | "Workflow"))
}
