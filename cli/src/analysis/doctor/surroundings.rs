//! Whether the settings suit the cluster: its autoscaler, and its size.

use anyhow::Result;
use rollout_guard_core::{CONFIG_MAP, NODE, NODE_POOL, POD, Settings, counted};
use serde_json::json;

use super::{Installation, report::Check};
use crate::source::{
    live::{Filter, Live},
    object::items,
};

/// What the first request after a restart takes for each node or pod, in microseconds; see docs/performance.md.
const FIRST_LIST: u64 = 250;
/// Kubewarden counts whole seconds, so a limit can strike this much early.
const TICK: u64 = 1;

pub fn autoscaler(installation: &Installation, settings: &Settings) -> Result<Check> {
    let cluster = &installation.policy.spec.settings["cluster"];
    if cluster["elastic"] == true {
        return Ok(Check::passed("autoscaler", "cluster.elastic says that any node can be added"));
    } else if let pools @ [_, ..] = items(&cluster["autoscaledPools"]) {
        return Ok(Check::passed(
            "autoscaler",
            format!("cluster.autoscaledPools names {}", counted(pools.len(), "pool")),
        ));
    }
    let mut seen = Vec::new();
    for (kind, name) in [(NODE_POOL, "Karpenter"), (CONFIG_MAP, "cluster-autoscaler")] {
        let filter = Filter { fields: kind.field_selector, labels: None };
        let found = match installation.live.all(kind.api_version, None, kind.plural, filter) {
            Err(error) if Live::is_not_found(&error) => continue,
            found => found?,
        };
        if !found.is_empty() && !settings.lookups().contains(&kind) {
            let problem = format!("the cluster has {name}, but the policy takes today's nodes to be all there can be");
            return Ok(Check::warned(
                "autoscaler",
                problem,
                format!("add {} to cluster.lookups, and run doctor again", kind.name),
            ));
        }
        seen.extend(found.first().map(|_| name));
    }
    Ok(Check::passed(
        "autoscaler",
        match &seen[..] {
            [] => "it sees none; if another kind adds nodes, set cluster.elastic or cluster.autoscaledPools".into(),
            _ => format!("it sees {}", seen.join(" and ")),
        },
    ))
}

pub fn timeout(installation: &Installation, settings: &Settings) -> Result<Check> {
    let (spec, looks_up) = (&installation.policy.spec, |kind| settings.lookups().contains(&kind));
    let nodes = if looks_up(NODE) { installation.live.count("nodes")? } else { 0 };
    let most = settings.max_nodes_for_pods() as u64;
    let is_too_large = looks_up(POD) && nodes > most;
    let pods = if looks_up(POD) && !is_too_large { installation.live.count("pods")? } else { 0 };
    let millis = (nodes + pods) * FIRST_LIST / 1000;
    let (evaluation, webhook) = (spec.timeout_eval_seconds.unwrap_or(2), spec.timeout_seconds.unwrap_or(10));
    let limit = evaluation.min(webhook);
    let listed = match is_too_large {
        true => format!("{} (pods are not listed past {most})", counted(nodes, "node")),
        false => format!("{} and {}", counted(nodes, "node"), counted(pods, "pod")),
    };
    let found = format!("{limit} s for {listed}, whose first list should take about {:.1} s", millis as f64 / 1000.0);
    // Twice the estimate, as it is from one machine.
    let needed = (2 * millis).div_ceil(1000) + TICK;
    Ok(match needed {
        _ if needed <= limit => Check::passed("timeout", found),
        // The API server allows a webhook 30 s.
        ..30 => Check::failed("timeout", found, "raise the timeouts").by(installation
            .patch(&json!({"spec": {"timeoutEvalSeconds": needed, "timeoutSeconds": webhook.max(needed + 1)}}))),
        _ => Check::failed("timeout", found, "stop listing pods").by(installation
            .patch(&json!({"spec": {"settings": {"cluster": {"maxNodesForPods": nodes.saturating_sub(1)}}}}))),
    })
}
