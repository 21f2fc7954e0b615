//! What each node really has left, and where the old pods run.

use super::{
    index::{self, PodIndex, Tier},
    related::{MOST_COMPETING, MOST_PENDING, RelatedPods, makes_way},
};
use crate::{
    api::{HOSTNAME_LABEL, Node, Pod},
    capacity::{
        arithmetic::{
            groups::{entry, find, groups},
            room::PLENTY,
        },
        nodes::{
            node_info::{Access, Need, NodeInfo},
            scan::NodeScan,
        },
        rollout::{Horizon, Rollout},
    },
    known::{Answer, Bounds, Missing, Side},
    predicates::{Id, id, indices, node_affinity::NodeFilter, ports::HostPorts, taints},
    workload::{DRA_DEVICE, requests},
};

/// What runs on one node. The lists go by index of the needs, and may be empty.
#[derive(Clone, Default)]
pub struct NodeUsage {
    /// Reserved by other workloads.
    pub others: Vec<Bounds<i64>>,
    pub own: i64,
    /// What the workload's own pods reserve together, and the least that one of them does.
    pub own_use: Vec<(i64, i64)>,
    pub own_port_clash: bool,
    pub port_taken: Bounds<bool>,
    /// Other pods' anti-affinity, or the new pod's affinity or anti-affinity to them, rules the node out.
    pub ruled_out: Bounds<bool>,
}

impl NodeUsage {
    fn rule_out(&mut self, perhaps: bool, surely: bool) {
        self.ruled_out.at_least |= perhaps || surely;
        self.ruled_out.at_most |= surely;
    }

    pub fn others(&self, need: usize, side: Side) -> i64 {
        self.others.get(need).map_or(0, |amount| *amount.on(side))
    }
}

#[derive(Default)]
pub struct Usage {
    /// By index of the scan's nodes.
    pub nodes: Vec<NodeUsage>,
    /// What a node that an autoscaler adds starts with, by the node that it is like.
    pub new_nodes: Vec<(Id, NodeUsage)>,
    /// Why the two sides differ, if they do.
    pub doubt: Option<Missing>,
    pub has_terminating: bool,
}

/// Works out one node's usage at a time.
pub struct UsageMeter<'m> {
    index: &'m dyn PodIndex,
    rollout: &'m Rollout<'m>,
    related: &'m RelatedPods<'m>,
    ports: HostPorts<'m>,
    /// Each of the workload's pods, by node. Sorted.
    own: Vec<(Id, usize)>,
}

impl<'m> UsageMeter<'m> {
    pub fn new(index: &'m dyn PodIndex, rollout: &'m Rollout<'m>, related: &'m RelatedPods<'m>) -> Self {
        let mut own: Vec<(Id, usize)> = related.own.iter().map(|pod| id(&pod.spec.node_name)).zip(0..).collect();
        own.sort_unstable();
        Self { index, rollout, related, ports: HostPorts::of(&rollout.new.spec), own }
    }

    /// Whether one more new pod is sure to fit, on a node that has no old one.
    pub fn has_room(&self, node: &NodeInfo, needs: &[Need]) -> bool {
        let usage = self.measure(node, needs);
        let fits =
            |(at, (need, has)): (usize, (&Need, &i64))| has - usage.others(at, Side::AtLeast) >= need.new.at_least;
        usage.own == 0 && !usage.port_taken.at_least && needs.iter().zip(&node.allocatable).enumerate().all(fits)
    }

    fn measure(&self, node: &NodeInfo, needs: &[Need]) -> NodeUsage {
        let stock = self.rollout.devices.as_ref().and_then(|devices| find(&devices.nodes, node.id));
        let requested = self.index.requested(node.id);
        let stays = |tier: Tier, side: Side| !makes_way(tier, self.rollout).on(side);
        let own =
            || indices(&self.own, node.id).filter_map(|at| self.related.own.get(at)).filter(|it| !it.is_finished());
        let old = || own().filter(|pod| !self.related.is_leaving(pod));
        let mut usage = NodeUsage { own: old().map(|_| 1).sum(), ..NodeUsage::default() };
        for need in needs {
            let is_device = need.resource == DRA_DEVICE;
            let amount =
                |pod: &Pod| if is_device { need.old.at_most } else { requests::request(&pod.spec, &need.resource) };
            let less_own = |all: i64, counts: &dyn Fn(&Pod) -> bool| {
                own().filter(|pod| counts(pod)).map(amount).fold(all, i64::saturating_sub).max(0)
            };
            usage.others.push(Bounds::of(|side| match requested {
                Some(requested) if requested.has_unreadable && side == Side::AtLeast => i64::MAX,
                // The scheduler evicts no pod for its devices.
                _ if is_device => less_own(stock.map_or(0, |stock| stock.taken), &|_| true)
                    .saturating_sub(self.devices_given_back(node.id, need))
                    .max(0),
                Some(all) => less_own(all.amount(need.id, |tier| stays(tier, side)), &|pod| stays(Tier::of(pod), side)),
                None => 0,
            }));
            usage
                .own_use
                .extend(old().map(amount).min().map(|least| (old().map(amount).fold(0, i64::saturating_add), least)));
        }
        if self.rollout.new.has_host_port() && requested.is_some_and(|it| it.has_host_ports) {
            let clashes = |pod: &Pod| !pod.is_finished() && self.ports.clash_with(&pod.spec);
            let holders: Vec<Tier> = self
                .index
                .on_node(node.id)
                .into_iter()
                .filter_map(index::read)
                .filter(clashes)
                .map(|it| Tier::of(&it))
                .collect();
            usage.own_port_clash = old().any(clashes);
            usage.port_taken = Bounds::of(|side| {
                let ours = own().filter(|pod| clashes(pod) && stays(Tier::of(pod), side));
                holders.iter().filter(|tier| stays(**tier, side)).count() > ours.count()
            });
        }
        usage
    }

    /// The DRA devices that Jobs on the node will have given back by the rollout's horizon. Which class a Job's claim
    /// is of is not known, so each is taken to free enough for a new pod.
    fn devices_given_back(&self, node: Id, need: &Need) -> i64 {
        if self.rollout.horizon == Horizon::Now {
            return 0;
        }
        let pods = self.index.on_node(node).into_iter().filter_map(index::read);
        let jobs = pods.filter(|pod| pod.is_batch() && !pod.is_finished() && !pod.spec.resource_claims.is_empty());
        jobs.map(|_| need.new.at_most).sum()
    }

    /// `hosts` has, for each Pending pod, the nodes that it may run on.
    pub fn usage(&self, scan: &NodeScan, hosts: &[Vec<Id>]) -> Usage {
        let is_used =
            |node: &NodeInfo| [node.for_new, node.for_old].iter().any(|it| it.access(Side::AtMost) != Access::Closed);
        let measure = |node: &NodeInfo| match is_used(node) || indices(&self.own, node.id).next().is_some() {
            true => self.measure(node, &scan.needs),
            false => NodeUsage::default(),
        };
        let mut usage = Usage { nodes: scan.nodes.iter().map(measure).collect(), ..Usage::default() };
        for model in scan.members.iter().filter_map(|(_, member)| member.best.as_ref()).map(|it| it.node.id) {
            entry(&mut usage.new_nodes, model).into_iter().for_each(|it| *it = self.daemons_on(model, &scan.needs));
        }
        self.rule_out(scan, &mut usage);
        let tiers = || {
            let nodes = scan.nodes.iter().filter(|node| is_used(node));
            nodes.filter_map(|node| self.index.requested(node.id)).flat_map(|it| &it.tiers).map(|(tier, _)| *tier)
        };
        let mut leaving = tiers().filter(|tier| makes_way(*tier, self.rollout) == Answer::Perhaps).peekable();
        usage.doubt = leaving.peek().map(|_| Missing::TerminatingPods);
        if leaving.any(|tier| !tier.terminating) {
            usage.doubt = Some(Missing::LowerPriority);
        }
        usage.has_terminating = tiers().any(|tier| tier.terminating);
        self.charge_pending(scan, hosts, &mut usage);
        usage
    }

    /// A larger node may have other DaemonSets, so these prove no lack of room.
    fn daemons_on(&self, node: Id, needs: &[Need]) -> NodeUsage {
        let mut usage = NodeUsage { others: vec![Bounds::default(); needs.len()], ..NodeUsage::default() };
        let likely = self.index.on_node(node).into_iter().filter(|pod| pod.json.contains("DaemonSet"));
        for pod in likely.filter_map(index::read).filter(|pod| pod.is_daemon() && !pod.is_finished()) {
            for (held, need) in usage.others.iter_mut().zip(needs) {
                held.at_least = held.at_least.saturating_add(requests::request(&pod.spec, &need.resource));
            }
            usage.port_taken.at_least |= self.ports.clash_with(&pod.spec);
        }
        usage
    }

    /// Rules out the domains that hold a repelling pod, and those that hold no attracting one.
    fn rule_out(&self, scan: &NodeScan, usage: &mut Usage) {
        for marks in &self.related.marks {
            let key = scan.key(&marks.key);
            let domain = |node: &NodeInfo| node.domains.get(key?).copied().flatten();
            // With no pod to be near yet, affinity rules no node out: that pod may be created a moment later.
            let attracts = !marks.attracting.is_empty();
            for group in groups(scan.nodes.iter().map(domain)) {
                let nodes = || group.iter().filter_map(|at| Some((*at, scan.nodes.get(*at)?)));
                let has = |marked: &[(Id, usize)]| {
                    nodes().any(|(_, node)| domain(node).is_some() && indices(marked, node.id).next().is_some())
                };
                let surely = has(&marks.by_others) || (attracts && !has(&marks.attracting));
                let perhaps = has(&marks.by_leaving);
                for (at, node) in nodes() {
                    usage.nodes.get_mut(at).into_iter().for_each(|it| it.rule_out(perhaps, surely));
                    match usage.new_nodes.iter_mut().find(|(model, _)| *model == node.id) {
                        // It starts with no pods but DaemonSets', whose affinity not every autoscaler foresees.
                        Some((_, new)) if marks.key == HOSTNAME_LABEL => {
                            new.rule_out(
                                marks.has_daemon && (attracts || perhaps || surely),
                                attracts && !marks.has_daemon,
                            );
                        }
                        Some((_, new)) => new.rule_out(perhaps, surely),
                        None => {}
                    }
                }
            }
        }
    }

    /// A Pending pod takes the next room that fits it, which may be what an old pod frees. Each is charged to the node
    /// where it would cost the most new pods.
    fn charge_pending(&self, scan: &NodeScan, hosts: &[Vec<Id>], usage: &mut Usage) {
        let pending = &self.related.pending;
        let competing = || pending.iter().zip(hosts).filter(|(_, hosts)| !hosts.is_empty());
        let counts = [(competing().count(), MOST_COMPETING), (pending.len(), MOST_PENDING)];
        if let Some((_, most)) = counts.into_iter().find(|(count, most)| count > most) {
            usage.nodes.iter_mut().for_each(|node| node.ruled_out.at_least = true);
            usage.doubt = Some(Missing::TooManyPending(most));
            return;
        }
        // Every seat is chosen before any is taken, so that the order of the list does not show.
        let seat = |(pod, hosts): (&Pod, &Vec<Id>)| {
            let amount = |need: &Need| match need.resource == DRA_DEVICE && !pod.spec.resource_claims.is_empty() {
                true => need.new.at_least,
                false => requests::request(&pod.spec, &need.resource),
            };
            let amounts: Vec<i64> = scan.needs.iter().map(amount).collect();
            let clashes = self.ports.clash_with(&pod.spec);
            let cost = |at: usize| {
                let (node, used) = (scan.nodes.get(at)?, usage.nodes.get(at)?);
                let (mut without, mut with) = (PLENTY, if clashes { 0 } else { PLENTY });
                for (index, ((need, has), amount)) in scan.needs.iter().zip(&node.allocatable).zip(&amounts).enumerate()
                {
                    let free = (has - used.others(index, Side::AtLeast)).max(0);
                    let left = Some(free - amount).filter(|left| *left >= 0)?;
                    without = without.min(free.checked_div(need.new.at_least).unwrap_or(PLENTY));
                    with = with.min(left.checked_div(need.new.at_least).unwrap_or(PLENTY));
                }
                let most = if self.rollout.new.is_one_per_node() { 1 } else { PLENTY };
                Some((without.min(most) - with.min(most), at))
            };
            let (_, at) = hosts.iter().filter_map(|node| cost(scan.position(*node)?)).max()?;
            Some((at, amounts, clashes))
        };
        for (at, amounts, clashes) in competing().filter_map(seat).collect::<Vec<_>>() {
            let Some(node) = usage.nodes.get_mut(at) else { continue };
            node.others
                .iter_mut()
                .zip(amounts)
                .for_each(|(held, amount)| held.at_least = held.at_least.saturating_add(amount));
            node.port_taken.at_least |= clashes;
            usage.doubt = Some(Missing::PendingPods);
        }
    }
}

/// Whether a Pending pod could run on the node, if that had room.
pub fn could_host(node: &Node, pod: &Pod, filter: &NodeFilter) -> bool {
    let has = |name: &str| node.status.allocatable.get(name).map_or(0, |amount| amount.of(name));
    filter.selects(node)
        && !node.spec.taints.iter().any(|taint| taints::repels(taint, &pod.spec))
        && requests::mentioned(&pod.spec).all(|name| requests::request(&pod.spec, name) <= has(name))
}
