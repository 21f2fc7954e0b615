//! The requests that carry a step of a move out.

use anyhow::Result;
use k8s_openapi::api::{apps::v1::ReplicaSet, core::v1::Pod};
use kube::{
    Api,
    api::{ListParams, Patch},
};
use rollout_guard_core::{MOVE, Move, Phase};
use rollout_guard_diagnosis::objects::{ObjectExt, ReplicaSetExt, TEMPLATE_HASH};
use serde_json::json;
use tracing::info;

use super::{
    decide::{MarkChange, Step},
    patch,
};
use crate::{
    context::Context,
    events::{self, Announcement},
    patch::if_unchanged,
    watch::Object,
    write::{Written, is_refusal, is_stale_read, parameters},
};

/// A PodDisruptionBudget refuses an eviction with this code.
const TOO_MANY_REQUESTS: u16 = 429;

pub async fn take(context: &Context, deployment: &Object, step: Step) -> Result<Written> {
    let pods: Api<Pod> = Api::namespaced(context.client.clone(), deployment.namespace());
    let (pod, outcome) = match &step {
        Step::Mark(change) => (&change.pod, mark(&pods, change).await),
        Step::Evict { pod } => (pod, evict(&pods, pod).await),
    };
    match (outcome, &step) {
        (Ok(()), Step::Mark(change)) => {
            if let Some((reason, is_warning, message)) = event_of(change) {
                let began = change.after.as_ref().or(change.before.as_ref()).map(|mark| mark.began);
                let id = events::id(deployment, (pod, reason, began));
                events::announce(context, deployment, Announcement { id, reason, is_warning, message }).await;
            }
        }
        (Ok(()), Step::Evict { .. }) => {
            info!(namespace = deployment.namespace(), deployment = deployment.name(), pod, "evicted a replaced pod");
        }
        (Err(kube::Error::Api(status)), Step::Evict { .. }) if status.code == TOO_MANY_REQUESTS => {
            return Ok(Written::Refused);
        }
        (Err(cause), _) if is_refusal(&cause) => {
            let (reason, message) = ("MoveRefused", format!("cannot move pod {pod}: {cause}"));
            let id = events::id(deployment, (pod, reason));
            events::announce(context, deployment, Announcement { id, reason, is_warning: true, message }).await;
            return Ok(Written::Refused);
        }
        (Err(cause), _) => return Err(cause.into()),
    }
    Ok(Written::Done)
}

async fn mark(pods: &Api<Pod>, change: &MarkChange) -> kube::Result<()> {
    let MarkChange { pod, version, set, before, after, .. } = change;
    if let Some((set, before)) = set.as_deref().zip(before.as_ref()).filter(|_| change.leaves_a_surplus) {
        give_up_replacement(pods, set, before).await?;
    }
    let patch = patch::mark(set.as_deref(), before.as_ref(), after.as_ref());
    // The cache has no resource version of a pod without a mark.
    let patch = if version.is_some() { if_unchanged(patch, version.as_deref()) } else { patch };
    pods.patch(pod, &parameters(), &Patch::Strategic(patch)).await.map(drop)
}

/// The cache does not keep the age of a Ready pod, so this takes a list. The pod is handed back even if its replacement
/// cannot be marked, and the ReplicaSet then makes its own choice.
async fn give_up_replacement(pods: &Api<Pod>, set: &ReplicaSet, mark: &Move) -> kube::Result<()> {
    let of_set = pods.list(&ListParams::default().labels(&format!("{TEMPLATE_HASH}={}", set.hash()))).await?;
    let Some((replacement, patch)) = patch::surplus(set, mark, &of_set.items) else { return Ok(()) };
    match pods.patch(replacement.name(), &parameters(), &Patch::Strategic(patch)).await {
        Err(cause) if !is_refusal(&cause) && !is_stale_read(&cause) => Err(cause),
        _ => Ok(()),
    }
}

/// The ValidatingAdmissionPolicy finds the controller's evictions by their label.
async fn evict(pods: &Api<Pod>, name: &str) -> kube::Result<()> {
    let metadata = json!({"name": name, "labels": {MOVE: Phase::Replaced.name()}});
    let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": metadata});
    pods.create_subresource::<_, serde_json::Value>("eviction", name, &Default::default(), &eviction).await.map(drop)
}

/// The reason of the Event that tells of a new mark, whether it is a warning, and its message.
fn event_of(change: &MarkChange) -> Option<(&'static str, bool, String)> {
    let was_detached = change.before.as_ref().is_some_and(|mark| mark.phase.is_detached());
    let (reason, is_warning) = match change.after.as_ref().map(|mark| mark.phase) {
        Some(Phase::Replacing) => ("MovingPod", false),
        Some(Phase::Replaced) => ("PodReplaced", false),
        Some(Phase::Declined) => ("PodNotMoved", true),
        Some(Phase::Overdue | Phase::Failed) => ("MoveFailed", true),
        Some(Phase::Unclaimed | Phase::Waiting) | None if was_detached => ("MoveUndone", false),
        Some(Phase::Unclaimed | Phase::Waiting) | None => return None,
    };
    Some((reason, is_warning, format!("pod {}: {}", change.pod, change.note)))
}
