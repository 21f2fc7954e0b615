//! The `rollout-guard` command: the policy's own rules, over files or a live cluster.

#![cfg_attr(not(test), deny(clippy::unwrap_used, clippy::expect_used, clippy::panic))]

mod arguments;
mod baseline;
mod check;
mod cluster;
mod companions;
mod edit;
mod fix;
mod gate;
mod input;
mod live;
mod policy;
mod remedy;
mod replay;
mod report;
mod repository;
mod severity;
mod terminal;

use std::{io::Write, process::ExitCode};

use clap::{CommandFactory, Parser};

use arguments::{Arguments, Check, Command, Fix, Replay};

// Planning makes many small allocations for each node, where the system's allocator takes a fifth of the time.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// The exit code. A later one outranks an earlier one.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Status {
    Clean = 0,
    Findings = 1,
    BadInput = 2,
}

fn main() -> ExitCode {
    let mut command = Arguments::parse().command;
    if let Command::Check(Check { sources, .. })
    | Command::Fix(Fix { sources, .. })
    | Command::Replay(Replay { sources, .. }) = &mut command
    {
        cluster::reclaim_paths(sources);
    }
    let status = match command {
        Command::Check(arguments) => check::run(&arguments),
        Command::Fix(arguments) => fix::run(&arguments),
        Command::Replay(arguments) => replay::run(&arguments),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "rollout-guard", &mut script);
            terminal::print(|out| out.write_all(&script)).map(|()| Status::Clean)
        }
    };
    let status = status.unwrap_or_else(|error| {
        terminal::say(&format!("error: {error:#}"));
        Status::BadInput
    });
    ExitCode::from(status as u8)
}
