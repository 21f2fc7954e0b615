//! What is timed, beside which baseline, and what it must come to.

use anyhow::Result;
use harness::{
    objects::{create_request, merged},
    project,
};
use rollout_guard_core::Settings;
use serde_json::{Value, json};

use crate::{
    cluster::{Cluster, Room},
    fixtures,
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Baseline {
    /// Accepts without parsing.
    Accept,
    /// Asks for the policy's node list, and ignores the reply.
    NodeList,
    /// The same, for every list that the policy asks for.
    SameLists,
}

pub struct Case {
    pub name: &'static str,
    /// A baseline module to time in place of the policy.
    pub module: Option<&'static str>,
    pub settings: Value,
    pub request: Value,
    pub baseline: Baseline,
    pub target: Option<f64>,
    /// The right answer sets `maxUnavailable: 0`. A wrong one must not be timed.
    pub surges: bool,
}

/// Cases that share a cluster, and how many requests each side of each gets.
pub struct Round {
    pub cluster: Cluster,
    pub requests: usize,
    pub cases: Vec<Case>,
}

pub fn all() -> Result<Vec<Round>> {
    let (shipped, every) = (project::shipped_settings()?, project::every_deployment()?);
    let most = Settings::from_json(&shipped.to_string())?.max_nodes_for_pods();
    let round = |nodes, room, requests, cases| Round { cluster: Cluster { nodes, room }, requests, cases };
    let rollout = |name, baseline, target, surges| Case {
        name,
        module: None,
        settings: shipped.clone(),
        request: update(json!({})),
        baseline,
        target: Some(target),
        surges,
    };
    let mut rounds = vec![
        round(most, Room::Ample, 40, vec![rollout("`deploy`: pods show room", Baseline::SameLists, 1.3, true)]),
        round(most, Room::Full, 40, vec![rollout("`deploy`: pods show none", Baseline::SameLists, 1.3, false)]),
    ];
    for (nodes, requests) in [(1000, 60), (5000, 21)] {
        let full = rollout("`deploy`: a full pool", Baseline::NodeList, 2.0, false);
        let growing = rollout("`deploy`: a pool that can grow", Baseline::NodeList, 2.0, true);
        rounds.push(round(nodes, Room::Full, requests, vec![full]));
        rounds.push(round(nodes, Room::CanGrow, requests, vec![growing]));
    }
    let plain = |name, request, target| Case {
        name,
        module: None,
        settings: every.clone(),
        request,
        baseline: Baseline::NodeList,
        target,
        surges: true,
    };
    let create = |pod| create_request(&fixtures::deployment(3, pod));
    let with_nodes = vec![
        plain("Nodes only: enough nodes turn up early", create(json!({})), Some(1.15)),
        plain("Nodes only: all are read, and three match", create(fixtures::on_rare_nodes()), Some(1.5)),
        plain("Nodes only: all are read, and all match", create(fixtures::across_zones()), Some(1.5)),
        plain("Nodes only: 256 tolerations and affinity terms", update(fixtures::at_the_limits()), None),
        plain("Nodes only: 511 `NotIn` of 39 values each", update(fixtures::one_long_term()), None),
    ];
    let alone = |name, module, target| Case {
        module,
        settings: merged(every.clone(), json!({"cluster": {"lookups": []}})),
        baseline: Baseline::Accept,
        ..plain(name, create(json!({})), target)
    };
    let with_none = vec![alone("No lookup", None, Some(1.5)), alone("A module that only echoes", Some("echo"), None)];
    rounds.extend([round(5000, Room::Ample, 21, with_nodes), round(0, Room::Ample, 2000, with_none)]);
    Ok(rounds)
}

/// A new image for the workload that runs.
fn update(pod: Value) -> Value {
    let mut request = create_request(&Cluster::running(pod));
    let old = request["object"].clone();
    request["object"]["spec"]["template"]["spec"]["containers"][0]["image"] = "app:2".into();
    merged(request, json!({"operation": "UPDATE", "oldObject": old}))
}
