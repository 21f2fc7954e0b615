//! The settings to judge by.

use std::path::Path;

use anyhow::{Context, Result, anyhow, bail};
use rollout_guard::{
    Settings,
    offline::{Manifest, resources},
};
use serde_json::{Value, json};

use crate::{input, repository};

pub struct Policy {
    pub settings: Settings,
    /// With the lookups filled in.
    pub written: Value,
    /// The selectors of the policy resource, as JSON.
    binding: String,
}

impl Policy {
    pub fn load(file: Option<&Path>) -> Result<Self> {
        let spec = file.map(read_spec).transpose()?.unwrap_or_default();
        let mut written = Some(spec["settings"].clone()).filter(|it| !it.is_null()).unwrap_or_else(|| json!({}));
        let parse = |written: &Value| {
            let settings = Settings::from_json(&written.to_string());
            settings.with_context(|| format!("{}: invalid settings", file.unwrap_or("".as_ref()).display()))
        };
        let mut settings = parse(&written)?;
        // The module's default spares the policy server. Here, all that is known is at hand already.
        if written["cluster"]["lookups"].is_null() {
            let kinds = resources().map(|it| it.kind);
            written["cluster"]["lookups"] = kinds.collect();
            settings = parse(&written)?;
        }
        let binding = json!({"objectSelector": spec["objectSelector"], "namespaceSelector": spec["namespaceSelector"]});
        Ok(Self { settings, written, binding: binding.to_string() })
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
