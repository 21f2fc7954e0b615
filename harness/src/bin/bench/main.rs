//! The benchmarks. Each prints a table in Markdown.

mod command;
mod fixtures;
mod latency;
mod load;
mod memory;
mod mock;

use std::path::PathBuf;

use anyhow::Result;
use clap::Parser;

#[derive(Parser)]
enum Benchmark {
    /// The module's time and memory, beside the baseline modules in BASELINES
    Module {
        baselines: PathBuf,
        /// Leave out the Pod lookup, which takes minutes
        #[arg(long)]
        no_pods: bool,
    },
    /// 10,000 requests, 16 at a time, while nodes come and go on a real API server
    Load,
    /// The time and memory of `rollout-guard check`, from a release build at PROGRAM
    Command { program: PathBuf },
}

fn main() -> Result<()> {
    match Benchmark::parse() {
        Benchmark::Module { baselines, no_pods } => latency::run(&baselines, !no_pods),
        Benchmark::Load => load::run(),
        Benchmark::Command { program } => command::run(&program),
    }
}
