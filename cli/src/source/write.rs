//! Changes to a live cluster's objects, which only `restore` makes.

use anyhow::{Context, Result};
use kube::{
    api::{DeleteParams, Patch, PatchParams, Preconditions},
    core::{ObjectMeta, Request},
};
use rollout_guard_controller::patch::{self, MANAGER, if_unchanged, merge_patch};
use rollout_guard_core::json::Edit;
use rollout_guard_diagnosis::objects::ObjectExt;
use serde_json::Value;

use super::{
    live::Live,
    object::{items, name, namespace, text},
};

/// The patch that takes our entry out of the object's field managers, if it has one.
pub fn disowning(object: &Value) -> Option<Value> {
    let managers =
        Vec::from_iter(items(&object["metadata"]["managedFields"]).iter().map(|entry| text(&entry["manager"])));
    patch::disowning(&managers, object["metadata"]["resourceVersion"].as_str())
}

/// Whether the controller or `restore` has patched the object.
pub fn is_written_by_us(object: &ObjectMeta) -> bool {
    object.managed_fields.iter().flatten().any(|entry| entry.manager.as_deref() == Some(MANAGER))
}

impl Live {
    /// `patch` is a JSON patch if it is a list, and otherwise a merge patch. `name` may end in a subresource.
    pub fn patch(&self, path: &str, name: &str, patch: Value) -> Result<Value> {
        let patch = if patch.is_array() { Patch::Json(serde_json::from_value(patch)?) } else { Patch::Merge(patch) };
        self.send_patch(path, name, &patch)
    }

    /// Applies a strategic merge patch to a pod.
    pub fn patch_pod(&self, namespace: &str, name: &str, patch: Value) -> Result<Value> {
        self.send_patch(&Self::path("v1", Some(namespace), "pods")?, name, &Patch::Strategic(patch))
    }

    fn send_patch(&self, path: &str, name: &str, patch: &Patch<Value>) -> Result<Value> {
        let parameters = PatchParams { field_manager: Some(MANAGER.into()), ..PatchParams::default() };
        let request = Request::new(path).patch(name, &parameters, patch)?;
        self.runtime.block_on(self.client.request(request)).with_context(|| format!("cannot patch {path}/{name}"))
    }

    /// Fails with a conflict if the Deployment has been written since it was read.
    pub fn edit(&self, deployment: &Value, edits: &[Edit]) -> Result<Value> {
        let version = deployment["metadata"]["resourceVersion"].as_str();
        self.patch_deployment(deployment, if_unchanged(merge_patch(edits), version))
    }

    /// Gives up the fields that an edit set, or the author's next server-side apply would fail with a conflict.
    /// Returns whether there were any.
    pub fn disown(&self, deployment: &Value) -> Result<bool> {
        let Some(patch) = disowning(deployment) else { return Ok(false) };
        self.patch_deployment(deployment, patch).map(|_| true)
    }

    fn patch_deployment(&self, deployment: &Value, patch: Value) -> Result<Value> {
        self.patch(&Self::path("apps/v1", Some(namespace(deployment)), "deployments")?, name(deployment), patch)
    }

    /// Fails with a conflict if the object, which is under `path`, has changed since it was read.
    pub fn delete_unchanged(&self, path: &str, object: &impl ObjectExt) -> Result<()> {
        let preconditions = Preconditions { resource_version: object.metadata().resource_version.clone(), uid: None };
        let request =
            Request::new(path).delete(object.name(), &DeleteParams::default().preconditions(preconditions))?;
        let reply = self.runtime.block_on(self.client.request_text(request));
        reply.map(drop).with_context(|| format!("cannot delete {path}/{} at {}", object.name(), self.server))
    }
}
