//! Runs the built module over the example manifests and the example cluster.

use anyhow::Result;
use harness::{
    host::{Fixed, Module, Policy, patched},
    objects::create_request,
    project,
};
use serde_json::{Value, json};

fn main() -> Result<()> {
    let cluster = project::objects(&project::path("examples/demo/cluster.yaml"))?;
    println!("annotated-policy.wasm with default settings, in the development host (a stand-in for kwctl)");
    println!("The cluster, from examples/demo/cluster.yaml:");
    for node in &cluster {
        let pairs = node["status"]["allocatable"].as_object().into_iter().flatten();
        let resources: Vec<String> = pairs.map(|(name, amount)| format!("{name}={}", text(amount))).collect();
        let taint = node["spec"]["taints"][0]["key"].as_str().map(|key| format!(", tainted {key}")).unwrap_or_default();
        println!("  {:<9} {}{taint}", text(&node["metadata"]["name"]), resources.join(" "));
    }
    let policy = Policy::new(&Module::load(&project::module()?)?, json!({}), Fixed(cluster));
    for name in ["gpu-service", "web-service", "anti-affinity", "too-many-replicas"] {
        let file = format!("examples/demo/{name}.yaml");
        let manifest = project::read(&project::path(&file))?;
        println!("\n{file}\n{}", manifest.lines().next().unwrap_or_default());
        let request = create_request(&project::object(&project::path(&file))?);
        show(&request["object"], &policy.admit(&request))?;
    }
    Ok(())
}

fn show(before: &Value, response: &Value) -> Result<()> {
    if response["allowed"] != true {
        println!("  REJECTED  {}", text(&response["status"]["message"]).replace("; ", "\n            "));
        return Ok(());
    }
    let after = patched(before, response)?;
    println!("  ADMITTED");
    println!("  strategy  {}  ->  {}", strategy(before), strategy(&after));
    for spread in after["spec"]["template"]["spec"]["topologySpreadConstraints"].as_array().into_iter().flatten() {
        println!("  spread    + {} {}", text(&spread["topologyKey"]), text(&spread["whenUnsatisfiable"]));
    }
    for warning in response["warnings"].as_array().into_iter().flatten() {
        println!("  warning   {}", text(warning).trim_start_matches("rollout-guard "));
    }
    Ok(())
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
