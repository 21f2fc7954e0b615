//! `rollout-guard explain node/NAME`.

use std::io::Write;

use anyhow::{Context, Result};
use rollout_guard_core::{Drainer, Fate, Outlook, PodOutlook, Snapshot, counted};
use serde_json::json;

use super::Status;
use crate::{
    arguments::{Explain, PlainFormat},
    source::{cluster, live::Live, policy::Policy},
    terminal::{self, plain},
};

/// The name in `node/worker-1`, `nodes/worker-1` or `no/worker-1`.
pub fn node_name(argument: &str) -> Option<&str> {
    let (kind, name) = argument.split_once('/')?;
    matches!(&*kind.to_lowercase(), "no" | "node" | "nodes").then_some(name)
}

pub fn run(node: &str, arguments: &Explain) -> Result<Status> {
    let live = arguments.cluster.is_empty().then(|| Live::connect(&arguments.kubeconfig.connection())).transpose()?;
    let (store, hidden) = match &live {
        Some(live) => cluster::live(live, cluster::kinds(), None)?,
        None => (cluster::saved(&arguments.cluster, &mut |_, _| {})?, Vec::new()),
    };
    let installed = live.as_ref().filter(|_| arguments.diagnosing.installed);
    let policy = Policy::load(installed, arguments.diagnosing.settings.as_deref())?.0;
    let unseen = Vec::from_iter(hidden.iter().chain(store.hidden()).map(|kind| kind.plural));
    let outlook =
        Outlook::of(node, &policy, &Snapshot::of(&store)).with_context(|| match unseen.contains(&"nodes") {
            true => "you may not list nodes".into(),
            false => format!("there is no Node {node:?}"),
        })?;
    terminal::print(|out| match arguments.diagnosing.format {
        PlainFormat::Text => {
            lines(node, &outlook, &unseen).iter().try_for_each(|line| writeln!(out, "{}", plain(line)))
        }
        PlainFormat::Json => {
            let pod = |pod: &PodOutlook| json!({"namespace": pod.namespace, "name": pod.name, "fate": pod.fate.name(), "reason": pod.words});
            let (pods, is_drained) = (Vec::from_iter(outlook.pods.iter().map(pod)), outlook.drainer.is_some());
            let report = json!({"version": 1, "node": node, "draining": is_drained, "pods": pods, "settings": policy.origin, "unseen": unseen});
            writeln!(out, "{report:#}")
        }
    })?;
    let is_trouble = |pod: &PodOutlook| matches!(pod.fate, Fate::Blocks | Fate::GoesDown);
    Ok(if outlook.pods.iter().any(is_trouble) { Status::Findings } else { Status::Clean })
}

fn lines(node: &str, outlook: &Outlook, unseen: &[&str]) -> Vec<String> {
    let state = outlook.drainer.map_or("not being drained", Drainer::words);
    let mut lines =
        vec![format!("Node {node} is {state}. A drain has {} to evict.", counted(outlook.pods.len(), "pod"))];
    let line = |pod: &PodOutlook| format!("  {:<9}  {}/{}: {}", pod.fate.name(), pod.namespace, pod.name, pod.words);
    lines.extend(outlook.pods.iter().map(line));
    lines
        .extend((!unseen.is_empty()).then(|| format!("This leaves out what you may not list: {}.", unseen.join(", "))));
    lines
}
