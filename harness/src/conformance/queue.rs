//! A stand-in for Kueue. The pod hook gates each pod, and this lets it go while the queue has room.

use anyhow::Result;
use serde_json::{Value, json};

use crate::{api, plane::Sandbox};

pub const LABEL: &str = "kueue.x-k8s.io/queue-name";

/// `most` is the queue's quota, in pods.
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
