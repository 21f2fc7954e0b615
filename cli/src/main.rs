//! The `rollout-guard` command: the policy's own rules, over files or a live cluster.

#![cfg_attr(not(test), deny(clippy::unwrap_used, clippy::expect_used, clippy::panic))]

mod analysis;
mod arguments;
mod commands;
mod edit;
mod output;
mod shell;
mod source;
mod terminal;

use std::{env, io::Write, path::PathBuf, process::ExitCode};

use clap::{CommandFactory, FromArgMatches};
use rollout_guard_core::{ADMISSION_POLICY, KINDS};

use analysis::rbac;
use arguments::{Arguments, Check, Command, Fix, Replay};
use commands::{Status, check, doctor, explain, fix, replay, restore, snapshot, wait};

// Planning makes many small allocations for each node, where the system's allocator takes a fifth of the time.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let mut command = parse().command;
    if let Command::Check(Check { sources, .. })
    | Command::Fix(Fix { sources, .. })
    | Command::Replay(Replay { sources, .. }) = &mut command
    {
        sources.reclaim_paths();
    }
    let status = match command {
        Command::Explain(arguments) => explain::run(&arguments),
        Command::Wait(arguments) => wait::run(&arguments),
        Command::Doctor(arguments) => doctor::run(&arguments),
        Command::Check(arguments) => check::run(&arguments),
        Command::Fix(arguments) => fix::run(&arguments),
        Command::Replay(arguments) => replay::run(&arguments),
        Command::Snapshot(arguments) => snapshot::run(&arguments),
        Command::Controller(arguments) => commands::controller::run(&arguments),
        Command::Restore(arguments) => restore::run(&arguments),
        Command::Grant { user, role } => {
            let objects = rbac::grant(
                &role,
                user.as_deref(),
                &rbac::needed(&[&KINDS[..], &[ADMISSION_POLICY]].concat(), Some(&role)),
            );
            terminal::print(|out| writeln!(out, "{objects:#}")).map(|()| Status::Clean)
        }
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

/// kubectl runs a program named `kubectl-rollout_guard` for `kubectl rollout-guard`.
fn parse() -> Arguments {
    let program = PathBuf::from(env::args_os().next().unwrap_or_default());
    let mut command = Arguments::command();
    if program.file_stem().is_some_and(|name| name == "kubectl-rollout_guard") {
        command = command.bin_name("kubectl rollout-guard");
    }
    Arguments::from_arg_matches(&command.get_matches()).unwrap_or_else(|error| error.exit())
}
