//! `rollout-guard controller`.

use std::{
    io,
    net::TcpListener,
    panic, process,
    sync::{Arc, mpsc},
};

use anyhow::{Context, Result, ensure};
use rollout_guard_core::ROLE;
use tracing::{Level, error, info};
use tracing_subscriber::{filter::Targets, prelude::*};

use super::Status;
use crate::{
    arguments::Controller,
    controller::{self, Settings},
    source::{live::Live, object::is_name, policy::Policy},
};

pub fn run(arguments: &Controller) -> Result<Status> {
    let Controller { policy, settings: file, metrics_address: address, .. } = arguments;
    ensure!(policy.as_deref().is_none_or(is_name), "--policy must be the name of a ClusterAdmissionPolicy");
    let settings = Settings {
        installed: file.is_none().then(|| policy.as_deref().unwrap_or(ROLE).into()),
        otherwise: policy.is_none().then(|| Policy::with_usual_namespaces(file.as_deref())).transpose()?.map(Arc::new),
    };
    let connection = arguments.kubeconfig.connection();
    let live = Live::connect(&connection)?;
    let listener = TcpListener::bind(address)
        .with_context(|| format!("cannot listen on {address}; name another place with --metrics-address"))?;
    let log = tracing_subscriber::fmt().json().flatten_event(true).with_target(false).with_writer(io::stderr);
    log.finish().with(Targets::new().with_target(env!("CARGO_CRATE_NAME"), Level::INFO)).init();
    // The Lease must not be renewed for a controller that has lost a thread.
    panic::set_hook(Box::new(|cause| {
        error!(%cause, "panicked");
        process::abort();
    }));
    let (signal, stop) = mpsc::channel();
    ctrlc::set_handler(move || _ = signal.send(()))?;
    info!(version = env!("CARGO_PKG_VERSION"), metrics = %listener.local_addr()?, "started");
    controller::run(live, connection, settings, listener, &stop).map(|()| Status::Clean)
}
