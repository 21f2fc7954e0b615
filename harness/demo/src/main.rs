//! The demo with the policy compiled for this machine, which takes no wasm target and no wasm runtime.

use anyhow::Result;
use rollout_guard::Host;
use serde_json::{Value, json};

/// A stand-in for the policy server, in a cluster that has only these nodes.
struct Nodes(Vec<Value>);

impl Host for Nodes {
    fn call(&self, operation: &str, payload: &[u8]) -> Result<Vec<u8>, String> {
        let request: Value = serde_json::from_slice(payload).map_err(|error| error.to_string())?;
        let reply = match operation {
            "can_i" => json!({"allowed": true}),
            "list_resources_all" if request["kind"] == "Node" => json!({"items": self.0}),
            "list_resources_all" => json!({"items": []}),
            _ => return Err(format!("Cannot find {} named '{}'", request["kind"], request["name"])),
        };
        Ok(reply.to_string().into_bytes())
    }
}

fn main() -> Result<()> {
    println!("The policy's code, compiled for this machine. `make demo-module` runs the same as a wasm module.");
    let host = Nodes(demo::nodes()?);
    demo::run(|payload| Ok(rollout_guard::validate(payload, &host)))
}
