//! Moves a pod without losing its capacity: off a node that is being drained, or to mend a spread.
//!
//! One patch takes the pod out of its ReplicaSet and makes the Deployment its owner. The ReplicaSet starts a
//! replacement, while Services and budgets still count the pod. The move ends when the pod is handed back, or is
//! evicted: by the drainer, or by the controller where it mends a spread. Its whole state is the mark on the pod, so the
//! pure `decide` needs no memory.

mod covered;
pub mod decide;
pub mod patch;
mod write;

use std::{sync::Arc, time::Duration};

use futures_util::{StreamExt, stream};
use k8s_openapi::jiff::Timestamp;
use kube::{
    Resource,
    runtime::scheduler::{ScheduleRequest, scheduler},
};
use parking_lot::RwLock;
use tokio::{
    sync::mpsc::{self, UnboundedReceiver, UnboundedSender},
    time::Instant,
};
use tracing::warn;

use crate::{
    context::{Context, Role},
    key::Key,
    write::{Written, is_stale_read},
};
use covered::Covered;
use decide::Situation;

/// Changes that come this close together lead to one reconcile.
const DEBOUNCE: Duration = Duration::from_millis(200);
/// How soon a Deployment is reconciled again after a conflict, and after a refusal or any other failure.
const AFTER_CONFLICT: Duration = Duration::from_secs(1);
const AFTER_FAILURE: Duration = Duration::from_secs(10);

/// The Deployments whose pods may be moved, and the queue of those that are due.
pub struct Mover {
    covered: RwLock<Covered>,
    queue: UnboundedSender<ScheduleRequest<Key>>,
}

pub type Queue = UnboundedReceiver<ScheduleRequest<Key>>;

impl Mover {
    pub fn new() -> (Self, Queue) {
        let (queue, enqueued) = mpsc::unbounded_channel();
        (Self { covered: RwLock::default(), queue }, enqueued)
    }

    fn enqueue_after(&self, deployment: &Key, wait: Duration) {
        // The receiver lives as long as the process.
        let _ = self.queue.send(ScheduleRequest { message: deployment.clone(), run_at: Instant::now() + wait });
    }
}

/// Has the Deployment reconciled soon, if a change to it or to its pods can bear on a move.
pub fn enqueue(context: &Context, deployment: &Key) {
    let is_covered = context.mover.covered.read().deployments.contains_key(deployment);
    let moves = &context.cache.read().moves;
    if moves.has_marks_of(deployment) || (is_covered && moves.is_any_node_drained()) {
        context.mover.enqueue_after(deployment, DEBOUNCE);
    }
}

pub fn enqueue_all(context: &Context) {
    let enqueue = |deployment| context.mover.enqueue_after(deployment, DEBOUNCE);
    let covered = Vec::from_iter(context.mover.covered.read().deployments.keys().cloned());
    let marked = Vec::from_iter(context.cache.read().moves.marked_deployments().into_iter().cloned());
    marked.iter().chain(&covered).for_each(enqueue);
}

/// Starts the watch of the covered Deployments, and the task that reconciles them one at a time.
pub fn start(context: &Arc<Context>, mut queue: Queue) {
    tokio::spawn(covered::follow(Arc::clone(context)));
    let (context, started) = (Arc::clone(context), Timestamp::now().as_second());
    tokio::spawn(async move {
        let mut due = Box::pin(scheduler(stream::poll_fn(move |waker| queue.poll_recv(waker))));
        while let Some(key) = due.next().await {
            let wait = reconcile(&context, &key, started).await.unwrap_or_else(|cause| {
                if cause.downcast_ref().is_some_and(is_stale_read) {
                    return Some(AFTER_CONFLICT);
                }
                warn!(namespace = key.namespace, deployment = key.name, %cause, "will try the move again");
                Some(AFTER_FAILURE)
            });
            wait.into_iter().for_each(|wait| context.mover.enqueue_after(&key, wait));
        }
    });
}

/// Returns how soon to reconcile again if nothing changes. Every Deployment is enqueued when this replica comes to
/// lead, and when the covered ones have been listed.
async fn reconcile(context: &Context, key: &Key, started: i64) -> anyhow::Result<Option<Duration>> {
    // Even a replica that only reports hands detached pods back, as the rule may have been turned off in mid-move.
    let policy = context.policy().filter(|_| context.role() != Role::Standby);
    // The garbage collector removes the pods of a Deployment that has gone.
    let Some((policy, deployment)) = policy.zip(context.deployment(key)) else { return Ok(None) };
    let (is_leader, enforcing_since) = match context.role() {
        Role::Leader { enforcing_since, .. } => (true, enforcing_since.as_second()),
        Role::Reporter | Role::Standby => (false, started),
    };
    let json = {
        let covered = context.mover.covered.read();
        if covered.revision.as_ref() != Some(&policy.revision) {
            return Ok(None);
        }
        covered.deployments.get(key).filter(|_| is_leader).cloned()
    };
    let decision = tokio::task::block_in_place(|| {
        let (cache, uid) = (&context.cache.read(), deployment.meta().uid.as_deref());
        Situation { policy: &policy, cache, key, uid, json: json.as_deref(), started, enforcing_since }
            .decide(Timestamp::now().as_second())
    });
    for step in decision.steps {
        if write::take(context, &deployment, step).await? == Written::Refused {
            return Ok(Some(AFTER_FAILURE));
        }
    }
    Ok(decision.requeue)
}
