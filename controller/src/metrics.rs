//! The metrics and the health endpoints.

use std::{net::TcpListener, sync::Arc};

use anyhow::Result;
use axum::{
    Router,
    extract::State,
    http::{StatusCode, header::CONTENT_TYPE},
    routing::get,
};
use prometheus_client::{
    encoding::text::encode,
    metrics::{family::Family, gauge::Gauge},
    registry::Registry,
};

use crate::{
    context::{Context, Role},
    outcomes::Labels,
};

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub fn serve(context: &Arc<Context>, listener: TcpListener) -> Result<()> {
    type Shared = State<Arc<Context>>;
    let routes = Router::new()
        .route("/healthz", get("ok\n"))
        .route("/readyz", get(async |State(context): Shared| readiness(&context)))
        .route("/metrics", get(async |State(context): Shared| ([(CONTENT_TYPE, OPEN_METRICS)], exposition(&context))))
        .with_state(Arc::clone(context));
    listener.set_nonblocking(true)?;
    tokio::spawn(axum::serve(tokio::net::TcpListener::from_std(listener)?, routes).into_future());
    Ok(())
}

fn readiness(context: &Context) -> (StatusCode, String) {
    match context.sync.stale().join(", ") {
        stale if stale.is_empty() => (StatusCode::OK, "ok\n".into()),
        stale => (StatusCode::SERVICE_UNAVAILABLE, format!("not in sync: {stale}\n")),
    }
}

fn exposition(context: &Context) -> String {
    let stuck = Family::<Labels, Gauge>::default();
    for (key, memory) in context.memories.lock().iter() {
        if let Some(cause) = memory.stuck {
            let labels = vec![
                ("namespace", key.namespace.clone()),
                ("deployment", key.name.clone()),
                ("cause", cause.name().into()),
            ];
            stuck.get_or_create(&labels).set(1);
        }
    }
    let current = match context.role() {
        Role::Leader { .. } => "leader",
        Role::Reporter => "reporter",
        Role::Standby => "standby",
    };
    let role = Family::<Labels, Gauge>::default();
    for name in ["leader", "reporter", "standby"] {
        role.get_or_create(&vec![("role", name.into())]).set((name == current).into());
    }
    context.outcomes.count_finished();

    let (mut registry, mut text) = (Registry::with_prefix("rollout_guard"), String::new());
    registry.register("rollout_stuck", "A rollout that is stuck, with the cause that explain gives", stuck);
    registry.register("corrections", "Changes that the controller made", context.outcomes.corrections.clone());
    registry.register("rollouts_finished", "Rollouts that finished", context.outcomes.finished.clone());
    registry.register("controller_role", "What this replica does now", role);
    encode(&mut text, &registry).map(|()| text).unwrap_or_default()
}
