//! The differential test of `rollout-guard wait`. It prints a table, and fails if the command gives a wrong verdict.

mod real;
mod story;
mod trial;

use std::{process::ExitCode, time::Duration};

use anyhow::Result;
use clap::Parser;
use harness::{
    conformance::Runner,
    nodes::{self, Cluster},
};

use trial::{Stage, Trial};

/// The default of the setting `controller.patience`.
const PATIENCE: u32 = 60;

/// Rollouts that finish and rollouts that are broken, under `rollout-guard wait` and `kubectl rollout status`.
#[derive(Parser)]
struct Arguments {
    /// Run only these seeds; with scripted kubelets, without kubectl
    seeds: Vec<u64>,
    /// Use real kubelets and containers in place of scripted ones (Linux only)
    #[arg(long)]
    real_nodes: bool,
    /// How many rollouts to generate [default: 120, or 52 on real nodes]
    #[arg(long)]
    count: Option<u64>,
    /// The first seed
    #[arg(long, default_value_t = 0)]
    from: u64,
    /// How many releases run side by side on real nodes
    #[arg(long, default_value_t = 6)]
    parallel: usize,
}

/// What the table needs of one rollout.
struct Sample {
    took: Duration,
    kubectl_took: Option<Duration>,
    is_wrong: bool,
}

fn main() -> Result<ExitCode> {
    let Arguments { seeds: chosen, real_nodes, count, from, parallel } = Arguments::parse();
    let count = count.unwrap_or(if real_nodes { 52 } else { 120 });
    let seeds = if chosen.is_empty() { (from..from + count).collect() } else { chosen.clone() };
    let is_right =
        if real_nodes { on_real_nodes(&seeds, parallel)? } else { with_scripted_kubelets(&seeds, chosen.is_empty())? };
    Ok(if is_right { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn with_scripted_kubelets(seeds: &[u64], with_kubectl: bool) -> Result<bool> {
    let trials = Stage::start()?.run_all(seeds, Duration::from_secs(2), with_kubectl)?;
    trials.iter().for_each(|trial| eprintln!("{trial}"));
    let sample =
        |trial: &Trial| Sample { took: trial.took, kubectl_took: trial.kubectl_took, is_wrong: trial.miss.is_some() };
    let row = table(&trials, sample);
    row("That finish", &|trial| trial.story.cause().is_none());
    row("Broken", &|trial| trial.story.cause().is_some());
    row("Broken, with the rights of one namespace", &|trial| trial.story.cause().is_some() && trial.story.is_limited);
    for plot in story::PLOTS.into_iter().skip(1).step_by(2) {
        row(&format!("{plot:?}, with all rights"), &|trial| trial.story.plot == plot && !trial.story.is_limited);
    }
    Ok(trials.iter().all(|trial| trial.miss.is_none()))
}

fn on_real_nodes(seeds: &[u64], parallel: usize) -> Result<bool> {
    use real::{Trial, plot::PLOTS};

    nodes::isolate()?;
    let cluster = Cluster::start()?;
    let run = |seed: u64| real::run(&cluster, PLOTS[seed as usize % PLOTS.len()], PATIENCE);
    let trials = Runner::at_most(parallel).run(seeds, run, |trial| eprintln!("{trial}"))?;
    let sample =
        |trial: &Trial| Sample { took: trial.took, kubectl_took: trial.kubectl_took, is_wrong: trial.miss.is_some() };
    let row = table(&trials, sample);
    row("That finish", &|trial| trial.plot.expected().is_none());
    row("Broken", &|trial| trial.plot.expected().is_some());
    for plot in PLOTS {
        row(&format!("{plot:?}"), &|trial| trial.plot == plot);
    }
    Ok(trials.iter().all(|trial| trial.miss.is_none()))
}

/// Prints the table's header, and gives the function that prints a row for some of the `trials`.
fn table<T>(trials: &[T], sample: fn(&T) -> Sample) -> impl Fn(&str, &dyn Fn(&T) -> bool) {
    println!("| Rollouts | Count | Wrong | Median seconds | Longest | Median of kubectl |\n|---|--:|--:|--:|--:|--:|");
    move |name, is_in| print_row(name, trials.iter().filter(|trial| is_in(trial)).map(sample).collect())
}

fn print_row(name: &str, samples: Vec<Sample>) {
    let sorted = |time: fn(&Sample) -> Option<Duration>| {
        let mut seconds = Vec::from_iter(samples.iter().filter_map(|sample| Some(time(sample)?.as_secs())));
        seconds.sort_unstable();
        seconds
    };
    let (ours, theirs) = (sorted(|sample| Some(sample.took)), sorted(|sample| sample.kubectl_took));
    let cells = [ours.get(ours.len() / 2), ours.last(), theirs.get(theirs.len() / 2)];
    let cells = cells.map(|seconds| seconds.map_or(String::new(), u64::to_string));
    let wrong = samples.iter().filter(|sample| sample.is_wrong).count();
    println!("| {name} | {} | {wrong} | {} |", samples.len(), cells.join(" | "));
}
