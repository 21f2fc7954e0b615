//! Whether the controller is there, and the policy can tell.

use anyhow::Result;
use k8s_openapi::jiff::Timestamp;
use rollout_guard_core::{LEASE, Settings, is_held};

use super::{Patient, report::Check, rights::may, server::Account};
use crate::{
    analysis::rbac::Right,
    source::{live::Live, object::text},
};

const CODE: &str = "controller";

/// The policy is complete without it, so nothing here fails.
pub fn check(patient: &Patient, settings: &Settings, account: Option<&Account>) -> Result<Check> {
    let Some((namespace, name)) = settings.lease() else {
        return Ok(Check::passed(CODE, "controller.lease names none, so the policy works on proof"));
    };
    if !settings.mutates() {
        return Ok(Check::passed(CODE, "no rule mutates, so it only writes Events and holds no Lease"));
    }
    let right = Right { group: LEASE.group(), plural: LEASE.plural, name: Some(name), verbs: Vec::new() };
    if let Some(account) = account
        && !may(patient.live, account, &right, Some(namespace), "get")?
    {
        let found =
            format!("{} may not get the Lease {namespace}/{name}, so the policy works on proof", account.user());
        return Ok(Check::warned(CODE, found, "install the chart, or your folder of deploy, again"));
    }
    let lease = patient.live.get(&Live::path(LEASE.api_version, Some(namespace), LEASE.plural)?, name)?;
    Ok(match lease.filter(|it| is_held(&it.to_string(), Timestamp::now().as_second())) {
        Some(it) => {
            Check::passed(CODE, format!("{} holds the Lease {namespace}/{name}", text(&it["spec"]["holderIdentity"])))
        }
        None => Check::warned(
            CODE,
            format!(
                "nothing holds the Lease {namespace}/{name}, so the policy works on proof and no rollout is corrected"
            ),
            format!("read its log: {} logs deployment/{name}-controller", patient.connection.kubectl(Some(namespace))),
        ),
    })
}
