//! What each lookup needs: Kubewarden's grant to the policy, and RBAC for the policy server.

use anyhow::{Result, bail};
use rollout_guard_core::{Kind, Settings, counted};
use serde_json::{Value, json};

use super::{Patient, report::Check, server::Account};
use crate::{
    shell::word,
    source::{
        live::Live,
        object::{items, name, text},
    },
};

const RBAC: &str = "rbac.authorization.k8s.io";
const DEFAULT_ACCOUNT: &str = "system:serviceaccount:kubewarden:policy-server";

/// Some verbs on one resource.
#[derive(Clone)]
struct Right<'r> {
    group: &'r str,
    plural: &'r str,
    name: Option<&'r str>,
    verbs: Vec<&'r str>,
}

fn role_name<'p>(patient: &'p Patient) -> Option<&'p str> {
    patient.spec()["settings"]["cluster"]["role"].as_str()
}

/// Whether any lookup is a list, before which the policy makes sure of its rights.
fn lists(settings: &Settings) -> bool {
    settings.lookups().iter().any(|it| it.verbs.contains(&"list"))
}

pub fn grants(patient: &Patient, settings: &Settings) -> Vec<Check> {
    let (granted, version) = (items(&patient.spec()["contextAwareResources"]), format!("{RBAC}/v1"));
    let role = role_name(patient).filter(|_| lists(settings)).map(|_| (&*version, "ClusterRole"));
    let needed: Vec<_> = settings.lookups().iter().map(|it| (it.api_version, it.name)).chain(role).collect();
    let is_granted =
        |(version, kind): &&(&str, &str)| granted.iter().any(|it| it["apiVersion"] == *version && it["kind"] == *kind);
    let grant = |(version, kind): &(&str, &str)| json!({"apiVersion": version, "kind": kind});
    let missing: Vec<_> = needed.iter().filter(|it| !is_granted(it)).collect();
    if missing.is_empty() {
        return vec![Check::passed(
            "grants",
            format!("contextAwareResources has the {} needed", counted(needed.len(), "kind")),
        )];
    }
    let kinds: Vec<&str> = missing.iter().map(|(_, kind)| *kind).collect();
    let all: Vec<Value> = granted.iter().cloned().chain(missing.into_iter().map(grant)).collect();
    let patch = match granted {
        [] => json!({"spec": {"contextAwareResources": all}}),
        _ => all[granted.len()..]
            .iter()
            .map(|it| json!({"op": "add", "path": "/spec/contextAwareResources/-", "value": it}))
            .collect(),
    };
    let found = format!("contextAwareResources lacks {}", kinds.join(", "));
    vec![Check::failed("grants", found, "add what is missing").by(patient.patch(&patch))]
}

pub fn rbac(patient: &Patient, settings: &Settings, account: &Account) -> Result<Vec<Check>> {
    let right = |it: &Kind| Right { group: it.group(), plural: it.plural, name: it.only_name, verbs: it.verbs.into() };
    let mut needed: Vec<Right> = settings.lookups().iter().map(right).collect();
    let (mut checks, mut role) = (Vec::new(), None);
    match role_name(patient) {
        _ if !lists(settings) => {}
        Some(name) => {
            let Some(found) = patient.live.get(&format!("/apis/{RBAC}/v1/clusterroles"), name)? else {
                let problem = format!("there is no ClusterRole {name}, which cluster.role names");
                return Ok(vec![Check::failed(
                    "rbac",
                    problem,
                    "install the chart or the profile again, which has it",
                )]);
            };
            let own = Right { group: RBAC, plural: "clusterroles", name: Some(name), verbs: vec!["get"] };
            if own.is_in(&found, "get") && !may(patient.live, account, &own, "get")? {
                return Ok(vec![unbound(patient, account, name)]);
            }
            role = Some(found);
            needed.push(own);
        }
        None => {
            let (group, plural) = ("authorization.k8s.io", "subjectaccessreviews");
            needed.push(Right { group, plural, name: None, verbs: vec!["create"] });
            checks.extend(other_account(patient, account));
        }
    }
    for right in &needed {
        let mut verbs = Vec::new();
        for verb in &right.verbs {
            // The policy goes by its role alone before it lists, whatever other roles allow.
            let is_hidden = matches!(*verb, "list" | "watch") && role.as_ref().is_some_and(|it| !right.is_in(it, verb));
            verbs.extend((is_hidden || !may(patient.live, account, right, verb)?).then_some(*verb));
        }
        if !verbs.is_empty() {
            checks.push(Right { verbs, ..right.clone() }.missing(patient, account, role.as_ref()));
        }
    }
    if checks.is_empty() {
        let verbs = counted(needed.iter().map(|it| it.verbs.len()).sum::<usize>(), "verb");
        checks.push(Check::passed(
            "rbac",
            format!("that account has the {verbs} needed, on {}", counted(needed.len(), "resource")),
        ));
    }
    Ok(checks)
}

fn bind(patient: &Patient, account: &Account, role: &str) -> String {
    let Account { namespace, name } = account;
    // The namespace comes first, as no such name can be taken for an option.
    let [binding, role, account] =
        [format!("{namespace}-{name}-{role}"), role.into(), format!("{namespace}:{name}")].map(|it| word(&it));
    format!("{} create clusterrolebinding {binding} --clusterrole={role} --serviceaccount={account}", patient.kubectl())
}

fn unbound(patient: &Patient, account: &Account, role: &str) -> Check {
    let found = format!("ClusterRole {role} is not bound to {}", account.user());
    Check::failed("rbac", found, "bind it").by(bind(patient, account, role))
}

/// Without a role, the policy asks what the account in its settings may do.
fn other_account(patient: &Patient, account: &Account) -> Option<Check> {
    let assumed = patient.spec()["settings"]["cluster"]["serviceAccount"].as_str().unwrap_or(DEFAULT_ACCOUNT);
    let patch = json!({"spec": {"settings": {"cluster": {"serviceAccount": account.user()}}}});
    let found = format!("cluster.serviceAccount is {assumed}, which is not the server's account");
    (assumed != account.user()).then(|| Check::failed("rbac", found, "name the real one").by(patient.patch(&patch)))
}

fn may(live: &Live, account: &Account, right: &Right, verb: &str) -> Result<bool> {
    let of_namespace = format!("system:serviceaccounts:{}", account.namespace);
    let spec = json!({
        "user": account.user(),
        "groups": ["system:authenticated", "system:serviceaccounts", of_namespace],
        "resourceAttributes": {"group": right.group, "resource": right.plural, "name": right.name, "verb": verb},
    });
    let review = json!({"apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview", "spec": spec});
    let answer = live.review("/apis/authorization.k8s.io/v1/subjectaccessreviews", &review)?;
    match answer["status"]["allowed"].as_bool() {
        Some(allowed) => Ok(allowed),
        None => bail!("the access review has no answer: {}", text(&answer["message"])),
    }
}

impl Right<'_> {
    fn is_in(&self, role: &Value, verb: &str) -> bool {
        let has = |list: &Value, wanted: &str| items(list).iter().any(|it| it == wanted || it == "*");
        items(&role["rules"]).iter().any(|rule| {
            let names = items(&rule["resourceNames"]);
            let names_it = names.is_empty() || self.name.is_some_and(|name| names.iter().any(|it| it == name));
            has(&rule["apiGroups"], self.group)
                && has(&rule["resources"], self.plural)
                && has(&rule["verbs"], verb)
                && names_it
        })
    }

    fn missing(&self, patient: &Patient, account: &Account, role: Option<&Value>) -> Check {
        let what = format!("{} on {}", self.verbs.join(", "), self.plural);
        let mut rule = json!({"apiGroups": [self.group], "resources": [self.plural], "verbs": self.verbs});
        if let Some(name) = self.name {
            rule["resourceNames"] = json!([name]);
        }
        let Some(role) = role else {
            let name = format!("{}-{}-{}", name(patient.policy), self.plural, self.verbs.join("-"));
            let role = json!({"apiVersion": format!("{RBAC}/v1"), "kind": "ClusterRole", "metadata": {"name": name}, "rules": [rule]});
            let create = format!("echo {} | {} create -f -", word(&role.to_string()), patient.kubectl());
            let command = format!("{create} && {}", bind(patient, account, &name));
            return Check::failed("rbac", format!("{} lacks {what}", account.user()), "grant that").by(command);
        };
        let patch = match items(&role["rules"]) {
            [] => json!([{"op": "add", "path": "/rules", "value": [rule]}]),
            _ => json!([{"op": "add", "path": "/rules/-", "value": rule}]),
        };
        let target = word(&format!("clusterrole/{}", name(role)));
        let command = format!("{} patch {target} --type=json -p {}", patient.kubectl(), word(&patch.to_string()));
        Check::failed("rbac", format!("ClusterRole {} lacks {what}", name(role)), "add that").by(command)
    }
}
