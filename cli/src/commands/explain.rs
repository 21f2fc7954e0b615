//! `rollout-guard explain`.

use std::io::Write;

use anyhow::{Result, bail};
use k8s_openapi::api::apps::v1::Deployment;
use rollout_guard_diagnosis::objects::DeploymentExt;

use super::{Status, explain_node};
use crate::{
    analysis::explain::{
        Context,
        explanation::{Report, State},
        releases,
    },
    arguments::{Explain, PlainFormat},
    output,
    source::policy::Policy,
    source::{live::Live, object::is_name, rollouts::Source},
    terminal,
};

pub fn run(arguments: &Explain) -> Result<Status> {
    if let Some(node) = arguments.name.as_deref().and_then(explain_node::node_name) {
        return explain_node::run(node, arguments);
    }
    let name = arguments.name.as_deref().map(deployment_name).transpose()?;
    let connection = arguments.kubeconfig.connection();
    let live = arguments.cluster.is_empty().then(|| Live::connect(&connection)).transpose()?;
    let namespace = arguments.namespace.as_deref().or(live.as_ref().map(Live::namespace)).unwrap_or("default");
    let scope = (!arguments.all_namespaces).then(|| namespace.to_owned());
    let source = match live {
        Some(live) => Source::of_live(live, scope),
        None => Source::of_files(&arguments.cluster, scope)?,
    };
    let policy = Policy::load(
        source.live().filter(|_| arguments.diagnosing.installed),
        arguments.diagnosing.settings.as_deref(),
    )?;
    let is_left_out = |deployment: &Deployment| name.is_none() && deployment.is_finished();
    let (finished, wanted): (Vec<_>, Vec<_>) = source.deployments(name)?.into_iter().partition(is_left_out);
    let context = Context { source: &source, policy: &policy, connection: &connection, crashed_pods: &[] };
    let mut deployments = releases::explain_all(&source.rollouts(wanted)?, context)?;
    deployments.sort_by_key(|explanation| explanation.state != State::Stuck);
    let is_stuck = deployments.iter().any(|explanation| explanation.state == State::Stuck);
    let finished = name.is_none().then_some(finished.len());
    let report = Report { version: 1, deployments, finished, settings: policy.0.origin, unseen: source.unseen() };
    terminal::print(|out| match arguments.diagnosing.format {
        PlainFormat::Text => output::explanation::write(&report, out),
        PlainFormat::Json => writeln!(out, "{}", serde_json::to_string_pretty(&report)?),
    })?;
    Ok(if is_stuck { Status::Findings } else { Status::Clean })
}

/// The name in `web`, `deploy/web` or `deployment.apps/web`.
pub fn deployment_name(argument: &str) -> Result<&str> {
    let (kind, name) = argument.split_once('/').unwrap_or(("deploy", argument));
    if !matches!(kind.to_lowercase().trim_end_matches(".apps"), "deploy" | "deployment" | "deployments") {
        bail!("{argument:?} names no Deployment; write NAME or deploy/NAME, and give the namespace with -n");
    }
    if !is_name(name) {
        bail!("{name:?} cannot be the name of a Deployment");
    }
    Ok(name)
}
