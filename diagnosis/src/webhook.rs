//! A Deployment that serves a webhook which must admit its own pods. Its last pod is never stopped.

use anyhow::Result;
use rollout_guard_core::shown;

use crate::{diagnosis::Diagnosis, question::Question};

/// Looks for such a webhook. If there is one, the diagnosis names it and loses a correction that would stop all pods.
///
/// The function `diagnose` calls this where its own answer would stop all pods. Call it before proposing that on other grounds.
pub fn spare_own_webhook(question: Question, diagnosis: &mut Diagnosis) -> Result<()> {
    if diagnosis.own_webhook.is_some() {
        return Ok(());
    }
    let Some(webhook) = own_webhook(question)? else { return Ok(()) };
    diagnosis.correction.take_if(|due| due.correction.is_downtime);
    let reason = format!(
        "its pods serve webhook {}, which must admit their replacements, so the last is never stopped",
        shown(&webhook)
    );
    diagnosis.details.retain(|detail| Some(detail) != diagnosis.restraint.as_ref());
    diagnosis.details.push(reason.clone());
    diagnosis.restraint = Some(reason);
    diagnosis.own_webhook = Some(webhook);
    Ok(())
}

fn own_webhook(Question { rollout, manifest, cluster, .. }: Question) -> Result<Option<String>> {
    let services = cluster.services(rollout.namespace())?;
    if services.is_empty() {
        return Ok(None);
    }
    let configurations = cluster.webhook_configurations()?;
    if configurations.is_empty() {
        return Ok(None);
    }
    let services = Vec::from_iter(services.iter().map(String::as_str));
    let configurations = Vec::from_iter(configurations.iter().map(String::as_str));
    Ok(manifest.own_webhook(&configurations, &services, cluster.inventory()?.store))
}
