//! The differential test of `rollout-guard wait`. It prints a table, and fails if the command gives a wrong verdict.

mod story;
mod trial;

use std::{process::ExitCode, time::Duration};

use anyhow::Result;
use clap::Parser;

use story::PLOTS;
use trial::{Stage, Trial};

/// Rollouts on a real control plane, half of them broken, under `rollout-guard wait` and `kubectl rollout status`.
#[derive(Parser)]
struct Arguments {
    /// Run only these seeds, without kubectl
    seeds: Vec<u64>,
    /// How many rollouts to generate
    #[arg(long, default_value_t = 120)]
    count: u64,
    /// The first seed
    #[arg(long, default_value_t = 0)]
    from: u64,
}

fn main() -> Result<ExitCode> {
    let Arguments { seeds: chosen, count, from } = Arguments::parse();
    let seeds = if chosen.is_empty() { (from..from + count).collect() } else { chosen.clone() };
    let trials = Stage::start()?.run_all(&seeds, Duration::from_secs(2), chosen.is_empty())?;
    trials.iter().for_each(|trial| eprintln!("{trial}"));
    println!("| Rollouts | Count | Wrong | Median seconds | Longest | Median of kubectl |\n|---|--:|--:|--:|--:|--:|");
    let row = |name: &str, is_in: &dyn Fn(&Trial) -> bool| {
        let some = Vec::from_iter(trials.iter().filter(|it| is_in(it)));
        let sorted = |time: fn(&Trial) -> Option<Duration>| {
            let mut all = Vec::from_iter(some.iter().filter_map(|it| Some(time(it)?.as_secs())));
            all.sort_unstable();
            all
        };
        let (ours, theirs) = (sorted(|it| Some(it.took)), sorted(|it| it.kubectl_took));
        let cells = [ours.get(ours.len() / 2), ours.last(), theirs.get(theirs.len() / 2)];
        let (cells, wrong) =
            (cells.map(|it| it.map_or(String::new(), u64::to_string)), some.iter().filter(|it| it.miss.is_some()));
        println!("| {name} | {} | {} | {} |", some.len(), wrong.count(), cells.join(" | "));
    };
    row("That finish", &|it| it.story.cause().is_none());
    row("Broken", &|it| it.story.cause().is_some());
    row("Broken, with the rights of one namespace", &|it| it.story.cause().is_some() && it.story.is_limited);
    for plot in PLOTS.into_iter().skip(1).step_by(2) {
        row(&format!("{plot:?}, with all rights"), &|it| it.story.plot == plot && !it.story.is_limited);
    }
    Ok(if trials.iter().all(|it| it.miss.is_none()) { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
