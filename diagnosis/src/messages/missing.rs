//! The API server's "not found", which kubelets and admission plugins pass on inside their own messages.

use k8s_openapi::api::core::v1::PodTemplateSpec;
use serde_json::Value;

/// An object that a pod refers to, and that does not exist.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct MissingObject {
    /// The plural by which the API server serves its kind: `secrets`, `configmaps` or `serviceaccounts`.
    pub resource: &'static str,
    /// The object's name.
    pub name: String,
}

impl MissingObject {
    /// Finds a phrase such as `secret "tls" not found`.
    pub(super) fn parse(message: &str) -> Option<Self> {
        ["secrets", "configmaps", "serviceaccounts"].into_iter().find_map(|resource| {
            let (_, quoted) = message.split_once(&format!("{} \"", resource.trim_end_matches('s')))?;
            let (name, rest) = quoted.split_once('"')?;
            rest.starts_with(" not found").then(|| Self { resource, name: name.into() })
        })
    }

    /// Whether the pods of `template` cannot start without this Secret or ConfigMap.
    pub fn is_needed_by(&self, template: &PodTemplateSpec) -> bool {
        serde_json::to_value(template).is_ok_and(|template| self.is_named_within(&template))
    }

    /// Volumes and variables refer to it under keys such as `secret`, `secretRef` and `secretKeyRef`.
    fn is_named_within(&self, value: &Value) -> bool {
        let names_it = |key: &str, reference: &Value| {
            key.to_lowercase().starts_with(self.resource.trim_end_matches('s'))
                && ["name", "secretName"].iter().any(|field| reference[field] == *self.name)
                && reference["optional"] != true
        };
        match value {
            Value::Array(items) => items.iter().any(|item| self.is_named_within(item)),
            Value::Object(fields) => {
                fields.iter().any(|(key, field)| names_it(key, field) || self.is_named_within(field))
            }
            _ => false,
        }
    }
}
