//! Many requests at once, while nodes come and go.

use std::{
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use harness::{
    host::patched,
    objects::{HOSTNAME, anti_affinity, create_request, deployment, merged, node, rolling},
    plane::{Plane, PolicyServer, credentials::POLICY_SERVER, policy_entry, process::eventually},
    project,
};
use serde_json::{Map, Value, json};

const REQUESTS: usize = 10_000;
const AT_A_TIME: usize = 16;

pub fn run() -> Result<()> {
    let plane = Plane::start()?;
    plane.install_rbac("deploy/base/rbac.yaml")?;
    let add =
        |name: &str, pool: &str| plane.api.create(&merged(node(name), json!({"metadata": {"labels": {"pool": pool}}})));
    for (name, pool) in [("s0", "steady"), ("s1", "steady"), ("s2", "steady"), ("m0", "moving"), ("m1", "moving")] {
        add(name, pool)?;
    }
    let kubeconfig = plane.credentials.kubeconfig(&plane.url, POLICY_SERVER)?;
    let policy = merged(policy_entry(project::every_deployment()?)?, json!({"timeoutEvalSeconds": 2}));
    let server =
        PolicyServer::start(&plane.credentials, &kubeconfig, Map::from_iter([("policy".into(), policy)]), true)?;

    // The moving pool has two to six nodes at any time, so each of these has one right answer. Null is a rejection.
    let on = |pool: &str, replicas, pod| {
        create_request(&deployment(replicas, merged(pod, json!({"nodeSelector": {"pool": pool}})), json!({})))
    };
    let questions = [
        (on("steady", 3, json!({})), rolling("25%", 0)),
        (on("steady", 4, json!({})), Value::Null),
        (on("steady", 3, anti_affinity(HOSTNAME, false)), rolling(0, 1)),
        (on("moving", 2, json!({})), rolling("25%", 0)),
        (on("moving", 7, json!({})), Value::Null),
    ];
    let is_right = |number: usize| -> Result<bool> {
        let (request, strategy) = &questions[number % questions.len()];
        let response = server.admit("policy", request)?;
        Ok(match strategy {
            Value::Null => response["status"]["message"].as_str().is_some_and(|it| it.contains("[replicas-exceeded]")),
            _ => {
                patched(&request["object"], &response)?["spec"]["strategy"] == *strategy
                    && !response.to_string().contains("unavailable]")
            }
        })
    };
    ensure!(eventually(Duration::from_secs(30), || is_right(1).unwrap_or(false)), "the server never saw the nodes");

    let [sent, errors, wrong] = [0; 3].map(AtomicUsize::new);
    let (start, mut changes) = (Instant::now(), 0);
    thread::scope(|scope| {
        for _ in 0..AT_A_TIME {
            scope.spawn(|| {
                for number in
                    std::iter::repeat_with(|| sent.fetch_add(1, Relaxed)).take_while(|number| *number < REQUESTS)
                {
                    match is_right(number) {
                        Ok(right) => wrong.fetch_add((!right).into(), Relaxed),
                        Err(_) => errors.fetch_add(1, Relaxed),
                    };
                }
            });
        }
        while sent.load(Relaxed) < REQUESTS {
            let name = format!("extra{}", changes % 4);
            if changes % 8 < 4 {
                add(&name, "moving")?
            } else {
                plane.api.send("DELETE", &format!("/api/v1/nodes/{name}"), None)?
            };
            changes += 1;
            thread::sleep(Duration::from_millis(10));
        }
        anyhow::Ok(())
    })?;
    let (errors, wrong, seconds) = (errors.into_inner(), wrong.into_inner(), start.elapsed().as_secs_f64());
    println!(
        "{REQUESTS} requests, {AT_A_TIME} at a time, through {}, while {changes} nodes came or went:",
        server.name
    );
    println!("{errors} errors and {wrong} wrong answers, in {seconds:.0} s.");
    ensure!(errors + wrong == 0, "the load test failed");
    Ok(())
}
