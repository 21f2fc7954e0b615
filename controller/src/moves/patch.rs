//! The strategic merge patches with which the controller and `restore` mark a pod, detach it and hand it back.

use k8s_openapi::api::{apps::v1::ReplicaSet, core::v1::Pod};
use rollout_guard_core::{MOVE, Move};
use rollout_guard_diagnosis::objects::{ObjectExt, PodExt, ReplicaSetExt, TEMPLATE_HASH};
use serde_json::{Value, json};

/// cluster-autoscaler gives a node up if it finds a pod there whose owner is not of a kind that it knows, unless the
/// pod has this annotation.
const SAFE_TO_EVICT: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";
const DELETION_COST: &str = "controller.kubernetes.io/pod-deletion-cost";
/// The label's value on a replacement that is no longer needed.
const SURPLUS: &str = "surplus";
/// By how many seconds the controller's clock may be ahead of the API server's.
const CLOCK_SKEW: i64 = 5;

/// Takes a pod of `set` from the mark `before` to the mark `after`.
///
/// The patch states the mark, the hash and the owner together, so they agree even if `before` is out of date. The pod
/// has an owner at every moment. Without a ReplicaSet, only the mark changes.
pub fn mark(set: Option<&ReplicaSet>, before: Option<&Move>, after: Option<&Move>) -> Value {
    let mut metadata = json!({
        "labels": {MOVE: after.map(|mark| mark.phase.name())},
        "annotations": {MOVE: after.map(Move::annotation)},
    });
    if let Some((set, deployment)) = set.and_then(|set| Some((set, set.controller()?))) {
        let is_detached = after.is_some_and(|mark| mark.phase.is_detached());
        let owners = [
            ("ReplicaSet", set.name(), set.metadata.uid.as_deref()),
            ("Deployment", &deployment.name, Some(&deployment.uid)),
        ];
        let [(kind, name, uid), (.., former)] = if is_detached { [owners[1], owners[0]] } else { owners };
        metadata["labels"][TEMPLATE_HASH] = json!((!is_detached).then(|| set.hash()));
        metadata["ownerReferences"] = json!([
            {"$patch": "delete", "uid": former},
            {"apiVersion": "apps/v1", "kind": kind, "name": name, "uid": uid, "controller": true},
        ]);
    }
    if after.is_some_and(|mark| mark.vouched) {
        metadata["annotations"][SAFE_TO_EVICT] = "true".into();
    } else if before.is_some_and(|mark| mark.vouched) {
        let authors = || set?.template()?.metadata.as_ref()?.annotations.as_ref()?.get(SAFE_TO_EVICT);
        metadata["annotations"][SAFE_TO_EVICT] = json!(authors());
    }
    json!({"metadata": metadata})
}

/// The pod among `pods` that `set` started in place of the one with `mark`, and the patch that has the ReplicaSet
/// remove this pod first when it finds that it has one too many. Otherwise it might remove a pod that has long served.
pub fn surplus<'p>(set: &ReplicaSet, mark: &Move, pods: &'p [Pod]) -> Option<(&'p Pod, Value)> {
    let is_candidate = |pod: &&Pod| {
        pod.controller().is_some_and(|owner| owner.name == set.name())
            && pod.metadata.deletion_timestamp.is_none()
            && pod.label(MOVE) != Some(SURPLUS)
            && pod.created() >= Some(mark.began - CLOCK_SKEW)
    };
    let replacement =
        pods.iter().filter(is_candidate).max_by_key(|pod| (pod.node().is_none(), !pod.is_ready(), pod.created()))?;
    let metadata = json!({"labels": {MOVE: SURPLUS}, "annotations": {DELETION_COST: i32::MIN.to_string()}});
    Some((replacement, json!({"metadata": metadata})))
}
