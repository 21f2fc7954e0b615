//! The old pod itself holds what the new one needs: a GPU, or a host port.

use anyhow::{Result, ensure};
use harness::nodes::{APP_PORT, App, Cluster, Guard, Install};
use serde_json::json;

use crate::support::*;

pub fn the_only_gpu_is_freed_by_recreate_and_the_downtime_is_announced(cluster: &Cluster, guard: Guard) -> Result<()> {
    let pool = cluster.pool(1)?;
    pool.nodes[0].add_gpus(1)?;
    let team = cluster.namespace(guard)?;
    let app = App::new(&cluster.images, &pool)?.with_gpu();
    team.release(&app)?;

    let warnings = team.release(&next_version(cluster, &app)?)?;
    let strategy = strategy(&team, &app)?;
    ensure!(strategy["type"] == "Recreate", "the strategy is {strategy}");
    // Where the controller is live, either of the two may be the one to stop the pod.
    if !warnings.contains("downtime") {
        expect_to_be_told(&team, &app, guard, &warnings, "downtime")?;
    }
    // This returns only once the new version answers.
    team.traffic(&app).map(drop)
}

pub fn a_denied_pod_lookup_stops_no_pod_while_another_gpu_is_free(cluster: &Cluster, guard: Guard) -> Result<()> {
    let pool = cluster.pool(2)?;
    pool.nodes.iter().try_for_each(|node| node.add_gpus(1))?;
    let (release, controller_on) = match guard {
        Guard::PolicyAndController => ("no-pods-watched", Some(&pool)),
        _ => ("no-pods", None),
    };
    let _installed = cluster.install(release, Install { controller_on, denied_lookup: Some("Pod"), options: &[] })?;
    let team = cluster.namespace_under(release)?;
    let app = App::new(&cluster.images, &pool)?.with_gpu().with_own_pre_stop();
    team.release(&app)?;

    let traffic = team.traffic(&app)?;
    team.release(&next_version(cluster, &app)?)?;
    let strategy = strategy(&team, &app)?;
    ensure!(strategy["type"] == "RollingUpdate", "the strategy is {strategy}");
    expect_no_failed_request(traffic)
}

/// Three replicas need three nodes, so with two the rollout cannot finish whatever stops.
pub fn a_host_port_release_stops_no_pod_while_a_node_is_drained(cluster: &Cluster, guard: Guard) -> Result<()> {
    let pool = cluster.pool(3)?;
    let team = cluster.namespace(guard)?;
    let host_port = json!({"ports": [{"containerPort": APP_PORT, "hostPort": APP_PORT}]});
    let app = App::new(&cluster.images, &pool)?.replicas(3).container(host_port).with_own_pre_stop();
    team.release(&app)?;

    let traffic = team.traffic(&app)?;
    team.kubectl(&format!("drain {}", pool.nodes[0].name))?;
    wait_until_unschedulable(&team, &app)?;
    let survivors = team.serving_pods(&app)?;
    ensure!(survivors.len() == 2, "after the drain, {survivors:?} serve");

    let next = next_version(cluster, &app)?;
    team.apply(&next)?;
    wait_until_unschedulable(&team, &next)?;
    expect_to_keep_serving(&team, &next, &survivors)?;
    expect_no_failed_request(traffic)
}
