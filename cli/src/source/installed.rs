//! Finds the policy among a cluster's Kubewarden policies.

use anyhow::{Result, bail};
pub use rollout_guard_core::POLICY;
use serde_json::Value;

use super::{
    live::{Filter, Live},
    object::{items, name, text},
};

pub const KUBEWARDEN: &str = POLICY.api_version;

/// The ClusterAdmissionPolicy named `wanted`, or else all that look like this one; those that act come first.
/// `None` if the cluster has no Kubewarden.
pub fn policies(live: &Live, wanted: Option<&str>) -> Result<Option<Vec<Value>>> {
    let mut policies = match live.all(KUBEWARDEN, None, POLICY.plural, Filter::default()) {
        Err(error) if Live::is_not_found(&error) => return Ok(None),
        policies => policies?,
    };
    let looks_ours = |it: &Value| [name(it), text(&it["spec"]["module"])].iter().any(|it| it.contains("rollout-guard"));
    policies
        .retain(|it| wanted.map_or_else(|| looks_ours(it) && !only_sees_evictions(it), |wanted| name(it) == wanted));
    policies.sort_by_key(only_monitors);
    Ok(Some(policies))
}

/// The `drain` rule has a policy of its own for evictions, whose settings repeat those of the main one.
pub fn only_sees_evictions(policy: &Value) -> bool {
    let rules = items(&policy["spec"]["rules"]);
    !rules.is_empty() && rules.iter().all(|rule| items(&rule["resources"]) == ["pods/eviction"])
}

/// Kubewarden drops the answers of a policy in this mode, as the audit twin is.
pub fn only_monitors(policy: &Value) -> bool {
    policy["spec"]["mode"] == "monitor"
}

/// The one policy whose settings count.
pub fn enforcing(live: &Live) -> Result<Value> {
    let mut policies = policies(live, None)?.unwrap_or_default();
    if policies.first().is_some_and(|it| !only_monitors(it)) {
        policies.retain(|it| !only_monitors(it));
    }
    match &policies[..] {
        [policy] => Ok(policy.clone()),
        [] => bail!("no ClusterAdmissionPolicy of rollout-guard is installed; leave out --installed"),
        _ => bail!(
            "several policies are installed ({}); save one with kubectl, and pass it to --settings",
            policies.iter().map(name).collect::<Vec<_>>().join(", ")
        ),
    }
}
