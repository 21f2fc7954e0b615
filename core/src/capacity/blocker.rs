//! What stands in a new pod's way: the numbers, and the one place that puts them into words.

use crate::{
    api::{HOSTNAME_LABEL, Quantity},
    finding::{counted, shown},
    workload::{DRA_DEVICE, Refusal, requests::PODS},
};

#[derive(Clone, Debug)]
pub struct Blocker {
    pub obstacle: Obstacle,
    pub absent: Absent,
}

#[derive(Clone, Debug)]
pub enum Obstacle {
    /// With a clause for each reason that rules nodes out.
    NoNode {
        nodes: i64,
        reasons: Vec<String>,
    },
    /// `fits` more pods fit beside the old ones. Unless `saw_pods`, other workloads may leave less than that.
    Resource {
        resource: String,
        need: i64,
        most_free: i64,
        fits: i64,
        nodes: i64,
        saw_pods: bool,
    },
    HostPort {
        port: String,
        taken: i64,
        nodes: i64,
        replicas: i64,
    },
    /// Unless `among_new`, it is only between the old pods and the new.
    AntiAffinity {
        key: String,
        domains: i64,
        replicas: i64,
        among_new: bool,
    },
    /// `full` of the domains can take no pod.
    Spread {
        key: String,
        max_skew: i32,
        min_domains: i64,
        domains: i64,
        full: i64,
        replicas: i64,
        counts_old: bool,
    },
    Quota {
        name: String,
        entry: String,
        resource: String,
        hard: i64,
        taken: i64,
        need: i64,
        enough: i64,
    },
    OnePodVolume {
        claim: String,
        replicas: i64,
    },
    Refused(Refusal),
}

/// Nodes that match the pod but cannot be counted on.
#[derive(Clone, Copy, Debug, Default)]
pub struct Absent {
    pub unavailable: i64,
    pub ruled_out: i64,
    pub out_of_reach: i64,
}

pub struct Words {
    /// A few words, for a one-line warning.
    pub name: String,
    /// The numbers.
    pub problem: String,
    pub details: Vec<String>,
    /// What would free the pod.
    pub remedy: String,
}

impl Words {
    fn new(name: impl Into<String>, problem: String, remedy: impl Into<String>) -> Self {
        Self { name: name.into(), problem, details: Vec::new(), remedy: remedy.into() }
    }

    pub fn clauses(&self) -> Vec<String> {
        std::iter::once(&self.problem).chain(&self.details).cloned().collect()
    }
}

impl From<Obstacle> for Blocker {
    fn from(obstacle: Obstacle) -> Self {
        Self { obstacle, absent: Absent::default() }
    }
}

impl Blocker {
    pub fn is_spread(&self) -> bool {
        matches!(self.obstacle, Obstacle::Spread { .. })
    }

    /// Why there is no surge, in a few words.
    pub fn brief(&self) -> String {
        let name = self.obstacle.words().name;
        match name.strip_prefix("the lack of ") {
            Some(what) => format!("an extra pod lacks {what}"),
            None => format!("{name} blocks a surge"),
        }
    }

    pub fn words(&self) -> Words {
        let mut words = self.obstacle.words();
        for (count, why) in [
            (self.absent.unavailable, "cordoned, not ready or under pressure"),
            (self.absent.ruled_out, "ruled out by affinity or anti-affinity with other pods"),
            (self.absent.out_of_reach, "out of reach of the pod's volume"),
        ] {
            words.details.extend((count > 0).then(|| format!("{} {why}", counted(count, "node"))));
        }
        words
    }
}

impl Obstacle {
    fn words(&self) -> Words {
        match self {
            Self::NoNode { nodes, reasons } => {
                let remedy = "check the pod's selectors, affinity, tolerations and spread keys, or add a node";
                let words = Words::new("the lack of a node", format!("0/{nodes} nodes are available"), remedy);
                Words { details: reasons.clone(), ..words }
            }
            Self::Resource { resource, need, most_free, fits, nodes, saw_pods } => {
                let name = match &**resource {
                    PODS => "pod slots".into(),
                    DRA_DEVICE => DRA_DEVICE.into(),
                    other => shown(other).to_string(),
                };
                let (amount, usable) = (|amount| Quantity::display(resource, amount), counted(*nodes, "usable node"));
                let (rest, free) = match fits {
                    0 if !saw_pods && *most_free > 0 => (
                        format!("and its own pods leave at most {} on any of {usable}", amount(*most_free)),
                        format!("keep {} {name} free on one node, ", amount(*need)),
                    ),
                    0 => (
                        format!("and the most free on any of {usable} is {}", amount(*most_free)),
                        format!("free {} {name} on one node, ", amount(need - most_free)),
                    ),
                    _ => (format!("which leaves room for at most {fits} more on {usable}"), String::new()),
                };
                let problem = format!("a pod needs {} {name}, {rest}", amount(*need));
                Words::new(format!("the lack of {name}"), problem, free + "lower the request, or add a node")
            }
            Self::HostPort { port, taken, nodes, replicas } => {
                let (usable, pods) = (counted(*nodes, "usable node"), counted(*replicas, "pod"));
                let problem = format!("{port} is taken on {taken} of {usable}, and each of {pods} needs it");
                Words::new(port, problem, "add a node, or use a Service instead of the host port")
            }
            Self::AntiAffinity { key, domains, replicas, among_new } => {
                // Another node in the same zone would not help.
                let domain = if key == HOSTNAME_LABEL { "node" } else { key.rsplit('/').next().unwrap_or(key) };
                let (rule, remedy) = match among_new {
                    true if key != HOSTNAME_LABEL && domains >= replicas => {
                        ("anti-affinity allows one pod per", "scope the rule with matchLabelKeys: [pod-template-hash]")
                    }
                    true => ("anti-affinity allows one pod per", "replace the anti-affinity with a topology spread"),
                    false => ("the old pods' anti-affinity closes their", "let this rollout replace those pods"),
                };
                let problem = format!("{rule} {}: {domains} usable for {}", shown(key), counted(*replicas, "replica"));
                Words::new("anti-affinity", problem, format!("add a {}, or {remedy}", shown(domain)))
            }
            Self::Spread { key, max_skew, min_domains, domains, full, replicas, counts_old } => {
                let name = format!("the hard spread on {}", shown(key));
                let problem = format!("{name} has maxSkew {max_skew} for {}", counted(*replicas, "replica"));
                let its = counted(*domains, "domain");
                let (detail, remedy) = match (full, counts_old) {
                    _ if domains < min_domains => (
                        format!("its {its} fall short of minDomains {min_domains}"),
                        "remove minDomains, add nodes in more domains",
                    ),
                    (0, true) => {
                        (format!("its {its} cannot all grow alike"), "add matchLabelKeys: [pod-template-hash]")
                    }
                    (0, false) => (format!("its {its} cannot all grow alike"), "make room in every domain"),
                    _ => (
                        format!("{full} of its {its} can take no pod, which caps the others"),
                        match counts_old {
                            true => "add matchLabelKeys: [pod-template-hash] and nodeTaintsPolicy: Honor",
                            false => "make room in every domain",
                        },
                    ),
                };
                Words { details: vec![detail], ..Words::new(name, problem, format!("{remedy}, or use ScheduleAnyway")) }
            }
            Self::Quota { name, entry, resource, hard, taken, need, enough } => {
                let [hard, taken, need, enough] =
                    [hard, taken, need, enough].map(|it| Quantity::display(resource, *it));
                let (name, entry) = (format!("quota {}", shown(name)), shown(entry));
                let problem = format!("{name} allows {hard} {entry}, {taken} will be in use, and a pod needs {need}");
                Words::new(name, problem, format!("have an administrator raise the quota's {entry} to {enough}"))
            }
            Self::OnePodVolume { claim, replicas } => {
                let name = format!("ReadWriteOncePod claim {}", shown(claim));
                let problem = format!("{name} serves one pod, not {}", replicas.max(&2));
                Words::new(name, problem, "run one replica, or use a StatefulSet")
            }
            Self::Refused(Refusal::NoSuchClass { kind, name }) => {
                let problem = format!("{kind} {} does not exist, so admission refuses the pods", shown(name));
                Words::new(format!("a missing {kind}"), problem, "correct its name, or have an administrator create it")
            }
            Self::Refused(Refusal::OutOfRange { range, resource, amount, bound }) => {
                let (side, change) = if amount > bound { ("most", "lower") } else { ("least", "raise") };
                let [amount, bound] = [amount, bound].map(|it| Quantity::display(resource, *it));
                let (name, resource) = (format!("LimitRange {}", shown(range)), shown(resource));
                let problem = format!("{name} allows at {side} {bound} {resource}, and a pod asks for {amount}");
                Words::new(name, problem, format!("{change} the {resource} request and limit to {bound}"))
            }
            Self::Refused(Refusal::OverRatio { range, resource, request, limit, most }) => {
                let [request, limit, most] = [request, limit, most].map(|it| Quantity::display(resource, *it));
                let (name, resource) = (format!("LimitRange {}", shown(range)), shown(resource));
                let problem =
                    format!("{name} allows a {resource} limit of {most} for a request of {request}, not {limit}");
                Words::new(name, problem, format!("raise the {resource} request, or lower the limit to {most}"))
            }
            Self::Refused(Refusal::Unstated { kind, name, resource, field }) => {
                let (name, resource) = (format!("{kind} {}", shown(name)), shown(resource));
                let problem = format!("{name} demands a {resource} {field}, and a container has none");
                Words::new(name, problem, format!("give every container a {resource} {field}"))
            }
        }
    }
}
