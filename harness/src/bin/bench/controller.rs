//! The policy and its controller on a real control plane of 250 nodes, and then of 5,000.

use std::{
    fs,
    path::Path,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use harness::{
    api::{self, Api},
    host::patched,
    objects::{GPU, create_request, merged},
    plane::{
        Plane, PolicyServer, Sandbox,
        controller::{self, Controller, WATCHED},
        credentials::POLICY_SERVER,
        policy_entry,
    },
};
use rollout_guard_core::{DEPLOYMENT, NODE, POD, REPLICA_SET};
use serde_json::{Map, Value, json};

use crate::{fixtures, latency, population};

const BURST: usize = 100;
const IDLE: Duration = Duration::from_secs(30);

pub fn run(program: &Path, nodes: usize) -> Result<()> {
    let plane = Plane::start()?;
    plane.install_rbac("deploy/base/rbac.yaml")?;
    plane.install_controller()?;
    let (settings, kubeconfig) = (controller::settings(60)?, plane.credentials.kubeconfig(&plane.url, POLICY_SERVER)?);
    let entry = |settings| policy_entry(settings).map(|it| merged(it, json!({"timeoutEvalSeconds": 9})));
    let policies = Map::from_iter([
        ("plain".into(), entry(json!({"cluster": {"lookups": []}}))?),
        (WATCHED.into(), entry(settings.clone())?),
    ]);
    let webhook = PolicyServer::start(&plane.credentials, &kubeconfig, policies.clone(), true)?;
    webhook.register(&plane)?;
    let start = || Controller::start_program(&plane, program, WATCHED, &settings);
    let time_admissions =
        |nodes| admissions(&PolicyServer::start(&plane.credentials, &kubeconfig, policies.clone(), false)?, nodes);
    println!("| Nodes | Measure | Figure | Target |\n|--:|---|--:|--:|");

    population::add(&plane, 0..250)?;
    let first = start()?.leading()?;
    let seconds = burst(&Sandbox::new(&plane, &[WATCHED])?)?;
    println!("| 250 | {BURST} writes at once, all made to surge: the slowest | {seconds:.1} s | No timeout |");
    time_admissions(250)?;
    drop(first);

    population::add(&plane, 250..nodes)?;
    let (list, begun) = (bare_list(&plane.api)?, Instant::now());
    let controller = start()?;
    let sync = begun.elapsed().as_secs_f64();
    println!("| {nodes} | Sync, beside a bare list | {sync:.1} s, {list:.1} s: {:.2}x | 2x |", sync / list);
    let controller = controller.leading()?;
    let process = format!("/proc/{}", controller.process_id()?);
    let before = cpu_seconds(&process)?;
    thread::sleep(IDLE);
    let share = (cpu_seconds(&process)? - before) / IDLE.as_secs_f64() * 100.0;
    println!("| {nodes} | CPU while nothing rolls | {share:.2}% of a core | Idle |");
    println!("| {nodes} | Peak memory, so far | {:.0} MiB | 256 MiB |", peak_mebibytes(&process)?);

    time_admissions(nodes)?;

    let plane = plane.with_controllers_and("")?;
    let seconds = in_a_full_pool(&Sandbox::new(&plane, &[WATCHED])?, nodes)?;
    println!(
        "| {nodes} | 3 pods that fit only in place of the old, from the write to the end | {seconds:.1} s | Finishes |"
    );
    println!("| {nodes} | Peak memory, after that | {:.0} MiB | 256 MiB |", peak_mebibytes(&process)?);
    println!("\nKubernetes {}, with {}.", plane.version()?, webhook.name);
    Ok(())
}

/// Times the admission of three kinds of rollout, each beside the same request to a policy that makes no lookup.
fn admissions(server: &PolicyServer, nodes: usize) -> Result<()> {
    let with_container = |replicas, pointer: &str, value: Value| {
        let mut deployment = fixtures::deployment(replicas, json!({}));
        let container = &mut deployment["spec"]["template"]["spec"]["containers"][0];
        *container.pointer_mut(pointer).expect("the fixture has that field") = value;
        deployment
    };
    for (name, deployment) in [
        ("A rollout's", fixtures::deployment(4, json!({}))),
        ("A GPU rollout's", with_container(1, "/resources", json!({"limits": {GPU: 1}}))),
        ("A host-port rollout's", with_container(4, "/ports", json!([{"containerPort": 80, "hostPort": 80}]))),
    ] {
        let old = create_request(&deployment);
        let new: Value = old.to_string().replace("app:1", "app:2").parse()?;
        let request = merged(new, json!({"operation": "UPDATE", "oldObject": old["object"]}));
        let strategy = patched(&request["object"], &server.admit(WATCHED, &request)?)?["spec"]["strategy"].take();
        ensure!(strategy["rollingUpdate"]["maxUnavailable"] == 0, "{name}: {strategy}");
        let [plain, watched] = latency::time(server, &["plain".into(), WATCHED.into()], &request, 1000)?;
        let figure = format!("{watched:.2} ms, {plain:.2} ms: {:.2}x", watched / plain);
        println!("| {nodes} | {name} admission, beside one with no lookup | {figure} | 2x |");
    }
    Ok(())
}

/// The seconds of the slowest write.
fn burst(sandbox: &Sandbox) -> Result<f64> {
    sandbox.install(WATCHED)?;
    let write = |number: usize| {
        let (start, name) = (Instant::now(), json!({"metadata": {"name": format!("app-{number}")}}));
        let stored = sandbox.create(&merged(fixtures::deployment(4, json!({})), name))?;
        ensure!(stored["spec"]["strategy"]["rollingUpdate"]["maxUnavailable"] == 0, "{stored}");
        Ok(start.elapsed().as_secs_f64())
    };
    Ok(at_once(BURST, write)?.into_iter().fold(0.0, f64::max))
}

fn at_once<T: Send>(count: usize, work: impl Fn(usize) -> Result<T> + Copy + Send) -> Result<Vec<T>> {
    thread::scope(|scope| {
        let threads = Vec::from_iter((0..count).map(|it| scope.spawn(move || work(it))));
        threads.into_iter().map(|it| it.join().unwrap()).collect()
    })
}

/// The seconds to read what the controller watches, in pages of the same size, with no object parsed.
fn bare_list(api: &Api) -> Result<f64> {
    let start = Instant::now();
    for kind in [NODE, POD, REPLICA_SET, DEPLOYMENT] {
        let mut token = String::new();
        loop {
            let page = api
                .text(&format!("{}?limit=500&continue={token}", api::collection(kind.api_version, kind.name, None)))?;
            let head = page.split_once(r#""items":"#).map_or(&*page, |it| it.0);
            let Some((_, rest)) = head.split_once(r#""continue":""#) else { break };
            token = rest.split('"').next().unwrap_or_default().into();
        }
    }
    Ok(start.elapsed().as_secs_f64())
}

fn peak_mebibytes(process: &str) -> Result<f64> {
    let status = fs::read_to_string(format!("{process}/status"))?;
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next());
    Ok(peak.context("the process has no peak")?.parse::<f64>()? / 1024.0)
}

fn cpu_seconds(process: &str) -> Result<f64> {
    let stat = fs::read_to_string(format!("{process}/stat"))?;
    // In hundredths, as a user and in the kernel.
    Ok(stat.split_whitespace().skip(13).take(2).filter_map(|it| it.parse::<f64>().ok()).sum::<f64>() / 100.0)
}

/// Every node is short of room for this pod, but the three that it runs on.
fn in_a_full_pool(sandbox: &Sandbox, nodes: usize) -> Result<f64> {
    let api = &sandbox.plane.api;
    for index in nodes..nodes + 3 {
        api.create(&merged(
            harness::objects::node(&format!("roomy-{index}")),
            json!({"status": {"allocatable": {"cpu": "16"}}}),
        ))?;
    }
    let revision = |image| {
        sandbox.deployment(
            3,
            json!({"nodeSelector": null}),
            json!({"image": image, "resources": {"requests": {"cpu": 12}}}),
        )
    };
    let patience = Duration::from_secs(240);
    ensure!(sandbox.wait(&sandbox.create(&revision("app:1"))?, patience).finished, "the first pods did not start");
    sandbox.start_watching();
    let (start, written) = (Instant::now(), api.send("PUT", &sandbox.path(), Some(&revision("app:2")))?);
    ensure!(written["spec"]["strategy"]["rollingUpdate"]["maxUnavailable"] == 0, "{written}");
    let rollout = sandbox.wait(&written, patience);
    ensure!(rollout.finished && rollout.fewest_ready == 2, "{rollout:?}");
    Ok(start.elapsed().as_secs_f64())
}
