//! The module's time beside the baselines', interleaved on one server.

use std::{
    fs,
    io::{BufRead, BufReader, Read, Write},
    net::TcpStream,
    path::Path,
    time::Instant,
};

use anyhow::{Context, Result, ensure};
use harness::{
    host::annotate::annotate,
    objects::{create_request, merged},
    plane::{
        PolicyServer,
        credentials::{Credentials, POLICY_SERVER},
        policy_entry,
    },
    project,
};
use serde_json::{Map, Value, json};

use crate::{fixtures, memory::Gauge, mock::Mock};

struct Case {
    name: &'static str,
    policy: &'static str,
    baseline: &'static str,
    pod: Value,
    target: Option<f64>,
}

fn settings(policy: &str) -> Value {
    match policy {
        "no-lookup" | "echo" => json!({"cluster": {"lookups": []}}),
        "pods" | "list-pods" => json!({"cluster": {"lookups": ["Node", "Pod"]}}),
        _ => json!({}),
    }
}

fn cases(nodes: usize, with_pods: bool) -> Vec<Case> {
    let target = |ratio| (nodes == 5000).then_some(ratio);
    let case = |name, pod, target| Case { name, policy: "nodes", baseline: "list", pod, target };
    let mut cases = vec![
        case("enough nodes turn up early", json!({}), target(1.15)),
        case("all read, three match", fixtures::on_rare_nodes(), target(1.5)),
        case("all read, all match", fixtures::across_zones(), target(1.5)),
    ];
    cases.extend(
        (nodes == 5000).then(|| case("tolerations and affinity at their limits", fixtures::at_the_limits(), None)),
    );
    cases.extend(with_pods.then(|| Case {
        policy: "pods",
        baseline: "list-pods",
        ..case("with 30 pods a node", json!({}), None)
    }));
    cases
}

pub fn run(baselines: &Path, with_pods: bool) -> Result<()> {
    let credentials = Credentials::new()?;
    let mut policies = Map::new();
    for id in ["no-lookup", "nodes", "pods"] {
        policies.insert(id.into(), policy_entry(settings(id))?);
    }
    for (id, name) in
        [("accept", "accept.wasm"), ("echo", "echo.wasm"), ("list", "list.wasm"), ("list-pods", "list.wasm")]
    {
        let module =
            fs::read(baselines.join(name)).with_context(|| format!("{name} is not built; run `make bench`"))?;
        fs::write(credentials.file(name), annotate(&module, project::object(&project::path("metadata.yml"))?, None)?)?;
        let module = json!({"module": format!("file://{}", credentials.file(name).display())});
        policies.insert(id.into(), merged(policy_entry(settings(id))?, module));
    }
    let gauge = Gauge::new()?;
    for (nodes, rounds) in [(0, 2000), (100, 200), (1000, 40), (5000, 21)] {
        let pods = if with_pods { nodes * 30 } else { 0 };
        let mock = Mock::start(nodes, pods)?;
        let server = PolicyServer::start(
            &credentials,
            &credentials.kubeconfig(&mock.url, POLICY_SERVER)?,
            policies.clone(),
            false,
        )?;
        let cases = if nodes > 0 {
            cases(nodes, with_pods)
        } else {
            println!("Through {}. Medians of interleaved requests.\n", server.name);
            println!(
                "| Nodes | Case | Baseline, ms | Policy, ms | Ratio | Target | Guest memory, MiB |\n|--:|---|--:|--:|--:|---|--:|"
            );
            let case = |name, policy, target| Case { name, policy, baseline: "accept", pod: json!({}), target };
            vec![
                case("mutated with no lookup", "no-lookup", Some(1.5)),
                case("for comparison, a module that only echoes", "echo", None),
            ]
        };
        for case in cases {
            let request = create_request(&fixtures::deployment(3, case.pod.clone()));
            let [baseline, policy] =
                time(&server, &case, &request, if case.policy == "pods" { rounds / 4 } else { rounds })?;
            let memory =
                gauge.mebibytes(&json!({"request": request, "settings": settings(case.policy)}), nodes, pods)?;
            let ratio = policy / baseline;
            let target = case
                .target
                .map(|most| format!("{most}: {}", if ratio <= most { "met" } else { "MISSED" }))
                .unwrap_or_default();
            let memory = if case.policy == "echo" { String::new() } else { format!("{memory:.1}") };
            println!("| {nodes} | {} | {baseline:.2} | {policy:.2} | {ratio:.2} | {target} | {memory} |", case.name);
        }
    }
    println!("\nThe annotated module is {} KiB.", fs::metadata(project::module()?)?.len().div_ceil(1024));
    Ok(())
}

/// The median milliseconds of the baseline and of the policy.
fn time(server: &PolicyServer, case: &Case, request: &Value, rounds: usize) -> Result<[f64; 2]> {
    // The first requests fill the server's caches, and may take too long. A wrong answer must not be timed.
    let is_right = |id: &str| {
        server.admit(id, request).is_ok_and(|it| it["allowed"] == true && !it.to_string().contains("unavailable"))
    };
    for id in [case.baseline, case.policy] {
        ensure!((0..3).any(|_| is_right(id)), "{id}: {}", server.admit(id, request)?);
    }
    ensure!(server.admit(case.policy, request)?["patch"].is_string(), "{}: the policy made no change", case.name);

    // A bare socket, so that the client adds next to nothing to either side.
    let stream = TcpStream::connect(("127.0.0.1", server.port))?;
    stream.set_nodelay(true)?;
    let mut stream = BufReader::new(stream);
    let body = json!({"request": request}).to_string();
    let head =
        format!("HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: {}", body.len());
    let mut sides =
        [case.baseline, case.policy].map(|id| (format!("POST /validate/{id} {head}\r\n\r\n{body}"), Vec::new()));
    for round in 0..rounds * 2 {
        // In the order ABBA, so that neither always follows the other.
        let (message, times) = &mut sides[round.div_ceil(2) % 2];
        let start = Instant::now();
        let reply = exchange(&mut stream, message)?;
        times.push(start.elapsed().as_secs_f64() * 1000.0);
        ensure!(reply.contains(r#""allowed":true"#), "{reply}");
    }
    Ok(sides.map(|(_, mut times)| {
        times.sort_by(f64::total_cmp);
        times[times.len() / 2]
    }))
}

fn exchange(stream: &mut BufReader<TcpStream>, message: &str) -> Result<String> {
    stream.get_mut().write_all(message.as_bytes())?;
    let headers = stream.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let length = headers.filter_map(|line| line.strip_prefix("content-length: ")?.parse().ok()).last();
    let mut body = vec![0; length.context("the reply has no length")?];
    stream.read_exact(&mut body)?;
    Ok(String::from_utf8(body)?)
}
