//! Sends a Deployment through admission without storing it, and looks for the policy's answer.

use std::{collections::BTreeMap, time::Instant};

use anyhow::{Result, anyhow};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement};
use rollout_guard_core::{Manifest, Rule, Store};
use serde_json::{Value, json};

use super::{Installation, report::Check};
use crate::source::{
    installed::Spec,
    live::Live,
    object::{text, typed},
};

const CODE: &str = "dry-run";
const NAME: &str = "rollout-guard-doctor";

pub fn check(installation: &Installation, namespace: &str) -> Result<Check> {
    let probe = probe(&installation.policy.spec, namespace);
    let (json, elsewhere) = (probe.to_string(), "name a namespace that the policy covers, with -n");
    let manifest = Manifest::read(&json, namespace).map_err(|bad| anyhow!(bad.to_string()))?;
    if !manifest.is_selected_by(&installation.policy.json["spec"].to_string(), &Store::default()) {
        return Ok(Check::failed(CODE, format!("the policy's selectors leave out namespace {namespace}"), elsewhere));
    }
    let start = Instant::now();
    let reply = installation.live.dry_run(&Live::path("apps/v1", Some(namespace), "deployments")?, &probe)?;
    let (millis, refusal) = (start.elapsed().as_millis(), text(&reply.body["message"]));
    let mut words: Vec<&str> = reply.warnings.iter().filter_map(|it| it.strip_prefix("rollout-guard ")).collect();
    words.extend(refusal.split_once("denied the request: rollout-guard: ").map(|(_, reasons)| reasons));
    let missed: Vec<&str> = words.iter().copied().filter(|it| it.contains("[lookup-unavailable]")).collect();
    let is_changed = reply.body["metadata"]["annotations"]["rollout-guard/applied"].is_string();
    Ok(if !missed.is_empty() {
        Check::failed(CODE, missed.join(" "), "do as it says; if that is done, wait for the policy server to notice")
    } else if !words.is_empty() {
        let verb = if is_changed { "changed" } else { "judged" };
        Check::passed(CODE, format!("the policy {verb} a Deployment in namespace {namespace}, in {millis} ms"))
    } else if reply.is_accepted {
        let fix = format!("check that the API server can reach the policy server, or {elsewhere}");
        Check::failed(CODE, format!("a Deployment in namespace {namespace} passed with no word from the policy"), fix)
    } else if refusal.contains("cannot create resource") {
        Check::unchecked(CODE, refusal)
    } else {
        Check::failed(CODE, refusal, "correct that, or name another namespace with -n")
    })
}

/// One small replica, with the labels that the policy and its rules select by.
fn probe(spec: &Spec, namespace: &str) -> Value {
    let of_rules = Rule::ALL.iter().filter_map(|rule| typed(&spec.settings[rule.name()]["selector"]).ok());
    let mut labels = BTreeMap::new();
    for LabelSelector { match_labels, match_expressions } in of_rules.chain(spec.object_selector.clone()) {
        labels.extend(match_labels.unwrap_or_default());
        for LabelSelectorRequirement { key, operator, values } in match_expressions.unwrap_or_default() {
            if operator == "In" || operator == "Exists" {
                labels.insert(key, values.into_iter().flatten().next().unwrap_or_default());
            }
        }
    }
    // The policy warns of a value that it does not know, so it answers even where it has nothing to change.
    let annotations = json!({"rollout-guard/replicas": "doctor"});
    let container =
        json!({"name": "probe", "image": "probe", "resources": {"requests": {"cpu": "1m", "memory": "1Mi"}}});
    json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"generateName": format!("{NAME}-"), "namespace": namespace, "labels": labels, "annotations": annotations},
        "spec": {
            "replicas": 1,
            "selector": {"matchLabels": {"app": NAME}},
            "template": {"metadata": {"labels": {"app": NAME}}, "spec": {"containers": [container]}},
        },
    })
}
