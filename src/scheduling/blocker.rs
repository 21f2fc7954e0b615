//! What stands in a new pod's way, in words and numbers.

use super::{
    headroom::{Spot, Trial},
    survey::Access,
    topology::Spread,
};
use crate::{
    api::Quantity,
    finding::{counted, shown},
    workload::requests::PODS,
};

#[derive(Clone, Debug)]
pub struct Blocker {
    pub kind: Obstacle,
    /// A few words, for a one-line warning.
    pub name: String,
    /// The numbers.
    pub problem: String,
    pub details: Vec<String>,
    /// What would free the pod.
    pub remedy: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Obstacle {
    Spread,
    Other,
}

impl Blocker {
    pub fn new(name: impl Into<String>, problem: String, remedy: impl Into<String>) -> Self {
        Self { kind: Obstacle::Other, name: name.into(), problem, details: Vec::new(), remedy: remedy.into() }
    }

    pub fn clauses(&self) -> Vec<String> {
        std::iter::once(&self.problem).chain(&self.details).cloned().collect()
    }
}

/// The resource or host port that leaves the least room beside the old pods.
pub fn on_nodes(trial: &Trial, spots: &[Spot]) -> Blocker {
    let open = || spots.iter().filter(|spot| spot.open);
    let nodes: i64 = open().map(|_| 1).sum();
    if nodes == 0 {
        let tally = &trial.survey.tally;
        let problem = format!("0/{} nodes are available", tally.nodes + tally.unreadable);
        let remedy = "check the pod's selectors, affinity, tolerations and spread keys, or add a node";
        return Blocker { details: tally.reasons(), ..Blocker::new("the lack of a node", problem, remedy) };
    }
    let usable = counted(nodes, "usable node");
    let room_for = |(at, need): (usize, _)| {
        let super::survey::Need { new, old, .. } = need;
        let fits = open()
            .map(|spot| spot.free(at, old, 0).checked_div(new))
            .try_fold(0_i64, |sum, fit| Some(sum.saturating_add(fit?)));
        Some((fits?, at, need))
    };
    let tightest = trial.survey.needs.iter().copied().enumerate().filter_map(room_for).min_by_key(|(fits, ..)| *fits);
    let ports = &trial.subject.new.ports;
    let taken: i64 = open().map(|spot| i64::from(!spot.has_port(0))).sum();
    let Some((fits, at, need)) = tightest.filter(|(fits, ..)| ports.is_empty() || *fits < nodes - taken) else {
        let problem = format!(
            "{} is taken on {taken} of {usable}, and each of {} needs it",
            ports.describe(),
            counted(trial.replicas, "pod")
        );
        return Blocker::new(ports.describe(), problem, "add a node, or use a Service instead of the host port");
    };
    let name = if need.resource == PODS { "pod slots".into() } else { shown(need.resource).to_string() };
    let amount = |amount| Quantity::display(need.resource, amount);
    let most = open().map(|spot| spot.free(at, need.old, 0)).max().unwrap_or(0);
    let (problem, remedy) = if fits == 0 {
        let problem = format!(
            "a pod needs {} {name}, and the most free on any of {usable} is {}",
            amount(need.new),
            amount(most)
        );
        (problem, format!("free {} {name} on one node, lower the request, or add a node", amount(need.new - most)))
    } else {
        let problem =
            format!("a pod needs {} {name}, which leaves room for only {fits} more on {usable}", amount(need.new));
        (problem, "lower the request, or add a node".into())
    };
    Blocker::new(format!("the lack of {name}"), problem, remedy)
}

/// How many replicas share how many domains of a key.
pub struct Pressure<'k> {
    pub key: &'k str,
    pub replicas: i64,
    pub domains: i64,
}

pub fn anti_affinity(pressure: &Pressure, among_new: bool) -> Blocker {
    let Pressure { key, replicas, domains } = *pressure;
    let (key, replicas) = (shown(key), counted(replicas, "replica"));
    let (rule, remedy) = match among_new {
        true => ("anti-affinity allows one pod per", "add a node, or replace the anti-affinity with a topology spread"),
        false => ("the old pods' anti-affinity closes their", "add a node, or let this rollout replace those pods"),
    };
    Blocker::new("anti-affinity", format!("{rule} {key}: {domains} usable for {replicas}"), remedy)
}

pub fn spread(pressure: &Pressure, spread: &Spread, full: i64) -> Blocker {
    let rule = spread.rule;
    let name = format!("the hard spread on {}", shown(pressure.key));
    let problem = format!("{name} has maxSkew {} for {}", rule.max_skew, counted(pressure.replicas, "replica"));
    let domains = counted(pressure.domains, "domain");
    let detail = match full {
        _ if pressure.domains < rule.min_domains.into() => {
            format!("its {domains} fall short of minDomains {}", rule.min_domains)
        }
        0 => format!("its {domains} cannot all grow alike"),
        _ => format!("{full} of its {domains} can take no pod, which caps the others"),
    };
    let remedy = match spread.counted.old {
        true => "add matchLabelKeys: [pod-template-hash] and nodeTaintsPolicy: Honor, or use ScheduleAnyway",
        false => "make room in every domain, or use ScheduleAnyway",
    };
    Blocker { kind: Obstacle::Spread, details: vec![detail], ..Blocker::new(name, problem, remedy) }
}

/// Nodes that match the pod but cannot be counted on.
pub fn absent_nodes(trial: &Trial, spots: &[Spot]) -> Vec<String> {
    let say = |is_absent: &dyn Fn(&Spot) -> bool, why: &str| {
        let count: i64 =
            spots.iter().map(|spot| i64::from(spot.site.for_new != Access::Closed && is_absent(spot))).sum();
        (count > 0).then(|| format!("{} {why}", counted(count, "node")))
    };
    let out = say(&|spot| spot.site.for_new == Access::OutForNow, "cordoned, not ready or under pressure");
    let shunned = say(&|spot| spot.load.shunned, "ruled out by affinity or anti-affinity with other pods");
    let pinned =
        say(&|spot| trial.pin.is_some_and(|pin| pin != spot.site.id), "out of reach of the ReadWriteOnce volume");
    [out, shunned, pinned].into_iter().flatten().collect()
}
