//! Each node as the next new pod finds it.

use super::{
    node_fit::{Host, NodeFit},
    state::ClusterState,
};
use crate::{
    api::{Node, Quantity},
    capacity::{nodes::node_info::Access, pods::usage::NodeUsage},
    finding::shown,
    known::Side,
    predicates::{id, ports, taints},
    workload::requests::PODS,
};

/// Empty where the nodes or pods are not known, or have room to spare.
#[derive(Default)]
pub struct NodeTable {
    /// The nodes that the new pod may use, and those with an old pod, in no set order.
    pub rows: Vec<NodeRow>,
    /// Why the others do not count.
    pub ruled_out: Vec<String>,
    /// Whether some node would take the next pod.
    pub has_room: bool,
}

/// One node, as the next new pod finds it.
pub struct NodeRow {
    /// The node's name.
    pub name: String,
    /// What is free of each resource that the pod asks for.
    pub free: Vec<(String, String)>,
    /// What keeps the next pod off. Empty if nothing does.
    pub obstacles: Vec<String>,
    /// How much more of each resource the next pod needs here, in the units of [`crate::Manifest::requests`]. It is
    /// `None` if something other than a resource keeps the pod off too.
    pub shortfall: Option<Vec<(String, i64)>>,
    /// The pod may use it, but for a cordon.
    pub is_cordoned: bool,
}

impl NodeRow {
    /// Whether the next pod would fit here if other pods gave back what `freed` says of each resource.
    pub fn would_fit_with(&self, freed: impl Fn(&str) -> i64) -> bool {
        self.shortfall
            .as_ref()
            .is_some_and(|shortfall| shortfall.iter().all(|(resource, amount)| freed(resource) >= *amount))
    }
}

impl NodeTable {
    /// `each_node` goes over the cluster's nodes.
    pub(crate) fn of(state: &ClusterState, side: Side, each_node: impl FnOnce(&mut dyn FnMut(&Node))) -> Self {
        let Some(scan) = state.nodes.clone().yes().filter(|_| state.pods.is_yes()) else { return Self::default() };
        let (fit, nothing) = (state.todays_nodes(scan, 0, side), NodeUsage::default());
        let hosts = fit.hosts(&nothing);
        let old: Vec<i64> = hosts.iter().map(Host::old).collect();
        let closed: Vec<_> = fit.levels(&hosts).iter().map(|level| level.closed_to_next_pod(&old)).collect();
        let mut rows: Vec<NodeRow> = Vec::new();
        each_node(&mut |node| {
            let Some((at, host)) = scan.position(id(&node.metadata.name)).and_then(|at| Some((at, hosts.get(at)?)))
            else {
                return;
            };
            if !scan.plentiful && (host.usage.own > 0 || host.node.for_new.access(side) != Access::Closed) {
                let row = rows.push_mut(row(&fit, host, node));
                row.obstacles.extend(closed.iter().filter_map(|level| level.get(at)?.clone()));
                row.shortfall.take_if(|shortfall| shortfall.len() < row.obstacles.len());
            }
        });
        let has_room = scan.plentiful || rows.iter().any(|row| row.obstacles.is_empty());
        Self { ruled_out: if scan.is_whole { scan.exclusions.reasons() } else { Vec::new() }, rows, has_room }
    }
}

fn row(fit: &NodeFit, host: &Host, node: &Node) -> NodeRow {
    let (pod, side, info, it) = (&fit.rollout.new, fit.side, host.node, host.node.for_new);
    let (mut free, mut obstacles, mut shortfall) = (Vec::new(), Vec::new(), Vec::new());
    let mut say = |applies: bool, words: &str| obstacles.extend(applies.then(|| words.to_owned()));
    say(!it.selected.on(side), "the pod does not select it");
    if let Some(taint) = taints::lasting(&node.spec.taints, &pod.spec).next() {
        say(!it.tolerated.on(side), &format!("untolerated taint {}", shown(&taint.key)));
    }
    say(!it.reachable || fit.pin.is_some_and(|pin| pin != info.id), "out of the volume's reach");
    say(it.may_be_at_attach_limit && side == Side::AtLeast, "it may be at its limit of attached disks");
    let is_cordoned = it.access(side) == Access::Unavailable && node.spec.unschedulable && !info.is_dead;
    say(it.is_unavailable, if is_cordoned { "cordoned" } else { "not ready or under pressure" });
    for (at, need) in fit.scan.needs.iter().enumerate() {
        let (left, wanted) = (fit.free(host, at, need, 0), *need.new.on(side));
        let amount = |amount| Quantity::display(&need.resource, amount);
        shortfall.extend((left < wanted).then(|| (need.resource.clone(), wanted - left)));
        if need.resource == PODS {
            say(left < wanted, "no pod slot");
        } else if wanted > 0 {
            say(left < wanted, &format!("{} {} short", amount((wanted - left).max(0)), shown(&need.resource)));
            free.push((need.resource.clone(), amount(left)));
        }
    }
    say(!fit.has_port(host, 0), &format!("{} is taken", ports::describe(&pod.spec)));
    say(*host.usage.ruled_out.on(side), "affinity or anti-affinity with a pod that stays");
    NodeRow { name: node.metadata.name.to_string(), free, obstacles, shortfall: Some(shortfall), is_cordoned }
}
