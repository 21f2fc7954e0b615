//! One question about the nodes: what do they leave for a rollout, with every doubt decided one way?

use super::{
    blocker::{Absent, Blocker, Obstacle},
    groups::{distinct, find},
    headroom::Headroom,
    neighbours::Neighbours,
    node_info::{Access, Need, NodeInfo, Origin},
    placement::{self, Bin},
    rollout::Rollout,
    room::{PLENTY, Room},
    skew::Counted,
    survey::Survey,
    topology::{Cells, Level, Spread},
    usage::{NodeUsage, Usage},
};
use crate::{
    api::{HOSTNAME_LABEL, SpreadConstraint},
    known::Side,
    predicates::{
        Id, indices, pod_affinity,
        ports::{self, HostPorts},
    },
};

#[derive(Clone, Copy)]
pub struct Trial<'t> {
    pub rollout: &'t Rollout<'t>,
    pub survey: &'t Survey,
    /// Nodes that an autoscaler can add.
    pub future: &'t [NodeInfo],
    pub pods: Option<(&'t Neighbours<'t>, &'t Usage)>,
    pub replicas: i64,
    pub side: Side,
    pub with_candidate: bool,
    /// As if the nodes that are out for now were back.
    pub with_all_back: bool,
    /// An autoscaler adds nodes of any size, though no zones.
    pub elastic: bool,
    /// Today's nodes may all be full.
    pub only_future: bool,
    /// DaemonSets are taken to need at least one in so many parts of a new node's CPU and memory.
    pub daemon_share: i64,
    /// The one node from which a volume can be reached.
    pub pin: Option<Id>,
}

/// A node, with what runs on it.
struct Spot<'t> {
    node: &'t NodeInfo,
    usage: &'t NodeUsage,
    /// Old pods that were seen here, and those taken to run here beyond them.
    seen: i64,
    assumed: i64,
    /// It has the key of every hard spread, without which it gets no pod and forms no domain.
    keyed: bool,
    /// New pods may be scheduled here.
    open: bool,
    old_port_clash: bool,
}

impl Spot<'_> {
    fn old(&self) -> i64 {
        self.seen + self.assumed
    }
}

impl<'t> Trial<'t> {
    pub fn run(&self) -> Headroom {
        let mut headroom = Headroom::ample(self.replicas);
        let nothing = NodeUsage::default();
        let spots = self.spots(&nothing);
        let has_port = self.rollout.new.has_host_port();
        let rooms: Vec<Room> =
            spots.iter().map(|it| Room::of(it.old(), &|gone| self.fit(it, gone, has_port))).collect();
        let mut cells = Cells::new(&rooms, self.side);
        let on_nodes = cells.total();
        headroom.narrow(on_nodes, self.replicas, &|| self.shortage(&spots).into());
        let levels = self.levels(&spots);
        for (at, level) in levels.iter().enumerate() {
            // Where domains of two keys cross, the limit is stricter than the scheduler's, and so proves no lack.
            if !cells.merge(level) && self.side == Side::AtMost {
                break;
            }
            let (key, replicas, among_new) = (|| level.key.to_owned(), self.replicas, level.one_each);
            let domains = cells.apply_anti_affinity(level);
            let obstacle = || Obstacle::AntiAffinity { key: key(), domains, replicas, among_new }.into();
            headroom.narrow(cells.total(), replicas, &obstacle);
            if let Some(spread) = &level.spread {
                let (domains, full) = cells.apply_spread(level, spread, levels.get(at + 1..).unwrap_or_default());
                let (max_skew, min_domains, counts_old) =
                    (spread.rule.max_skew, spread.rule.min_domains.into(), spread.counted.old);
                let obstacle = || {
                    Obstacle::Spread { key: key(), max_skew, min_domains, domains, full, replicas, counts_old }.into()
                };
                headroom.narrow(cells.total(), replicas, &obstacle);
            }
        }
        if headroom.needed == 1 && cells.total() == on_nodes && self.frees_nothing_only_last(&rooms, on_nodes) {
            (headroom.needed, headroom.blocker) = (0, None);
        }
        if let Some(Blocker { obstacle, absent }) = &mut headroom.blocker {
            *absent = self.absent(&spots);
            // That obstacle has the tally's reasons already.
            if !matches!(obstacle, Obstacle::NoNode { .. }) {
                absent.out_of_reach += self.survey.tally.out_of_reach;
            }
        }
        headroom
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

    fn admits(&self, access: Access) -> bool {
        access == Access::Open || (access == Access::OutForNow && (self.with_all_back || self.elastic))
    }

    fn domains(&self, spots: &[Spot], key: &str) -> Vec<Option<Id>> {
        let key = self.survey.key(key);
        spots.iter().map(|spot| spot.node.domains.get(key?).copied().flatten()).collect()
    }

    fn spots(&self, nothing: &'t NodeUsage) -> Vec<Spot<'t>> {
        let keys: Vec<_> =
            self.rollout.spreads(self.with_candidate).map(|it| self.survey.key(&it.topology_key)).collect();
        let spot = |(at, node): (usize, &'t NodeInfo)| {
            let usage = self.pods.and_then(|(_, usage)| usage.nodes.get(at).or(find(&usage.new_nodes, node.model)));
            let usage = usage.unwrap_or(nothing);
            let keyed = keys.iter().all(|key| key.and_then(|key| *node.domains.get(key)?).is_some());
            let may_be_full = self.only_future && node.origin == Origin::Existing;
            let open =
                keyed && self.admits(node.for_new.access(self.side)) && self.lets_in(node, usage) && !may_be_full;
            // A pod on a dead node is not Ready, so it goes first and has to be replaced elsewhere.
            let seen = if node.is_dead && !self.with_all_back { 0 } else { usage.own };
            Spot { node, usage, seen, assumed: 0, keyed, open, old_port_clash: usage.own_port_clash }
        };
        let mut spots: Vec<Spot> = self.survey.nodes.iter().chain(self.future).enumerate().map(spot).collect();
        let missing = self.replicas - spots.iter().map(Spot::old).sum::<i64>();
        if missing > 0 {
            let clash = HostPorts::of(&self.rollout.new.spec).clash_with(&self.rollout.old.spec);
            let placed = self.place_old(missing, &spots);
            for (spot, assumed) in spots.iter_mut().zip(placed) {
                spot.assumed = assumed;
                spot.old_port_clash |= clash && assumed > 0;
            }
        }
        spots
    }

    fn lets_in(&self, node: &NodeInfo, usage: &NodeUsage) -> bool {
        !usage.shunned.on(self.side) && self.pin.is_none_or(|pin| pin == node.id)
    }

    /// Today's nodes take what they can, and only then does an autoscaler add any.
    fn place_old(&self, pods: i64, spots: &[Spot]) -> Vec<i64> {
        let Rollout { old, same_template, candidate, .. } = self.rollout;
        let has_port = old.has_host_port();
        let bin = |spot: &Spot| {
            let ports =
                if has_port { i64::from(spot.seen == 0 && !spot.usage.port_taken.on(self.side)) } else { PLENTY };
            let needs = self.survey.needs.iter().enumerate();
            let fits = needs.filter_map(|(at, need)| self.free(spot, at, need, 0).checked_div(*need.old.on(self.side)));
            let admitted = self.admits(spot.node.for_old.access(self.side)) && (spot.keyed || !same_template);
            let usable = admitted && self.lets_in(spot.node, spot.usage);
            Bin { has: spot.seen, takes: if usable { fits.fold(ports, i64::min) } else { 0 } }
        };
        let mut bins: Vec<Bin> = spots.iter().map(bin).collect();
        for key in distinct(old.repelling_keys(old).into_iter()) {
            placement::allow_one_per_domain(&mut bins, &self.domains(spots, key));
        }
        let (today, future) = bins.split_at_mut(self.survey.nodes.len().min(spots.len()));
        if today.iter().map(|bin| bin.takes).sum::<i64>() >= pods {
            future.fill(Bin::default());
        }
        // On a create, the pods that the next rollout replaces will have been placed under the candidate too.
        let spreads =
            old.spec.spreads.iter().chain(candidate.as_ref().filter(|_| *same_template && self.with_candidate));
        let wider = spreads.map(|spread| &*spread.topology_key).find(|key| *key != HOSTNAME_LABEL);
        placement::spread_evenly(pods, &bins, wider.map(|key| self.domains(spots, key)).as_deref())
    }

    /// What is free of one need once `gone` old pods have left, the smallest first.
    fn free(&self, spot: &Spot, at: usize, need: &Need, gone: i64) -> i64 {
        let allocatable = spot.node.allocatable.get(at).copied().unwrap_or(0);
        let has_daemons = spot.node.origin == Origin::Found && matches!(&*need.resource, "cpu" | "memory");
        let set_aside = if has_daemons && self.side == Side::AtLeast { allocatable / self.daemon_share } else { 0 };
        let mut free = allocatable.saturating_sub(spot.usage.others(at, self.side).max(set_aside));
        if gone < spot.old() {
            let old = *need.old.on(self.side);
            let (seen, least_seen) = spot.usage.own_use.get(at).copied().unwrap_or((0, old));
            let least = if spot.assumed > 0 { least_seen.min(old) } else { least_seen };
            let all = seen.saturating_add(spot.assumed.saturating_mul(old));
            free = free.saturating_sub(all.saturating_sub(gone.saturating_mul(least)));
        }
        free.max(0)
    }

    fn has_port(&self, spot: &Spot, gone: i64) -> bool {
        !spot.usage.port_taken.on(self.side) && (!spot.old_port_clash || gone >= spot.old())
    }

    /// How many new pods the node takes once `gone` of its old pods have left.
    fn fit(&self, spot: &Spot, gone: i64, needs_port: bool) -> i64 {
        if !spot.open || self.elastic {
            return if spot.open { PLENTY } else { 0 };
        }
        let ports = if needs_port { self.has_port(spot, gone).into() } else { PLENTY };
        let needs = self.survey.needs.iter().enumerate();
        needs
            .filter_map(|(at, need)| self.free(spot, at, need, gone).checked_div(*need.new.on(self.side)))
            .fold(ports, i64::min)
    }

    /// The topology keys that limit the new pods, finest first.
    fn levels(&self, spots: &[Spot]) -> Vec<Level<'t>> {
        let Rollout { new, old, .. } = self.rollout;
        let (among_new, with_old) = (new.repelling_keys(new), new.repelling_keys(old));
        let neighbours = self.pods.map(|(neighbours, _)| neighbours);
        let seen = || neighbours.into_iter().flat_map(|it| &it.marks).filter(|marks| !marks.by_own.is_empty());
        let spreads = || self.rollout.spreads(self.with_candidate).enumerate().filter(|_| !self.elastic);
        let level = |key: &'t str| {
            let marked = seen().find(|marks| marks.key == key).map_or(&[][..], |marks| &marks.by_own);
            let assumed_repel = with_old.contains(&key);
            let repels =
                |spot: &Spot| indices(marked, spot.node.id).next().is_some() || (spot.assumed > 0 && assumed_repel);
            let spread = spreads().find(|(_, rule)| rule.topology_key == key).map(|(index, rule)| {
                let counts = |other| pod_affinity::counts(rule, new.identity(), other);
                let on = |spot: &Spot| {
                    neighbours.map_or(0, |it| indices(&it.counted, spot.node.id).map(|at| i64::from(at == index)).sum())
                };
                let others = spots.iter().map(|spot| self.takes_part(rule, spot).then(|| on(spot))).collect();
                Spread { rule, counted: Counted { new: counts(new.identity()), old: counts(old.identity()) }, others }
            });
            let repelling = spots.iter().map(repels).collect();
            Level { key, domains: self.domains(spots, key), one_each: among_new.contains(&key), repelling, spread }
        };
        let keys = among_new.iter().chain(&with_old).copied().chain(spreads().map(|(_, rule)| &*rule.topology_key));
        let keys = distinct(keys.chain(seen().map(|marks| &*marks.key)));
        let mut levels: Vec<(usize, Level)> = Vec::new();
        for level in keys.iter().filter(|key| !(self.elastic && **key == HOSTNAME_LABEL)).map(|key| level(key)) {
            let fineness =
                if level.key == HOSTNAME_LABEL || keys.len() == 1 { usize::MAX } else { level.domain_count() };
            levels.insert(levels.partition_point(|(finer, _)| *finer >= fineness), (fineness, level));
        }
        levels.into_iter().map(|(_, level)| level).collect()
    }

    /// Whether the node takes part in a constraint's count. Free room plays no part in that.
    fn takes_part(&self, rule: &SpreadConstraint, spot: &Spot) -> bool {
        let welcome = spot.node.for_new;
        let tolerated = welcome.tolerated.on(Side::AtMost) && (self.with_all_back || !welcome.has_passing_taint);
        spot.keyed
            && (welcome.selected.on(Side::AtMost) || rule.affinity_policy == "Ignore")
            && (tolerated || rule.taints_policy != "Honor")
    }

    /// The resource or host port that leaves the least room beside the old pods.
    fn shortage(&self, spots: &[Spot]) -> Obstacle {
        let open = || spots.iter().filter(|spot| spot.open);
        let (nodes, tally) = (open().map(|_| 1).sum(), &self.survey.tally);
        if nodes == 0 {
            return Obstacle::NoNode { nodes: tally.nodes + tally.unreadable, reasons: tally.reasons() };
        }
        let room_for = |(at, need): (usize, &'t Need)| {
            let mut fits = open().map(|spot| self.free(spot, at, need, 0).checked_div(*need.new.on(self.side)));
            Some((fits.try_fold(0_i64, |sum, fit| Some(sum.saturating_add(fit?)))?, at, need))
        };
        let tightest = self.survey.needs.iter().enumerate().filter_map(room_for).min_by_key(|(fits, ..)| *fits);
        let taken: i64 = open().map(|spot| i64::from(!self.has_port(spot, 0))).sum();
        match tightest.filter(|(fits, ..)| !self.rollout.new.has_host_port() || *fits < nodes - taken) {
            Some((fits, at, need)) => {
                let most_free = open().map(|spot| self.free(spot, at, need, 0)).max().unwrap_or(0);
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

    fn absent(&self, spots: &[Spot]) -> Absent {
        let mut absent = Absent::default();
        for spot in spots.iter().filter(|spot| spot.node.for_new.access(self.side) != Access::Closed) {
            absent.out_for_now += i64::from(spot.node.for_new.is_out_for_now);
            absent.shunned += i64::from(*spot.usage.shunned.on(self.side));
            absent.out_of_reach += i64::from(self.pin.is_some_and(|pin| pin != spot.node.id));
        }
        absent
    }
}
