//! `rollout-guard restore`.

mod deployment;
mod lease;
mod moves;

use std::io::Write;

use anyhow::Result;
use rollout_guard_core::{Removal, counted};

use super::Status;
use crate::{
    arguments::Restore,
    source::{cluster, live::Live, policy::Policy},
    terminal::{self, plain},
};
use deployment::Restorer;

pub fn run(arguments: &Restore) -> Result<Status> {
    let live = Live::connect(&arguments.kubeconfig.connection())?;
    let scope = arguments.namespace.as_deref();
    let removal = Removal { spread: arguments.remove_spread, delay: arguments.remove_delay };
    let mut found = Vec::new();
    live.list(&Live::path("apps/v1", scope, "deployments")?, "deployments", &mut |stored| {
        found.extend(deployment::needs_restoring(&stored, removal).then_some(stored))
    })?;
    scope.map(|name| live.require_namespace(name)).transpose()?;
    let (mut store, hidden) = cluster::live(&live, cluster::room_kinds().filter(|_| !found.is_empty()), scope)?;
    hidden.into_iter().for_each(|kind| store.hide(kind));
    let settings = Policy::load(None, None)?.0.settings;
    let restorer = Restorer { live: &live, store: &store, settings: &settings, removal, dry_run: arguments.dry_run };

    let (mut restored, mut stuck) = (0, 0);
    for stored in &found {
        let report = restorer.restore(stored)?;
        restored += usize::from(report.is_restored);
        stuck += usize::from(report.will_stick);
        print(&report.lines)?;
    }
    print(&moves::undo(&live, scope, arguments.dry_run)?)?;
    // The Leases serve all namespaces.
    if scope.is_none() {
        print(&lease::remove(&live, arguments.dry_run)?)?;
    }
    let done = if arguments.dry_run { "Would restore" } else { "Restored" };
    let all = counted(found.len(), "Deployment");
    print(&[format!("{done} {restored} of {all}. Next rollouts that will stick: {stuck}.")])?;
    Ok(if restored < found.len() { Status::Findings } else { Status::Clean })
}

fn print(lines: &[String]) -> Result<()> {
    terminal::print(|out| lines.iter().try_for_each(|line| writeln!(out, "{}", plain(line))))
}
