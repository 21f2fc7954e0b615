//! Ends the moves that the controller was in the middle of, and takes its marks off the pods.

use anyhow::Result;
use k8s_openapi::api::{apps::v1::ReplicaSet, core::v1::Pod};
use rollout_guard_controller::move_patch;
use rollout_guard_core::{MOVE, Move, POD, REPLICA_SET};
use rollout_guard_diagnosis::objects::{ObjectExt, PodExt, ReplicaSetExt, TEMPLATE_HASH};

use crate::source::live::{Filter, Live};

/// Returns a line for each pod that had a mark.
pub fn undo(live: &Live, namespace: Option<&str>, dry_run: bool) -> Result<Vec<String>> {
    let Some(marked) = Live::if_allowed(pods(live, namespace, MOVE))? else {
        return Ok(vec!["You may not list pods, so any pod that the controller was moving stays as it is.".into()]);
    };
    let line = |pod: &Pod| {
        let outcome = match dry_run {
            true => "would lose the mark of its move, and be in its ReplicaSet".into(),
            false => hand_back(live, pod).map_or_else(|cause| format!("keeps its mark: {cause:#}"), String::from),
        };
        format!("The pod {}/{} {outcome}.", pod.namespace_name(), pod.name())
    };
    Ok(marked.iter().filter(|pod| pod.metadata.deletion_timestamp.is_none()).map(line).collect())
}

fn pods(live: &Live, namespace: Option<&str>, selector: &str) -> Result<Vec<Pod>> {
    live.all_typed(POD, namespace, Filter { fields: None, labels: Some(selector) })
}

fn hand_back(live: &Live, pod: &Pod) -> Result<&'static str> {
    let namespace = pod.namespace_name();
    let mark = pod.annotation(MOVE).and_then(Move::parse);
    let Some(mark) = mark.as_ref().filter(|mark| mark.phase.is_detached()) else {
        live.patch_pod(namespace, pod.name(), move_patch::mark(None, mark.as_ref(), None))?;
        return Ok("has lost the mark of its move");
    };
    let set: Option<ReplicaSet> = live.get_typed(REPLICA_SET, Some(namespace), &mark.replica_set)?;
    let Some(set) = set.filter(|set| set.controller().is_some()) else {
        return Ok("has no ReplicaSet of a Deployment to go back to; delete it");
    };
    let siblings = pods(live, Some(namespace), &format!("{TEMPLATE_HASH}={}", set.hash()))?;
    if let Some((replacement, patch)) = move_patch::surplus(&set, mark, &siblings).filter(|_| pod.is_ready()) {
        live.patch_pod(namespace, replacement.name(), patch)?;
    }
    live.patch_pod(namespace, pod.name(), move_patch::mark(Some(&set), Some(mark), None))?;
    Ok("is back in its ReplicaSet")
}
