//! The last correction that admission refused. While such a write would still be refused, the policy must not count on
//! the controller.

use k8s_openapi::api::apps::v1::Deployment;
use kube::{
    Api, Client,
    api::{Patch, PatchParams},
};
use parking_lot::Mutex;
use rollout_guard_core::Correction;
use serde_json::Value;

use crate::{key::Key, patch::merge_patch};

#[derive(Default)]
pub struct Refusal(Mutex<Option<(Key, Value)>>);

impl Refusal {
    pub fn note(&self, deployment: &Key, correction: &Correction) {
        *self.0.lock() = Some((deployment.clone(), merge_patch(&correction.edits)));
    }

    /// Makes the refused write again as a dry run. Returns why it still fails, or else forgets it.
    pub async fn check(&self, client: &Client) -> Option<String> {
        let (key, patch) = self.0.lock().clone()?;
        let deployments: Api<Deployment> = Api::namespaced(client.clone(), &key.namespace);
        match deployments.patch(&key.name, &PatchParams::default().dry_run(), &Patch::Merge(patch)).await {
            Ok(_) => {}
            Err(kube::Error::Api(status)) if status.code == 404 => {}
            Err(cause) => return Some(format!("{key}: {cause}")),
        }
        *self.0.lock() = None;
        None
    }
}
