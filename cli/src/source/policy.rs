//! The settings to judge by.

use std::{ops::Deref, path::Path};

use anyhow::{Context, Result, anyhow, bail};
use serde_json::{Value, json};

use super::{
    input,
    installed::{self, ClusterAdmissionPolicy},
    live::Live,
    object::name,
    repository,
};

/// A policy that was read from a cluster or from a file.
pub struct Policy(pub rollout_guard_core::Policy);

impl Deref for Policy {
    type Target = rollout_guard_core::Policy;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl Policy {
    /// Those of the policy that is `installed` in a cluster, or else a file's, or else the defaults.
    pub fn load(installed: Option<&Live>, file: Option<&Path>) -> Result<Self> {
        if let Some(live) = installed {
            return Self::installed(&installed::enforcing(live)?.json);
        }
        let Some(path) = file else { return Self::of(&Value::Null, "the defaults") };
        Self::of(&read_spec(path)?, &path.display().to_string())
    }

    fn installed(resource: &Value) -> Result<Self> {
        let policy = rollout_guard_core::Policy::of_resource(resource);
        policy.map(Self).with_context(|| format!("ClusterAdmissionPolicy {}: invalid settings", name(resource)))
    }

    /// The same as [`Self::load`]. What has no namespace selector gets that of the default install.
    pub fn with_usual_namespaces(file: Option<&Path>) -> Result<Self> {
        let mut spec = file.map(read_spec).transpose()?.unwrap_or_default();
        if spec["namespaceSelector"].is_null() {
            let values = ["kube-system", "kube-public", "kube-node-lease", "kubewarden"];
            let expression = json!({"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": values});
            spec["namespaceSelector"] = json!({"matchExpressions": [expression]});
        }
        Self::of(&spec, &file.map_or("the defaults".into(), |path| path.display().to_string()))
    }

    fn of(spec: &Value, origin: &str) -> Result<Self> {
        let policy = rollout_guard_core::Policy::of_spec(spec, origin.into());
        policy.map(Self).with_context(|| format!("{origin}: invalid settings"))
    }
}

/// The `spec` of the policy resource in a file or a profile's folder, or one made around bare settings.
fn read_spec(path: &Path) -> Result<Value> {
    let mut objects = Vec::new();
    if repository::kustomization_in(path).is_some() {
        objects =
            repository::kustomize(path, &[]).map_err(|cause| anyhow!("{}: {cause}", path.display()))?.objects()?;
    } else {
        for source in input::sources(&[path.into()]) {
            objects.extend(source?.objects()?);
        }
    }
    match &objects[..] {
        [] if !path.is_dir() => return Ok(Value::Null),
        [settings] if settings.get("kind").is_none() => return Ok(json!({"settings": settings})),
        _ => objects.retain(|it| it["kind"] == "ClusterAdmissionPolicy" || it["kind"] == "AdmissionPolicy"),
    }
    if objects.len() > 1 {
        let is_ours = |policy: ClusterAdmissionPolicy| {
            policy.spec.module.contains("rollout-guard") && !policy.only_sees_evictions()
        };
        objects.retain(|object| ClusterAdmissionPolicy::read(object.clone()).is_ok_and(is_ours));
    }
    match &objects[..] {
        [policy] => Ok(policy["spec"].clone()),
        _ => {
            bail!("{}: expected bare settings, or exactly one ClusterAdmissionPolicy of rollout-guard", path.display())
        }
    }
}
