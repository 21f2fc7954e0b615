//! The ReplicaSets of each Deployment. Most are idle, and of those only the metadata is kept.

use std::collections::BTreeMap;

use k8s_openapi::{api::apps::v1::ReplicaSet, apimachinery::pkg::apis::meta::v1::OwnerReference};

use super::MANAGED_FIELDS;
use crate::{key::Key, watch::Object};

/// The JSON of each ReplicaSet, by its Deployment and then by its own name.
#[derive(Default)]
pub struct ReplicaSets(BTreeMap<Key, BTreeMap<String, Box<str>>>);

impl ReplicaSets {
    /// Returns the Deployment that owns the ReplicaSet.
    pub fn apply(&mut self, set: &Object) -> Option<Key> {
        let deployment = owner(set)?;
        let has_pods = |part| set.field::<i32>(&[part, "replicas"]).is_some_and(|replicas| replicas > 0);
        let json = match has_pods("spec") || has_pods("status") {
            true => set.without(&[MANAGED_FIELDS]),
            false => set.without(&[MANAGED_FIELDS, &["spec", "template"]]),
        };
        self.0.entry(deployment.clone()).or_default().insert(set.name().into(), json);
        Some(deployment)
    }

    /// Returns the Deployment that owned the ReplicaSet.
    pub fn delete(&mut self, set: &Object) -> Option<Key> {
        let deployment = owner(set)?;
        let sets = self.0.get_mut(&deployment)?;
        sets.remove(set.name());
        if sets.is_empty() {
            self.0.remove(&deployment);
        }
        Some(deployment)
    }

    pub fn retain(&mut self, exists: impl Fn(&str, &str) -> bool) {
        self.0.retain(|deployment, sets| {
            sets.retain(|name, _| exists(&deployment.namespace, name));
            !sets.is_empty()
        });
    }

    /// The ReplicaSets of the Deployment with this `uid`. A deleted one of the same name may have left others behind.
    pub fn of(&self, deployment: &Key, uid: Option<&str>) -> Vec<ReplicaSet> {
        let texts = self.0.get(deployment).into_iter().flat_map(BTreeMap::values);
        let is_owned =
            |set: &ReplicaSet| set.metadata.owner_references.iter().flatten().any(|owner| Some(&*owner.uid) == uid);
        texts.filter_map(|json| serde_json::from_str(json).ok()).filter(is_owned).collect()
    }
}

fn owner(set: &Object) -> Option<Key> {
    let owners: Vec<OwnerReference> = set.field(&["metadata", "ownerReferences"])?;
    let deployment = owners.iter().find(|owner| owner.kind == "Deployment" && owner.controller == Some(true))?;
    Some(Key::new(set.namespace(), &deployment.name))
}
