//! Field masks, as Kubewarden applies them.

use std::collections::BTreeSet;

use serde_json::Value;

/// The object as JSON, with only the masked fields. Its type and all of its metadata always stay.
pub fn masked(mut object: Value, masks: Option<&BTreeSet<String>>) -> String {
    if let Some(masks) = masks.filter(|masks| !masks.is_empty()) {
        let others = masks.iter().map(String::as_str).filter(|mask| !mask.starts_with("metadata."));
        keep(&mut object, &others.chain(["apiVersion", "kind", "metadata"]).collect::<Vec<_>>());
    }
    object.to_string()
}

/// As [`masked`], for an item of a list, which also loses two bulky parts of its metadata.
pub fn masked_item(mut object: Value, masks: Option<&BTreeSet<String>>) -> String {
    let bulk = serde_json::json!({"metadata": {"managedFields": null}});
    json_patch::merge(&mut object, &bulk);
    if let Some(annotations) = object.pointer_mut("/metadata/annotations").and_then(Value::as_object_mut) {
        annotations.remove("kubectl.kubernetes.io/last-applied-configuration");
    }
    masked(object, masks)
}

/// Arrays are transparent, and of two masks that overlap the narrower wins.
fn keep(value: &mut Value, paths: &[&str]) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| keep(item, paths)),
        Value::Object(members) => members.retain(|key, member| {
            let below: Vec<&str> =
                paths.iter().filter_map(|path| path.strip_prefix(&**key)?.strip_prefix('.')).collect();
            if !below.is_empty() {
                keep(member, &below);
            }
            !below.is_empty() || paths.contains(&&**key)
        }),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    #[test]
    fn masks_pass_through_arrays_spare_metadata_and_prefer_the_narrower() {
        let node = json!({
            "metadata": {"name": "a", "uid": "1"},
            "spec": {"podCIDR": "x", "taints": [{"key": "k", "effect": "NoSchedule"}]},
            "status": {"images": []},
        });
        let masks = ["metadata.name", "spec", "spec.taints.key"].map(String::from).into();
        let kept: Value = serde_json::from_str(&super::masked(node, Some(&masks))).unwrap();
        assert_eq!(kept, json!({"metadata": {"name": "a", "uid": "1"}, "spec": {"taints": [{"key": "k"}]}}));
    }
}
