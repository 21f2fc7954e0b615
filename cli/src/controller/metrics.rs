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
    metrics::{counter::Counter, family::Family, gauge::Gauge},
    registry::Registry,
};
use rollout_guard_core::{Action, Duty, Manifest};
use serde_json::Value;

use super::{Controller, board::Tally, lease::Role};
use crate::source::object::namespace;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
const ACTIONS: [(Action, &str); 5] = [
    (Action::LimitSurge, "limit-surge"),
    (Action::TakeBack, "take-back"),
    (Action::StopFirst, "stop-first"),
    (Action::ScaleUp, "scale-up"),
    (Action::ScaleDown, "scale-down"),
];

/// Their values are names and fixed words, which need no escapes.
type Labels = Vec<(&'static str, String)>;

pub struct Metrics {
    corrections: Family<Labels, Counter>,
    finished: Family<Labels, Counter>,
}

fn outcome(has_dipped: bool, is_freed: bool) -> Labels {
    vec![("capacity", if has_dipped { "reduced" } else { "full" }.into()), ("freed", is_freed.to_string())]
}

impl Metrics {
    /// Each counter starts at 0, or Prometheus would miss its first step.
    pub fn new() -> Self {
        let this = Self { corrections: Family::default(), finished: Family::default() };
        ACTIONS.iter().for_each(|(_, name)| _ = this.corrections.get_or_create(&vec![("action", (*name).into())]));
        (0..4).for_each(|bits| _ = this.finished.get_or_create(&outcome(bits & 1 > 0, bits & 2 > 0)));
        this
    }

    pub fn count_correction(&self, action: Action) {
        for (_, name) in ACTIONS.iter().filter(|it| it.0 == action) {
            self.corrections.get_or_create(&vec![("action", (*name).into())]).inc();
        }
    }
}

impl Controller {
    pub(super) fn count_finish(&self, deployment: &Value, tally: Tally) {
        let json = deployment.to_string();
        if let (Ok(manifest), Some(policy)) = (Manifest::read(&json, namespace(deployment)), self.policy.read().clone())
            && self.role() != Role::Standby
            && manifest.duty(&policy.settings) != Duty::None
            && policy.sees(&manifest, &self.cluster.read().cluster)
        {
            self.metrics.finished.get_or_create(&outcome(tally.has_dipped, manifest.is_corrected())).inc();
        }
    }

    fn exposition(&self) -> String {
        let (stuck, role) = (Family::<Labels, Gauge>::default(), Family::<Labels, Gauge>::default());
        for ((namespace, deployment), cause) in self.board.stuck() {
            stuck
                .get_or_create(&vec![("namespace", namespace), ("deployment", deployment), ("cause", cause.name())])
                .set(1);
        }
        let now = self.role();
        for (name, is) in [
            ("leader", matches!(now, Role::Leader { .. })),
            ("reporter", now == Role::Reporter),
            ("standby", now == Role::Standby),
        ] {
            role.get_or_create(&vec![("role", name.into())]).set(is.into());
        }
        let (mut registry, mut text) = (Registry::with_prefix("rollout_guard"), String::new());
        registry.register("rollout_stuck", "A rollout that is stuck, with the cause that explain gives", stuck);
        registry.register("corrections", "Changes that the controller made", self.metrics.corrections.clone());
        registry.register("rollouts_finished", "Rollouts that finished", self.metrics.finished.clone());
        registry.register("controller_role", "What this replica does now", role);
        encode(&mut text, &registry).map(|()| text).unwrap_or_default()
    }

    fn readiness(&self) -> (StatusCode, String) {
        match self.freshness.stale().join(", ") {
            stale if stale.is_empty() => (StatusCode::OK, "ok\n".into()),
            stale => (StatusCode::SERVICE_UNAVAILABLE, format!("not in sync: {stale}\n")),
        }
    }
}

pub fn serve(controller: &Arc<Controller>, listener: TcpListener) -> Result<()> {
    type It = State<Arc<Controller>>;
    let routes = Router::new()
        .route("/healthz", get("ok\n"))
        .route("/readyz", get(async |State(it): It| it.readiness()))
        .route("/metrics", get(async |State(it): It| ([(CONTENT_TYPE, OPEN_METRICS)], it.exposition())))
        .with_state(Arc::clone(controller));
    listener.set_nonblocking(true)?;
    let _inside = controller.live.runtime.enter();
    tokio::spawn(axum::serve(tokio::net::TcpListener::from_std(listener)?, routes).into_future());
    Ok(())
}
