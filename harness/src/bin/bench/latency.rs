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
    host::{annotate::annotate, patched},
    objects::merged,
    plane::{
        PolicyServer,
        credentials::{Credentials, POLICY_SERVER},
        policy_entry,
    },
    project,
};
use serde_json::{Map, Value, json};

use crate::{
    cases::{self, Baseline, Case, Round},
    memory::Gauge,
    mock::Mock,
};

const MOST_MEBIBYTES: f64 = 32.0;

pub fn run(baselines: &Path, only: Option<usize>) -> Result<()> {
    let (credentials, gauge) = (Credentials::new()?, Gauge::new()?);
    for name in ["accept.wasm", "echo.wasm", "list.wasm"] {
        let module =
            fs::read(baselines.join(name)).with_context(|| format!("{name} is not built; run `make bench`"))?;
        fs::write(credentials.file(name), annotate(&module, project::object(&project::path("metadata.yml"))?, None)?)?;
    }
    println!("| Nodes | Case | Baseline, ms | Policy, ms | Ratio | Target | Guest memory, MiB |");
    println!("|--:|---|--:|--:|--:|---|--:|");
    let mut server = "no server";
    for round in cases::all()?.iter().filter(|round| only.is_none_or(|nodes| nodes == round.cluster.nodes)) {
        server = play(round, &credentials, &gauge)?;
    }
    let size = fs::metadata(project::module()?)?.len().div_ceil(1024);
    println!("\nMedians of interleaved requests, through {server}. The annotated module is {size} KiB.");
    Ok(())
}

/// Prints a row for each case, and returns the server's name.
fn play(round: &Round, credentials: &Credentials, gauge: &Gauge) -> Result<&'static str> {
    let entry = |module: Option<&str>, settings: &Value| {
        let file = module.map(|name| format!("file://{}", credentials.file(&format!("{name}.wasm")).display()));
        policy_entry(settings.clone()).map(|it| merged(it, file.map_or(json!({}), |file| json!({"module": file}))))
    };
    let (mut policies, mut memory) = (Map::new(), Vec::new());
    for (number, case) in round.cases.iter().enumerate() {
        let mut reading = gauge.read(&json!({"request": case.request, "settings": case.settings}), round.cluster)?;
        let lists_pods = reading.lists.iter().any(|list| list["kind"] == "Pod");
        ensure!(lists_pods == (case.baseline == Baseline::SameLists), "{}: it listed {:?}", case.name, reading.lists);
        reading.lists.retain(|list| lists_pods || list["kind"] == "Node");
        let baseline = if case.baseline == Baseline::Accept { "accept" } else { "list" };
        policies.insert(format!("baseline{number}"), entry(Some(baseline), &json!({"queries": reading.lists}))?);
        policies.insert(format!("policy{number}"), entry(case.module, &case.settings)?);
        memory.push(reading.mebibytes);
    }
    let mock = Mock::start(round.cluster)?;
    let server = PolicyServer::start(credentials, &credentials.kubeconfig(&mock.url, POLICY_SERVER)?, policies, false)?;
    for (number, (case, memory)) in round.cases.iter().zip(memory).enumerate() {
        let ids = ["baseline", "policy"].map(|side| format!("{side}{number}"));
        warm_up(&server, &ids, case)?;
        let [baseline, policy] = time(&server, &ids, &case.request, round.requests)?;
        let (nodes, ratio) = (round.cluster.nodes, policy / baseline);
        let target = case.target.map(|most| format!("{most}: {}", if ratio <= most { "met" } else { "MISSED" }));
        let memory = match case.module {
            None => format!("{memory:.1}{}", if memory > MOST_MEBIBYTES { ": MISSED" } else { "" }),
            Some(_) => String::new(),
        };
        let (name, target) = (case.name, target.unwrap_or_default());
        println!("| {nodes} | {name} | {baseline:.2} | {policy:.2} | {ratio:.2} | {target} | {memory} |");
    }
    Ok(server.name)
}

/// The first requests fill the server's caches, and may take too long.
fn warm_up(server: &PolicyServer, ids: &[String; 2], case: &Case) -> Result<()> {
    let works = |id: &str| {
        let reply = server.admit(id, &case.request);
        reply.is_ok_and(|it| it["allowed"] == true && !it.to_string().contains("lookup-unavailable"))
    };
    for id in ids {
        ensure!((0..3).any(|_| works(id)), "{}, {id}: {}", case.name, server.admit(id, &case.request)?);
    }
    let reply = server.admit(&ids[1], &case.request)?;
    let surges = patched(&case.request["object"], &reply)?["spec"]["strategy"]["rollingUpdate"]["maxUnavailable"] == 0;
    ensure!(surges == case.surges || case.module.is_some(), "{}: {reply}", case.name);
    Ok(())
}

/// The median milliseconds of the baseline and of the policy.
pub fn time(server: &PolicyServer, ids: &[String; 2], request: &Value, rounds: usize) -> Result<[f64; 2]> {
    // A bare socket, so that the client adds next to nothing to either side.
    let stream = TcpStream::connect(("127.0.0.1", server.port))?;
    stream.set_nodelay(true)?;
    let mut stream = BufReader::new(stream);
    let body = json!({"request": request}).to_string();
    let head =
        format!("HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: {}", body.len());
    let mut sides = ids.each_ref().map(|id| (format!("POST /validate/{id} {head}\r\n\r\n{body}"), Vec::new()));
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
