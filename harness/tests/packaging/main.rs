//! What is shipped beside the module says what the code does.

mod chart;
mod demo;
mod layers;
mod manifests;
mod manual;
mod metadata;
mod registry;
mod schema;

use harness::project;
use serde_json::Value;

fn file(name: &str) -> Value {
    project::object(&project::path(name)).unwrap()
}

fn text(name: &str) -> String {
    project::read(&project::path(name)).unwrap()
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
