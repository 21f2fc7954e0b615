//! `rollout-guard explain`.

mod diagnosis;
mod explanation;
mod faults;
mod managers;
mod rollout;
mod room;
mod source;
mod text;
mod ways;

use std::io::Write;

use anyhow::{Result, bail};
use serde_json::Value;

use crate::{
    Status,
    arguments::{Explain, PlainFormat},
    policy::Policy,
    terminal,
};
use explanation::{Report, State};
use source::Source;

pub fn run(arguments: &Explain) -> Result<Status> {
    let name = arguments.name.as_deref().map(deployment_name).transpose()?;
    let source = Source::open(arguments)?;
    let policy = match source.live().filter(|_| arguments.installed) {
        Some(live) => Policy::installed(live)?,
        None => Policy::from_file(arguments.settings.as_deref())?,
    };
    let is_left_out = |deployment: &Value| name.is_none() && rollout::is_finished(deployment);
    let (finished, wanted): (Vec<_>, Vec<_>) = source.deployments(name)?.into_iter().partition(is_left_out);
    // All of them before the nodes and other pods, so that each can be seen to have stood still while those were read.
    let rollouts = wanted.into_iter().map(|it| source.rollout(it)).collect::<Result<Vec<_>>>()?;
    let explain = |rollout| diagnosis::explain(rollout, &source, &policy, &arguments.connection);
    let mut deployments = rollouts.iter().map(explain).collect::<Result<Vec<_>>>()?;
    deployments.sort_by_key(|it| it.state != State::Stuck);
    let is_stuck = deployments.iter().any(|it| it.state == State::Stuck);
    let finished = name.is_none().then_some(finished.len());
    let report = Report { version: 1, deployments, finished, settings: policy.origin, unseen: source.unseen() };
    terminal::print(|out| match arguments.format {
        PlainFormat::Text => text::write(&report, out),
        PlainFormat::Json => writeln!(out, "{}", serde_json::to_string_pretty(&report)?),
    })?;
    Ok(if is_stuck { Status::Findings } else { Status::Clean })
}

/// The name in `web`, `deploy/web` or `deployment.apps/web`.
fn deployment_name(argument: &str) -> Result<&str> {
    let (kind, name) = argument.split_once('/').unwrap_or(("deploy", argument));
    if !matches!(kind.to_lowercase().trim_end_matches(".apps"), "deploy" | "deployment" | "deployments") {
        bail!("{argument:?} names no Deployment; write NAME or deploy/NAME, and give the namespace with -n");
    }
    if !crate::object::is_name(name) {
        bail!("{name:?} cannot be the name of a Deployment");
    }
    Ok(name)
}
