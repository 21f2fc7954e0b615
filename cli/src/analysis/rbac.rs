//! The rights that the lookups need, and the objects that grant them.

use rollout_guard_core::{CLUSTER_ROLE, Kind};
use serde_json::{Value, json};

/// Some verbs on one resource.
pub struct Right<'r> {
    pub group: &'r str,
    pub plural: &'r str,
    pub name: Option<&'r str>,
    pub verbs: Vec<&'r str>,
}

/// A `role` allows a get of itself, by which the policy proves its rights.
pub fn needed<'r>(lookups: &[Kind], role: Option<&'r str>) -> Vec<Right<'r>> {
    let right = |kind: Kind, name| Right { group: kind.group(), plural: kind.plural, name, verbs: kind.verbs.into() };
    lookups.iter().map(|kind| right(kind, kind.only_name)).chain(role.map(|_| right(CLUSTER_ROLE, role))).collect()
}

/// For `kubectl auth reconcile`, which adds rules and subjects to those that are there.
pub fn grant(role: &str, user: Option<&str>, rights: &[Right]) -> Value {
    let rule = |it: &Right| json!({"apiGroups": [it.group], "resources": [it.plural], "resourceNames": Vec::from_iter(it.name), "verbs": it.verbs});
    let (version, metadata, rules) =
        (CLUSTER_ROLE.api_version, json!({"name": role}), Vec::from_iter(rights.iter().map(rule)));
    let mut items = vec![json!({"apiVersion": version, "kind": "ClusterRole", "metadata": metadata, "rules": rules})];
    items.extend(user.map(|user| {
        let subject = match user.strip_prefix("system:serviceaccount:").and_then(|it| it.split_once(':')) {
            Some((namespace, name)) => json!({"kind": "ServiceAccount", "namespace": namespace, "name": name}),
            None => json!({"apiGroup": CLUSTER_ROLE.group(), "kind": "User", "name": user}),
        };
        let role = json!({"apiGroup": CLUSTER_ROLE.group(), "kind": "ClusterRole", "name": role});
        json!({"apiVersion": version, "kind": "ClusterRoleBinding", "metadata": metadata, "roleRef": role, "subjects": [subject]})
    }));
    json!({"apiVersion": "v1", "kind": "List", "items": items})
}
