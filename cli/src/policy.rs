//! The settings to judge by.

use std::path::Path;

use anyhow::{Context, Result, bail};
use rollout_guard::{Settings, offline::Manifest};
use serde_json::{Value, json};

use crate::input::{Source, documents};

pub struct Policy {
    pub settings: Settings,
    pub written: Value,
    /// The selectors of the policy resource, as JSON.
    binding: String,
}

impl Policy {
    pub fn load(file: Option<&Path>) -> Result<Self> {
        let spec = file.map(read_spec).transpose()?.unwrap_or_default();
        let written = Some(spec["settings"].clone()).filter(|it| !it.is_null()).unwrap_or_else(|| json!({}));
        let settings = Settings::from_json(&written.to_string());
        let settings =
            settings.with_context(|| format!("{}: invalid settings", file.unwrap_or("".as_ref()).display()))?;
        let binding = json!({"objectSelector": spec["objectSelector"], "namespaceSelector": spec["namespaceSelector"]});
        Ok(Self { settings, written, binding: binding.to_string() })
    }

    /// Whether the API server would send this Deployment to the policy at all.
    pub fn sees(&self, manifest: &Manifest) -> bool {
        manifest.is_selected_by(&self.binding)
    }
}

/// The `spec` of the policy resource in `file`, or one made around its bare settings.
fn read_spec(file: &Path) -> Result<Value> {
    let source = Source::read(file)?;
    let mut objects = Vec::new();
    if let Some(fault) = documents(&source.text, &mut |_, found| objects.push(found.value)).into_iter().next() {
        return Err(fault.in_file(&source.name).into());
    }
    match &objects[..] {
        [] => return Ok(Value::Null),
        [settings] if settings.get("kind").is_none() => return Ok(json!({"settings": settings})),
        _ => objects.retain(|it| it["kind"] == "ClusterAdmissionPolicy" || it["kind"] == "AdmissionPolicy"),
    }
    if objects.len() > 1 {
        objects.retain(|it| it["spec"]["module"].as_str().is_some_and(|module| module.contains("rollout-guard")));
    }
    match &objects[..] {
        [policy] => Ok(policy["spec"].clone()),
        _ => bail!("{}: expected bare settings, or exactly one ClusterAdmissionPolicy of rollout-guard", source.name),
    }
}
