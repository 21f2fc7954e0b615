//! The differential test of `rollout-guard explain`: gets rollouts stuck on a real control plane, and pastes what it
//! prints. It prints a table, and fails if the command misses the bar.

mod report;
mod scenario;
mod stage;
mod trial;

use std::{process::ExitCode, time::Duration};

use anyhow::Result;
use clap::Parser;

use report::Report;
use stage::Stage;
use trial::Conditions;

/// Stuck rollouts on a real control plane, freed by the commands that `explain` prints.
#[derive(Parser)]
struct Arguments {
    /// Run only these seeds, and describe each
    seeds: Vec<u64>,
    /// How many scenarios to generate
    #[arg(long, default_value_t = 240)]
    count: u64,
    /// The first seed
    #[arg(long, default_value_t = 0)]
    from: u64,
    /// How many to run at a time
    #[arg(long, default_value_t = 24)]
    parallel: usize,
    /// Leave each rollout stuck for this many seconds, rather than hastening its ReplicaSet's back-off
    #[arg(long)]
    age: Option<u64>,
}

fn main() -> Result<ExitCode> {
    let Arguments { seeds: chosen, count, from, parallel, age } = Arguments::parse();
    let seeds = if chosen.is_empty() { (from..from + count).collect() } else { chosen.clone() };
    let stage = Stage::start()?;
    println!("Kubernetes {}, with {}.", stage.plane.version()?, stage.server.name);
    let conditions = Conditions { parallel, age: age.map(Duration::from_secs), limit: Duration::from_secs(60) };
    let trials = trial::run_all(&stage, &seeds, conditions, |done, trial| {
        if trial.miss.is_some() || !chosen.is_empty() {
            eprintln!("{trial}");
        }
        let took = trial.took.map(|it| format!(", finished in {it:.0?}")).unwrap_or_default();
        eprintln!("{done} of {}: seed {}, {:?}{took}", seeds.len(), trial.seed, trial.kind);
    })?;
    let report = Report(trials);
    print!("{report}");
    let passes = if chosen.is_empty() { report.meets_the_bar() } else { report.misses().is_empty() };
    Ok(if passes { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
