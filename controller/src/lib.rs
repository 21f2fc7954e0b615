//! Watches rollouts, and corrects those that stick.
//!
//! Watches fill a cache (`watches`, `cache`), and kube-rs's `Controller` calls `reconcile` for each Deployment that a
//! change bears on. A reconcile has three steps. `observe` reads the cache and diagnoses the rollout, the pure
//! `decision` says what to do, and `write` and `events` do it. Only the replica that holds the `lease` corrects.
//!
//! What the controller has done about a rollout stands in the Deployment's `rollout-guard/applied` record. All else
//! that it remembers is timers and hints that the objects can stand in for, so it can be killed at any moment.
//!
//! `moves` carries out the `drain` rule over the same cache, with a queue and a decision of its own.

mod key;
pub mod patch;
pub mod watch;

mod decision;

mod cache;
mod sync;

mod neighbours;
mod observe;

mod outcomes;
mod refusal;

mod context;

mod events;
mod write;

mod lease;
mod metrics;
mod moves;
mod reconcile;
mod watches;

#[cfg(test)]
mod tests;

use std::{net::TcpListener, sync::Arc, time::Duration};

use anyhow::Result;
use futures_util::{FutureExt, StreamExt, future, stream};
use kube::{
    Client,
    runtime::{Controller, controller::Config, reflector::store::Writer},
};
use rollout_guard_core::{DEPLOYMENT, Policy};
use tokio::sync::oneshot;
use tracing::{info, warn};

use context::{Context, Role};
pub use moves::patch as move_patch;

/// The API server ends each watch sooner than this, so the client must allow a connection to be quiet for this long.
pub const READ_TIMEOUT: Duration = Duration::from_secs(watches::TIMEOUT_SECONDS as u64 + 10);
/// How many Deployments are reconciled at once.
const CONCURRENCY: u16 = 4;
/// How long a controller that is stopping waits for the reconciles that are under way.
const LAST_RECONCILES: Duration = Duration::from_secs(5);

/// Where the settings come from.
pub struct SettingsSource {
    /// The name of the ClusterAdmissionPolicy to follow.
    pub installed: Option<String>,
    /// The settings for while there is no such policy. Without these too, the controller does nothing.
    pub otherwise: Option<Policy>,
}

/// Runs the controller until `shutdown` completes. It serves its metrics and health endpoints on `listener`.
pub async fn run(client: Client, settings: SettingsSource, listener: TcpListener, shutdown: impl Future) -> Result<()> {
    let writer = Writer::new(watch::resource(DEPLOYMENT));
    let (mover, due_for_moves) = moves::Mover::new();
    let (context, mut queue) = Context::new(client, &writer, mover);
    let context = Arc::new(context);
    watches::follow_settings(&context, settings);
    watches::fill_cache(&context);
    let deployments = watches::reflect_deployments(&context, writer);
    moves::start(&context, due_for_moves);
    metrics::serve(&context, listener)?;

    let (stop, stopped) = oneshot::channel();
    let controller = Controller::for_stream_with(deployments, context.deployments.clone(), watch::resource(DEPLOYMENT))
        .with_config(Config::default().concurrency(CONCURRENCY))
        .reconcile_on(stream::poll_fn(move |waker| queue.poll_recv(waker)))
        .graceful_shutdown_on(stopped.map(|_: Result<(), _>| ()))
        .run(reconcile::reconcile, reconcile::error_policy, Arc::clone(&context));
    let reconciles = tokio::spawn(controller.for_each(|_| future::ready(())));

    let mut candidate = lease::Candidate::new(&context);
    future::select(Box::pin(candidate.campaign()), Box::pin(shutdown)).await;
    context.set_role(Role::Standby);
    drop(stop);
    candidate.resign().await;
    // A reconcile that has made its write has yet to publish the Event, and the next leader would not.
    if tokio::time::timeout(LAST_RECONCILES, reconciles).await.is_err() {
        warn!("a reconcile is cut short");
    }
    info!("stopped");
    Ok(())
}
