//! The `drain` rule. `make test` runs the tests of this file, and `make drains` also those of [`matrix`].

pub mod matrix;
mod steps;

use anyhow::{Result, ensure};
use harness::nodes::{App, Cluster, Guard};
use serde_json::json;

use crate::support::*;
use steps::*;

/// The Deployment without the label shows that a drain can lose requests here.
pub fn a_drain_loses_no_request_of_a_labelled_deployment(cluster: &Cluster, guard: Guard) -> Result<()> {
    let (pool, team) = (cluster.pool(2)?, cluster.namespace(guard)?);
    let plain = slow_app(cluster, &pool, 12)?.named("plain");
    let [single, budgeted] = ["single", "budgeted"].map(|name| labelled(plain.clone().named(name)));
    add_budget(&team, &budgeted, json!(1))?;
    pool.nodes[1].cordon()?;
    release_all(&team, &[&plain, &single, &budgeted])?;
    pool.nodes[1].uncordon()?;
    let [of_plain, of_single, of_budgeted] = [&plain, &single, &budgeted].map(|app| team.traffic(app));
    let specs = || [&single, &budgeted].map(|app| team.stored(app).ok().map(|stored| stored["spec"].clone()));
    let before = specs();

    let said = kubectl_drain(&team, &pool.nodes[0])?;
    let was_held = |app: &App| {
        said.contains(&format!("[eviction-held] pod {}-", app.name)) || said.contains(&format!("for pod {}-", app.name))
    };
    ensure!(was_held(&single) && !was_held(&plain), "{said}");
    for app in [&plain, &single, &budgeted] {
        wait_for_own_pods(&team, app)?;
    }
    expect_no_failed_request(of_single?)?;
    expect_no_failed_request(of_budgeted?)?;
    ensure!(specs() == before, "a spec has changed");
    let (requests, events) = (of_plain?.stop(), team.events(&plain)?);
    ensure!(requests.failed() > 0 && events.iter().all(|event| !event.contains("Mov")), "{requests} {events:?}");
    Ok(())
}

pub fn an_uncordon_keeps_the_pod_that_served(cluster: &Cluster, guard: Guard) -> Result<()> {
    let scene = MidMove::start(cluster, cluster.namespace(guard)?, |node| node.cordon())?;
    let traffic = scene.team.traffic(&scene.app)?;
    scene.wait_for_phase("replaced")?;
    scene.node()?.uncordon()?;
    scene.expect_only_the_first_pod()?;
    wait_for_event(&scene.team, &scene.app, "MoveUndone")?;
    expect_no_failed_request(traffic)
}
