//! The policy as it is installed: its settings, and which Deployments the API server sends it.

use serde_json::{Value, json};

use super::Manifest;
use crate::{
    api::{Descriptor, Kind},
    cluster::Store,
    predicates::id,
    settings::{InvalidSettings, Settings},
};

/// Kubewarden's ClusterAdmissionPolicies.
pub const POLICY: Kind = &Descriptor {
    optional: true,
    ..Descriptor::new("policies.kubewarden.io/v1", "ClusterAdmissionPolicy", "clusteradmissionpolicies", &[], &[])
};

/// What the `spec` of a ClusterAdmissionPolicy says.
pub struct Policy {
    /// The settings, with their defaults.
    pub settings: Settings,
    /// The settings as they are written.
    pub written: Value,
    /// Where the settings are from, in words.
    pub origin: String,
    /// Whether Kubewarden drops the policy's answers.
    pub only_monitors: bool,
    /// Tells these settings from any that were in force before them. It changes with each edit of the resource.
    pub revision: String,
    /// The selectors of the resource, as JSON.
    selectors: String,
}

impl Policy {
    /// Reads a `spec`, which may be null.
    pub fn of_spec(spec: &Value, origin: String) -> Result<Self, InvalidSettings> {
        let written = spec.get("settings").filter(|settings| !settings.is_null()).cloned().unwrap_or_else(|| json!({}));
        // Kubewarden drops the `matchLabels` of a namespace selector.
        let namespaces = json!({"matchExpressions": spec.pointer("/namespaceSelector/matchExpressions")});
        let selectors = json!({"objectSelector": spec.get("objectSelector"), "namespaceSelector": namespaces});
        Ok(Self {
            settings: Settings::from_json(&written.to_string())?,
            written,
            origin,
            only_monitors: spec.get("mode").is_some_and(|mode| mode == "monitor"),
            revision: format!("{:016x}", id(&spec.to_string())),
            selectors: selectors.to_string(),
        })
    }

    /// Reads a ClusterAdmissionPolicy of a cluster.
    pub fn of_resource(resource: &Value) -> Result<Self, InvalidSettings> {
        let field = |pointer| resource.pointer(pointer).unwrap_or(&Value::Null);
        let [name, uid] =
            ["/metadata/name", "/metadata/uid"].map(|pointer| field(pointer).as_str().unwrap_or_default());
        let policy = Self::of_spec(field("/spec"), format!("{} {name}", POLICY.name))?;
        Ok(Self { revision: format!("{uid}.{}", field("/metadata/generation")), ..policy })
    }

    /// Whether the API server would send this Deployment to the policy at all.
    pub fn sees(&self, manifest: &Manifest, cluster: &Store) -> bool {
        manifest.is_selected_by(&self.selectors, cluster)
    }
}
