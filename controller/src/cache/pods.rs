//! The pods of each Deployment. A pod that is Ready needs no more than the planner's compact copy, so only the others
//! are kept whole.

use std::{collections::BTreeMap, sync::Arc};

use k8s_openapi::{
    api::{
        apps::v1::{Deployment, ReplicaSet},
        core::v1::{Pod, PodCondition},
    },
    apimachinery::pkg::apis::meta::v1::OwnerReference,
    jiff::Timestamp,
};
use rollout_guard_core::POD;
use rollout_guard_diagnosis::{
    Clock, Rollout,
    objects::{ObjectExt, PodExt},
};
use serde::Deserialize;

use super::{Cache, MANAGED_FIELDS};
use crate::{decision::PROBE_OF, key::Key, watch::Object};

/// A pod's name starts with at least this much of its ReplicaSet's name.
const SHARED_PREFIX: usize = 57;

/// The Deployment and the JSON of each pod that is not Ready, or is terminating.
#[derive(Default)]
pub struct PodDetails(BTreeMap<Key, (Key, Box<str>)>);

impl PodDetails {
    pub fn apply(&mut self, pod: &Object) {
        let is_serving = || is_ready(pod) && pod.field::<String>(&["metadata", "deletionTimestamp"]).is_none();
        match deployment_of(pod).filter(|_| !is_serving()) {
            Some(deployment) => {
                self.0.insert(Key::of(pod), (deployment, pod.without(&[MANAGED_FIELDS])));
            }
            None => self.delete(&Key::of(pod)),
        }
    }

    pub fn delete(&mut self, pod: &Key) {
        self.0.remove(pod);
    }

    pub fn retain(&mut self, exists: impl Fn(&str, &str) -> bool) {
        self.0.retain(|pod, _| exists(&pod.namespace, &pod.name));
    }

    pub fn deployment_of(&self, pod: &Key) -> Option<Key> {
        self.0.get(pod).map(|(deployment, _)| deployment.clone())
    }
}

fn is_ready(pod: &Object) -> bool {
    #[derive(Deserialize)]
    struct Condition {
        r#type: String,
        status: String,
    }

    let conditions: Vec<Condition> = pod.field(&["status", "conditions"]).unwrap_or_default();
    conditions.iter().any(|condition| condition.r#type == "Ready" && condition.status == "True")
}

/// The Deployment that the pod's ReplicaSet is named after, or that it is the probe of, or that owns it while it is
/// being moved.
pub fn deployment_of(pod: &Object) -> Option<Key> {
    if let Some(deployment) = pod.field::<String>(&["metadata", "annotations", PROBE_OF]) {
        return Some(Key::new(pod.namespace(), &deployment));
    }
    let owners: Vec<OwnerReference> = pod.field(&["metadata", "ownerReferences"])?;
    if let Some(deployment) = owners.iter().find(|owner| owner.kind == "Deployment" && owner.controller == Some(true)) {
        return Some(Key::new(pod.namespace(), &deployment.name));
    }
    let set = owners.iter().find(|owner| owner.kind == "ReplicaSet")?;
    let (deployment, _hash) = set.name.rsplit_once('-')?;
    Some(Key::new(pod.namespace(), deployment))
}

impl Cache {
    /// The pod of that name, whole if it is not Ready.
    pub fn pod(&self, key: &Key) -> Option<Pod> {
        if let Some((_, json)) = self.pod_details.0.get(key) {
            return serde_json::from_str(json).ok();
        }
        let mut pod: Pod = serde_json::from_str(&self.cluster.object(POD, &key.namespace, &key.name)?).ok()?;
        let status = pod.status.get_or_insert_default();
        let ready = PodCondition { type_: "Ready".into(), status: "True".into(), ..PodCondition::default() };
        status.conditions = (status.phase.as_deref() == Some("Running")).then(|| vec![ready]);
        Some(pod)
    }

    /// The pods that the ReplicaSet controls.
    pub(super) fn pods_of(&self, set: &ReplicaSet) -> Vec<Pod> {
        let prefix = set.name().get(..SHARED_PREFIX).unwrap_or(set.name());
        let named_alike = self.cluster.pod_names_from(set.namespace_name(), prefix);
        named_alike
            .filter_map(|name| self.pod(&Key::new(set.namespace_name(), name)))
            .filter(|pod| pod.is_of(set))
            .collect()
    }

    /// The Deployment with its ReplicaSets and pods.
    pub fn rollout(&self, deployment: Deployment, now: Timestamp) -> Rollout {
        let key = Key::new(deployment.namespace_name(), deployment.name());
        let sets = self.replica_sets.of(&key, deployment.metadata.uid.as_deref());
        let pods = sets.iter().flat_map(|set| self.pods_of(set)).map(Arc::new).collect();
        let clock = Clock { now: now.as_second(), is_exact: true };
        Rollout::new(deployment.into(), sets.into_iter().map(Arc::new).collect(), Some(pods), clock)
    }
}
