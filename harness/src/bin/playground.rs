//! The cluster of `docs/tutorial.md`, and a shell for it.

fn main() -> anyhow::Result<()> {
    harness::nodes::playground::run()
}
