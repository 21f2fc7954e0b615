//! Removes the controller's Leases. The controller creates them, so no uninstall removes them.

use std::{thread, time::Duration};

use anyhow::Result;
use k8s_openapi::jiff::Timestamp;
use rollout_guard_core::{LEASE, is_held};
use serde_json::Value;

use crate::source::{
    live::{Filter, Live},
    object::{name, namespace},
    write::is_written_by_us,
};

const POLL: Duration = Duration::from_millis(500);

/// Returns a line for each Lease that the controller has written.
pub fn remove(live: &Live, dry_run: bool) -> Result<Vec<String>> {
    let filter = Filter { fields: Some("metadata.namespace!=kube-node-lease"), labels: None };
    let Some(leases) = Live::if_allowed(live.all(LEASE.api_version, None, LEASE.plural, filter))? else {
        return Ok(vec!["You may not list Leases, so the controller's Leases stay, if there are any.".into()]);
    };
    let outcome = |lease: &Value| match dry_run {
        true => "would be deleted, once the controller has stopped".into(),
        false => delete_once_lapsed(live, lease).map_or_else(|cause| format!("stays: {cause:#}"), String::from),
    };
    let line = |lease: &Value| format!("The Lease {}/{} {}.", namespace(lease), name(lease), outcome(lease));
    Ok(leases.iter().filter(|lease| is_written_by_us(lease)).map(line).collect())
}

/// An uninstall takes the controller's rights before it can give the Lease up, so that looks held for a few seconds more.
fn delete_once_lapsed(live: &Live, listed: &Value) -> Result<&'static str> {
    let path = Live::path(LEASE.api_version, Some(namespace(listed)), LEASE.plural)?;
    while let Some(lease) = live.get(&path, name(listed))? {
        if !is_held(&lease.to_string(), Timestamp::now().as_second()) {
            live.delete_unchanged(&path, &lease)?;
            break;
        } else if lease["spec"]["renewTime"] != listed["spec"]["renewTime"] {
            return Ok("stays, as the controller still runs");
        }
        thread::sleep(POLL);
    }
    Ok("is deleted")
}
