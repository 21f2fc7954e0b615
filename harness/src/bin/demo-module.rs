//! The demo with the built module.

use anyhow::Result;
use harness::{
    host::{Fixed, Module, Policy},
    project,
};
use serde_json::json;

fn main() -> Result<()> {
    println!("annotated-policy.wasm in the development host, a stand-in for kwctl.");
    let Policy { module, grants, backend, .. } =
        Policy::new(&Module::load(&project::module()?)?, json!({}), Fixed(demo::nodes()?));
    demo::run(|payload| module.call("validate", payload, Some((grants.clone(), backend.clone())), None))
}
