//! Faults that come from a pod's node: its kubelet rejects the pod, or has stopped running it.

use std::cmp::Reverse;

use anyhow::Result;
use k8s_openapi::api::core::v1::{Pod, Toleration};

use super::support::{GRACE, fault};
use crate::{
    cause::FaultKind,
    cluster::{NodeState, Readiness},
    diagnosis::{Diagnosis, Outlook, StoppingOldPods},
    duration,
    messages::kubelet::Rejection,
    objects::{ObjectExt, PodExt, items, text},
    question::Question,
    rollout::Rollout,
};

/// Fewer rejections than this may be a race between the scheduler and a kubelet.
const REJECTIONS: usize = 5;
/// A ReplicaSet replaces a rejected pod at once, so the rejections are over if there has been none for this long.
const LULL: i64 = 20;
/// The nodes of no more pods are asked for, as each may cost a request.
const MOST_SUSPECTS: usize = 8;

fn reason_and_message(pod: &Pod) -> (&str, &str) {
    pod.status.as_ref().map_or(("", ""), |status| (text(&status.reason), text(&status.message)))
}

/// A kubelet checks more than the scheduler does. If it refuses the new pods, each fails as soon as it has a node.
pub fn rejected(rollout: &Rollout) -> Option<Diagnosis> {
    let new_set = rollout.new_set.as_ref()?;
    let admitted = || rollout.new_pods.iter().filter(|pod| pod.is_ready() || pod.statuses().next().is_some());
    let progress = admitted().filter_map(|pod| pod.transition("Ready").or(pod.created())).max();
    let mut rejected = Vec::new();
    for pod in rollout.ended.iter().filter(|pod| pod.is_of(new_set) && pod.created() > progress) {
        let (reason, message) = reason_and_message(pod);
        rejected.extend(Rejection::parse(reason, message).map(|rejection| (pod, rejection)));
    }
    rejected.sort_by_key(|(pod, _)| Reverse(pod.created()));
    let mut runs =
        rejected.chunk_by(|(later, _), (earlier, _)| later.created() <= earlier.created().map(|time| time + GRACE));
    let [(pod, rejection), .., (first, _)] = runs.next().filter(|run| run.len() >= REJECTIONS)? else { return None };
    if rollout.has_lasted(pod.created(), LULL) {
        return None;
    }
    let (stopping, outlook) = match rejection {
        Rejection::Spec => (StoppingOldPods::CannotHelp, Outlook::Permanent),
        Rejection::Room => (StoppingOldPods::MayHelp, Outlook::ResolvesSoonOrNever),
    };
    // Another node may take a pod that this one never will.
    let outlook = if admitted().next().is_some() { Outlook::ResolvesSoonOrNever } else { outlook };
    let (reason, message) = reason_and_message(pod);
    let summary = format!("node {} keeps rejecting the new pods ({reason})", pod.node().unwrap_or_default());
    let diagnosis = fault(FaultKind::Rejected, pod, None, summary).with_details([message]);
    Some(diagnosis.with_since(first.created()).with_stopping(stopping).with_outlook(outlook))
}

/// A new pod on a node that is not Ready.
pub fn down(question: Question) -> Result<Option<Diagnosis>> {
    let rollout = question.rollout;
    // When a node goes silent, the control plane marks its pods unready and leaves their containers' statuses alone.
    let is_marked =
        |pod: &Pod| !pod.main_statuses().is_empty() && pod.main_statuses().iter().all(|status| status.ready);
    let is_suspect = |pod: &&Pod| is_marked(pod) || rollout.has_lasted(pod.transition("PodScheduled"), GRACE);
    let suspects = rollout.unready().filter(is_suspect).filter_map(|pod| Some((pod, pod.node()?)));
    for (pod, node) in suspects.take(MOST_SUSPECTS) {
        let state = question.cluster.node(node)?;
        let (condition, taint) = match state.as_ref().map(|state| state.readiness) {
            Some(Readiness::NotReady) => ("is not Ready", "node.kubernetes.io/not-ready"),
            Some(Readiness::Unreachable) => ("has stopped reporting", "node.kubernetes.io/unreachable"),
            // Without the right to read the node, only a readiness gate could explain the mark otherwise.
            None if is_marked(pod) && pod.pod_spec().is_some_and(|spec| items(&spec.readiness_gates).is_empty()) => {
                ("seems to be down", "node.kubernetes.io/unreachable")
            }
            Some(Readiness::Ready) | None => continue,
        };
        let since = state.and_then(|NodeState { since, .. }| since).or(pod.transition("Ready"));
        let summary = format!("pod {} is on node {node}, which {condition}", pod.name());
        let diagnosis = fault(FaultKind::NodeDown, pod, None, summary).with_since(since);
        return Ok(Some(diagnosis.with_details([eviction(rollout, pod, taint, since)])));
    }
    Ok(None)
}

/// When the pod will be evicted for the `taint` that its node has had `since` then, as a clause.
fn eviction(rollout: &Rollout, pod: &Pod, taint: &str, since: Option<i64>) -> String {
    let tolerates = |toleration: &&Toleration| {
        let key = text(&toleration.key);
        matches!(text(&toleration.effect), "" | "NoExecute") && (key == taint || key.is_empty())
    };
    let tolerations = pod.pod_spec().map_or(&[][..], |spec| items(&spec.tolerations));
    let allowed = match tolerations.iter().find(tolerates) {
        Some(Toleration { toleration_seconds: None, .. }) => {
            return "the pod tolerates that for ever, so it will not be replaced".into();
        }
        toleration => toleration.and_then(|toleration| toleration.toleration_seconds).unwrap_or(0),
    };
    match since.unwrap_or(rollout.clock.now).saturating_add(allowed).saturating_sub(rollout.clock.now) {
        left @ 1.. => format!("unless the node comes back, the pod will be replaced in {}", duration(left)),
        _ => "the pod is due to be replaced, but Kubernetes holds evictions back while many nodes are down".into(),
    }
}
