//! The last correction that admission refused. While such a write would still be refused, the policy must not count on
//! the controller.

use parking_lot::Mutex;
use rollout_guard_core::Correction;
use serde_json::Value;

use super::board::Key;
use crate::source::{live::Live, write::patch_of};

#[derive(Default)]
pub struct Refusal(Mutex<Option<(Key, Value)>>);

impl Refusal {
    pub fn note(&self, deployment: &Key, correction: &Correction) {
        *self.0.lock() = Some((deployment.clone(), patch_of(&correction.edits)));
    }

    /// Makes the refused write again as a dry run. Returns why it fails, or else forgets it.
    pub fn check(&self, live: &Live) -> Option<String> {
        let ((namespace, name), patch) = self.0.lock().clone()?;
        let path = Live::path("apps/v1", Some(&namespace), "deployments");
        match path.and_then(|path| live.dry_run_patch(&path, &name, &patch)) {
            Err(cause) if !Live::is_not_found(&cause) => Some(format!("{namespace}/{name}: {}", cause.root_cause())),
            _ => self.0.lock().take().and(None),
        }
    }
}
