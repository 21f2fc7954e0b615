//! What may yet free a rollout that is stuck as things stand.

mod dependencies;
mod room;

use anyhow::{Result, anyhow};
use rollout_guard_core::{Duty, LEASE, LEASE_SECONDS, Manifest, ROLE, is_held};
use serde_json::Value;

use crate::{
    analysis::explain::{
        diagnosis::Context,
        explanation::{Cause, Explanation, Room, correction},
    },
    source::{
        live::{Filter, Live},
        object::{created, latest_time, namespace},
        rollout::Rollout,
    },
};

/// A controller that runs has acted by then, even if its leader died first.
const CONTROLLER_DELAY: i64 = 3 * LEASE_SECONDS;
/// Owners whose pods end by themselves.
const BATCH: [&str; 3] = ["Job", "TaskRun", "Workflow"];

struct Search<'s> {
    rollout: &'s Rollout,
    cause: &'s Cause,
    room: Option<&'s Room>,
    /// For how long it has been stuck.
    seconds: i64,
    context: Context<'s>,
    live: &'s Live,
}

/// In words.
pub fn find(rollout: &Rollout, explanation: &Explanation, context: Context) -> Result<Option<String>> {
    let Some((cause, live)) = explanation.cause.as_ref().zip(context.source.live()) else { return Ok(None) };
    let (room, seconds) = (explanation.advice.room.as_ref(), explanation.seconds.unwrap_or(i64::MAX));
    let search = Search { rollout, cause, room, seconds, context, live };
    let kinds = [Search::late_object, Search::starting_pod, Search::correction, Search::new_node, Search::passing_pods];
    kinds.into_iter().find_map(|kind| kind(&search).transpose()).transpose()
}

impl Search<'_> {
    fn namespace(&self) -> &str {
        namespace(&self.rollout.deployment)
    }

    fn correction(&self) -> Result<Option<String>> {
        let (Context { source, policy, .. }, deployment) = (self.context, &self.rollout.deployment);
        let json = deployment.to_string();
        let manifest = Manifest::read(&json, self.namespace()).map_err(|bad| anyhow!("{bad}"))?;
        let wanted = correction(self.cause.help, self.room, &manifest).filter(|_| self.rollout.pods().old > 0);
        let Some((wanted, _)) = wanted.filter(|_| manifest.duty(&policy.settings) == Duty::Correct) else {
            return Ok(None);
        };
        let begun = self.rollout.new_set.as_ref().and_then(created);
        let has_promised = |it: &Value| it["reason"] == "RolloutWaiting" && Some(latest_time(it)) >= begun;
        let is_coming = source.events(deployment)?.iter().any(has_promised)
            || (self.seconds < CONTROLLER_DELAY
                && policy.sees(&manifest, &source.surroundings()?.cluster)
                && self.has_controller()?.unwrap_or(manifest.is_in_our_hands()));
        Ok(is_coming.then(|| format!("the controller is about to {}", wanted.words)))
    }

    /// Whether one has held its Lease lately. `None` if that may not be read.
    fn has_controller(&self) -> Result<Option<bool>> {
        let (place, name) = self.context.policy.settings.lease().unzip();
        let filter = Filter { fields: Some(&format!("metadata.name={}", name.unwrap_or(ROLE))), labels: None };
        let leases = Live::if_allowed(self.live.all(LEASE.api_version, place, LEASE.plural, filter))?;
        let was_held = |lease: &Value| {
            (0..3).any(|back| is_held(&lease.to_string(), self.rollout.clock.now - back * LEASE_SECONDS))
        };
        Ok(leases.map(|all| all.iter().any(was_held)))
    }
}
