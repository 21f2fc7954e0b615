//! cluster-autoscaler's node groups, from its status. Nothing but names links a node to its group.

use crate::{
    api::time::seconds,
    predicates::{Id, joint_id},
    workload::PodInfo,
};

/// The default of `--expendable-pods-priority-cutoff`. No node is added for a pod below it.
pub const LEAST_PRIORITY: i32 = -10;
/// A running autoscaler writes its status every 10 s.
const STALE_SECONDS: i64 = 300;

pub struct NodeGroup {
    /// As the scan gives it for the group's nodes.
    pub id: Id,
    /// How many nodes it can add now.
    pub spare: i64,
    /// A node is on its way, which `spare` no longer counts.
    pub is_growing: bool,
}

/// Whether the autoscaler still runs at `now`, as far as that is known, and adds nodes for this pod.
pub fn acts_on(status: &str, pod: &PodInfo, now: Option<i64>) -> bool {
    let stamp =
        status.lines().find_map(|it| it.strip_prefix("time:").or(it.strip_prefix("Cluster-autoscaler status at")));
    let is_stale = stamp.and_then(seconds).zip(now).is_some_and(|(then, now)| now - then > STALE_SECONDS);
    pod.spec.priority >= LEAST_PRIORITY && !is_stale
}

fn id_of(name: &str) -> Id {
    const UUID: usize = "-00000000-0000-0000-0000-000000000000".len();
    let name = name.rsplit('/').next().unwrap_or(name);
    let eks = || name.strip_prefix("eks-").and_then(|rest| rest.get(..rest.len().checked_sub(UUID)?));
    let aks = || name.strip_prefix("aks")?.strip_suffix("-vmss");
    match (eks(), aks(), name.strip_suffix("-grp")) {
        (Some(group), ..) => joint_id(&["eks", group]),
        (_, Some(group), _) => joint_id(&["aks", group]),
        (.., group) => joint_id(&["gke", group.unwrap_or(name)]),
    }
}

/// Reads the YAML of cluster-autoscaler 1.30 and later, or the prose before it. Both are a group's name and a few
/// numbers after fixed words, so one scan reads both, and the module needs no YAML parser.
pub fn parse(status: &str) -> Option<Vec<NodeGroup>> {
    let Some((whole, groups)) = status.split_once("\nnodeGroups:").or_else(|| status.split_once("\nNodeGroups:"))
    else {
        let is_status = status.contains("clusterWide:") || status.contains("Cluster-wide:");
        return (is_status && !status.contains("Initializing")).then(Vec::new);
    };
    let indent = |line: &str| line.len() - line.trim_ascii_start().len();
    let mut lines = groups.lines().skip(1).filter(|line| !line.trim_ascii().is_empty()).peekable();
    let margin = lines.peek().map_or(0, |line| indent(line));
    let mut texts: Vec<Vec<&str>> = Vec::new();
    for line in lines {
        if indent(line) == margin && ["- ", "Name:"].iter().any(|start| line.trim_ascii_start().starts_with(start)) {
            texts.push(Vec::new());
        }
        texts.last_mut()?.extend(line.split([' ', '=', '(', ')', ',', '"', '\'']).filter(|word| !word.is_empty()));
    }
    // It stops all work while too many of the cluster's nodes are unready.
    texts.iter().map(|words| group(words, whole.contains("Unhealthy"))).collect()
}

fn group(words: &[&str], is_stopped: bool) -> Option<NodeGroup> {
    let after = |keys: &[&str]| {
        let is_key = |word: &&&str| keys.contains(&word.trim_end_matches(':'));
        words.iter().skip_while(|word| !is_key(word)).nth(1).copied()
    };
    let number = |key| after(&[key])?.parse::<i32>().ok().map(i64::from);
    let is_halted = is_stopped || words.iter().any(|word| matches!(*word, "Backoff" | "Unhealthy"));
    // A target of 0 is left out by some releases.
    let spare = number("maxSize")? - number("cloudProviderTarget").unwrap_or(0);
    Some(NodeGroup {
        id: id_of(after(&["name", "Name"])?),
        spare: if is_halted { 0 } else { spare.max(0) },
        is_growing: words.contains(&"InProgress"),
    })
}
