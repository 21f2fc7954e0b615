//! A correction that rollout-guard's controller is about to make.

use anyhow::Result;
use rollout_guard_core::{Duty, Intervention, LEASE, LEASE_SECONDS, ROLE, is_held};
use rollout_guard_diagnosis::{
    Cause, Code,
    objects::{ObjectExt, text},
};
use serde_json::Value;

use super::search::Search;
use crate::{
    analysis::explain::Context,
    source::{
        events::last_seen,
        live::{Filter, Live},
    },
};

/// A controller that runs has acted by then, even if its leader died first.
const CONTROLLER_DELAY: i64 = 3 * LEASE_SECONDS;

impl Search<'_> {
    pub fn correction(&self) -> Result<Option<String>> {
        let Context { source, policy, .. } = self.context;
        let Some((words, delay)) = self.next_step().filter(|_| self.manifest.duty(&policy.settings) == Duty::Correct)
        else {
            return Ok(None);
        };
        let begun = self.rollout.new_set.as_ref().and_then(|set| set.created());
        let mut events = source.events_about(&*self.rollout.deployment)?;
        events.retain(|event| Some(last_seen(event)) >= begun);
        let reasons = Vec::from_iter(events.iter().map(|event| text(&event.reason)));
        let last_try = reasons.iter().rfind(|reason| matches!(**reason, "Corrected" | "CorrectionFailed"));
        if last_try == Some(&"CorrectionFailed") {
            return Ok(None);
        }
        let is_coming = reasons.contains(&"RolloutWaiting")
            || self.manifest.intervention() == Some(Intervention::Trial)
            || (self.is_younger_than(delay + CONTROLLER_DELAY)
                && policy.sees(self.manifest, &source.surroundings()?.store)
                && self.has_controller()?.unwrap_or(self.manifest.is_in_our_hands()));
        Ok(is_coming.then(|| format!("the controller {words}")))
    }

    /// What a live controller would do, and how many seconds it may let pass before it says so in an Event.
    fn next_step(&self) -> Option<(String, i64)> {
        let runs_and_fails = matches!(self.diagnosis.code(), Code::CrashLoop | Code::NotReady);
        if self.diagnosis.cause == Cause::BroughtBack {
            None
        } else if runs_and_fails && self.manifest.intervention() == Some(Intervention::Trial) {
            Some(("has stopped an old pod, to see whether that helps".into(), 0))
        } else if runs_and_fails && self.rollout.has_placed_old_pods() {
            let trial = self.manifest.begin_trial()?;
            Some((format!("is about to {}", trial.words), self.context.policy.settings.patience()))
        } else {
            self.diagnosis.correction.as_ref().map(|due| (format!("is about to {}", due.correction.words), 0))
        }
    }

    /// Whether a controller has held its Lease lately. `None` if that may not be read.
    fn has_controller(&self) -> Result<Option<bool>> {
        let (namespace, name) = self.context.policy.settings.lease().unzip();
        let filter = Filter { fields: Some(&format!("metadata.name={}", name.unwrap_or(ROLE))), labels: None };
        let leases = Live::if_allowed(self.live.all(LEASE.api_version, namespace, LEASE.plural, filter))?;
        let was_held = |lease: &Value| {
            (0..3).any(|back| is_held(&lease.to_string(), self.rollout.clock.now - back * LEASE_SECONDS))
        };
        Ok(leases.map(|all| all.iter().any(was_held)))
    }
}
