//! The controller's own arrival and loss. Each test has a release of the chart to itself.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use harness::{
    nodes::{App, Cluster, Guard, Install, NODE_MILLICORES, PATIENCE, has_condition},
    plane::process::eventually,
};
use k8s_openapi::jiff::Timestamp;

use crate::support::*;

const TAKEOVER: Duration = Duration::from_secs(30);

/// Had the controller seen the GPU's rollout start, it would have stopped that pod.
pub fn a_rollout_that_stalled_before_the_install_is_only_reported(cluster: &Cluster, _: Guard) -> Result<()> {
    let pool = cluster.pool(1)?;
    pool.nodes[0].add_gpus(1)?;
    let team = cluster.namespace_under("late")?;
    let app = App::new(&cluster.images, &pool)?;
    let apps = [
        app.clone().named("gpu").with_gpu(),
        app.clone().named("single").millicores(NODE_MILLICORES / 2),
        app.named("pair").replicas(2).millicores(NODE_MILLICORES / 4),
    ];
    apps.iter().try_for_each(|app| team.apply(app).map(drop))?;
    apps.iter().try_for_each(|app| team.wait_for_rollout(app))?;
    let mut before = Vec::new();
    for app in &apps {
        let next = next_version(cluster, app)?;
        team.apply(&next)?;
        wait_until_unschedulable(&team, &next)?;
        before.push((team.serving_pods(app)?, strategy(&team, app)?, team.traffic(app)?));
    }

    let _installed =
        cluster.install("late", Install { controller_on: Some(&cluster.shared_pool), ..Install::default() })?;
    apps.iter().try_for_each(|app| wait_for_event(&team, app, "RolloutStuck"))?;
    expect_to_keep_serving(&team, &apps[0], &before[0].0)?;
    for (app, (pods, authors_strategy, traffic)) in apps.iter().zip(before) {
        let now = (team.serving_pods(app)?, strategy(&team, app)?);
        ensure!(now == (pods, authors_strategy), "{} was changed: {now:?}", app.name);
        expect_no_failed_request(traffic).context(app.name.clone())?;
    }
    Ok(())
}

pub fn the_other_replica_takes_over_when_the_leaders_node_dies(cluster: &Cluster, _: Guard) -> Result<()> {
    let pool = cluster.pool(2)?;
    let installed = cluster.install("mortal", Install { controller_on: Some(&pool), ..Install::default() })?;
    let ready =
        || installed.controller_pods().unwrap_or_default().into_iter().filter(|pod| has_condition(pod, "Ready"));
    ensure!(eventually(PATIENCE, || ready().count() == 2), "the chart does not run two controllers");
    let first_node = pool.node_of(&installed.leader()?)?;
    let other = ready().find(|pod| pod["spec"]["nodeName"] != first_node.name).context("both are on one node")?;

    first_node.kill();
    let killed = Timestamp::now();
    let leads = || installed.leader().is_ok_and(|leader| leader["metadata"]["uid"] == other["metadata"]["uid"]);
    ensure!(eventually(PATIENCE, leads), "the other replica never took over: {}", installed.lease()?);
    let renewed: Timestamp = installed.lease()?["spec"]["renewTime"].as_str().context("no renewal")?.parse()?;
    let gap = renewed.duration_since(killed).unsigned_abs();
    ensure!(gap <= TAKEOVER, "the other replica took over after {gap:?}");
    Ok(())
}
