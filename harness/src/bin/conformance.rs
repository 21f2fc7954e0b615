//! Runs the differential test, prints its table, and fails if the policy misses the bar.

use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use harness::{
    conformance::{self, Rig, Suite},
    plane::controller::{self, Controller, WATCHED},
};

/// Random rollouts on a real control plane, with and without the module.
#[derive(Parser)]
struct Arguments {
    /// Run only these seeds, and describe each
    seeds: Vec<u64>,
    /// Which scenarios to generate
    #[arg(long, value_delimiter = ',', default_value = "plain,real,strangers,setbacks")]
    suite: Vec<Suite>,
    /// How many of each suite [default: 560 plain, 350 real, 90 strangers, 200 setbacks]
    #[arg(long)]
    count: Option<u64>,
    /// The first seed
    #[arg(long, default_value_t = 0)]
    from: u64,
    /// How many to run at a time
    #[arg(long, default_value_t = 32)]
    parallel: usize,
    /// Run each rollout with the controller too
    #[arg(long)]
    controller: bool,
}

fn main() -> Result<ExitCode> {
    let Arguments { seeds: chosen, suite: suites, count, from, parallel, controller } = Arguments::parse();
    let (plane, _server) = conformance::stage()?;
    let rig = Rig::install(&plane)?;
    let controller =
        controller.then(|| Controller::start(&plane, WATCHED, &controller::settings(60)?)?.leading()).transpose()?;
    let rig = if controller.is_some() { rig.watched(60) } else { rig };
    let mut passes = true;
    for suite in suites {
        let count = count.unwrap_or(match suite {
            Suite::Plain => 560,
            Suite::Real => 350,
            Suite::Strangers => 90,
            Suite::Setbacks => 200,
        });
        let seeds = if chosen.is_empty() { (from..from + count).collect() } else { chosen.clone() };
        let mut done = 0;
        let report = rig.run(suite, &seeds, parallel, |case| {
            done += 1;
            if case.disagrees() || case.is_late() || !chosen.is_empty() {
                eprint!("{case}");
            }
            if done % 25 == 0 {
                eprintln!("{done} of {} scenarios run", seeds.len());
            }
        })?;
        print!("{report}");
        passes &= report.passes();
    }
    Ok(if passes { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
