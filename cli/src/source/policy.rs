//! The settings to judge by.

use std::{
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    path::Path,
};

use anyhow::{Context, Result, anyhow, bail};
use rollout_guard_core::{Manifest, Settings, Store};
use serde_json::{Value, json};

use super::{
    input, installed,
    live::Live,
    object::{name, text},
    repository,
};

pub struct Policy {
    pub settings: Settings,
    pub written: Value,
    /// Where they are from, in words.
    pub origin: String,
    /// Kubewarden drops its answers.
    pub only_monitors: bool,
    /// Tells these settings from any that were in force before them. It changes with each edit of the resource.
    pub revision: String,
    /// The selectors of the policy resource, as JSON.
    binding: String,
}

impl Policy {
    /// Those of the policy that is `installed` in a cluster, or else a file's, or else the defaults.
    pub fn load(installed: Option<&Live>, file: Option<&Path>) -> Result<Self> {
        if let Some(live) = installed {
            return Self::installed(&installed::enforcing(live)?);
        }
        let Some(path) = file else { return Self::of(&Value::Null, "the defaults".into()) };
        Self::of(&read_spec(path)?, path.display().to_string())
    }

    pub fn installed(policy: &Value) -> Result<Self> {
        let revision = format!("{}.{}", text(&policy["metadata"]["uid"]), policy["metadata"]["generation"]);
        Ok(Self { revision, ..Self::of(&policy["spec"], format!("ClusterAdmissionPolicy {}", name(policy)))? })
    }

    /// The same as [`Self::load`]. What has no namespace selector gets that of the default install.
    pub fn with_usual_namespaces(file: Option<&Path>) -> Result<Self> {
        let mut spec = file.map(read_spec).transpose()?.unwrap_or_default();
        if spec["namespaceSelector"].is_null() {
            let values = ["kube-system", "kube-public", "kube-node-lease", "kubewarden"];
            let expression = json!({"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": values});
            spec["namespaceSelector"] = json!({"matchExpressions": [expression]});
        }
        Self::of(&spec, file.map_or("the defaults".into(), |path| path.display().to_string()))
    }

    fn of(spec: &Value, origin: String) -> Result<Self> {
        let written = Some(spec["settings"].clone()).filter(|it| !it.is_null()).unwrap_or_else(|| json!({}));
        let settings =
            Settings::from_json(&written.to_string()).with_context(|| format!("{origin}: invalid settings"))?;
        // Kubewarden drops the `matchLabels` of a namespace selector.
        let namespaces = json!({"matchExpressions": spec["namespaceSelector"]["matchExpressions"]});
        let binding = json!({"objectSelector": spec["objectSelector"], "namespaceSelector": namespaces});
        let (only_monitors, binding) = (spec["mode"] == "monitor", binding.to_string());
        let revision = format!("{:016x}", BuildHasherDefault::<DefaultHasher>::new().hash_one(spec.to_string()));
        Ok(Self { settings, written, origin, only_monitors, revision, binding })
    }

    /// Whether the API server would send this Deployment to the policy at all.
    pub fn sees(&self, manifest: &Manifest, cluster: &Store) -> bool {
        manifest.is_selected_by(&self.binding, cluster)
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
