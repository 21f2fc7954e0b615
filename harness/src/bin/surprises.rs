//! Runs the surprises, prints their table, and fails if one fares worse than with no policy.

use std::{
    process::ExitCode,
    sync::mpsc::{self, Receiver, RecvTimeoutError},
    thread,
    time::Duration,
};

use anyhow::Result;
use clap::Parser;
use harness::{
    conformance::{
        self, Rig,
        surprise::{FIRST_SETBACK, Surprise},
    },
    plane::controller::{self, Controller, WATCHED},
};

/// Rollouts that meet what admission cannot foresee, on a real control plane.
#[derive(Parser)]
struct Arguments {
    /// Run only these seeds, and describe each
    seeds: Vec<u64>,
    /// How many to run, besides the setbacks
    #[arg(long, default_value_t = 256)]
    count: u64,
    /// How many to run that have a shortage that passes, or leave for downtime; their seeds begin at 10000
    #[arg(long, default_value_t = 80)]
    setbacks: u64,
    /// How many to run at a time
    #[arg(long, default_value_t = 64)]
    parallel: usize,
    /// Run two controllers, and keep killing one at random
    #[arg(long)]
    chaos: bool,
}

fn main() -> Result<ExitCode> {
    let Arguments { seeds: chosen, count, setbacks, parallel, chaos } = Arguments::parse();
    let (plane, _server) = conformance::stage()?;
    let (rig, settings) = (Rig::install(&plane)?.watched(60), controller::settings(60)?);
    let start = || Controller::start(&plane, WATCHED, &settings);
    let mut controllers = vec![start()?.leading()?];
    let seeds = if chosen.is_empty() {
        (0..count).chain(FIRST_SETBACK..FIRST_SETBACK + setbacks).collect()
    } else {
        chosen.clone()
    };
    let is_of_interest = |surprise: &Surprise| surprise.is_worse() || !chosen.is_empty();
    let describe = |surprise: &Surprise| {
        if is_of_interest(surprise) {
            eprint!("{surprise}");
        }
    };
    let (running, ended) = mpsc::channel();
    let report = thread::scope(|scope| {
        let (controllers, start) = (&mut controllers, &start);
        let killer = chaos.then(|| scope.spawn(move || kill_at_random(controllers, start, &ended)));
        let report = rig.surprise(&seeds, parallel, describe);
        drop(running);
        killer.map(|it| it.join().expect("it does not panic")).transpose()?;
        report
    })?;
    let log: String = controllers.iter().map(Controller::log).collect();
    for [_, watched] in
        report.0.iter().filter(|surprise| is_of_interest(surprise)).flat_map(|surprise| &surprise.rollouts)
    {
        let namespace = format!("{:?}", watched.namespace);
        log.lines().filter(|line| line.contains(&namespace)).for_each(|line| eprintln!("{line}"));
    }
    print!("{report}");
    Ok(if report.0.iter().any(Surprise::is_worse) { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

fn kill_at_random(
    all: &mut Vec<Controller>,
    start: &(dyn Fn() -> Result<Controller> + Sync),
    ended: &Receiver<()>,
) -> Result<()> {
    let (mut rng, mut kills, mut leaders) = (fastrand::Rng::with_seed(1), 0, 0);
    all.push(start()?);
    while ended.recv_timeout(Duration::from_secs(rng.u64(5..40))) == Err(RecvTimeoutError::Timeout) {
        let was_leader = all.swap_remove(rng.usize(..2)).leads();
        (kills, leaders) = (kills + 1, leaders + u32::from(was_leader));
        all.push(start()?);
    }
    println!("Killed {kills} controllers, of which {leaders} led.");
    Ok(())
}
