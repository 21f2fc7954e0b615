//! What is shipped beside the module says what the code does.

mod chart;
mod demo;
#[cfg(target_os = "linux")]
mod image;
mod layers;
mod manifests;
mod manual;
mod metadata;
mod registry;
#[cfg(target_os = "linux")]
mod release;
mod schema;
mod workflows;

use harness::project;
use serde_json::Value;

/// The workspace's version in `Cargo.toml` is the one source.
const VERSION: &str = env!("CARGO_PKG_VERSION");

fn file(name: &str) -> Value {
    project::object(&project::path(name)).unwrap()
}

fn text(name: &str) -> String {
    project::read(&project::path(name)).unwrap()
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
