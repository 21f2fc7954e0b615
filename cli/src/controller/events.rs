//! Each decision, as an Event on the Deployment and a line in the log.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use k8s_openapi::jiff::Timestamp;
use serde_json::json;
use tracing::{info, warn};

use super::look::Look;
use crate::{source::live::Live, terminal::plain};

/// The API server takes a little more.
const LONGEST_MESSAGE: usize = 1000;
const LONGEST_NAME: usize = 200;

#[derive(Clone, Copy, Debug)]
pub enum Reason {
    RolloutStuck,
    RolloutWaiting,
    Corrected,
    CorrectionWithheld,
    CorrectionUndone,
    CorrectionFailed,
}

impl Look<'_> {
    /// Once for each `reason` and `occasion`. The Event's name follows from those, so no other replica repeats it.
    pub fn tell(&mut self, reason: Reason, occasion: &str, message: &str) {
        let ((namespace, deployment), uid) = (self.key, &self.deployment["metadata"]["uid"]);
        let kind = if matches!(reason, Reason::RolloutWaiting | Reason::Corrected) { "Normal" } else { "Warning" };
        let (reason, message) = (format!("{reason:?}"), plain(message));
        let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one((uid.as_str(), &reason, occasion));
        let stem = deployment[..deployment.floor_char_boundary(LONGEST_NAME)].trim_end_matches(['-', '.']);
        let name = format!("{stem}.{hash:016x}");
        if self.memory.told.contains(&name) {
            return;
        }
        info!(namespace, deployment, reason, "{message}");
        let now = format!("{:.0}", Timestamp::now());
        let event = json!({
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {"name": name},
            "involvedObject": {"apiVersion": "apps/v1", "kind": "Deployment", "namespace": namespace, "name": deployment, "uid": uid},
            "type": kind,
            "reason": reason,
            "message": message[..message.floor_char_boundary(LONGEST_MESSAGE)],
            "source": {"component": "rollout-guard"},
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        });
        match Live::path("v1", Some(namespace), "events").and_then(|path| self.controller.live.create(&path, &event)) {
            Err(cause) if !Live::is_conflict(&cause) => {
                warn!(namespace, deployment, cause = format!("{cause:#}"), "no Event")
            }
            _ => _ = self.memory.told.insert(name),
        }
    }
}
