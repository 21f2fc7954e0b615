//! The controller on a real control plane where 1,000 rollouts are broken, and on one where 1,000 are stuck.

use std::{
    path::Path,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use harness::{
    objects::{self, HOSTNAME, merged},
    plane::{
        Plane, Relay, Sandbox,
        controller::{self, Controller, WATCHED},
        kubelets::ABSENT_IMAGE,
        process::eventually,
    },
};
use serde_json::{Value, json};

const DEPLOYMENTS: usize = 1000;
const NODES: usize = 25;
const PATIENCE: Duration = Duration::from_secs(900);
const WINDOW: Duration = Duration::from_secs(60);

pub fn run(program: &Path) -> Result<()> {
    println!("| {DEPLOYMENTS} Deployments | Measure | Figure | Target |\n|---|---|--:|--:|");
    broken(program)?;
    stuck(program)
}

fn broken(program: &Path) -> Result<()> {
    let plane = start_plane()?;
    let sandbox = Sandbox::new(&plane, &[WATCHED])?;
    write_all(&sandbox, ABSENT_IMAGE, "POST")?;
    let pods = || plane.kubelets.with(&sandbox.name, |activity| activity.pods.len());
    ensure!(eventually(PATIENCE, || pods() == DEPLOYMENTS), "only {} pods were made", pods());

    let relay = Relay::start(&plane, &plane.controller_kubeconfig()?)?;
    let _controller = Controller::start_with(&plane, program, &relay.kubeconfig, WATCHED, &controller::settings(60)?)?;
    let mut events = 0;
    let has_reported_all = eventually(PATIENCE, || {
        events +=
            relay.take_requests().iter().filter(|line| line.starts_with("POST") && line.contains("/events")).count();
        events >= DEPLOYMENTS
    });
    ensure!(has_reported_all, "only {events} Events were published");
    thread::sleep(WINDOW);
    let requests = relay.take_requests();
    let lists = requests.iter().filter(|line| line.contains("limit=")).count();
    let rate = requests.len() as f64 / WINDOW.as_secs_f64();
    println!("| Broken | Requests a second, once each is reported | {rate:.2} | Under 1 |");
    println!("| Broken | Lists among those requests | {lists} | 0 |");
    Ok(())
}

fn stuck(program: &Path) -> Result<()> {
    let plane = start_plane()?;
    let sandbox = Sandbox::new(&plane, &[WATCHED])?;
    let has = |pods: usize| {
        let counts = || plane.kubelets.with(&sandbox.name, |activity| (activity.pods.len(), activity.ready()));
        eventually(PATIENCE, || counts() == (pods, DEPLOYMENTS))
    };
    write_all(&sandbox, "app:1", "POST")?;
    ensure!(has(DEPLOYMENTS), "the first pods did not start");
    write_all(&sandbox, "app:2", "PUT")?;
    ensure!(has(DEPLOYMENTS * 2), "the new pods were not made");
    // The scheduler is to have refused them all.
    thread::sleep(Duration::from_secs(20));

    let relay = Relay::start(&plane, &plane.controller_kubeconfig()?)?;
    let start = Instant::now();
    let _controller = Controller::start_with(&plane, program, &relay.kubeconfig, WATCHED, &controller::settings(60)?)?;
    let is_correction = |line: &String| line.starts_with("PATCH") && line.contains("/deployments/");
    ensure!(eventually(PATIENCE, || relay.take_requests().iter().any(is_correction)), "none was corrected");
    let seconds = start.elapsed().as_secs_f64();
    println!("| Stuck | From the controller's start to its first correction | {seconds:.1} s | 5 s |");
    Ok(())
}

fn start_plane() -> Result<Plane> {
    let plane = Plane::start()?.with_controllers_and("")?;
    plane.install_controller()?;
    (0..NODES).try_for_each(|number| plane.api.create(&objects::node(&format!("n{number}"))).map(drop))?;
    Ok(plane)
}

/// Each Deployment has one replica, on a host port of one node. Its author allows the downtime that this takes.
fn write_all(sandbox: &Sandbox, image: &str, method: &str) -> Result<()> {
    let collection = format!("/apis/apps/v1/namespaces/{}/deployments", sandbox.name);
    for number in 0..DEPLOYMENTS {
        let name = format!("app-{number}");
        let pod = json!({"nodeSelector": {HOSTNAME: format!("n{}", number % NODES)}});
        let port = json!({"containerPort": 80, "hostPort": 10_000 + number});
        let container = json!({"image": image, "ports": [port], "resources": null});
        let labels = json!({"app": name});
        let patch: Value = json!({
            "metadata": {"name": name, "namespace": sandbox.name, "annotations": {"rollout-guard/allow-downtime": "true"}},
            "spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}}},
        });
        let path = if method == "POST" { collection.clone() } else { format!("{collection}/{name}") };
        sandbox.plane.api.send(method, &path, Some(&merged(objects::deployment(1, pod, container), patch)))?;
    }
    Ok(())
}
