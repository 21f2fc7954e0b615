//! `rollout-guard restore`.

use std::io::Write;

use anyhow::{Context, Result, anyhow, ensure};
use rollout_guard_core::{Forecast, Manifest, Snapshot, counted};
use serde_json::Value;

use super::Status;
use crate::{
    arguments::Restore,
    source::{
        cluster,
        live::Live,
        object::{name, namespace},
        policy::Policy,
        write::patch_of,
    },
    terminal::{self, plain},
};

/// The Deployment's own controller writes its status at any time, which makes a write fail.
const TRIES: usize = 10;

pub fn run(arguments: &Restore) -> Result<Status> {
    let (live, scope) = (Live::connect(&arguments.kubeconfig.connection())?, arguments.namespace.as_deref());
    let mut found = Vec::new();
    live.list(&Live::path("apps/v1", scope, "deployments")?, "deployments", &mut |it| {
        found.extend(has_record(&it).then_some(it))
    })?;
    scope.map(|it| live.require_namespace(it)).transpose()?;
    let (mut store, hidden) = cluster::live(&live, cluster::room_kinds().filter(|_| !found.is_empty()), scope)?;
    hidden.into_iter().for_each(|kind| store.hide(kind));
    let (settings, mut stuck, mut failed) = (Policy::load(None, None)?.settings, 0, 0);
    let verb = if arguments.dry_run { "would get" } else { "gets" };
    for deployment in &found {
        let mut lines = vec![format!("{}/{}", namespace(deployment), name(deployment))];
        let json = deployment.to_string();
        let manifest = read(&json)?;
        let mut after = deployment.clone();
        json_patch::merge(&mut after, &patch_of(&manifest.restoration(arguments.remove_spread)));
        let json = after.to_string();
        let after = read(&json)?;
        lines.extend(manifest.changes().iter().map(|it| format!("  rollout-guard {it}")));
        lines.extend(
            (after.strategy() != manifest.strategy()).then(|| format!("  it {verb} {} back", after.strategy())),
        );
        lines.extend(manifest.has_our_spread().then(|| match arguments.remove_spread {
            true => "  removing the spread restarts its pods".into(),
            false => "  the spread stays, as if its author had written it".into(),
        }));
        let forecast = after.forecast(&settings, &Snapshot::of(&store));
        if let Forecast::Stuck(why) = &forecast {
            lines.push(format!("  its next rollout will then stick: {why}"));
            stuck += 1;
        }
        let is_stuck = matches!(forecast, Forecast::Stuck(_));
        let result = match arguments.dry_run {
            true => Ok(()),
            false if is_stuck && arguments.remove_spread && manifest.has_our_spread() => Err(anyhow!(
                "removing the spread would start that rollout; make room first, or leave out --remove-spread"
            )),
            false => restore(&live, deployment, arguments.remove_spread),
        };
        failed += usize::from(result.is_err());
        lines.extend(result.err().map(|cause| format!("  not restored: {cause:#}")));
        terminal::print(|out| lines.iter().try_for_each(|line| writeln!(out, "{}", plain(line))))?;
    }
    let (done, all) =
        (if arguments.dry_run { "Would restore" } else { "Restored" }, counted(found.len(), "Deployment"));
    terminal::print(|out| {
        writeln!(out, "{done} {} of {all}. Next rollouts that will stick: {stuck}.", found.len() - failed)
    })?;
    Ok(if failed > 0 { Status::Findings } else { Status::Clean })
}

fn has_record(deployment: &Value) -> bool {
    deployment["metadata"]["annotations"]["rollout-guard/applied"].is_string()
}

fn read(json: &str) -> Result<Manifest<'_>> {
    Manifest::read(json, "").map_err(|bad| anyhow!("cannot read a Deployment: {bad}"))
}

fn restore(live: &Live, deployment: &Value, removes_spread: bool) -> Result<()> {
    let path = Live::path("apps/v1", Some(namespace(deployment)), "deployments")?;
    let attempt = || {
        let stored = live.get(&path, name(deployment))?.context("it has been deleted")?;
        let edits = read(&stored.to_string())?.restoration(removes_spread);
        let written = if edits.is_empty() { stored } else { live.edit(&stored, &edits)? };
        live.disown(&written).map(|_| written)
    };
    let written =
        (1..TRIES).map(|_| attempt()).find(|it| !it.as_ref().is_err_and(Live::is_conflict)).unwrap_or_else(attempt)?;
    ensure!(!has_record(&written), "the policy put its changes back; uninstall it first");
    Ok(())
}
