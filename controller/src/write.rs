//! The requests that carry a decision out. The chart's ValidatingAdmissionPolicy allows the controller just these.

use std::{
    fmt::Debug,
    time::{Duration, Instant},
};

use anyhow::Result;
use k8s_openapi::api::{
    apps::v1::{Deployment, ReplicaSet},
    core::v1::Pod,
};
use kube::{
    Api, Resource,
    api::{DeleteParams, Patch, PatchParams, PostParams, Preconditions},
};
use rollout_guard_core::Correction;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use tracing::info;

use crate::{
    context::Context,
    decision::{Memory, Notice, Topic, Write},
    key::Key,
    patch::{MANAGER, if_unchanged, merge_patch},
    watch::Object,
};

/// For how long, and how often at most, an old ReplicaSet is made to ask for room in a quota.
const RACE: Duration = Duration::from_secs(8);
const RACE_STEP: Duration = Duration::from_millis(10);

#[derive(PartialEq, Eq)]
pub enum Written {
    Done,
    /// RBAC or admission will not have the write.
    Refused,
}

pub fn parameters() -> PatchParams {
    PatchParams { field_manager: Some(MANAGER.into()), ..PatchParams::default() }
}

/// The patch of a ReplicaSet's status that ends its back-off. It tries again after any write, and notes a new cause only
/// where it has none. A write to its count could stop pods that its status does not show yet.
fn try_again() -> Value {
    json!({"status": {"conditions": null}})
}

/// Sends a merge patch.
pub async fn merge<K: Clone + Debug + DeserializeOwned>(
    api: &Api<K>,
    name: &str,
    patch: &(impl Serialize + Debug),
) -> kube::Result<K> {
    api.patch(name, &parameters(), &Patch::Merge(patch)).await
}

/// Whether a write failed only because the object has changed or gone since the cache saw it.
pub fn is_stale_read(error: &kube::Error) -> bool {
    matches!(error, kube::Error::Api(status) if matches!(status.code, 404 | 409))
}

pub fn is_refusal(error: &kube::Error) -> bool {
    matches!(error, kube::Error::Api(status) if matches!(status.code, 400 | 403 | 422))
}

/// Makes one write. Also returns the Event that tells of it, if it takes one.
pub async fn make(
    context: &Context,
    deployment: &Object,
    write: Write,
    memory: &mut Memory,
) -> Result<(Written, Option<Notice>)> {
    let (client, namespace) = (context.client.clone(), deployment.namespace());
    let pods: Api<Pod> = Api::namespaced(client.clone(), namespace);
    let sets: Api<ReplicaSet> = Api::namespaced(client.clone(), namespace);
    let log = |words: &str, object: &str| info!(namespace, deployment = deployment.name(), object, "{words}");
    match write {
        Write::Correct { correction, notice } => {
            return correct(context, deployment, &correction, notice, memory).await;
        }
        Write::Disown(patch) => {
            let patch = Patch::<()>::Json(serde_json::from_value(patch)?);
            Api::<Deployment>::namespaced(client, namespace).patch(deployment.name(), &parameters(), &patch).await?;
        }
        Write::RetryReplicaSet(set) => {
            let patch = if_unchanged(try_again(), set.version.as_deref());
            sets.patch_status(&set.name, &parameters(), &Patch::Merge(patch)).await?;
            log("had a ReplicaSet try again", &set.name);
        }
        Write::RaceForQuota { set, leaving } => {
            // A ReplicaSet asks for a pod the moment that one of its own has gone. Without that news it backs off.
            if let Err(cause) = merge(&pods, &leaving, &json!({"metadata": {"ownerReferences": null}})).await {
                log(&format!("could not take a deleted pod away from its ReplicaSet: {cause}"), &leaving);
            }
            race_for_quota(&sets, &set).await?;
        }
        Write::ScaleReplicaSet { set, replicas } => {
            merge(&sets, &set.name, &if_unchanged(json!({"spec": {"replicas": replicas}}), set.version.as_deref()))
                .await?;
            log("scaled the old ReplicaSet up again", &set.name);
        }
        Write::Nominate { pod, node } => {
            let patch = if_unchanged(json!({"status": {"nominatedNodeName": node}}), pod.version.as_deref());
            // The writes that follow are right without the nomination too, and the next reconcile tries it again.
            if let Err(cause) = pods.patch_status(&pod.name, &parameters(), &Patch::Merge(patch)).await {
                log(&format!("could not hold room for a pod: {cause}"), &pod.name);
            }
        }
        Write::DeletePod { pod, why } => {
            let preconditions = Preconditions { resource_version: pod.version, uid: None };
            pods.delete(&pod.name, &DeleteParams::default().preconditions(preconditions)).await?;
            log(why, &pod.name);
        }
        Write::CreateProbe { pod, if_refused } => {
            let parameters = PostParams { field_manager: Some(MANAGER.into()), ..PostParams::default() };
            match pods.create(&parameters, &pod).await {
                Err(cause) if is_refusal(&cause) => return Ok((Written::Refused, Some(if_refused.because(&cause)))),
                created => log("created a probe pod", created?.metadata.name.as_deref().unwrap_or_default()),
            }
        }
    }
    Ok((Written::Done, None))
}

/// The room goes to the ReplicaSet that asks first. The new one doubles its wait each time, so the old one is made to ask
/// twenty times as often, until it has its pods.
async fn race_for_quota(sets: &Api<ReplicaSet>, name: &str) -> Result<()> {
    let (patch, start) = (Patch::Merge(try_again()), Instant::now());
    while start.elapsed() < RACE {
        let set = sets.patch_status(name, &parameters(), &patch).await?;
        if set.status.map(|status| status.replicas) >= set.spec.and_then(|spec| spec.replicas) {
            break;
        }
        tokio::time::sleep(RACE_STEP.max(start.elapsed() / 20)).await;
    }
    Ok(())
}

async fn correct(
    context: &Context,
    deployment: &Object,
    correction: &Correction,
    notice: Notice,
    memory: &mut Memory,
) -> Result<(Written, Option<Notice>)> {
    let version = deployment.meta().resource_version.as_deref();
    let deployments: Api<Deployment> = Api::namespaced(context.client.clone(), deployment.namespace());
    match merge(&deployments, deployment.name(), &if_unchanged(merge_patch(&correction.edits), version)).await {
        Ok(written) => {
            // A webhook may have turned the write into none, and then no newer version will come.
            memory.note_correction(
                version.filter(|before| Some(*before) != written.metadata.resource_version.as_deref()),
            );
            context.outcomes.count_correction(correction.action);
            Ok((Written::Done, Some(notice)))
        }
        Err(cause) if is_refusal(&cause) => {
            context.refusal.note(&Key::of(deployment), correction);
            let topic = Topic::CorrectionFailed(correction.goal);
            let failure = Notice { topic, message: format!("cannot {}", correction.words), ..notice };
            Ok((Written::Refused, Some(failure.because(&cause))))
        }
        Err(cause) => {
            memory.forget_attempt();
            Err(cause.into())
        }
    }
}
