//! Each drainer against each kind of Deployment, each way in which a move can end, and the mending of a spread.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use harness::{
    kubewarden::{self, Kubewarden},
    nodes::{App, Cluster, Guard, Install, Installation, Namespace, Node, Program},
    objects::{autoscaler, merged},
    plane::load,
};
use serde_json::json;

use super::steps::*;
use crate::support::*;

pub fn kubectl_drains_three_nodes_in_turn(cluster: &Cluster, guard: Guard) -> Result<()> {
    drain_in_turn(cluster, guard, &|team, node| kubectl_drain(team, node).and_then(|_| node.uncordon()))
}

pub fn a_stand_in_for_karpenter_drains_three_nodes_in_turn(cluster: &Cluster, guard: Guard) -> Result<()> {
    drain_in_turn(cluster, guard, &|team, node| {
        karpenter_drain(cluster, team, node).and_then(|()| node.set_taint(None))
    })
}

fn drain_in_turn(cluster: &Cluster, guard: Guard, drain: &dyn Fn(&Namespace, &Node) -> Result<()>) -> Result<()> {
    let (pool, team) = (cluster.pool(3)?, cluster.namespace(guard)?);
    let app = labelled(slow_app(cluster, &pool, 12)?);
    let [single, budgeted, three, scaled] =
        ["single", "budgeted", "three", "scaled"].map(|name| app.clone().named(name));
    let three = three.replicas(3);
    add_budget(&team, &budgeted, json!(1))?;
    add_budget(&team, &three, json!("100%"))?;
    let apps = [&single, &budgeted, &three, &scaled];
    release_all(&team, &apps)?;
    autoscale_to_two(cluster, &team, &scaled)?;
    let specs = || {
        apps.map(|app| {
            team.stored(app).ok().map(|stored| (stored["spec"].clone(), stored["metadata"]["generation"].clone()))
        })
    };
    let (before, clients) = (specs(), apps.map(|app| team.traffic(app)));

    for node in &pool.nodes {
        drain(&team, node)?;
        apps.iter().try_for_each(|app| wait_for_own_pods(&team, app))?;
    }
    for (app, traffic) in apps.iter().zip(clients) {
        let traffic = traffic?;
        println!("{}: {}", app.name, traffic.so_far());
        expect_no_failed_request(traffic).with_context(|| format!("{}: {:#?}", app.name, team.events(app)))?;
    }
    ensure!(specs() == before, "a spec has changed");
    Ok(())
}

/// The HPA controller is real. A custom resource stands in for its metrics server.
fn autoscale_to_two(cluster: &Cluster, team: &Namespace, app: &App) -> Result<()> {
    static SERVED: std::sync::Once = std::sync::Once::new();
    SERVED.call_once(|| cluster.plane.serve_load().expect("the metric can be served"));
    cluster.plane.set_load(&team.name, 2)?;
    let spec = json!({"scaleTargetRef": {"name": app.name}, "metrics": [load::metric()]});
    team.create(&merged(autoscaler(1, 3), json!({"spec": spec})))?;
    team.wait_until("the HPA scales up", || Ok(team.stored(app)?["spec"]["replicas"] == 2))?;
    team.wait_for_rollout(app)
}

pub fn a_taint_that_is_taken_back_keeps_the_pod(cluster: &Cluster, guard: Guard) -> Result<()> {
    let scene = MidMove::start(cluster, cluster.namespace(guard)?, |node| node.set_taint(Some(KARPENTER)))?;
    scene.node()?.set_taint(None)?;
    scene.expect_only_the_first_pod()
}

pub fn a_rollout_in_the_middle_leaves_only_new_pods(cluster: &Cluster, guard: Guard) -> Result<()> {
    let scene = MidMove::start(cluster, cluster.namespace(guard)?, Node::cordon)?;
    let (traffic, next) = (scene.team.traffic(&scene.app)?, next_version(cluster, &scene.app)?);
    scene.team.apply(&next)?;
    wait_for_own_pods(&scene.team, &next)?;
    expect_no_failed_request(traffic)
}

pub fn a_scale_in_the_middle_leaves_the_new_count(cluster: &Cluster, guard: Guard) -> Result<()> {
    let scene = MidMove::start(cluster, cluster.namespace(guard)?, Node::cordon)?;
    scene.team.kubectl("scale deployment/app --replicas=0")?;
    wait_for_own_pods(&scene.team, &scene.app)
}

pub fn a_deleted_deployment_takes_its_detached_pod_along(cluster: &Cluster, guard: Guard) -> Result<()> {
    let scene = MidMove::start(cluster, cluster.namespace(guard)?, Node::cordon)?;
    scene.team.kubectl("delete deployment/app")?;
    scene.team.wait_until("no pod is left", || Ok(scene.team.pods(&scene.app)?.is_empty()))
}

fn install(cluster: &Cluster, release: &str, options: &[&str]) -> Result<Installation> {
    let options = &[&["--set=controller.replicas=1"], options].concat();
    cluster.install(release, Install { controller_on: Some(&cluster.shared_pool), options, ..Install::default() })
}

pub fn a_killed_controller_is_followed_by_one_that_ends_the_move(cluster: &Cluster, _: Guard) -> Result<()> {
    let installed = install(cluster, "killed", &[])?;
    let scene = MidMove::start(cluster, cluster.namespace_under("killed")?, Node::cordon)?;
    let (namespace, name) = harness::api::key(&installed.leader()?);
    cluster.plane.api.send(
        "DELETE",
        &format!("/api/v1/namespaces/{namespace}/pods/{name}?gracePeriodSeconds=0"),
        None,
    )?;
    scene.node()?.uncordon()?;
    scene.expect_only_the_first_pod()
}

pub fn restore_hands_the_pod_back_after_an_uninstall(cluster: &Cluster, _: Guard) -> Result<()> {
    let _installed = install(cluster, "gone", &[])?;
    let scene = MidMove::start(cluster, cluster.namespace_under("gone")?, Node::cordon)?;
    scene.wait_for_phase("replaced")?;
    let kubewarden = Kubewarden { plane: &cluster.plane, namespace: kubewarden::NAMESPACE, server: None };
    ensure!(kubewarden.helm(&["uninstall", "gone", "--wait", "--cascade=foreground"])?.status.success(), "helm failed");
    let said = String::from_utf8(scene.team.rollout_guard("restore")?.stdout)?;
    ensure!(said.contains("is back in its ReplicaSet"), "{said}");
    scene.expect_only_the_first_pod()
}

pub fn a_cordon_with_no_drain_ends_with_the_same_pod(cluster: &Cluster, _: Guard) -> Result<()> {
    let _installed = install(cluster, "idle", &["--set=settings.drain.timeoutSeconds=30"])?;
    let scene = MidMove::start(cluster, cluster.namespace_under("idle")?, Node::cordon)?;
    scene.wait_for_phase("unclaimed")?;
    scene.team.wait_for_rollout(&scene.app)?;
    scene.node()?.uncordon()?;
    scene.expect_only_the_first_pod()
}

pub fn a_drain_goes_ahead_with_no_room_no_start_or_no_controller(cluster: &Cluster, _: Guard) -> Result<()> {
    let installed = install(cluster, "brief", &["--set=settings.drain.timeoutSeconds=15"])?;
    let (pool, team) = (cluster.pool(2)?, cluster.namespace_under("brief")?);
    pool.nodes[0].add_gpus(1)?;
    let app = labelled(App::new(&cluster.images, &pool)?);
    let gpu = app.clone().named("gpu").with_gpu();
    let spoilt = cluster.images.build(Program::Web)?;
    let broken = app.clone().named("broken").image(&spoilt);
    pool.nodes[1].cordon()?;
    release_all(&team, &[&gpu, &broken])?;
    pool.nodes[1].uncordon()?;
    // The other node has yet to pull the tag.
    cluster.images.push(&spoilt, Program::Unready)?;
    kubectl_drain(&team, &pool.nodes[0])?;
    wait_for_event(&team, &gpu, "there is no room for a replacement")?;
    wait_for_event(&team, &broken, "its replacement is not available after")?;

    team.release(&app)?;
    pool.nodes[0].uncordon()?;
    cluster.plane.api.patch(&installed.controller_path(), &json!({"spec": {"replicas": 0}}))?;
    team.wait_until("the controller has stopped", || Ok(installed.controller_pods()?.is_empty()))?;
    kubectl_drain(&team, &pool.nodes[1])?;
    wait_for_own_pods(&team, &app)
}

pub fn a_node_that_comes_back_gets_its_pod_back(cluster: &Cluster, _: Guard) -> Result<()> {
    let _installed = install(cluster, "even", &["--set=settings.drain.rebalanceAfterSeconds=10"])?;
    let (pool, team) = (cluster.pool(3)?, cluster.namespace_under("even")?);
    let app = labelled(App::new(&cluster.images, &pool)?.replicas(3));
    add_budget(&team, &app, json!("100%"))?;
    team.release(&app)?;
    let traffic = team.traffic(&app)?;
    let nodes_used = || {
        Ok::<_, anyhow::Error>(
            BTreeSet::from_iter(team.pods(&app)?.iter().map(|pod| pod["spec"]["nodeName"].to_string())).len(),
        )
    };
    kubectl_drain(&team, &pool.nodes[2])?;
    ensure!(nodes_used()? == 2, "the drained node still has a pod");

    pool.nodes[2].uncordon()?;
    wait_for_event(&team, &app, "the spread is broken")?;
    team.wait_until("each node has a pod", || Ok(nodes_used()? == 3))?;
    wait_for_own_pods(&team, &app)?;
    expect_to_keep_serving(&team, &app, &team.serving_pods(&app)?)?;
    ensure!(nodes_used()? == 3, "the spread is broken again");
    expect_no_failed_request(traffic)
}
