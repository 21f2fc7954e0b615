//! The policy server that runs the policy, and the account that it really runs as.

use anyhow::Result;
use serde_json::Value;

use super::{Patient, report::Check};
use crate::{
    shell::word,
    source::{
        installed::KUBEWARDEN,
        live::{Filter, Live},
        object::{items, name, namespace, number, text},
    },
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

pub fn find(patient: &Patient) -> Result<(Check, Option<Account>)> {
    let server = patient.spec()["policyServer"].as_str().filter(|it| !it.is_empty()).unwrap_or("default");
    if patient.live.get(&Live::path(KUBEWARDEN, None, "policyservers")?, server)?.is_none() {
        let fix = "create it, as Kubewarden's charts do, or install the policy on one that exists";
        return Ok((Check::failed("server", format!("there is no PolicyServer {server}"), fix), None));
    }
    // Only its Deployment tells Kubewarden's namespace.
    let fields = format!("metadata.name=policy-server-{server}");
    let mut found = patient.live.all("apps/v1", None, "deployments", Filter { fields: Some(&fields), labels: None })?;
    let is_owned = |it: &Value| items(&it["metadata"]["ownerReferences"]).iter().any(|it| it["kind"] == "PolicyServer");
    if found.iter().any(is_owned) {
        found.retain(is_owned);
    }
    let [deployment] = &found[..] else {
        let problem = format!("{} Deployments are named policy-server-{server}", found.len());
        let fix = "there must be one; read the log of Kubewarden's controller, which makes it";
        return Ok((Check::failed("server", problem, fix), None));
    };
    let account = Some(text(&deployment["spec"]["template"]["spec"]["serviceAccountName"])).filter(|it| !it.is_empty());
    let account = Account { namespace: namespace(deployment).into(), name: account.unwrap_or("default").into() };
    let available = number(&deployment["status"]["availableReplicas"]);
    let found = format!("PolicyServer {server} runs as {}, with {available} available", account.user());
    let (kubectl, target) =
        (patient.connection.kubectl(Some(&account.namespace)), format!("deployment/{}", name(deployment)));
    let check = match available {
        0 => Check::failed("server", found, format!("read its log: {kubectl} logs {}", word(&target))),
        _ => Check::passed("server", found),
    };
    Ok((check, Some(account)))
}
