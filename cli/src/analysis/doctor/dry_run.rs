//! Sends a Deployment through admission without storing it, and looks for the policy's answer.

use std::time::Instant;

use anyhow::{Result, anyhow};
use rollout_guard_core::{Manifest, Rule, Store};
use serde_json::{Map, Value, json};

use super::{Patient, report::Check};
use crate::source::{
    live::Live,
    object::{items, text},
};

const CODE: &str = "dry-run";
const NAME: &str = "rollout-guard-doctor";

pub fn check(patient: &Patient, namespace: &str) -> Result<Check> {
    let probe = probe(patient.spec(), namespace);
    let (json, elsewhere) = (probe.to_string(), "name a namespace that the policy covers, with -n");
    let manifest = Manifest::read(&json, namespace).map_err(|bad| anyhow!(bad.to_string()))?;
    if !manifest.is_selected_by(&patient.spec().to_string(), &Store::default()) {
        return Ok(Check::failed(CODE, format!("the policy's selectors leave out namespace {namespace}"), elsewhere));
    }
    let start = Instant::now();
    let reply = patient.live.dry_run(&Live::path("apps/v1", Some(namespace), "deployments")?, &probe)?;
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
fn probe(spec: &Value, namespace: &str) -> Value {
    let mut labels = Map::new();
    for selector in
        Rule::ALL.iter().map(|rule| &spec["settings"][rule.name()]["selector"]).chain([&spec["objectSelector"]])
    {
        labels.extend(selector["matchLabels"].as_object().cloned().unwrap_or_default());
        for it in items(&selector["matchExpressions"])
            .iter()
            .filter(|it| it["operator"] == "In" || it["operator"] == "Exists")
        {
            labels.insert(text(&it["key"]).into(), text(&it["values"][0]).into());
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
