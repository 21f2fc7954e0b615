//! Stand-ins for Kueue, and for a quota that a webhook enforces.

use std::{
    sync::Mutex,
    thread,
    time::{Duration, Instant},
};

use anyhow::Result;
use serde_json::{Value, json};

use crate::{
    api::{self, Api},
    plane::Sandbox,
};

pub const LABEL: &str = "kueue.x-k8s.io/queue-name";

/// The pod hook gates each pod, and this lets it go while the queue has fewer than `most`.
pub fn admit(sandbox: &Sandbox, most: i64) -> Result<()> {
    if sandbox.plane.kubelets.with(&sandbox.name, |activity| activity.pods.values().all(|pod| pod.node.is_some())) {
        return Ok(());
    }
    let path = format!("/api/v1/namespaces/{}/pods", sandbox.name);
    let is_gated = |pod: &Value| pod["spec"]["schedulingGates"].is_array();
    let (gated, admitted): (Vec<_>, Vec<_>) = sandbox.plane.api.list(&path)?.into_iter().partition(is_gated);
    for pod in gated.iter().take((most as usize).saturating_sub(admitted.len())) {
        // It may have been deleted meanwhile.
        let _ = sandbox
            .plane
            .api
            .patch(&format!("{path}/{}", api::key(pod).1), &json!({"spec": {"schedulingGates": null}}));
    }
    Ok(())
}

pub struct HiddenQuota {
    api: Api,
    path: String,
    most: usize,
    last_admitted: Mutex<Instant>,
}

impl HiddenQuota {
    pub fn of(sandbox: &Sandbox, most: usize) -> Self {
        let path = format!("/api/v1/namespaces/{}/pods", sandbox.name);
        Self { api: sandbox.plane.api.clone(), path, most, last_admitted: Instant::now().into() }
    }

    /// The pod that it admitted last gets a moment to be stored.
    pub fn admits(&self) -> Result<bool> {
        let mut last = self.last_admitted.lock().unwrap();
        thread::sleep(Duration::from_millis(400).saturating_sub(last.elapsed()));
        let admits = self.api.list(&self.path)?.len() < self.most;
        *last = if admits { Instant::now() } else { *last };
        Ok(admits)
    }
}
