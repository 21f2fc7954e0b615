//! What a diagnosis is made from.

use rollout_guard_core::{Manifest, Settings};

use crate::{cluster::Cluster, rollout::Rollout};

/// One rollout, and all that it is judged against.
#[derive(Clone, Copy)]
pub struct Question<'q> {
    /// The Deployment with its ReplicaSets and pods.
    pub rollout: &'q Rollout,
    /// The same Deployment, as the planner reads it.
    pub manifest: &'q Manifest<'q>,
    /// The policy's settings.
    pub settings: &'q Settings,
    /// The rest of the cluster.
    pub cluster: &'q dyn Cluster,
    /// As in [`rollout_guard_core::Underway::yielding`].
    pub yielding: &'q [(String, String)],
}
