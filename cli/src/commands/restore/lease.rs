//! Removes the controller's Leases. The controller creates them, so no uninstall removes them.

use std::{thread, time::Duration};

use anyhow::Result;
use k8s_openapi::api::coordination::v1::Lease;
use rollout_guard_core::LEASE;
use rollout_guard_diagnosis::objects::ObjectExt;

use crate::source::{
    live::{Filter, Live},
    object::holder,
    write::is_written_by_us,
};

const POLL: Duration = Duration::from_millis(500);

/// Returns a line for each Lease that the controller has written.
pub fn remove(live: &Live, dry_run: bool) -> Result<Vec<String>> {
    let filter = Filter { fields: Some("metadata.namespace!=kube-node-lease"), labels: None };
    let Some(leases) = Live::if_allowed(live.all_typed::<Lease>(LEASE, None, filter))? else {
        return Ok(vec!["You may not list Leases, so the controller's Leases stay, if there are any.".into()]);
    };
    let outcome = |lease: &Lease| match dry_run {
        true => "would be deleted, once the controller has stopped".into(),
        false => delete_once_lapsed(live, lease).map_or_else(|cause| format!("stays: {cause:#}"), String::from),
    };
    let line = |lease: &Lease| format!("The Lease {}/{} {}.", lease.namespace_name(), lease.name(), outcome(lease));
    Ok(leases.iter().filter(|lease| is_written_by_us(&lease.metadata)).map(line).collect())
}

/// An uninstall takes the controller's rights before it can give the Lease up, so that looks held for a few seconds more.
fn delete_once_lapsed(live: &Live, listed: &Lease) -> Result<&'static str> {
    let namespace = Some(listed.namespace_name());
    let renewal = |lease: &Lease| lease.spec.as_ref().and_then(|spec| spec.renew_time.clone());
    while let Some(lease) = live.get_typed(LEASE, namespace, listed.name())? {
        if holder(&lease).is_none() {
            live.delete_unchanged(&Live::path(LEASE.api_version, namespace, LEASE.plural)?, &lease)?;
            break;
        } else if renewal(&lease) != renewal(listed) {
            return Ok("stays, as the controller still runs");
        }
        thread::sleep(POLL);
    }
    Ok("is deleted")
}
