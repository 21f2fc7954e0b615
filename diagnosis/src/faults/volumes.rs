//! Pods that have no node because a volume is being made for them.
//!
//! With `WaitForFirstConsumer` the scheduler picks a node, notes it on the claim, and binds the pod only once the volume
//! exists. Meanwhile it writes nothing to the pod, so that has no verdict, or an outdated one.

use anyhow::Result;
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod};
use rollout_guard_core::{CLAIM, Store};

use super::support::{fault, for_how_long, has_taken_too_long};
use crate::{
    cause::{FaultKind, Step},
    diagnosis::Diagnosis,
    messages::scheduler::Verdict,
    objects::{ObjectExt, PodExt, text},
    question::Question,
};

const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";
const PROVISIONER: &str = "volume.kubernetes.io/storage-provisioner";
/// The scheduler has dealt with a pod by then, so that it is worth reading the cluster for one that it has not.
const SCHEDULING: i64 = 3;

/// One of a pod's claims.
struct ClaimReference {
    name: String,
    /// Whether Kubernetes creates the claim for the pod.
    is_ephemeral: bool,
}

fn claims(pod: &Pod) -> Vec<ClaimReference> {
    let mut claims = Vec::new();
    for volume in pod.volumes() {
        if let Some(claim) = &volume.persistent_volume_claim {
            claims.push(ClaimReference { name: claim.claim_name.clone(), is_ephemeral: false });
        } else if volume.ephemeral.is_some() {
            claims.push(ClaimReference { name: format!("{}-{}", pod.name(), volume.name), is_ephemeral: true });
        }
    }
    claims
}

/// The diagnosis of the first new pod that waits for a volume to be provisioned.
pub fn provisioning(question: Question) -> Result<Option<Diagnosis>> {
    let rollout = question.rollout;
    for pod in rollout.unplaced() {
        let claims = claims(pod);
        let verdict = pod.condition("PodScheduled").map(|condition| Verdict::parse(text(&condition.message)));
        if claims.is_empty() || (verdict.is_none() && !rollout.has_lasted(pod.created(), SCHEDULING)) {
            continue;
        }
        let store = question.cluster.inventory()?.store;
        let Some(claim) = claims.iter().find(|claim| is_being_provisioned(store, pod, claim, verdict.as_ref())) else {
            continue;
        };
        let how_long = for_how_long(rollout, pod.created());
        let summary = format!(
            "pod {} has been waiting{how_long} for the volume of claim {} to be provisioned",
            pod.name(),
            claim.name
        );
        return Ok(Some(match has_taken_too_long(rollout, pod, pod.created()) {
            // An old pod's own volume may fill the storage.
            true => fault(FaultKind::VolumeNotProvisioned, pod, None, summary).may_help_if_held_back(rollout),
            false => Diagnosis::progressing(Step::ProvisioningVolume, summary),
        }));
    }
    Ok(None)
}

fn is_being_provisioned(store: &Store, pod: &Pod, reference: &ClaimReference, verdict: Option<&Verdict>) -> bool {
    let json = store.object(CLAIM, pod.namespace_name(), &reference.name);
    let Some(claim) = json.and_then(|json| serde_json::from_str::<PersistentVolumeClaim>(&json).ok()) else {
        // The claim has yet to be created, or claims cannot be seen.
        return match verdict {
            Some(verdict) => reference.is_ephemeral && verdict.waits_for_claim(),
            None => reference.is_ephemeral || !store.knows(CLAIM),
        };
    };
    let is_bound = claim.spec.as_ref().is_some_and(|spec| !text(&spec.volume_name).is_empty());
    let has_no_other_obstacle = verdict.is_none_or(Verdict::waits_for_claim);
    let has_provisioner = reference.is_ephemeral || claim.annotation(PROVISIONER).is_some();
    !is_bound && (claim.annotation(SELECTED_NODE).is_some() || (has_no_other_obstacle && has_provisioner))
}
