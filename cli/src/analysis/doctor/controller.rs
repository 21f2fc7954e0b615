//! Whether the controller is there, and the policy can tell.

use anyhow::Result;
use k8s_openapi::api::coordination::v1::Lease;
use rollout_guard_core::{LEASE, Settings};

use super::{Installation, report::Check, rights::may, server::Account};
use crate::{analysis::rbac::Right, source::object::holder};

const CODE: &str = "controller";

/// The policy is complete without it, so nothing here fails.
pub fn check(installation: &Installation, settings: &Settings, account: Option<&Account>) -> Result<Check> {
    let Some((namespace, name)) = settings.lease() else {
        return Ok(Check::passed(CODE, "controller.lease names none, so the policy works on proof"));
    };
    if !settings.mutates() {
        return Ok(Check::passed(CODE, "no rule mutates, so it only writes Events and holds no Lease"));
    }
    let right = Right { group: LEASE.group(), plural: LEASE.plural, name: Some(name), verbs: Vec::new() };
    if let Some(account) = account
        && !may(installation.live, account, &right, Some(namespace), "get")?
    {
        let found =
            format!("{} may not get the Lease {namespace}/{name}, so the policy works on proof", account.user());
        return Ok(Check::warned(CODE, found, "install the chart, or your folder of deploy, again"));
    }
    let lease: Option<Lease> = installation.live.get_typed(LEASE, Some(namespace), name)?;
    Ok(match lease.as_ref().and_then(holder) {
        Some(holder) => Check::passed(CODE, format!("{holder} holds the Lease {namespace}/{name}")),
        None => Check::warned(
            CODE,
            format!(
                "nothing holds the Lease {namespace}/{name}, so the policy works on proof and no rollout is corrected"
            ),
            format!(
                "read its log: {} logs deployment/{name}-controller",
                installation.connection.kubectl(Some(namespace))
            ),
        ),
    })
}
