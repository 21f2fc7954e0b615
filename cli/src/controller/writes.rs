//! What the leader writes, beside Events.

use std::time::Duration;

use anyhow::Result;
use rollout_guard_core::Correction;
use serde_json::{Value, json};
use tracing::info;

use super::{board::SETTLE, decision::BackOff, events::Reason, look::Look};
use crate::source::{
    live::Live,
    object::{name, text},
    rollout::Rollout,
};

/// How long to leave it at first when a correction is undone or refused.
const REDO: Duration = Duration::from_secs(30);

/// The seconds after which a scheduler that works has answered for a pod.
const SILENCE: i64 = 20;

impl Look<'_> {
    /// Returns whether it wrote.
    pub fn correct(&mut self, correction: &Correction, revision: &str, why: &str) -> Result<bool> {
        let (tried, words) = (format!("{revision} {}", correction.words), &correction.words);
        if self.memory.tried != tried {
            self.memory.redo = BackOff::default();
        } else if self.memory.was_made {
            let message =
                format!("something undoes the correction, so it will {words} again only after a growing wait");
            self.tell(Reason::CorrectionUndone, &tried, &message);
        }
        if !self.memory.redo.allows(REDO) {
            return Ok(false);
        }
        let written = self.controller.live.edit(self.deployment, &correction.edits);
        (self.memory.tried, self.memory.was_made) = (tried.clone(), written.is_ok());
        match written.as_ref().err() {
            Some(cause) if Live::is_refusal(cause) => {
                self.controller.refusal.note(self.key, correction);
                self.tell(Reason::CorrectionFailed, &tried, &format!("cannot {words}: {}", cause.root_cause()))
            }
            Some(_) => self.memory.redo = BackOff::default(),
            None => {}
        }
        let [before, after] = [self.deployment, &written?].map(version);
        // A webhook may have turned the write into none.
        self.memory.replaced = if before == after { String::new() } else { before };
        self.controller.metrics.count_correction(correction.action);
        self.tell(
            Reason::Corrected,
            &self.deployment["metadata"]["generation"].to_string(),
            &format!("{words} because {why}"),
        );
        Ok(true)
    }

    /// Ends the back-off of the new ReplicaSet, or of the scheduler, which can last for many minutes.
    pub fn nudge(&mut self, rollout: &Rollout, may_delete: bool) -> Result<()> {
        let (live, (namespace, deployment)) = (&self.controller.live, self.key);
        let put_aside = rollout.unschedulable().filter(|_| may_delete).or_else(|| rollout.unanswered(SILENCE));
        if let Some(set) =
            rollout.new_set.as_ref().filter(|_| !rollout.refusal().is_null() && self.memory.nudge.allows(SETTLE * 2))
        {
            // It tries again after any write, and notes a new cause only where it has none. A write to its count could
            // stop pods that its status does not show yet.
            let patch = json!({"metadata": {"resourceVersion": version(set)}, "status": {"conditions": null}});
            live.patch(
                &Live::path("apps/v1", Some(namespace), "replicasets")?,
                &format!("{}/status", name(set)),
                patch,
            )?;
            info!(namespace, deployment, "had the new ReplicaSet try again");
        } else if let Some(pod) = put_aside.filter(|_| self.memory.nudge.allows(REDO)) {
            live.delete_pod(pod)?;
            info!(namespace, deployment, pod = name(pod), "replaced a Pending pod that the scheduler had put aside");
        }
        Ok(())
    }
}

fn version(object: &Value) -> String {
    text(&object["metadata"]["resourceVersion"]).into()
}
