//! The cluster of `docs/tutorial.md`, and a shell for it.

use std::process;

fn main() -> anyhow::Result<()> {
    process::exit(harness::nodes::playground::run()?)
}
