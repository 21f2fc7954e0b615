//! Counts the requests that fail over many releases on real nodes, and prints a Markdown table.

use std::{
    fmt,
    sync::Mutex,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use clap::Parser;
use harness::nodes::{
    self, App, Applier, Cluster, Connections,
    Guard::{self, NoPolicy, PolicyAlone, PolicyAndController},
    Pool, Program, Requests, Traffic,
};

/// Fails if, under the policy, a request on a new connection does.
#[derive(Parser)]
struct Arguments {
    /// How many releases, or scale-downs, each row has
    #[arg(long, default_value_t = 20)]
    releases: usize,
    /// How many rows run side by side
    #[arg(long, default_value_t = 6)]
    parallel: usize,
    /// Run only the rows whose description holds this
    #[arg(long, default_value = "")]
    only: String,
}

const NODES: usize = 3;

#[derive(Clone, Copy)]
enum Change {
    Release {
        replicas: usize,
    },
    ReleaseBehindProxy {
        replicas: usize,
    },
    /// From 4 replicas to 2. The scale-ups in between are counted too.
    ScaleDown,
}

#[derive(Clone, Copy)]
struct Row {
    change: Change,
    applier: Applier,
    guard: Guard,
}

impl fmt::Display for Row {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.change {
            Change::Release { replicas } => write!(f, "Release of {replicas}"),
            Change::ReleaseBehindProxy { replicas } => write!(f, "Release of {replicas}, with a proxy"),
            Change::ScaleDown => write!(f, "Scale-down from 4 to 2"),
        }?;
        write!(f, " | `{}` | {}", self.applier, self.guard)
    }
}

struct Outcome {
    new_connections: Requests,
    keep_alive: Requests,
}

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    nodes::isolate()?;
    let start = Instant::now();
    let rows = Vec::from_iter(rows().into_iter().filter(|row| row.to_string().contains(&arguments.only)));
    ensure!(!rows.is_empty(), "no row's description holds `{}`", arguments.only);
    let cluster = Cluster::start()?;
    let outcomes = run_all(&cluster, &rows, &arguments)?;

    println!("| Change | Applied by | Under | Failed, new connections | Failed, keep-alive |\n|---|---|---|--:|--:|");
    let cell = |requests: &Requests| format!("{} of {}", requests.failed(), requests.sent);
    for (row, outcome) in rows.iter().zip(&outcomes) {
        println!("| {row} | {} | {} |", cell(&outcome.new_connections), cell(&outcome.keep_alive));
    }
    let (version, elapsed) = (cluster.plane.version()?, Duration::from_secs(start.elapsed().as_secs()));
    println!("\n{} changes a row, on {NODES} nodes of Kubernetes {version}, in {elapsed:?}.", arguments.releases);
    let clients = outcomes.iter().flat_map(|outcome| [&outcome.new_connections, &outcome.keep_alive]);
    let slowest = clients.map(Requests::per_second).fold(f64::INFINITY, f64::min);
    println!("The slowest client sent {slowest:.0} requests a second.");

    let has_lost = |(row, outcome): &(&Row, &Outcome)| row.guard != NoPolicy && outcome.new_connections.failed() > 0;
    let losses = rows.iter().zip(&outcomes).filter(has_lost).count();
    ensure!(losses == 0, "{losses} rows lost requests under the policy");
    Ok(())
}

fn rows() -> Vec<Row> {
    let mut rows = Vec::new();
    let mut add = |change, appliers: &[Applier]| {
        rows.push(Row { change, applier: Applier::ClientSide, guard: NoPolicy });
        for &applier in appliers {
            rows.extend([PolicyAlone, PolicyAndController].map(|guard| Row { change, applier, guard }));
        }
    };
    for replicas in [4, 1] {
        add(Change::Release { replicas }, &[Applier::ClientSide, Applier::ServerSide, Applier::Helm]);
        add(Change::ReleaseBehindProxy { replicas }, &[Applier::ClientSide]);
    }
    add(Change::ScaleDown, &[Applier::ClientSide]);
    rows
}

/// The outcomes are in the order of the rows.
fn run_all(cluster: &Cluster, rows: &[Row], arguments: &Arguments) -> Result<Vec<Outcome>> {
    let pool = cluster.pool(NODES)?;
    let (queue, done) = (Mutex::new(rows.iter().enumerate()), Mutex::new(Vec::new()));
    let next = || queue.lock().unwrap().next();
    let work = || {
        while let Some((index, row)) = next() {
            let outcome = run(cluster, &pool, *row, arguments.releases);
            match &outcome {
                Ok(outcome) => eprintln!("{row}: {}. Keep-alive: {}", outcome.new_connections, outcome.keep_alive),
                Err(cause) => eprintln!("{row}: {cause:#}"),
            }
            done.lock().unwrap().push((index, outcome));
        }
    };
    thread::scope(|workers| {
        for _ in 0..arguments.parallel.max(1) {
            workers.spawn(work);
        }
    });
    let mut done = done.into_inner().unwrap();
    done.sort_by_key(|(index, _)| *index);
    done.into_iter().map(|(_, outcome)| outcome).collect()
}

fn run(cluster: &Cluster, pool: &Pool, row: Row, changes: usize) -> Result<Outcome> {
    let team = cluster.namespace(row.guard)?.applying_with(row.applier);
    let app = App::new(&cluster.images, pool)?;
    let app = match row.change {
        Change::Release { replicas } => app.replicas(replicas),
        Change::ReleaseBehindProxy { replicas } => app.replicas(replicas).behind_proxy(&cluster.images)?,
        Change::ScaleDown => app.replicas(2),
    };
    team.release(&app)?;
    let clients = [team.traffic(&app)?, team.traffic_with(&app, Connections::KeepAlive)?];
    for _ in 0..changes {
        if let Change::ScaleDown = row.change {
            team.release(&app.clone().replicas(4))?;
            team.release(&app)?;
        } else {
            team.release(&app.clone().image(&cluster.images.build(Program::Web)?))?;
        }
    }
    let [new_connections, keep_alive] = Traffic::stop_together(clients);
    Ok(Outcome { new_connections, keep_alive })
}
