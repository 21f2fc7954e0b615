//! What `wait` has to say at its end. This is its JSON too, to which later releases only add.

use k8s_openapi::api::apps::v1::Deployment;
use rollout_guard_diagnosis::objects::{DeploymentExt, ObjectExt};
use serde::Serialize;

use crate::analysis::explain::explanation::Explanation;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub version: u32,
    /// The worst of the Deployments'. It is `Unfinished` only after the timeout.
    pub outcome: Outcome,
    pub seconds: u64,
    pub deployments: Vec<Waited>,
    pub settings: String,
    pub unseen: Vec<String>,
}

/// A later one is worse.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Finished,
    Unfinished,
    Deleted,
    Failed,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Waited {
    pub namespace: String,
    pub name: String,
    pub outcome: Outcome,
    /// From the start of the wait.
    pub seconds: u64,
    pub replicas: i64,
    pub fewest_ready: i64,
    /// How many times a newer revision replaced the one that was waited for.
    pub replacements: u32,
    /// Unless it finished or was deleted.
    pub explanation: Option<Explanation>,
    /// The last lines of a container that keeps crashing.
    pub log: Vec<String>,
}

impl Waited {
    pub fn of(deployment: &Deployment) -> Self {
        Self {
            namespace: deployment.namespace_name().into(),
            name: deployment.name().into(),
            outcome: Outcome::Unfinished,
            seconds: 0,
            replicas: deployment.replicas(),
            fewest_ready: i64::MAX,
            replacements: 0,
            explanation: None,
            log: Vec::new(),
        }
    }
}
