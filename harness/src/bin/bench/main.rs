//! The benchmarks. Each prints a table in Markdown.

mod cases;
mod cluster;
mod command;
mod controller;
mod crowd;
mod explain;
mod fixtures;
mod latency;
mod load;
mod memory;
mod mock;
mod population;

use std::path::PathBuf;

use anyhow::Result;
use clap::Parser;

#[derive(Parser)]
enum Benchmark {
    /// The module's time and memory, beside the baseline modules in BASELINES
    Module {
        baselines: PathBuf,
        /// Only the clusters of this many nodes
        #[arg(long)]
        nodes: Option<usize>,
    },
    /// 10,000 requests, 16 at a time, while nodes come and go on a real API server
    Load,
    /// The time and memory of `rollout-guard check`, from a release build at PROGRAM
    Command { program: PathBuf },
    /// The policy with its controller, from a release build at PROGRAM, on a real control plane. It needs Linux, and 20 GiB
    Controller {
        program: PathBuf,
        #[arg(long, default_value_t = 5000)]
        nodes: usize,
    },
    /// The controller, from a release build at PROGRAM, with 1,000 rollouts that are broken or stuck
    Crowd { program: PathBuf },
}

fn main() -> Result<()> {
    match Benchmark::parse() {
        Benchmark::Module { baselines, nodes } => latency::run(&baselines, nodes),
        Benchmark::Load => load::run(),
        Benchmark::Command { program } => command::run(&program),
        Benchmark::Controller { program, nodes } => controller::run(&program, nodes),
        Benchmark::Crowd { program } => crowd::run(&program),
    }
}
