//! The settings to judge by.

use std::path::Path;

use anyhow::{Context, Result, anyhow, bail};
use rollout_guard_core::{Manifest, Settings};
use serde_json::{Value, json};

use super::{input, installed, live::Live, object::name, repository};

pub struct Policy {
    pub settings: Settings,
    pub written: Value,
    /// Where they are from, in words.
    pub origin: String,
    /// The selectors of the policy resource, as JSON.
    binding: String,
}

impl Policy {
    /// Those of the policy that is `installed` in a cluster, or else a file's, or else the defaults.
    pub fn load(installed: Option<&Live>, file: Option<&Path>) -> Result<Self> {
        if let Some(live) = installed {
            let policy = installed::enforcing(live)?;
            return Self::of(&policy["spec"], format!("ClusterAdmissionPolicy {}", name(&policy)));
        }
        let Some(path) = file else { return Self::of(&Value::Null, "the defaults".into()) };
        Self::of(&read_spec(path)?, path.display().to_string())
    }

    fn of(spec: &Value, origin: String) -> Result<Self> {
        let written = Some(spec["settings"].clone()).filter(|it| !it.is_null()).unwrap_or_else(|| json!({}));
        let settings =
            Settings::from_json(&written.to_string()).with_context(|| format!("{origin}: invalid settings"))?;
        let binding = json!({"objectSelector": spec["objectSelector"], "namespaceSelector": spec["namespaceSelector"]});
        Ok(Self { settings, written, origin, binding: binding.to_string() })
    }

    /// Whether the API server would send this Deployment to the policy at all.
    pub fn sees(&self, manifest: &Manifest) -> bool {
        manifest.is_selected_by(&self.binding)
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
        objects.retain(|it| it["spec"]["module"].as_str().is_some_and(|module| module.contains("rollout-guard")));
    }
    match &objects[..] {
        [policy] => Ok(policy["spec"].clone()),
        _ => {
            bail!("{}: expected bare settings, or exactly one ClusterAdmissionPolicy of rollout-guard", path.display())
        }
    }
}
