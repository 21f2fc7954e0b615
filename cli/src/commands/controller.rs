//! `rollout-guard controller`.

use std::{io, net::TcpListener, panic, process, sync::Arc};

use anyhow::{Context, Result, ensure};
use rollout_guard_controller::{READ_TIMEOUT, SettingsSource};
use rollout_guard_core::ROLE;
use tokio::sync::Notify;
use tracing::{Level, error, info};
use tracing_subscriber::{filter::Targets, prelude::*};

use super::Status;
use crate::{
    arguments::Controller,
    source::{live::Live, object::is_name, policy::Policy},
};

pub fn run(arguments: &Controller) -> Result<Status> {
    let Controller { policy, settings: file, metrics_address: address, .. } = arguments;
    ensure!(policy.as_deref().is_none_or(is_name), "--policy must be the name of a ClusterAdmissionPolicy");
    let otherwise = policy.is_none().then(|| Policy::with_usual_namespaces(file.as_deref())).transpose()?;
    let settings = SettingsSource {
        installed: file.is_none().then(|| policy.as_deref().unwrap_or(ROLE).into()),
        otherwise: otherwise.map(|policy| policy.0),
    };
    let live = Live::connect_with(&arguments.kubeconfig.connection(), |config| {
        // A watch that is throttled must count as out of sync, so the client may not try again in silence.
        config.default_retry = false;
        config.read_timeout = Some(READ_TIMEOUT);
    })?;
    let listener = TcpListener::bind(address)
        .with_context(|| format!("cannot listen on {address}; name another place with --metrics-address"))?;
    let log = tracing_subscriber::fmt().json().flatten_event(true).with_target(false).with_writer(io::stderr);
    log.finish().with(Targets::new().with_target(env!("CARGO_CRATE_NAME"), Level::INFO)).init();
    // The Lease must not be renewed for a controller that has lost a thread.
    panic::set_hook(Box::new(|cause| {
        error!(%cause, "panicked");
        process::abort();
    }));
    let stop = Arc::new(Notify::new());
    let signal = Arc::clone(&stop);
    ctrlc::set_handler(move || signal.notify_one())?;
    info!(version = env!("CARGO_PKG_VERSION"), metrics = %listener.local_addr()?, "started");
    live.runtime.block_on(rollout_guard_controller::run(live.client.clone(), settings, listener, stop.notified()))?;
    // To drop the runtime would cancel the reconciles that are under way, which kube-rs takes for a panic.
    process::exit(0)
}
