//! The patches with which the controller and `restore` change a Deployment.

use rollout_guard_core::json::Edit;
use serde_json::{Value, json};

/// The field manager of every write.
pub const MANAGER: &str = "rollout-guard";

/// The edits as a merge patch.
pub fn merge_patch(edits: &[Edit]) -> Value {
    let mut patch = json!({});
    for Edit { path, value } in edits {
        *path.iter().fold(&mut patch, |parent, key| &mut parent[key]) = value.clone().unwrap_or_default();
    }
    patch
}

/// A merge patch that fails with a conflict unless the object is still at `resource_version`.
pub fn if_unchanged(mut patch: Value, resource_version: Option<&str>) -> Value {
    patch["metadata"]["resourceVersion"] = resource_version.into();
    patch
}

/// The JSON patch that takes our entry out of an object's `managers`, if it has one. While we own a field, the author's
/// next server-side apply of it fails with a conflict. The API server would not let the last entry go.
pub fn disowning(managers: &[&str], resource_version: Option<&str>) -> Option<Value> {
    let entry = managers.iter().position(|manager| *manager == MANAGER).filter(|_| managers.len() > 1)?;
    Some(json!([
        {"op": "replace", "path": "/metadata/resourceVersion", "value": resource_version},
        {"op": "remove", "path": format!("/metadata/managedFields/{entry}")},
    ]))
}
