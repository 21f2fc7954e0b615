//! As much of Kubewarden's two CRDs as the project uses. The API server refuses or drops any other field.

use serde_json::{Value, json};

pub const GROUP: &str = "policies.kubewarden.io";

pub fn all() -> [Value; 2] {
    let text = json!({"type": "string"});
    let anything = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let list = |item: &Value| json!({"type": "array", "items": item});
    let policy = json!({
        "type": "object",
        "required": ["module", "mutating", "rules"],
        "properties": {
            "module": text,
            "policyServer": {"type": "string", "default": "default"},
            "mode": {"type": "string", "enum": ["protect", "monitor"], "default": "protect"},
            "mutating": {"type": "boolean"},
            "backgroundAudit": {"type": "boolean", "default": true},
            "failurePolicy": {"type": "string", "enum": ["Ignore", "Fail"]},
            "timeoutSeconds": {"type": "integer", "minimum": 2, "maximum": 30, "default": 10},
            "timeoutEvalSeconds": {"type": "integer", "minimum": 2, "maximum": 30},
            "rules": list(&anything),
            "namespaceSelector": anything,
            "objectSelector": anything,
            "contextAwareResources": list(&json!({"type": "object", "properties": {"apiVersion": text, "kind": text}})),
            "settings": anything,
        },
        // Kubewarden checks these in a webhook of its own.
        "x-kubernetes-validations": [
            {"rule": "!has(self.timeoutEvalSeconds) || self.timeoutEvalSeconds <= self.timeoutSeconds"},
            {"rule": "oldSelf.mode == 'monitor' || self.mode == 'protect'"},
            {"rule": "oldSelf.policyServer == self.policyServer"},
        ],
    });
    let server = json!({
        "type": "object",
        "required": ["image", "replicas"],
        "properties": {
            "image": text,
            "replicas": {"type": "integer"},
            "serviceAccountName": text,
            "env": list(&anything),
            "limits": anything,
            "insecureSources": list(&text),
        },
    });
    [("ClusterAdmissionPolicy", "clusteradmissionpolicies", policy), ("PolicyServer", "policyservers", server)].map(
        |(kind, plural, spec)| {
            let schema = json!({"type": "object", "properties": {"spec": spec, "status": anything}});
            json!({
                "apiVersion": "apiextensions.k8s.io/v1",
                "kind": "CustomResourceDefinition",
                "metadata": {"name": format!("{plural}.{GROUP}")},
                "spec": {
                    "group": GROUP,
                    "scope": "Cluster",
                    "names": {"kind": kind, "plural": plural},
                    "versions": [{
                        "name": "v1",
                        "served": true,
                        "storage": true,
                        "subresources": {"status": {}},
                        "schema": {"openAPIV3Schema": schema},
                    }],
                },
            })
        },
    )
}
