//! What the controller stopped, it brings back. In most of these tests its leader is killed at random moments.

use std::{
    io::{Read, Write},
    net::TcpListener,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicUsize, Ordering},
    },
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, anyhow, ensure};
use harness::{
    nodes::{App, Cluster, Guard, Install, Installation, Namespace, Program, network::BRIDGE},
    objects::rolling,
    project,
};
use serde_json::{Value, json};

use crate::support::*;

const RELEASE: &str = "recovery";

/// A namespace under the release whose controller gets killed. A new pod has time for three starts within its patience.
fn under_a_mortal_controller(cluster: &Cluster) -> Result<(Namespace<'_>, &'static Installation)> {
    static INSTALLED: OnceLock<Result<Installation>> = OnceLock::new();
    let install = Install {
        controller_on: Some(&cluster.shared_pool),
        options: &["--set=settings.controller.patience=25"],
        ..Install::default()
    };
    let installed = INSTALLED.get_or_init(|| cluster.install(RELEASE, install));
    let installed = installed.as_ref().map_err(|cause| anyhow!("cannot install the chart: {cause:#}"))?;
    Ok((cluster.namespace_under(RELEASE)?, installed))
}

/// Deletes the leader's pod within the next `seconds`, so that its successor remembers nothing.
fn kill_the_leader_within(seconds: u64, cluster: &Cluster, installed: &Installation, seed: u64) {
    thread::sleep(Duration::from_millis(fastrand::Rng::with_seed(seed).u64(..seconds * 1000)));
    if let Ok(leader) = installed.leader() {
        let [namespace, name] = ["namespace", "name"].map(|key| leader["metadata"][key].as_str().unwrap_or_default());
        // Another test may have killed it first.
        let _ = cluster.plane.api.send(
            "DELETE",
            &format!("/api/v1/namespaces/{namespace}/pods/{name}?gracePeriodSeconds=0"),
            None,
        );
    }
}

/// Waits until as many pods serve as the app has replicas, after the controller has said that it brings them back.
fn wait_until_brought_back(team: &Namespace, app: &App) -> Result<Vec<String>> {
    wait_for_event(team, app, "BroughtBack")?;
    let replicas = app.deployment["spec"]["replicas"].as_u64();
    team.wait_until("the old version serves again", || Ok(Some(team.serving_pods(app)?.len() as u64) == replicas))?;
    team.serving_pods(app)
}

pub fn a_mistyped_tag_is_undone_and_the_rollout_goes_on_once_it_is_pushed(
    cluster: &Cluster,
    guard: Guard,
) -> Result<()> {
    let pool = cluster.pool(1)?;
    pool.nodes[0].add_gpus(1)?;
    let team = cluster.namespace(guard)?;
    let app = App::new(&cluster.images, &pool)?.with_gpu();
    team.release(&app)?;

    let (traffic, tag, start) = (team.traffic(&app)?, cluster.images.missing(), Instant::now());
    let broken = app.image(&tag);
    team.apply(&broken)?;
    let serving = wait_until_brought_back(&team, &broken)?;
    project::announce(&format!(
        "A mistyped tag was undone {:.0?} after its deploy: {}.",
        start.elapsed(),
        traffic.stop()
    ));
    ensure!(team.stored(&broken)?["spec"]["template"]["spec"]["containers"][0]["image"] == tag, "the template changed");
    ensure!(!team.rollout_guard("wait app")?.status.success(), "a pipeline would not fail");
    // For some seconds the kernel sends a connection that reuses an unanswered one's port to the pod that has gone, so
    // the next client gets a new address. The manifest that is applied again must not stop the old pod either.
    team.kubectl("delete service app")?;
    team.apply(&broken)?;
    let traffic = team.traffic(&broken)?;
    expect_to_keep_serving(&team, &broken, &serving)?;
    expect_no_failed_request(traffic)?;

    cluster.images.push(&tag, Program::Web)?;
    team.wait_for_rollout(&broken)?;
    wait_for_event(&team, &broken, "RolloutRecovered")?;
    team.wait_until("the probe pod has gone", || Ok(team.list("v1", "Pod")?.len() == 1))
}

pub fn a_missing_secret_gets_all_three_old_pods_back_until_it_exists(cluster: &Cluster, _: Guard) -> Result<()> {
    let pool = cluster.pool(1)?;
    pool.nodes[0].add_gpus(3)?;
    let (team, installed) = under_a_mortal_controller(cluster)?;
    let app = App::new(&cluster.images, &pool)?.replicas(3).with_gpu();
    team.release(&app)?;

    let volume = json!({"volumes": [{"name": "token", "secret": {"secretName": "token"}}]});
    let broken = app.pod(volume).container(json!({"volumeMounts": [{"name": "token", "mountPath": "/token"}]}));
    let traffic = team.traffic(&broken)?;
    team.apply(&broken)?;
    kill_the_leader_within(20, cluster, installed, 1);
    let serving = wait_until_brought_back(&team, &broken)?;
    expect_to_keep_serving(&team, &broken, &serving)?;

    team.kubectl("create secret generic token --from-literal=key=value")?;
    team.wait_for_rollout(&broken)?;
    expect_no_failed_request(traffic)
}

pub fn a_version_that_may_have_written_is_undone_only_on_request(cluster: &Cluster, _: Guard) -> Result<()> {
    let pool = cluster.pool(1)?;
    pool.nodes[0].add_gpus(1)?;
    let (team, installed) = under_a_mortal_controller(cluster)?;
    let volume =
        json!({"volumes": [{"name": "data", "hostPath": {"path": "/var/lib/data", "type": "DirectoryOrCreate"}}]});
    let app = App::new(&cluster.images, &pool)?.with_gpu().pod(volume);
    let app = app.container(json!({"volumeMounts": [{"name": "data", "mountPath": "/data"}]}));
    team.release(&app)?;

    let broken = app.clone().image(&cluster.images.build(Program::Crashing)?);
    team.apply(&broken)?;
    wait_for_event(&team, &broken, "may have migrated its data")?;
    ensure!(team.serving_pods(&broken)?.is_empty(), "the old version runs on what the new one wrote");

    team.kubectl("annotate deployment/app rollout-guard/bring-back-after-writes=true")?;
    kill_the_leader_within(3, cluster, installed, 2);
    wait_until_brought_back(&team, &broken)?;
    team.release(&next_version(cluster, &app)?).map(drop)
}

pub fn a_release_that_is_ready_for_a_moment_and_then_crashes_is_undone(cluster: &Cluster, _: Guard) -> Result<()> {
    let pool = cluster.pool(1)?;
    pool.nodes[0].add_gpus(1)?;
    let (team, _) = under_a_mortal_controller(cluster)?;
    let app = App::new(&cluster.images, &pool)?.with_gpu().container(json!({"readinessProbe": null}));
    team.release(&app)?;

    let broken = app.clone().container(json!({"command": ["busybox", "sh", "-c", "busybox sleep 8; exit 1"]}));
    team.apply(&broken)?;
    wait_for_event(&team, &broken, "the rollout had finished, but")?;
    wait_for_event(&team, &broken, "BroughtBack")?;
    team.wait_until("the old version serves again", || {
        let is_old_and_running = |pod: &Value| {
            pod["spec"]["containers"][0]["command"].is_null() && pod["status"]["containerStatuses"][0]["ready"] == true
        };
        Ok(team.list("v1", "Pod")?.iter().any(is_old_and_running))
    })?;
    expect_to_keep_serving(&team, &broken, &team.serving_pods(&broken)?)
}

pub fn a_broken_fix_for_a_broken_release_brings_back_the_version_that_served(
    cluster: &Cluster,
    _: Guard,
) -> Result<()> {
    let pool = cluster.pool(1)?;
    pool.nodes[0].add_gpus(1)?;
    let (team, installed) = under_a_mortal_controller(cluster)?;
    let app = App::new(&cluster.images, &pool)?.with_gpu();
    team.release(&app)?;

    let image = cluster.images.build(Program::Unready)?;
    team.apply(&app.clone().image(&image))?;
    team.wait_until("the unready version has the GPU", || {
        let pods = team.list("v1", "Pod")?;
        Ok(pods.len() == 1
            && pods[0]["status"]["phase"] == "Running"
            && pods[0]["spec"]["containers"][0]["image"] == image)
    })?;
    kill_the_leader_within(1, cluster, installed, 5);
    let mistyped = app.image(&cluster.images.missing());
    team.apply(&mistyped)?;
    wait_until_brought_back(&team, &mistyped)?;

    team.wait_until("there is a probe pod", || Ok(team.kubectl("get pods -o name")?.contains("-probe")))?;
    team.kubectl(&format!("drain {} --dry-run=client", pool.nodes[0].name)).map(drop)
}

/// Serves `seats` connections at a time, for as long as the tests run, and closes any other at once. Returns its port.
fn licence_server(seats: usize) -> Result<u16> {
    let (listener, taken) = (TcpListener::bind((BRIDGE, 0))?, Arc::new(AtomicUsize::new(0)));
    let port = listener.local_addr()?.port();
    thread::spawn(move || {
        for mut connection in listener.incoming().flatten() {
            if taken.load(Ordering::SeqCst) == seats {
                let _ = connection.write_all(b"full\n");
                continue;
            }
            taken.fetch_add(1, Ordering::SeqCst);
            let taken = Arc::clone(&taken);
            thread::spawn(move || {
                let _ = connection.write_all(b"seat\n").and_then(|()| connection.read(&mut [0]));
                taken.fetch_sub(1, Ordering::SeqCst);
            });
        }
    });
    Ok(port)
}

pub fn four_replicas_that_share_four_seats_finish_by_their_authors_strategy(cluster: &Cluster, _: Guard) -> Result<()> {
    let (team, installed) = under_a_mortal_controller(cluster)?;
    let script = format!(
        "busybox mkfifo /tmp/answer; busybox sleep 9999 | busybox nc {BRIDGE} {} >/tmp/answer & \
         read -r answer </tmp/answer; [ \"$answer\" = seat ] && exec nginx -e stderr -c /etc/web.conf",
        licence_server(4)?
    );
    let app = App::new(&cluster.images, &cluster.shared_pool)?.replicas(4);
    let app = app.container(json!({"command": ["busybox", "sh", "-c", script]}));
    team.release(&app)?;

    let (traffic, next) = (team.traffic(&app)?, next_version(cluster, &app)?);
    team.apply(&next)?;
    let waited = thread::scope(|scope| {
        scope.spawn(|| kill_the_leader_within(40, cluster, installed, 3));
        team.rollout_guard("wait app --timeout=6m")
    })?;
    ensure!(waited.status.success(), "`wait` failed a rollout that the trial finishes: {waited:?}");
    wait_for_event(&team, &next, "a new pod became Ready once an old one had stopped")?;
    team.wait_for_rollout(&next)?;
    ensure!(strategy(&team, &next)? == rolling("25%", "25%"), "the author's strategy is not back");
    expect_no_failed_request(traffic)
}

pub fn a_release_that_only_crashes_gets_its_old_pod_back_after_one_trial(cluster: &Cluster, _: Guard) -> Result<()> {
    let (team, installed) = under_a_mortal_controller(cluster)?;
    let app = App::new(&cluster.images, &cluster.shared_pool)?.replicas(4);
    team.release(&app)?;

    let (traffic, broken) = (team.traffic(&app)?, app.image(&cluster.images.build(Program::Crashing)?));
    team.apply(&broken)?;
    kill_the_leader_within(50, cluster, installed, 4);
    let serving = wait_until_brought_back(&team, &broken)?;
    expect_to_keep_serving(&team, &broken, &serving)?;
    let trials = team.events(&broken)?.into_iter().filter(|event| event.starts_with("Corrected")).count();
    ensure!(trials == 1 && strategy(&team, &broken)? == rolling("25%", 0), "{:#?}", team.events(&broken)?);
    expect_no_failed_request(traffic)
}
