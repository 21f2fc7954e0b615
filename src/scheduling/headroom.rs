//! Whether the nodes let a rollout finish, and what stands in its way.

use super::{
    Id,
    blocker::{self, Blocker, Pressure},
    occupancy::{Load, Occupancy},
    placement::{self, Bin},
    room::{PLENTY, Room},
    spread::{self, Counted},
    survey::{Access, Site, Subject, Survey, distinct},
    topology::{Cells, Level, Spread},
};
use crate::{api::HOSTNAME_LABEL, cluster::Lookups};

/// What one set of limits leaves for a rollout.
#[derive(Clone)]
pub struct Headroom {
    /// The old pods that run, or would.
    pub old: i64,
    /// The new pods that fit once those have gone.
    pub fit: i64,
    /// The least `maxUnavailable` that finishes whichever old pods go first.
    pub needed: i64,
    /// The least that could finish with luck.
    pub opening: i64,
    pub blocker: Option<Blocker>,
    /// False if more pods may fit than `fit` says.
    pub exact: bool,
}

impl Headroom {
    pub fn ample(replicas: i64) -> Self {
        Self { old: replicas, fit: PLENTY, needed: 0, opening: 0, blocker: None, exact: true }
    }

    /// Takes one more limit into account. It gets the blame if it is the first to block, or to leave pods out.
    pub fn narrow(&mut self, room: Room, replicas: i64, explain: impl FnOnce() -> Blocker) {
        let needed = room.unavailable_needed(replicas);
        if (needed > 0 && self.needed == 0) || (room.after < replicas && self.fit >= replicas) {
            self.blocker = Some(explain());
        }
        self.old = self.old.min(room.old);
        self.fit = self.fit.min(room.after);
        self.needed = self.needed.max(needed);
        self.opening = self.opening.max(room.opening);
    }
}

/// One question about the nodes.
#[derive(Clone, Copy)]
pub struct Trial<'t, 'a> {
    pub subject: &'t Subject<'a>,
    pub survey: &'t Survey<'a>,
    pub occupancy: Option<&'t Occupancy>,
    pub lookups: &'t Lookups<'t>,
    pub replicas: i64,
    pub with_candidate: bool,
    /// As if the nodes that are out for now were back.
    pub with_all_back: bool,
    /// An autoscaler adds nodes, though no zones.
    pub elastic: bool,
    /// The one node from which a volume can be reached.
    pub pin: Option<Id>,
}

/// A site, with what runs on it.
pub struct Spot<'t> {
    pub site: &'t Site,
    pub load: &'t Load,
    /// Old pods taken to run here, beyond those that were seen.
    pub assumed: i64,
    /// New pods may be scheduled here.
    pub open: bool,
    pub old_port_clash: bool,
}

impl Spot<'_> {
    pub fn old(&self) -> i64 {
        self.load.own + self.assumed
    }

    /// What is free of one need once `gone` old pods have left, the smallest first.
    pub fn free(&self, need: usize, old_request: i64, gone: i64) -> i64 {
        let held = if gone >= self.old() { 0 } else { self.held(need, old_request, gone) };
        let allocatable = self.site.allocatable.get(need).copied().unwrap_or(0);
        allocatable.saturating_sub(self.load.others(need)).saturating_sub(held).max(0)
    }

    fn held(&self, need: usize, old_request: i64, gone: i64) -> i64 {
        let (seen, least_seen) = self.load.own_use(need).unwrap_or((0, old_request));
        let least = if self.assumed > 0 { least_seen.min(old_request) } else { least_seen };
        let all = seen.saturating_add(self.assumed.saturating_mul(old_request));
        all.saturating_sub(gone.saturating_mul(least))
    }

    pub fn has_port(&self, gone: i64) -> bool {
        !self.load.port_taken && (!self.old_port_clash || gone >= self.old())
    }
}

impl<'t, 'a> Trial<'t, 'a> {
    pub fn run(&self) -> Headroom {
        let mut headroom = Headroom::ample(self.replicas);
        if self.survey.plentiful && self.occupancy.is_none() && self.pin.is_none() {
            return headroom;
        }
        let nothing = Load::default();
        let spots = self.spots(&nothing);
        let mut cells = Cells::new(spots.iter().map(|spot| Room::of(spot.old(), |gone| self.fit(spot, gone))));
        headroom.narrow(cells.total(), self.replicas, || blocker::on_nodes(self, &spots));
        let levels = self.levels(&spots);
        for (at, level) in levels.iter().enumerate() {
            cells.merge(level);
            let domains = cells.apply_anti_affinity(level);
            let pressure = Pressure { key: level.key, replicas: self.replicas, domains };
            headroom.narrow(cells.total(), self.replicas, || blocker::anti_affinity(&pressure, level.one_each));
            if let Some(spread) = &level.spread {
                let (domains, full) = cells.apply_spread(level, spread, levels.get(at + 1..).unwrap_or_default());
                let pressure = Pressure { domains, ..pressure };
                headroom.narrow(cells.total(), self.replicas, || blocker::spread(&pressure, spread, full));
            }
        }
        if let Some(blocker) = &mut headroom.blocker {
            blocker.details.extend(blocker::absent_nodes(self, &spots));
        }
        headroom.exact = cells.exact && self.survey.tally.unreadable == 0;
        headroom
    }

    pub fn admits(&self, access: Access) -> bool {
        access == Access::Open || (access == Access::OutForNow && (self.with_all_back || self.elastic))
    }

    fn domains(&self, key: &str) -> Vec<Option<Id>> {
        self.survey.domains(key, self.lookups)
    }

    /// Whether each site has the key of every hard spread, without which it gets no pod and forms no domain.
    fn keyed(&self) -> Vec<bool> {
        let mut keyed = vec![true; self.survey.sites.len()];
        for spread in self.subject.spreads(self.with_candidate) {
            keyed
                .iter_mut()
                .zip(self.domains(&spread.topology_key))
                .for_each(|(keyed, domain)| *keyed &= domain.is_some());
        }
        keyed
    }

    fn spots(&self, nothing: &'t Load) -> Vec<Spot<'t>> {
        let spot = |((at, site), keyed): ((usize, &'t Site), bool)| {
            let load = self.occupancy.and_then(|occupancy| occupancy.loads.get(at)).unwrap_or(nothing);
            let open = keyed && self.admits(site.for_new) && !load.shunned && self.pin.is_none_or(|pin| pin == site.id);
            Spot { site, load, assumed: 0, open, old_port_clash: load.own_port_clash }
        };
        let mut spots: Vec<Spot> = self.survey.sites.iter().enumerate().zip(self.keyed()).map(spot).collect();
        let missing = self.replicas - spots.iter().map(Spot::old).sum::<i64>();
        if missing > 0 {
            let clash = self.subject.new.ports.clash_with(self.subject.old.pod);
            let placed = self.place_old(missing, &spots);
            for (spot, assumed) in spots.iter_mut().zip(placed) {
                spot.assumed = assumed;
                spot.old_port_clash |= clash && assumed > 0;
            }
        }
        spots
    }

    fn place_old(&self, pods: i64, spots: &[Spot]) -> Vec<i64> {
        let old = &self.subject.old;
        let same_pod = std::ptr::eq(old.pod, self.subject.new.pod);
        let bin = |spot: &Spot| {
            let reachable = self.admits(spot.site.for_old) && self.pin.is_none_or(|pin| pin == spot.site.id);
            let ports =
                if old.ports.is_empty() { PLENTY } else { i64::from(spot.load.own == 0 && !spot.load.port_taken) };
            let needs = self.survey.needs.iter().enumerate();
            let fits = needs.filter_map(|(at, need)| spot.free(at, need.old, 0).checked_div(need.old));
            let usable = if same_pod { spot.open } else { reachable && !spot.load.shunned };
            Bin { has: spot.load.own, takes: if usable { fits.fold(ports, i64::min) } else { 0 } }
        };
        let mut bins: Vec<Bin> = spots.iter().map(bin).collect();
        for key in distinct(old.repelling_keys(old).into_iter()) {
            placement::allow_one_per_domain(&mut bins, &self.domains(key));
        }
        // On a create, the pods that the next rollout replaces will have been placed under the candidate too.
        let spreads =
            old.spreads.iter().copied().chain(self.subject.candidate.filter(|_| same_pod && self.with_candidate));
        let wider = spreads.map(|spread| &*spread.topology_key).find(|key| *key != HOSTNAME_LABEL);
        placement::spread_evenly(pods, &bins, wider.map(|key| self.domains(key)).as_deref())
    }

    /// How many new pods the node takes once `gone` of its old pods have left.
    fn fit(&self, spot: &Spot, gone: i64) -> i64 {
        if !spot.open || self.elastic {
            return if spot.open { PLENTY } else { 0 };
        }
        let ports = if self.subject.new.ports.is_empty() { PLENTY } else { spot.has_port(gone).into() };
        let needs = self.survey.needs.iter().enumerate();
        needs.filter_map(|(at, need)| spot.free(at, need.old, gone).checked_div(need.new)).fold(ports, i64::min)
    }

    /// The topology keys that limit the new pods, finest first.
    fn levels(&self, spots: &[Spot]) -> Vec<Level<'t>> {
        let Subject { new, old, .. } = self.subject;
        let (among_new, with_old) = (new.repelling_keys(new), new.repelling_keys(old));
        let seen = self.occupancy.map(|occupancy| &occupancy.own_repelling);
        let spreads = || self.subject.spreads(self.with_candidate).enumerate().filter(|_| !self.elastic);
        let keyed = self.keyed();
        let level = |key: &'t str| {
            let marked = |at: usize| seen.and_then(|seen| seen.get(key)?.get(at)) == Some(&true);
            let repels = |(at, spot): (usize, &Spot)| marked(at) || (spot.assumed > 0 && with_old.contains(&key));
            let spread = spreads().find(|(_, rule)| rule.topology_key == key).map(|(index, rule)| {
                let counts = |other| spread::counts(rule, new.identity(), other);
                let others = |(spot, keyed): (&Spot, &bool)| {
                    (*keyed && spread::includes(rule, spot.site, self.with_all_back)).then(|| spot.load.counted(index))
                };
                let counted = Counted { new: counts(new.identity()), old: counts(old.identity()) };
                Spread { rule, counted, others: spots.iter().zip(&keyed).map(others).collect() }
            });
            let repelling = spots.iter().enumerate().map(repels).collect();
            Level { key, domains: self.domains(key), one_each: among_new.contains(&key), repelling, spread }
        };
        let keys = among_new.iter().chain(&with_old).copied().chain(spreads().map(|(_, rule)| &*rule.topology_key));
        let keys = distinct(keys.chain(seen.into_iter().flat_map(|seen| seen.keys().map(String::as_str))));
        let mut levels: Vec<(usize, Level)> = Vec::new();
        for level in keys.into_iter().filter(|key| !(self.elastic && *key == HOSTNAME_LABEL)).map(level) {
            let fineness = if level.key == HOSTNAME_LABEL { usize::MAX } else { level.domain_count() };
            levels.insert(levels.partition_point(|(finer, _)| *finer >= fineness), (fineness, level));
        }
        levels.into_iter().map(|(_, level)| level).collect()
    }
}
