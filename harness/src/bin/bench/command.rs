//! `rollout-guard check` over many Deployments and many nodes.

use std::{
    fs::{self, File},
    path::Path,
    process::Command,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use harness::objects::{GPU, HOSTNAME, anti_affinity, merged};
use serde_json::{Value, json};

use crate::fixtures;

const NODES: usize = 5000;

/// One of twenty kinds of workload. The last four make the planner read every node.
fn workload(index: usize) -> Value {
    let replicas = 1 + (index / 20 % 12) as i64;
    let pool = json!({"nodeSelector": {"pool": format!("pool-{}", index / 20 % 20)}});
    let gpu = json!({"containers": [{"name": "model", "image": "model", "resources": {"limits": {GPU: 1}}}]});
    let pod = match index % 20 {
        0..8 => json!({}),
        8..12 => pool,
        12..14 => anti_affinity(HOSTNAME, false),
        14..16 => gpu,
        16..18 => fixtures::on_rare_nodes(),
        _ => fixtures::across_zones(),
    };
    merged(fixtures::deployment(replicas, pod), json!({"metadata": {"name": "app-@NAME@"}}))
}

pub fn run(program: &Path) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let file = |name: &str| folder.path().join(name);
    let node = yaml_serde::to_string(&[fixtures::node()])?.replace("'@GPUS@'", "\"@GPUS@\"");
    let pod = yaml_serde::to_string(&[fixtures::pod()])?;
    let kinds = (0..400).map(|index| yaml_serde::to_string(&workload(index))).collect::<Result<Vec<_>, _>>()?;
    println!("`rollout-guard check` against {NODES} nodes, all in YAML:\n");
    println!("| Deployments | Pods | Seconds | Peak memory, MiB |\n|--:|--:|--:|--:|");
    for (count, pods) in [(0, 0), (1000, 0), (10_000, 0), (100_000, 0), (1000, 150_000)] {
        let items: String = fixtures::nodes(&node, NODES).chain(fixtures::pods(&pod, pods)).collect();
        fs::write(file("cluster.yaml"), format!("apiVersion: v1\nitems:\n{items}kind: List\n"))?;
        let manifests = file(&format!("manifests-{count}-{pods}"));
        fs::create_dir(&manifests)?;
        for first in (0..count).step_by(1000) {
            let documents = (first..first + 1000)
                .map(|index| format!("---\n{}", kinds[index % kinds.len()].replace("@NAME@", &index.to_string())));
            fs::write(manifests.join(format!("{first}.yaml")), documents.collect::<String>())?;
        }
        let start = Instant::now();
        let mut command = Command::new(program);
        command.arg("check").arg(&manifests).arg("--cluster").arg(file("cluster.yaml"));
        let mut child = command.stdout(File::create(file("report"))?).spawn()?;
        let mut peak = 0;
        while child.try_wait()?.is_none() {
            peak = peak.max(peak_kibibytes(child.id()).unwrap_or(0));
            thread::sleep(Duration::from_millis(5));
        }
        let seconds = start.elapsed().as_secs_f64();
        ensure!(fs::read_to_string(file("report"))?.contains(&format!("{count} Deployments.")), "not all were checked");
        println!("| {count} | {pods} | {seconds:.1} | {} |", peak / 1024);
    }
    Ok(())
}

/// Linux only.
fn peak_kibibytes(process: u32) -> Option<u64> {
    let status = fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next()?.parse().ok())
}
