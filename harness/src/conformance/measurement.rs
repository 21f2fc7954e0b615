//! What a rollout cost the service's users. Every differential run measures it in this one way.

use std::{
    fmt,
    time::{Duration, Instant},
};

use anyhow::Result;
use serde_json::Value;

use crate::plane::Sandbox;

/// How one Deployment's rollout went.
#[derive(Clone, Debug, Default)]
pub struct Measurement {
    pub namespace: String,
    /// The replicas that both revisions have.
    pub replicas: i64,
    pub finished: bool,
    /// No more than `replicas`.
    pub fewest_ready: i64,
    /// No more than the new revision's replicas.
    pub ready_at_end: i64,
    /// The time with no Ready pod, until the measurement ended.
    pub downtime: Duration,
    /// The time until the last change to a pod.
    pub took: Duration,
    /// The warnings on the write that began the rollout, and the Events that followed.
    pub messages: Vec<String>,
}

impl Measurement {
    /// The most Ready pods that the Deployment lacked at one time.
    pub fn lost(&self) -> i64 {
        self.replicas - self.fewest_ready
    }

    pub fn was_down(&self) -> bool {
        self.fewest_ready == 0
    }

    pub fn ended_down(&self) -> bool {
        self.ready_at_end == 0
    }

    /// Whether the controller stopped one old pod, to see whether a crashing new one would then work.
    pub fn had_a_trial(&self) -> bool {
        self.messages.iter().any(|message| message.contains("because an old pod may hold what a new one needs"))
    }

    /// Whether a message said that there is downtime. Advice on how to allow it does not say so.
    pub fn announced_downtime(&self) -> bool {
        self.messages.iter().any(|message| {
            message.to_lowercase().replace(['-', ' '], "").replace("allowdowntime", "").contains("downtime")
        })
    }
}

impl fmt::Display for Measurement {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { replicas, fewest_ready, ready_at_end, downtime, took, .. } = self;
        let end = if self.finished { "finished" } else { "stuck" };
        write!(f, "{end} after {took:.0?}, with at least {fewest_ready} of {replicas} Ready ")?;
        write!(f, "and {ready_at_end} at the end, down for {downtime:.1?}")
    }
}

/// Measures the rollout of a sandbox's Deployment. It is started just before the write.
pub struct Meter<'m> {
    sandbox: &'m Sandbox<'m>,
    old_replicas: i64,
    warnings: Vec<String>,
    start: Instant,
}

impl<'m> Meter<'m> {
    pub fn start(sandbox: &'m Sandbox, old_replicas: i64, warnings: Vec<String>) -> Self {
        sandbox.start_watching();
        Self { sandbox, old_replicas, warnings, start: Instant::now() }
    }

    /// How the rollout of `written` has gone so far.
    pub fn read(&self, written: &Value) -> Result<Measurement> {
        let Sandbox { plane, name } = self.sandbox;
        let finished = self.sandbox.progress(written).finished;
        let activity = plane.kubelets.with(name, |activity| activity.clone());
        let downtime = activity.downtime();
        let new_replicas = written["spec"]["replicas"].as_i64().unwrap_or(1);
        let replicas = self.old_replicas.min(new_replicas);
        let events = plane.api.list(&format!("/api/v1/namespaces/{name}/events"))?;
        let events = events.iter().map(|event| format!("{} {}", event["reason"], event["message"]));
        Ok(Measurement {
            namespace: name.clone(),
            replicas,
            finished,
            fewest_ready: replicas.min(activity.fewest_ready as i64),
            ready_at_end: new_replicas.min(activity.ready() as i64),
            downtime,
            took: activity.last_change.map_or(Duration::ZERO, |last| last.saturating_duration_since(self.start)),
            messages: self.warnings.iter().cloned().chain(events).collect(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::Measurement;

    #[test]
    fn advice_on_how_to_allow_downtime_is_no_announcement() {
        for (message, announces) in [
            ("[downtime] the only pod stops", true),
            ("stops the last pod, so there is downtime, as rollout-guard/allow-downtime permits", true),
            ("[waits-for-room] annotate rollout-guard/allow-downtime", false),
            ("to allow downtime, set allowDowntime", false),
            ("[gpu-recreate] set Recreate", false),
        ] {
            let measured = Measurement { messages: vec![message.into()], ..Measurement::default() };
            assert_eq!(measured.announced_downtime(), announces, "{message}");
        }
    }
}
