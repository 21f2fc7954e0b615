//! Another workload's Pending pod, which always gets to freed room before the workload's.
//!
//! Priority alone does not see to that: the scheduler passes over a pod that is backing off, so two runs of one rollout
//! could end differently. The scheduler still places every pod, but is refused a binding that would jump the queue.

use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::run::PATIENCE;
use crate::{
    api::Api,
    plane::{Sandbox, process::eventually},
};

/// It asks only for CPU, and tolerates every taint.
pub struct Rival {
    api: Api,
    path: String,
    was_let_in: AtomicBool,
}

impl Rival {
    /// Of its pod, which is in the namespace `default`.
    pub fn name(sandbox: &Sandbox) -> String {
        format!("{}-rival", sandbox.name)
    }

    pub fn of(sandbox: &Sandbox) -> Self {
        let path = format!("/api/v1/namespaces/default/pods/{}", Self::name(sandbox));
        Self { api: sandbox.plane.api.clone(), path, was_let_in: AtomicBool::new(false) }
    }

    /// Whether it is Pending and fits on the node, so that no other pod may be bound there yet.
    pub fn goes_first(&self, node: &str) -> Result<bool> {
        let Some(rival) = self.pending() else { return Ok(false) };
        let has = self.api.get(&format!("/api/v1/nodes/{node}"))?["status"]["allocatable"].take();
        let pods = self.api.list(&format!("/api/v1/pods?fieldSelector=spec.nodeName%3D{node}"))?;
        let slots: usize = has["pods"].as_str().context("the node has no pod slots")?.parse()?;
        let free = millicpus(&has) - pods.iter().map(reserved).sum::<i64>();
        let fits = pods.len() < slots && reserved(&rival) <= free;
        self.was_let_in.fetch_or(fits, Ordering::Relaxed);
        Ok(fits)
    }

    /// Fails if pods were held back for room that the scheduler did not give it, which would pass for a stuck rollout.
    pub fn check(&self) -> Result<()> {
        let is_in_order = || !self.was_let_in.load(Ordering::Relaxed) || self.pending().is_none();
        ensure!(eventually(PATIENCE * 10, is_in_order), "{} did not take the room that was kept for it", self.path);
        Ok(())
    }

    fn pending(&self) -> Option<Value> {
        self.api.get(&self.path).ok().filter(|pod| pod["spec"]["nodeName"].is_null())
    }
}

/// A scenario's only init containers are sidecars, and its only resized pods have one container.
pub fn reserved(pod: &Value) -> i64 {
    let sum = |pointer: &str| -> i64 {
        let containers = pod.pointer(pointer).and_then(Value::as_array).into_iter().flatten();
        containers.map(|it| millicpus(&it["resources"]["requests"])).sum()
    };
    let apps = sum("/spec/containers").max(sum("/status/containerStatuses"));
    apps + sum("/spec/initContainers") + millicpus(&pod["spec"]["overhead"])
}

/// The API server writes these amounts as whole CPUs or as millicores.
pub fn millicpus(amounts: &Value) -> i64 {
    let text = amounts["cpu"].as_str().unwrap_or("0");
    let (digits, scale) = text.strip_suffix('m').map_or((text, 1000), |digits| (digits, 1));
    digits.parse::<i64>().unwrap_or(0) * scale
}
