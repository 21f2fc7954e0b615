//! The policy server that runs the policy, and the account that it really runs as.

use anyhow::Result;
use k8s_openapi::api::apps::v1::Deployment;
use rollout_guard_core::{DEPLOYMENT, POLICY};
use rollout_guard_diagnosis::objects::{DeploymentExt, ObjectExt, items, text};

use super::{Installation, report::Check};
use crate::{
    shell::word,
    source::live::{Filter, Live},
};

pub struct Account {
    pub namespace: String,
    pub name: String,
}

impl Account {
    pub fn user(&self) -> String {
        format!("system:serviceaccount:{}:{}", self.namespace, self.name)
    }
}

pub fn find(installation: &Installation) -> Result<(Check, Option<Account>)> {
    let server = or_default(&installation.policy.spec.policy_server);
    if installation.live.get(&Live::path(POLICY.api_version, None, "policyservers")?, server)?.is_none() {
        let fix = "create it, as Kubewarden's charts do, or install the policy on one that exists";
        return Ok((Check::failed("server", format!("there is no PolicyServer {server}"), fix), None));
    }
    // Only its Deployment tells Kubewarden's namespace.
    let fields = format!("metadata.name=policy-server-{server}");
    let mut found = installation.live.all_typed(DEPLOYMENT, None, Filter { fields: Some(&fields), labels: None })?;
    let is_owned = |deployment: &Deployment| {
        items(&deployment.metadata.owner_references).iter().any(|owner| owner.kind == "PolicyServer")
    };
    if found.iter().any(is_owned) {
        found.retain(is_owned);
    }
    let [deployment] = &found[..] else {
        let problem = format!("{} Deployments are named policy-server-{server}", found.len());
        let fix = "there must be one; read the log of Kubewarden's controller, which makes it";
        return Ok((Check::failed("server", problem, fix), None));
    };
    let pod = deployment.template().and_then(|template| template.spec.as_ref());
    let name = or_default(pod.map_or("", |pod| text(&pod.service_account_name)));
    let account = Account { namespace: deployment.namespace_name().into(), name: name.into() };
    let available = deployment.counts().available;
    let found = format!("PolicyServer {server} runs as {}, with {available} available", account.user());
    let (kubectl, target) =
        (installation.connection.kubectl(Some(&account.namespace)), format!("deployment/{}", deployment.name()));
    let check = match available {
        0 => Check::failed("server", found, format!("read its log: {kubectl} logs {}", word(&target))),
        _ => Check::passed("server", found),
    };
    Ok((check, Some(account)))
}

/// A policy that names no server, and a pod that names no account, get the one called `default`.
fn or_default(name: &str) -> &str {
    if name.is_empty() { "default" } else { name }
}
