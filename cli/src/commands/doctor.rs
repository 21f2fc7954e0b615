//! `rollout-guard doctor`.

use std::io::Write;

use anyhow::Result;
use serde_json::json;

use super::Status;
use crate::{
    analysis::doctor,
    arguments::{Doctor, PlainFormat},
    output,
    source::live::Live,
    terminal,
};

pub fn run(arguments: &Doctor) -> Result<Status> {
    let connection = arguments.kubeconfig.connection();
    let live = Live::connect(&connection)?;
    let namespace = arguments.namespace.as_deref().unwrap_or(live.namespace());
    Live::namespace_path(namespace)?;
    live.require_namespace(namespace)?;
    let report = doctor::examine(&live, &connection, arguments.policy.as_deref(), namespace)?;
    terminal::print(|out| match arguments.format {
        PlainFormat::Text => output::checks::write(&report, out),
        PlainFormat::Json => {
            writeln!(out, "{:#}", json!({"version": 1, "healthy": report.is_healthy(), "checks": report.0}))
        }
    })?;
    Ok(if report.is_healthy() { Status::Clean } else { Status::Findings })
}
