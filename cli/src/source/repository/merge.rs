//! A patch of a Deployment, as Kustomize applies it.

use serde_json::{Map, Value};

/// The lists whose items merge, each with the key that tells them apart. Other lists are replaced.
const MERGE_KEYS: [(&str, &str); 9] = [
    ("containers", "name"),
    ("initContainers", "name"),
    ("env", "name"),
    ("volumes", "name"),
    ("resourceClaims", "name"),
    ("imagePullSecrets", "name"),
    ("ports", "containerPort"),
    ("volumeMounts", "mountPath"),
    ("topologySpreadConstraints", "topologyKey"),
];

/// `None` if an operation does not apply.
pub fn patched(deployment: &Value, patch: &Value) -> Option<Value> {
    let mut deployment = deployment.clone();
    if !patch.is_array() {
        merge(&mut deployment["spec"], patch.get("spec").unwrap_or(&Map::new().into()), "spec");
        return Some(deployment);
    }
    for operation in patch.as_array()? {
        let apply =
            |operation: Value, to: &mut Value| json_patch::patch(to, &[serde_json::from_value(operation).ok()?]).ok();
        // Kustomize lets `replace` add a key.
        let mut adding = operation.as_object()?.clone();
        adding.extend((operation["op"] == "replace").then(|| ("op".into(), "add".into())));
        apply(operation.clone(), &mut deployment).or_else(|| apply(adding.into(), &mut deployment))?;
    }
    Some(deployment).filter(|it| it["spec"].is_object() && it["metadata"].is_object())
}

fn merge(target: &mut Value, patch: &Value, name: &str) {
    match (patch, MERGE_KEYS.iter().find(|(list, _)| *list == name)) {
        (Value::Object(members), _) => {
            let kept = target.as_object_mut().filter(|_| patch["$patch"] != "replace");
            let mut merged = kept.map(std::mem::take).unwrap_or_default();
            for (key, member) in members.iter().filter(|(key, _)| !key.starts_with('$')) {
                match member.is_null() || member["$patch"] == "delete" {
                    true => drop(merged.remove(key)),
                    false => merge(merged.entry(key).or_insert(Value::Null), member, key),
                }
            }
            *target = merged.into();
        }
        (Value::Array(items), Some((_, key))) => {
            let is_replaced = items.iter().any(|item| item["$patch"] == "replace" && item.get(key).is_none());
            let mut merged = target.as_array_mut().filter(|_| !is_replaced).map(std::mem::take).unwrap_or_default();
            for item in items.iter().filter(|item| item.get(key).is_some()) {
                let at = merged.iter().position(|old| old[key] == item[key]).unwrap_or_else(|| {
                    merged.push(Value::Null);
                    merged.len() - 1
                });
                if item["$patch"] == "delete" { drop(merged.remove(at)) } else { merge(&mut merged[at], item, "") }
            }
            *target = merged.into();
        }
        _ => *target = patch.clone(),
    }
}
