//! The webhook configuration of each policy, named and labelled as Kubewarden's are.

use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::{PART_OF, PATIENCE, SERVICE, id};
use crate::{
    api,
    objects::merged,
    plane::{Plane, process::eventually},
};

const VERSION: &str = "admissionregistration.k8s.io/v1";
const MUTATING: &str = "MutatingWebhookConfiguration";
const VALIDATING: &str = "ValidatingWebhookConfiguration";

/// Leaves just the webhooks of `policies`, served on `port`, and waits until the API server uses them.
pub fn replace(plane: &Plane, namespace: &str, port: u16, policies: &[Value]) -> Result<()> {
    for kind in [MUTATING, VALIDATING] {
        let ours = format!("{}?labelSelector={PART_OF}%3Dkubewarden", api::collection(VERSION, kind, None));
        plane.api.send("DELETE", &ours, None)?;
    }
    add(plane, namespace, port, policies)
}

/// The same, beside the webhooks that are there.
pub fn add(plane: &Plane, namespace: &str, port: u16, policies: &[Value]) -> Result<()> {
    for policy in policies {
        plane.api.create(&configuration(plane, namespace, port, policy))?;
    }
    [MUTATING, VALIDATING].into_iter().try_for_each(|kind| settle(plane, kind))
}

fn configuration(plane: &Plane, namespace: &str, port: u16, policy: &Value) -> Value {
    let (spec, name) = (&policy["spec"], api::key(policy).1);
    let id = id(&name);
    // Kubewarden keeps only the expressions of the selector, and leaves its own namespace out.
    let own = json!({"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": [namespace]});
    let given = spec["namespaceSelector"]["matchExpressions"].as_array().into_iter().flatten();
    let service = json!({"namespace": namespace, "name": SERVICE, "port": port, "path": format!("/validate/{id}")});
    json!({
        "apiVersion": VERSION,
        "kind": if spec["mutating"] == true { MUTATING } else { VALIDATING },
        "metadata": {
            "name": id,
            "labels": {PART_OF: "kubewarden"},
            "annotations": {"kubewardenPolicyName": name, "kubewardenPolicyNamespace": ""},
        },
        "webhooks": [{
            "name": format!("{id}.kubewarden.admission"),
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "clientConfig": {"service": service, "caBundle": BASE64_STANDARD.encode(&plane.credentials.authority)},
            "rules": spec["rules"],
            "failurePolicy": spec["failurePolicy"],
            "timeoutSeconds": spec["timeoutSeconds"],
            "objectSelector": spec["objectSelector"],
            "namespaceSelector": {"matchExpressions": std::iter::once(&own).chain(given).collect::<Vec<_>>()},
        }],
    })
}

/// The API server watches each kind in order. Once it calls a marker written last, it has seen all before it.
fn settle(plane: &Plane, kind: &str) -> Result<()> {
    static COUNT: AtomicUsize = AtomicUsize::new(0);
    let name = format!("marker-{}.kubewarden.test", COUNT.fetch_add(1, Ordering::Relaxed));
    let webhook = json!({
        "name": name,
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        // With no authority to trust, the call fails.
        "clientConfig": {"url": plane.url},
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"], "operations": ["CREATE"]}],
        "objectSelector": {"matchLabels": {"marker": name}},
    });
    let named = json!({"metadata": {"name": name, "labels": {"marker": name}}});
    plane.api.create(&merged(named.clone(), json!({"apiVersion": VERSION, "kind": kind, "webhooks": [webhook]})))?;
    let write = || plane.api.send("POST", "/api/v1/namespaces/default/configmaps?dryRun=All", Some(&named));
    let is_called = || write().is_err_and(|error| error.to_string().contains("failed calling webhook"));
    ensure!(eventually(PATIENCE, is_called), "the API server never saw the webhooks");
    plane.api.send("DELETE", &format!("{}/{name}", api::collection(VERSION, kind, None)), None).map(drop)
}
