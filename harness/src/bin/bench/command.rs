//! `rollout-guard check` and `fix` over many Deployments, nodes and pods.

use std::{
    fs::{self, File},
    path::Path,
    process::Command,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use harness::objects::{GPU, HOSTNAME, ZONE, anti_affinity, merged};
use serde_json::{Value, json};

use crate::fixtures;

const NODES: usize = 5000;
const PODS: usize = 150_000;
/// With these settings `fix` reads all its input, and judges nothing.
const NO_RULES: &str = "{gpu: {mode: 'off'}, surge: {mode: 'off'}, spread: {mode: 'off'}, replicas: {mode: 'off'}}";
/// The workloads repeat after so many.
const KINDS: usize = 1200;

fn replicas(index: usize) -> usize {
    1 + index / 20 % 12
}

/// One of twenty kinds of workload. The last four make the planner look at every node.
fn workload(index: usize) -> Value {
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
    let metadata = json!({"metadata": {"name": "app-@NAME@", "namespace": "team-@TEAM@"}});
    let text = merged(fixtures::deployment(replicas(index) as i64, pod), metadata).to_string();
    serde_json::from_str(&text.replace(r#""app":"app""#, r#""app":"app-@NAME@""#)).expect("it is still JSON")
}

/// No number of nodes with room settles its rollout, so the planner weighs every node with its pods.
fn one_in_each_zone() -> Value {
    let metadata = json!({"metadata": {"name": "zonal-@NAME@", "namespace": "team-@TEAM@"}});
    merged(fixtures::deployment(3, anti_affinity(ZONE, false)), metadata)
}

fn named(text: &str, index: usize, namespaces: usize) -> String {
    text.replace("@NAME@", &format!("{index:06}")).replace("@TEAM@", &(index % namespaces).to_string())
}

/// Each workload that may run on any node has its own pods. The rest are other workloads' in the same namespaces.
fn pods(deployments: usize, namespaces: usize) -> Result<String> {
    let template = merged(fixtures::pod(), json!({"metadata": {"namespace": "team-@TEAM@"}}));
    let template = yaml_serde::to_string(&[template])?;
    let apart = format!("  spec:\n    affinity: {}\n", anti_affinity(HOSTNAME, false)["affinity"]);
    let apart = apart.replace(r#""app":"app""#, r#""app":"app-@NAME@""#);
    let pod = |(index, text): (usize, String)| {
        let (owner, ordinal) = (index % deployments, index / deployments);
        let is_own = matches!(owner % 20, 0..8 | 12..14 | 18..) && ordinal < replicas(owner);
        let text = match is_own {
            true => text.replace("app.kubernetes.io/name:", "app:").replace("service", "app-@NAME@"),
            false => text,
        };
        let text = if is_own && matches!(owner % 20, 12..14) { text.replace("  spec:\n", &apart) } else { text };
        named(&text, owner, namespaces)
    };
    Ok(fixtures::pods(&template, PODS).enumerate().map(pod).collect())
}

pub struct Measured {
    pub seconds: f64,
    /// User and system time, of all threads.
    cpu_seconds: f64,
    peak_mebibytes: u64,
    pub output: String,
}

pub fn run(program: &Path) -> Result<()> {
    let (program, folder) = (program.canonicalize()?, tempfile::tempdir()?);
    crate::explain::run(&program, folder.path())?;
    check(&program, folder.path())?;
    fix(&program, folder.path())
}

fn check(program: &Path, folder: &Path) -> Result<()> {
    let node = yaml_serde::to_string(&[fixtures::node()])?.replace("'@GPUS@'", "\"@GPUS@\"");
    let nodes: String = fixtures::nodes(&node, NODES).collect();
    let mixed = (0..KINDS).map(|index| yaml_serde::to_string(&workload(index))).collect::<Result<Vec<_>, _>>()?;
    let zonal = [yaml_serde::to_string(&one_in_each_zone())?];
    fs::write(folder.join("no-rules.yaml"), NO_RULES)?;
    println!("`rollout-guard check` against {NODES} nodes and {PODS} pods, all in YAML, beside only reading them:\n");
    println!("| Deployments | Namespaces | Seconds | To read | Ratio | CPU seconds | To read | Ratio | Peak MiB |");
    println!("|--:|--:|--:|--:|--:|--:|--:|--:|--:|");
    for (count, what, kinds, namespaces) in [
        (1000, "mixed", &mixed[..], 100),
        (10_000, "mixed", &mixed, 100),
        (10_000, "mixed", &mixed, 1),
        (1000, "zonal", &zonal, 100),
    ] {
        let pods = pods(count, namespaces)?;
        fs::write(folder.join("cluster.yaml"), format!("apiVersion: v1\nitems:\n{nodes}{pods}kind: List\n"))?;
        let manifests = format!("{what}-{count}-{namespaces}");
        fs::create_dir(folder.join(&manifests))?;
        for first in (0..count).step_by(1000) {
            let documents =
                (first..first + 1000).map(|at| format!("---\n{}", named(&kinds[at % kinds.len()], at, namespaces)));
            fs::write(folder.join(&manifests).join(format!("{first}.yaml")), documents.collect::<String>())?;
        }
        let input = format!("{manifests} --cluster cluster.yaml");
        let read = measure(program, folder, &format!("fix {input} --diff --settings no-rules.yaml"))?;
        let check = measure(program, folder, &format!("check {input}"))?;
        ensure!(read.output.is_empty(), "a rule ran while only reading");
        ensure!(check.output.contains(&format!("{count} Deployments.")), "not all were checked");
        let beside = |check: f64, read: f64| format!("{check:.1} | {read:.1} | {:.2}", check / read);
        let (wall, cpu) = (beside(check.seconds, read.seconds), beside(check.cpu_seconds, read.cpu_seconds));
        println!("| {count} {what} | {namespaces} | {wall} | {cpu} | {} |", check.peak_mebibytes);
    }
    Ok(())
}

fn fix(program: &Path, folder: &Path) -> Result<()> {
    let objects: Vec<_> = (0..KINDS).map(workload).collect();
    let documents = objects.iter().map(yaml_serde::to_string).collect::<Result<Vec<_>, _>>()?;
    let items = objects.iter().map(|it| yaml_serde::to_string(&[it])).collect::<Result<Vec<_>, _>>()?;
    let json: Vec<_> = objects.iter().map(Value::to_string).collect();
    println!("\nCPU seconds for `fix` and for `fix --diff`, with all Deployments in one file:\n");
    println!("| Deployments | YAML documents | A YAML `List` | A JSON `List` on one line |\n|--:|--:|--:|--:|");
    for count in [100, 1000, 2000, 10_000] {
        let joined = |kinds: &[String], by: &str| {
            (0..count).map(|it| named(&kinds[it % KINDS], it, 100)).collect::<Vec<_>>().join(by)
        };
        let mut cells = Vec::new();
        for text in [
            joined(&documents, "---\n"),
            format!("kind: List\nitems:\n{}", joined(&items, "")),
            format!(r#"{{"kind":"List","items":[{}]}}"#, joined(&json, ",")),
        ] {
            fs::write(folder.join("all"), &text)?;
            let (fixed, diff) = (measure(program, folder, "fix all")?, measure(program, folder, "fix all --diff")?);
            ensure!(fixed.output.len() > text.len() && diff.output.starts_with("--- all"), "nothing was fixed");
            cells.push(format!("{:.2}, {:.2}", fixed.cpu_seconds, diff.cpu_seconds));
        }
        println!("| {count} | {} |", cells.join(" | "));
    }
    Ok(())
}

pub fn measure(program: &Path, folder: &Path, words: &str) -> Result<Measured> {
    let (output, errors) = (folder.join("output"), folder.join("errors"));
    let mut command = Command::new(program);
    command.args(words.split(' ')).current_dir(folder).stdout(File::create(&output)?).stderr(File::create(&errors)?);
    let cpu_before = children_cpu_seconds()?;
    let (start, mut child, mut peak) = (Instant::now(), command.spawn()?, 0);
    while child.try_wait()?.is_none() {
        peak = peak.max(peak_kibibytes(child.id()).unwrap_or(0));
        thread::sleep(Duration::from_millis(5));
    }
    let seconds = start.elapsed().as_secs_f64();
    ensure!(matches!(child.wait()?.code(), Some(0 | 1)), "`{words}` failed: {:.500}", fs::read_to_string(errors)?);
    let cpu_seconds = children_cpu_seconds()? - cpu_before;
    Ok(Measured { seconds, cpu_seconds, peak_mebibytes: peak / 1024, output: fs::read_to_string(output)? })
}

/// Of the children that have ended. Linux only, which counts in hundredths.
fn children_cpu_seconds() -> Result<f64> {
    let stat = fs::read_to_string("/proc/self/stat")?;
    let after_name = stat.rsplit(')').next().unwrap_or_default();
    Ok(after_name.split_whitespace().skip(13).take(2).map(str::parse::<f64>).sum::<Result<f64, _>>()? / 100.0)
}

/// Linux only.
fn peak_kibibytes(process: u32) -> Option<u64> {
    let status = fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next()?.parse().ok())
}
