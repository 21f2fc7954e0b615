//! What each lookup needs: Kubewarden's grant to the policy, and RBAC for the policy server.

use anyhow::{Context, Result};
use k8s_openapi::api::authorization::v1::SubjectAccessReview;
use rollout_guard_core::{ADMISSION_POLICY, CLUSTER_ROLE, ClusterRole, KINDS, LEASE, ROLE, Settings, counted};
use serde_json::json;

use super::{Installation, report::Check, server::Account};
use crate::{
    analysis::rbac::{self, Right},
    shell::word,
    source::{installed::ContextAwareResource, live::Live, object::typed},
};

/// Whether any lookup is a list, before which the policy makes sure of its rights.
fn lists(settings: &Settings) -> bool {
    settings.lookups().iter().any(|it| it.verbs.contains(&"list"))
}

pub fn grants(installation: &Installation, settings: &Settings) -> Vec<Check> {
    let granted = &installation.policy.spec.context_aware_resources;
    let role = settings.role().filter(|_| lists(settings)).map(|_| &CLUSTER_ROLE);
    let needed: Vec<_> = settings
        .lookups()
        .iter()
        .chain(role)
        .chain(settings.may_add_delay().then_some(&ADMISSION_POLICY))
        .chain(settings.lease().map(|_| &LEASE))
        .map(|kind| ContextAwareResource { api_version: kind.api_version.into(), kind: kind.name.into() })
        .collect();
    let missing: Vec<_> = needed.iter().filter(|resource| !granted.contains(resource)).collect();
    if missing.is_empty() {
        return vec![Check::passed(
            "grants",
            format!("contextAwareResources has the {} needed", counted(needed.len(), "kind")),
        )];
    }
    let kinds: Vec<&str> = missing.iter().map(|resource| &*resource.kind).collect();
    let append = |resource| json!({"op": "add", "path": "/spec/contextAwareResources/-", "value": resource});
    let patch = match granted.is_empty() {
        true => json!({"spec": {"contextAwareResources": missing}}),
        false => missing.iter().map(append).collect(),
    };
    let found = format!("contextAwareResources lacks {}", kinds.join(", "));
    vec![Check::failed("grants", found, "add what is missing").by(installation.patch(&patch))]
}

pub fn rbac(installation: &Installation, settings: &Settings, account: &Account) -> Result<Vec<Check>> {
    let (user, mut checks) = (account.user(), Vec::new());
    let review =
        Right { group: "authorization.k8s.io", plural: "subjectaccessreviews", name: None, verbs: vec!["create"] };
    // With neither setting, the policy does with the usual role or with access reviews.
    let needs_usual =
        settings.service_account().is_none() && !may(installation.live, account, &review, None, "create")?;
    let role = settings.role().or(needs_usual.then_some(ROLE)).filter(|_| lists(settings));
    let mut needed = rbac::needed(settings.lookups(), role);
    if let Some(assumed) = settings.service_account().filter(|_| role.is_none() && lists(settings)) {
        needed.push(review);
        let patch = installation.patch(&json!({"spec": {"settings": {"cluster": {"serviceAccount": user}}}}));
        let found = format!("cluster.serviceAccount is {assumed}, which is not the server's account");
        checks.extend((assumed != user).then(|| Check::failed("rbac", found, "name the real one").by(patch)));
    }
    let path = Live::path(CLUSTER_ROLE.api_version, None, CLUSTER_ROLE.plural)?;
    let stored =
        role.map(|name| installation.live.get(&path, name)).transpose()?.map(|it| it.unwrap_or(json!({})).to_string());
    let stored: Option<ClusterRole> = stored.as_deref().map(serde_json::from_str).transpose()?;
    let (all, mut lacking) = (needed.iter().map(|it| it.verbs.len()).sum::<usize>(), Vec::new());
    for right in needed {
        // The policy goes by its role alone before it lists, whatever other roles allow.
        let kind = KINDS.into_iter().find(|kind| kind.plural == right.plural);
        let is_hidden =
            |verb| verb != "get" && stored.as_ref().zip(kind).is_some_and(|(role, kind)| !role.allows(verb, kind));
        let mut verbs = Vec::new();
        for verb in &right.verbs {
            verbs.extend((is_hidden(verb) || !may(installation.live, account, &right, None, verb)?).then_some(*verb));
        }
        lacking.extend((!verbs.is_empty()).then_some(Right { verbs, ..right }));
    }
    if !lacking.is_empty() {
        let name = role.unwrap_or(ROLE);
        let what =
            Vec::from_iter(lacking.iter().map(|it| format!("{} on {}", it.verbs.join(", "), it.plural))).join("; ");
        let objects = word(&rbac::grant(name, Some(&user), &lacking).to_string());
        let check =
            Check::failed("rbac", format!("{user} lacks {what}"), format!("grant that through ClusterRole {name}"));
        checks.push(check.by(format!("echo {objects} | {} auth reconcile -f -", installation.kubectl())));
    } else if checks.is_empty() {
        checks.push(Check::passed("rbac", format!("that account has the {} needed", counted(all, "verb"))));
    }
    Ok(checks)
}

pub fn may(live: &Live, account: &Account, right: &Right, namespace: Option<&str>, verb: &str) -> Result<bool> {
    let of_namespace = format!("system:serviceaccounts:{}", account.namespace);
    let spec = json!({
        "user": account.user(),
        "groups": ["system:authenticated", "system:serviceaccounts", of_namespace],
        "resourceAttributes": {"group": right.group, "resource": right.plural, "namespace": namespace, "name": right.name, "verb": verb},
    });
    let review = json!({"apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview", "spec": spec});
    let answer: SubjectAccessReview =
        typed(&live.create("/apis/authorization.k8s.io/v1/subjectaccessreviews", &review)?)?;
    Ok(answer.status.context("the access review has no answer")?.allowed)
}
