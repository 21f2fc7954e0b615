//! A correction that rollout-guard's controller is about to make.

use anyhow::Result;
use rollout_guard_core::{Duty, LEASE, LEASE_SECONDS, ROLE, is_held};
use rollout_guard_diagnosis::objects::{ObjectExt, text};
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
        let may_correct = self.manifest.duty(&policy.settings) == Duty::Correct;
        let Some(due) = self.diagnosis.correction.as_ref().filter(|_| may_correct) else { return Ok(None) };
        let begun = self.rollout.new_set.as_ref().and_then(|set| set.created());
        let mut events = source.events_about(&*self.rollout.deployment)?;
        events.retain(|event| Some(last_seen(event)) >= begun);
        let is_coming = events.iter().any(|event| text(&event.reason) == "RolloutWaiting")
            || (self.is_younger_than(CONTROLLER_DELAY)
                && policy.sees(self.manifest, &source.surroundings()?.store)
                && self.has_controller()?.unwrap_or(self.manifest.is_in_our_hands()));
        Ok(is_coming.then(|| format!("the controller is about to {}", due.correction.words)))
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
