//! Admits the example manifests into the example cluster, and prints what the policy does with each.

use std::{fs, path::Path};

use anyhow::{Context, Result};
use serde_json::{Value, json};

const CLUSTER: &str = "examples/demo/cluster.yaml";
const MANIFESTS: [&str; 4] = ["gpu-service", "web-service", "anti-affinity", "too-many-replicas"];

/// The nodes of the example cluster.
pub fn nodes() -> Result<Vec<Value>> {
    Ok(serde_json::from_value(read(CLUSTER)?.1["items"].take())?)
}

/// `validate` is the policy's operation of that name, with its lookups answered from [`nodes`].
pub fn run(validate: impl Fn(&[u8]) -> Result<Vec<u8>>) -> Result<()> {
    println!("The settings are the defaults. The cluster, from {CLUSTER}:");
    for node in nodes()? {
        let pairs = node["status"]["allocatable"].as_object().into_iter().flatten();
        let resources: Vec<String> = pairs.map(|(name, amount)| format!("{name}={}", text(amount))).collect();
        let taint = node["spec"]["taints"][0]["key"].as_str().map(|key| format!(", tainted {key}")).unwrap_or_default();
        println!("  {:<9} {}{taint}", text(&node["metadata"]["name"]), resources.join(" "));
    }
    for name in MANIFESTS {
        let file = format!("examples/demo/{name}.yaml");
        let (source, manifest) = read(&file)?;
        println!("\n{file}\n{}", source.lines().next().unwrap_or_default());
        let request = create_request(manifest);
        let reply = validate(json!({"request": request, "settings": {}}).to_string().as_bytes())?;
        show(&request["object"], &serde_json::from_slice(&reply)?);
    }
    Ok(())
}

/// One of the project's files, as text and parsed.
fn read(file: &str) -> Result<(String, Value)> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(file);
    let source = fs::read_to_string(path).with_context(|| format!("cannot read {file}"))?;
    let parsed = yaml_serde::from_str(&source).with_context(|| format!("cannot parse {file}"))?;
    Ok((source, parsed))
}

/// With the strategy filled in, as the API server does before admission.
fn create_request(mut object: Value) -> Value {
    let strategy = &mut object["spec"]["strategy"];
    if strategy["type"] != "Recreate" {
        strategy["type"] = "RollingUpdate".into();
        for field in ["maxSurge", "maxUnavailable"] {
            if strategy["rollingUpdate"][field].is_null() {
                strategy["rollingUpdate"][field] = "25%".into();
            }
        }
    }
    json!({
        "uid": "demo",
        "kind": {"group": "apps", "version": "v1", "kind": "Deployment"},
        "resource": {"group": "apps", "version": "v1", "resource": "deployments"},
        "operation": "CREATE",
        "name": object["metadata"]["name"],
        "namespace": "default",
        "userInfo": {"username": "developer"},
        "object": object,
    })
}

fn show(before: &Value, reply: &Value) {
    if reply["accepted"] != true {
        println!("  REJECTED  {}", text(&reply["message"]).replace("; ", "\n            "));
        return;
    }
    let after = Some(&reply["mutated_object"]).filter(|object| !object.is_null()).unwrap_or(before);
    println!("  ADMITTED");
    println!("  strategy  {}  ->  {}", strategy(before), strategy(after));
    for spread in after["spec"]["template"]["spec"]["topologySpreadConstraints"].as_array().into_iter().flatten() {
        println!("  spread    + {} {}", text(&spread["topologyKey"]), text(&spread["whenUnsatisfiable"]));
    }
    for warning in reply["warnings"].as_array().into_iter().flatten() {
        println!("  warning   {}", text(warning).trim_start_matches("rollout-guard "));
    }
}

fn strategy(deployment: &Value) -> String {
    let strategy = &deployment["spec"]["strategy"];
    match strategy.get("rollingUpdate") {
        Some(rolling) => {
            format!("maxSurge {}, maxUnavailable {}", text(&rolling["maxSurge"]), text(&rolling["maxUnavailable"]))
        }
        None => text(&strategy["type"]),
    }
}

fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), String::from)
}
