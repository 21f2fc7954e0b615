//! One reconcile of one Deployment: observe, decide, and act.

use std::{fmt, sync::Arc, time::Duration};

use k8s_openapi::jiff::Timestamp;
use kube::{Resource, runtime::controller::Action};
use tracing::warn;

use crate::{
    context::{Context, Role},
    decision::{Decision, Memory, decide_when_finished},
    events,
    key::Key,
    observe::View,
    watch::Object,
    write::{self, Written},
};

/// How soon a Deployment is reconciled again after a conflict, and after any other failure.
const AFTER_CONFLICT: Duration = Duration::from_secs(1);
const AFTER_FAILURE: Duration = Duration::from_secs(5);

#[derive(Debug)]
pub struct Error(anyhow::Error);

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{:#}", self.0)
    }
}

impl std::error::Error for Error {}

pub async fn reconcile(deployment: Arc<Object>, context: Arc<Context>) -> Result<Action, Error> {
    // The election loop takes a moment to see that a watch has failed, and may miss a short failure altogether.
    if context.role() != Role::Standby && !context.sync.stale().is_empty() {
        return Ok(Action::requeue(AFTER_CONFLICT));
    }
    let key = Key::of(&deployment);
    // No two reconciles of one Deployment run at once, so its memory can be worked on outside of the lock.
    let mut memory = context.memories.lock().get(&key).cloned().unwrap_or_default();
    if let Some(wait) = memory.throttle(deployment.meta().resource_version.as_deref(), Timestamp::now()) {
        return Ok(Action::requeue(wait));
    }
    let decided = tokio::task::block_in_place(|| decide(&context, &key, &deployment, &mut memory));
    let outcome = match decided {
        Ok(decision) => act(&context, &deployment, decision, &mut memory).await,
        Err(cause) => Err(cause),
    };
    match outcome {
        Ok(None) if deployment.json.is_empty() => context.memories.lock().remove(&key),
        _ => context.memories.lock().insert(key.clone(), memory),
    };
    if context.deployment(&key).is_none() {
        context.forget(|known| *known == key);
    }
    outcome.map(|requeue| requeue.map_or_else(Action::await_change, Action::requeue)).map_err(Error)
}

pub fn error_policy(deployment: Arc<Object>, error: &Error, _: Arc<Context>) -> Action {
    if error.0.downcast_ref().is_some_and(write::is_stale_read) {
        return Action::requeue(AFTER_CONFLICT);
    }
    warn!(namespace = deployment.namespace(), deployment = deployment.name(), cause = %error, "will try again");
    Action::requeue(AFTER_FAILURE)
}

fn decide(context: &Context, key: &Key, deployment: &Object, memory: &mut Memory) -> anyhow::Result<Decision> {
    let (role, now) = (context.role(), Timestamp::now());
    let (decision, neighbour) = match context.policy().filter(|_| role != Role::Standby) {
        None => {
            memory.stuck = None;
            (Decision::default(), None)
        }
        Some(policy) if deployment.json.is_empty() => (decide_when_finished(&policy.settings, memory, now), None),
        Some(policy) => {
            let enforcing_since =
                if let Role::Leader { enforcing_since, .. } = role { Some(enforcing_since) } else { None };
            let view = View {
                policy: &policy,
                cache: &context.cache.read(),
                neighbours: &context.neighbours.read(),
                enforcing_since,
            };
            view.judge(key, &deployment.json, memory, now)?
        }
    };
    context.neighbours.write().set(key, neighbour);
    if decision.has_failed_after_finishing {
        context.outcomes.note_failure_after_finish(key);
    }
    Ok(decision)
}

/// Makes the writes in order, and stops at one that fails. Returns how soon to reconcile again if nothing changes.
async fn act(
    context: &Context,
    deployment: &Object,
    decision: Decision,
    memory: &mut Memory,
) -> anyhow::Result<Option<Duration>> {
    for notice in decision.notices {
        events::publish(context, deployment, notice, memory).await;
    }
    for write in decision.writes {
        let (written, notice) = write::make(context, deployment, write, memory).await?;
        if let Some(notice) = notice {
            events::publish(context, deployment, notice, memory).await;
        }
        if written == Written::Refused {
            break;
        }
    }
    Ok(decision.requeue)
}
