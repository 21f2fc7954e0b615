//! A Deployment that serves a webhook which must admit its own pods. Its last pod is never stopped.

use anyhow::Result;
use rollout_guard_core::{SERVICE, shown};
use serde_json::Value;

use super::{
    diagnosis::Case,
    explanation::{Action, Advice, Cause, Way},
};
use crate::source::{cluster::WEBHOOK_CONFIGURATIONS, live::Filter, object::namespace};

impl Case<'_> {
    /// Withdraws every way out and every correction that would stop all pods, if they serve such a webhook.
    pub fn spare_own_webhook(&self, cause: &mut Cause, advice: &mut Advice) -> Result<()> {
        let stops_all = |way: &Way| way.action == Action::ChangeStrategy && way.fewest_ready == Some(0);
        let corrections = advice
            .room
            .iter()
            .flat_map(|room| room.correction.iter().chain(room.late_correction.iter().map(|late| &late.0)));
        let is_downtime = corrections.into_iter().any(|correction| correction.is_downtime);
        if !(is_downtime || advice.way_out.iter().chain(&advice.other_way).any(stops_all)) {
            return Ok(());
        }
        let Some(webhook) = self.own_webhook()? else { return Ok(()) };
        if advice.way_out.take_if(|way| stops_all(way)).is_some() {
            advice.lasting_fix.retain(|fix| !fix.contains("maxUnavailable"));
        }
        advice.other_way.take_if(|way| stops_all(way));
        if let Some(room) = &mut advice.room {
            room.correction.take_if(|correction| correction.is_downtime);
            room.late_correction.take_if(|(correction, _)| correction.is_downtime);
        }
        let reason = format!(
            "its pods serve webhook {}, which must admit their replacements, so the last is never stopped",
            shown(&webhook)
        );
        cause.details.retain(|detail| Some(detail) != cause.restraint.as_ref());
        cause.details.push(reason.clone());
        cause.restraint = Some(reason);
        advice.lasting_fix.push("exclude the Deployment's own pods from that webhook, with its objectSelector".into());
        Ok(())
    }

    fn own_webhook(&self) -> Result<Option<String>> {
        let (mut configurations, mut services) = (Vec::new(), Vec::new());
        let place = namespace(&self.rollout.deployment);
        self.source.each(SERVICE, place, Filter::default(), &mut |service| services.push(service.to_string()))?;
        for kind in WEBHOOK_CONFIGURATIONS.into_iter().filter(|_| !services.is_empty()) {
            self.source
                .each(kind, "", Filter::default(), &mut |found: &Value| configurations.push(found.to_string()))?;
        }
        let [configurations, services] =
            [&configurations, &services].map(|all| Vec::from_iter(all.iter().map(String::as_str)));
        match configurations.is_empty() {
            true => Ok(None),
            false => Ok(self.manifest.own_webhook(&configurations, &services, &self.source.surroundings()?.cluster)),
        }
    }
}
