//! One question about the nodes: what do they leave for a rollout, with every doubt decided one way?

use super::free::FreeCapacity;
use crate::{
    api::{HOSTNAME_LABEL, SpreadConstraint},
    capacity::{
        arithmetic::{
            groups::{distinct, find},
            placement::{self, Bin},
            room::{PLENTY, Room},
            skew::Counted,
            topology::{Cells, Level, Spread},
        },
        blocker::{Absent, Blocker, Obstacle},
        nodes::{
            node_info::{Access, Need, NodeInfo, Origin},
            scan::NodeScan,
        },
        pods::{
            related::RelatedPods,
            usage::{NodeUsage, Usage},
        },
        rollout::{Horizon, Rollout},
    },
    known::Side,
    predicates::{
        Id, indices, pod_affinity,
        ports::{self, HostPorts},
    },
};

#[derive(Clone, Copy)]
pub struct NodeFit<'t> {
    pub rollout: &'t Rollout<'t>,
    pub scan: &'t NodeScan,
    /// Nodes that an autoscaler can add.
    pub future: &'t [NodeInfo],
    pub pods: Option<(&'t RelatedPods<'t>, &'t Usage)>,
    pub replicas: i64,
    pub side: Side,
    pub with_spread: bool,
    /// As if the nodes that are unavailable were back.
    pub with_all_back: bool,
    pub supply: Supply,
    /// DaemonSets are taken to need at least one in so many parts of a new node's CPU and memory.
    pub daemon_share: i64,
    /// The one node from which a volume can be reached.
    pub pin: Option<Id>,
}

/// Which nodes count.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Supply {
    /// Today's, and the `future` ones.
    All,
    /// Today's may all be full.
    OnlyFuture,
    /// An autoscaler adds nodes of any size, though no zones.
    Elastic,
}

/// A node, with what runs on it.
pub(super) struct Host<'t> {
    pub node: &'t NodeInfo,
    pub usage: &'t NodeUsage,
    /// Old pods that were seen here, and those taken to run here beyond them.
    seen: i64,
    assumed: i64,
    /// It has the key of every hard spread, without which it gets no pod and forms no domain.
    keyed: bool,
    /// New pods may be scheduled here.
    open: bool,
    old_port_clash: bool,
}

impl Host<'_> {
    pub fn old(&self) -> i64 {
        self.seen + self.assumed
    }
}

impl<'t> NodeFit<'t> {
    pub fn run(&self) -> FreeCapacity {
        let mut free = FreeCapacity::ample(self.replicas);
        let nothing = NodeUsage::default();
        let hosts = self.hosts(&nothing);
        let has_port = self.rollout.new.has_host_port();
        let rooms: Vec<Room> =
            hosts.iter().map(|it| Room::of(it.old(), &|gone| self.fit(it, gone, has_port))).collect();
        let mut cells = Cells::new(&rooms, self.side);
        let on_nodes = cells.total();
        free.narrow(on_nodes, self.replicas, &|| self.shortage(&hosts).into());
        let levels = self.levels(&hosts);
        for (at, level) in levels.iter().enumerate() {
            // Where domains of two keys cross, the limit is stricter than the scheduler's, and so proves no lack.
            if !cells.merge(level) && self.side == Side::AtMost {
                break;
            }
            let (key, replicas, among_new) = (|| level.key.to_owned(), self.replicas, level.one_each);
            let domains = cells.apply_anti_affinity(level);
            let obstacle = || Obstacle::AntiAffinity { key: key(), domains, replicas, among_new }.into();
            free.narrow(cells.total(), replicas, &obstacle);
            if let Some(spread) = &level.spread {
                let (domains, full) = cells.apply_spread(level, spread, levels.get(at + 1..).unwrap_or_default());
                let (max_skew, min_domains, counts_old) =
                    (spread.rule.max_skew, spread.rule.min_domains.into(), spread.counted.old);
                let obstacle = || {
                    Obstacle::Spread { key: key(), max_skew, min_domains, domains, full, replicas, counts_old }.into()
                };
                free.narrow(cells.total(), replicas, &obstacle);
            }
        }
        if free.needed == 1 && cells.total() == on_nodes && self.frees_nothing_only_last(&rooms, on_nodes) {
            (free.needed, free.blocker) = (0, None);
        }
        if let Some(Blocker { obstacle, absent }) = &mut free.blocker {
            *absent = self.absent(&hosts);
            // That obstacle has the exclusions's reasons already.
            if !matches!(obstacle, Obstacle::NoNode { .. }) {
                absent.out_of_reach += self.scan.exclusions.out_of_reach;
            }
        }
        free
    }

    /// A surge with no room to spare sticks once all the old pods that free nothing have gone, unless that is the end.
    ///
    /// The controller first stops pods on the nodes that have the most of the workload's. No new pod joins one that
    /// frees nothing, so the last of those goes after every old pod that shares its node.
    fn frees_nothing_only_last(&self, rooms: &[Room], total: Room) -> bool {
        let with_old = || rooms.iter().filter(|room| room.old > 0);
        let idle = with_old().filter(|room| room.after == 0).map(|room| room.old).max().unwrap_or(0);
        // Several may go in one step, ranked only once.
        let to_outrank = if self.side == Side::AtLeast { idle } else { 1 };
        let goes_first = |room: &Room| room.after == room.now + room.old && room.after > to_outrank;
        let all_seen =
            self.pods.is_some_and(|(_, usage)| usage.nodes.iter().map(|it| it.own).sum::<i64>() == self.replicas);
        all_seen
            && idle > 0
            && total.old == self.replicas
            && total.after >= self.replicas
            && with_old().all(|room| room.after == 0 || goes_first(room))
    }

    fn is_elastic(&self) -> bool {
        self.supply == Supply::Elastic
    }

    fn admits(&self, access: Access) -> bool {
        access == Access::Open || (access == Access::Unavailable && (self.with_all_back || self.is_elastic()))
    }

    fn domains(&self, hosts: &[Host], key: &str) -> Vec<Option<Id>> {
        let key = self.scan.key(key);
        hosts.iter().map(|host| host.node.domains.get(key?).copied().flatten()).collect()
    }

    pub(super) fn hosts(&self, nothing: &'t NodeUsage) -> Vec<Host<'t>> {
        let keys: Vec<_> = self.rollout.spreads(self.with_spread).map(|it| self.scan.key(&it.topology_key)).collect();
        let host = |(at, node): (usize, &'t NodeInfo)| {
            let usage = self.pods.and_then(|(_, usage)| usage.nodes.get(at).or(find(&usage.new_nodes, node.model)));
            let usage = usage.unwrap_or(nothing);
            let keyed = keys.iter().all(|key| key.and_then(|key| *node.domains.get(key)?).is_some());
            let may_be_full = self.supply == Supply::OnlyFuture && node.origin == Origin::Existing;
            let open =
                keyed && self.admits(node.for_new.access(self.side)) && self.lets_in(node, usage) && !may_be_full;
            // A pod on a dead node is not Ready, so it goes first and has to be replaced elsewhere.
            let seen = if node.is_dead && !self.with_all_back { 0 } else { usage.own };
            Host { node, usage, seen, assumed: 0, keyed, open, old_port_clash: usage.own_port_clash }
        };
        let mut hosts: Vec<Host> = self.scan.nodes.iter().chain(self.future).enumerate().map(host).collect();
        let missing = self.replicas - hosts.iter().map(Host::old).sum::<i64>();
        if missing > 0 && self.rollout.underway.is_none() {
            let clash = HostPorts::of(&self.rollout.new.spec).clash_with(&self.rollout.old.spec);
            let placed = self.place_old(missing, &hosts);
            for (host, assumed) in hosts.iter_mut().zip(placed) {
                host.assumed = assumed;
                host.old_port_clash |= clash && assumed > 0;
            }
        }
        hosts
    }

    fn lets_in(&self, node: &NodeInfo, usage: &NodeUsage) -> bool {
        !usage.ruled_out.on(self.side) && self.pin.is_none_or(|pin| pin == node.id)
    }

    /// Today's nodes take what they can, and only then does an autoscaler add any.
    fn place_old(&self, pods: i64, hosts: &[Host]) -> Vec<i64> {
        let Rollout { old, same_template, candidate, .. } = self.rollout;
        let has_port = old.has_host_port();
        let bin = |host: &Host| {
            let ports =
                if has_port { i64::from(host.seen == 0 && !host.usage.port_taken.on(self.side)) } else { PLENTY };
            let needs = self.scan.needs.iter().enumerate();
            let fits = needs.filter_map(|(at, need)| self.free(host, at, need, 0).checked_div(*need.old.on(self.side)));
            let admitted = self.admits(host.node.for_old.access(self.side)) && (host.keyed || !same_template);
            let usable = admitted && self.lets_in(host.node, host.usage);
            Bin { has: host.seen, takes: if usable { fits.fold(ports, i64::min) } else { 0 } }
        };
        let mut bins: Vec<Bin> = hosts.iter().map(bin).collect();
        for key in distinct(old.repelling_keys(old).into_iter()) {
            placement::allow_one_per_domain(&mut bins, &self.domains(hosts, key));
        }
        let (today, future) = bins.split_at_mut(self.scan.nodes.len().min(hosts.len()));
        if today.iter().map(|bin| bin.takes).sum::<i64>() >= pods {
            future.fill(Bin::default());
        }
        // On a create, the pods that the next rollout replaces will have been placed under the candidate too.
        let spreads = old.spec.spreads.iter().chain(candidate.as_ref().filter(|_| *same_template && self.with_spread));
        let wider = spreads.map(|spread| &*spread.topology_key).find(|key| *key != HOSTNAME_LABEL);
        placement::spread_evenly(pods, &bins, wider.map(|key| self.domains(hosts, key)).as_deref())
    }

    /// What is free of one need once `gone` old pods have left, the smallest first.
    pub(super) fn free(&self, host: &Host, at: usize, need: &Need, gone: i64) -> i64 {
        let allocatable = host.node.allocatable.get(at).copied().unwrap_or(0);
        let has_daemons = host.node.origin == Origin::Found && matches!(&*need.resource, "cpu" | "memory");
        let set_aside = if has_daemons && self.side == Side::AtLeast { allocatable / self.daemon_share } else { 0 };
        let mut free = allocatable.saturating_sub(host.usage.others(at, self.side).max(set_aside));
        if gone < host.old() {
            let old = *need.old.on(self.side);
            let (seen, least_seen) = host.usage.own_use.get(at).copied().unwrap_or((0, old));
            let least = if host.assumed > 0 { least_seen.min(old) } else { least_seen };
            let all = seen.saturating_add(host.assumed.saturating_mul(old));
            free = free.saturating_sub(all.saturating_sub(gone.saturating_mul(least)));
        }
        free.max(0)
    }

    pub(super) fn has_port(&self, host: &Host, gone: i64) -> bool {
        !host.usage.port_taken.on(self.side) && (!host.old_port_clash || gone >= host.old())
    }

    /// How many new pods the node takes once `gone` of its old pods have left.
    fn fit(&self, host: &Host, gone: i64, needs_port: bool) -> i64 {
        if !host.open || self.is_elastic() {
            return if host.open { PLENTY } else { 0 };
        }
        let ports = if needs_port { self.has_port(host, gone).into() } else { PLENTY };
        let room_for = |(at, need): (usize, &Need)| {
            let request = *need.new.on(self.side);
            let is_made_room_for = self.rollout.horizon == Horizon::AfterMakingRoom && !need.is_device();
            match host.node.allocatable.get(at) {
                Some(allocatable) if is_made_room_for && *allocatable >= request => None,
                _ => self.free(host, at, need, gone).checked_div(request),
            }
        };
        self.scan.needs.iter().enumerate().filter_map(room_for).fold(ports, i64::min)
    }

    /// For each node that would take one more new pod while the old ones stay: its id, and whether an old pod is there.
    pub(super) fn nodes_with_room(&self) -> Vec<(Id, bool)> {
        let (nothing, needs_port) = (NodeUsage::default(), self.rollout.new.has_host_port());
        let hosts = self.hosts(&nothing);
        hosts
            .iter()
            .filter(|host| self.fit(host, 0, needs_port) > 0)
            .map(|host| (host.node.id, host.old() > 0))
            .collect()
    }

    /// The topology keys that limit the new pods, finest first.
    pub(super) fn levels(&self, hosts: &[Host]) -> Vec<Level<'t>> {
        let Rollout { new, old, .. } = self.rollout;
        let (among_new, with_old) = (new.repelling_keys(new), new.repelling_keys(old));
        let related = self.pods.map(|(related, _)| related);
        let seen = || related.into_iter().flat_map(|it| &it.marks).filter(|marks| !marks.by_own.is_empty());
        let spreads = || self.rollout.spreads(self.with_spread).enumerate().filter(|_| !self.is_elastic());
        let level = |key: &'t str| {
            let marked = seen().find(|marks| marks.key == key).map_or(&[][..], |marks| &marks.by_own);
            let assumed_repel = with_old.contains(&key);
            let repels =
                |host: &Host| indices(marked, host.node.id).next().is_some() || (host.assumed > 0 && assumed_repel);
            let spread = spreads().find(|(_, rule)| rule.topology_key == key).map(|(index, rule)| {
                let counts = |other| pod_affinity::counts(rule, new.identity(), other);
                let on = |host: &Host| {
                    related.map_or(0, |it| indices(&it.counted, host.node.id).map(|at| i64::from(at == index)).sum())
                };
                let others = hosts.iter().map(|host| self.takes_part(rule, host).then(|| on(host))).collect();
                Spread { rule, counted: Counted { new: counts(new.identity()), old: counts(old.identity()) }, others }
            });
            let repelling = hosts.iter().map(repels).collect();
            Level { key, domains: self.domains(hosts, key), one_each: among_new.contains(&key), repelling, spread }
        };
        let keys = among_new.iter().chain(&with_old).copied().chain(spreads().map(|(_, rule)| &*rule.topology_key));
        let keys = distinct(keys.chain(seen().map(|marks| &*marks.key)));
        let mut levels: Vec<(usize, Level)> = Vec::new();
        for level in keys.iter().filter(|key| !(self.is_elastic() && **key == HOSTNAME_LABEL)).map(|key| level(key)) {
            let fineness =
                if level.key == HOSTNAME_LABEL || keys.len() == 1 { usize::MAX } else { level.domain_count() };
            levels.insert(levels.partition_point(|(finer, _)| *finer >= fineness), (fineness, level));
        }
        levels.into_iter().map(|(_, level)| level).collect()
    }

    /// Whether the node takes part in a constraint's count. Free room plays no part in that.
    fn takes_part(&self, rule: &SpreadConstraint, host: &Host) -> bool {
        let node_match = host.node.for_new;
        let tolerated = node_match.tolerated.on(Side::AtMost) && (self.with_all_back || !node_match.has_passing_taint);
        host.keyed
            && (node_match.selected.on(Side::AtMost) || rule.affinity_policy == "Ignore")
            && (tolerated || rule.taints_policy != "Honor")
    }

    /// The resource or host port that leaves the least room beside the old pods.
    fn shortage(&self, hosts: &[Host]) -> Obstacle {
        let open = || hosts.iter().filter(|host| host.open);
        let (nodes, exclusions) = (open().map(|_| 1).sum(), &self.scan.exclusions);
        if nodes == 0 {
            return Obstacle::NoNode { nodes: exclusions.nodes + exclusions.unreadable, reasons: exclusions.reasons() };
        }
        let room_for = |(at, need): (usize, &'t Need)| {
            let mut fits = open().map(|host| self.free(host, at, need, 0).checked_div(*need.new.on(self.side)));
            Some((fits.try_fold(0_i64, |sum, fit| Some(sum.saturating_add(fit?)))?, at, need))
        };
        let tightest = self.scan.needs.iter().enumerate().filter_map(room_for).min_by_key(|(fits, ..)| *fits);
        let taken: i64 = open().map(|host| i64::from(!self.has_port(host, 0))).sum();
        match tightest.filter(|(fits, ..)| !self.rollout.new.has_host_port() || *fits < nodes - taken) {
            Some((fits, at, need)) => {
                let most_free = open().map(|host| self.free(host, at, need, 0)).max().unwrap_or(0);
                Obstacle::Resource {
                    resource: need.resource.clone(),
                    need: *need.new.on(self.side),
                    most_free,
                    fits,
                    nodes,
                    saw_pods: self.pods.is_some(),
                }
            }
            None => Obstacle::HostPort {
                port: ports::describe(&self.rollout.new.spec),
                taken,
                nodes,
                replicas: self.replicas,
            },
        }
    }

    fn absent(&self, hosts: &[Host]) -> Absent {
        let mut absent = Absent::default();
        for host in hosts.iter().filter(|host| host.node.for_new.access(self.side) != Access::Closed) {
            absent.unavailable += i64::from(host.node.for_new.is_unavailable);
            absent.ruled_out += i64::from(*host.usage.ruled_out.on(self.side));
            absent.out_of_reach += i64::from(self.pin.is_some_and(|pin| pin != host.node.id));
        }
        absent
    }
}
