//! A module with its settings and grants: an admission request in, an admission response out.

use std::sync::Arc;

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::{Backend, Grants, Module};

const REQUEST_KEYS: &[&str] = &[
    "uid",
    "kind",
    "resource",
    "subResource",
    "requestKind",
    "requestResource",
    "requestSubResource",
    "name",
    "namespace",
    "operation",
    "userInfo",
    "object",
    "oldObject",
    "dryRun",
    "options",
];

#[derive(Clone)]
pub struct Policy {
    pub id: String,
    pub module: Module,
    pub settings: Value,
    pub grants: Grants,
    pub backend: Arc<dyn Backend>,
    pub may_mutate: bool,
    pub timeout_seconds: Option<u64>,
}

impl Policy {
    /// The policy as `kwctl run --allow-context-aware` sets it up: granted what its metadata lists.
    pub fn new(module: &Module, settings: Value, backend: impl Backend + 'static) -> Self {
        let grants =
            module.metadata.clone().and_then(|metadata| serde_json::from_value(metadata).ok()).unwrap_or_default();
        let grants = Grants { host_capabilities: vec!["*".into()], ..grants };
        let (id, module, backend) = ("policy".into(), module.clone(), Arc::new(backend));
        Self { id, module, settings, grants, backend, may_mutate: true, timeout_seconds: None }
    }

    /// Takes a request, or an AdmissionReview that holds one.
    pub fn admit(&self, review: &Value) -> Value {
        let mut request = review.get("request").unwrap_or(review).as_object().cloned().unwrap_or_default();
        request.retain(|key, value| REQUEST_KEYS.contains(&&**key) && !value.is_null());
        let payload = json!({"request": request, "settings": self.settings});
        let request = &payload["request"];
        let lookups = Some((self.grants.clone(), Arc::clone(&self.backend)));
        let reply = self.module.call("validate", payload.to_string().as_bytes(), lookups, self.timeout_seconds);
        let reply = reply.and_then(|reply| Ok(serde_json::from_slice(&reply)?)).unwrap_or_else(|error| {
            let message = match error.to_string() {
                text if text.contains("deadline") => {
                    "Policy execution interrupted because it exceeded the allowed execution time".into()
                }
                text => format!("internal server error: {text}"),
            };
            json!({"accepted": false, "code": 500, "message": message})
        });

        let mut response = json!({
            "uid": request["uid"],
            "allowed": reply["accepted"],
            "auditAnnotations": reply["audit_annotations"],
            "warnings": reply["warnings"],
        });
        if !(reply["message"].is_null() && reply["code"].is_null()) {
            response["status"] = json!({"message": reply["message"], "code": reply["code"]});
        }
        let mutated = Some(&reply["mutated_object"]).filter(|object| !object.is_null());
        match mutated.map(|object| json_patch::diff(&request["object"], object)).filter(|patch| !patch.0.is_empty()) {
            None => {}
            Some(patch) if self.may_mutate => {
                response["patchType"] = "JSONPatch".into();
                response["patch"] = BASE64_STANDARD.encode(patch.to_string()).into();
            }
            Some(_) => {
                let why = "The policy attempted to mutate the request, but it is currently configured to not allow mutations.";
                response["allowed"] = false.into();
                response["status"] = json!({"message": format!("Request rejected by policy {}. {why}", self.id)});
            }
        }
        response
    }
}

/// `object` with the patch of an admission response applied.
pub fn patched(object: &Value, response: &Value) -> Result<Value> {
    let mut object = object.clone();
    if let Some(patch) = response["patch"].as_str() {
        json_patch::patch(&mut object, &serde_json::from_slice::<json_patch::Patch>(&BASE64_STANDARD.decode(patch)?)?)?;
    }
    Ok(object)
}
