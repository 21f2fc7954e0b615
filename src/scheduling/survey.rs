//! One pass over the nodes, keeping only the numbers that this workload needs.

use std::{collections::BTreeSet, ops::ControlFlow};

use super::{Id, bound::Tally, id, node_affinity, room::PLENTY, taints};
use crate::{
    api::{HOSTNAME_LABEL, Node, SpreadConstraint, ZONE_LABEL},
    cluster::{Kind, Lookups},
    settings::{Pool, Settings},
    workload::{Shape, requests},
};

/// The rollout that a survey is made for.
pub struct Subject<'a> {
    pub new: Shape<'a>,
    pub old: Shape<'a>,
    /// The hard constraint that the policy may add to the new pod.
    pub candidate: Option<&'a SpreadConstraint<'a>>,
    /// The most replicas that any question will be about.
    pub most_replicas: i64,
}

impl<'a> Subject<'a> {
    /// The new pod's hard constraints, with the candidate last.
    pub fn spreads(&self, with_candidate: bool) -> impl Iterator<Item = &'a SpreadConstraint<'a>> {
        self.new.spreads.iter().copied().chain(self.candidate.filter(move |_| with_candidate))
    }

    /// The topology keys that limit where the new pods go, whatever else runs.
    fn limiting_keys(&self) -> Vec<&'a str> {
        let spreads = self.spreads(true).map(|spread| &*spread.topology_key);
        distinct(spreads.chain(self.new.repelling_keys(&self.new)).chain(self.new.repelling_keys(&self.old)))
    }
}

/// A resource that either revision needs, and how much of it one pod takes.
#[derive(Clone, Copy)]
pub struct Need<'a> {
    pub resource: &'a str,
    pub new: i64,
    pub old: i64,
    /// Whether any node has some.
    pub advertised: bool,
}

/// A node, as it concerns this workload.
#[derive(Clone)]
pub struct Site {
    pub id: Id,
    /// By index of [`Survey::needs`].
    pub allocatable: Vec<i64>,
    /// By index of [`Survey::keys`].
    domains: Vec<Option<Id>>,
    /// The new pod's selectors match.
    pub selected: bool,
    /// The new pod tolerates every taint that is there now.
    pub tolerated: bool,
    pub for_new: Access,
    pub for_old: Access,
    /// How many new pods the empty node holds, or 0 if it does not count towards the replica bound.
    pub eligible_for: i64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Open,
    OutForNow,
    Closed,
}

pub struct Survey<'a> {
    pub needs: Vec<Need<'a>>,
    keys: Vec<&'a str>,
    /// Sorted by id, so that no result depends on the order of the list.
    pub sites: Vec<Site>,
    pub tally: Tally,
    /// Every node that the new pod may use has a zone.
    pub all_zoned: bool,
    /// More nodes than replicas, all in different domains, could each take a pod. As far as nodes alone can tell,
    /// every answer is then yes, and the other fields may cover only part of the list.
    pub plentiful: bool,
}

impl<'a> Survey<'a> {
    /// Reads the nodes. Unless `read_all`, it stops as soon as they are known to be plentiful.
    pub fn take(subject: &Subject<'a>, settings: &Settings, lookups: &Lookups, read_all: bool) -> Option<Self> {
        let Subject { new, old, .. } = subject;
        let limiting = subject.limiting_keys();
        let old_keys = old.spreads.iter().map(|it| &*it.topology_key).chain(old.repelling_keys(old));
        let keys = distinct(limiting.iter().copied().chain(old_keys).chain(read_all.then_some(HOSTNAME_LABEL)));
        let need = |resource| Need {
            resource,
            new: requests::request(new.pod, resource),
            old: requests::request(old.pod, resource),
            advertised: false,
        };
        let resources =
            distinct([requests::PODS].into_iter().chain(new.countable_resources()).chain(old.countable_resources()));
        let needs = resources.into_iter().map(need).collect();
        let mut survey =
            Self { needs, keys, sites: Vec::new(), tally: Tally::default(), all_zoned: true, plentiful: false };

        let keep_all = read_all || new.spreads.iter().any(|spread| spread.affinity_policy == "Ignore");
        let mut supply =
            Supply { nodes: 0, domains: vec![BTreeSet::new(); limiting.len()], wanted: subject.most_replicas + 1 };
        let mut pools: Vec<Members> =
            settings.cluster.pools.iter().map(|pool| Members { pool, count: 0, domains: None }).collect();
        let unreadable = lookups.list(Kind::Node, |cluster| {
            cluster.nodes(&mut |node| {
                let site = survey.inspect(subject, settings, node, keep_all);
                pools.iter_mut().for_each(|members| members.note(node, site.as_ref()));
                if let Some(site) = site {
                    survey.all_zoned &=
                        site.for_new == Access::Closed || node.metadata.labels.get(ZONE_LABEL).is_some();
                    survey.plentiful = survey.plentiful || supply.add(&site);
                    survey.sites.push(site);
                }
                if survey.plentiful && !read_all { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
            })
        })?;
        survey.tally.unreadable = i64::try_from(unreadable).unwrap_or(0);
        for (index, members) in pools.iter().enumerate() {
            survey.add_future_nodes(subject, settings, members, index);
        }
        survey.sites.sort_unstable_by_key(|site| site.id);
        Some(survey)
    }

    /// Counts the node, and describes it unless it cannot matter.
    fn inspect(&mut self, subject: &Subject, settings: &Settings, node: &Node, keep: bool) -> Option<Site> {
        let same_pod = std::ptr::eq(subject.new.pod, subject.old.pod);
        let selected = node_affinity::selects(subject.new.pod, node);
        let old_selected = if same_pod { selected } else { node_affinity::selects(subject.old.pod, node) };
        self.tally.nodes += 1;
        self.tally.unselected += i64::from(!selected);
        if !(selected || old_selected || keep) {
            return None;
        }
        let access = |selected: bool, reception: &taints::Reception| match reception {
            _ if !selected || reception.barred_by.is_some() => Access::Closed,
            _ if reception.out_for_now => Access::OutForNow,
            _ => Access::Open,
        };
        let reception = taints::reception(subject.new.pod, node);
        let for_new = access(selected, &reception);
        let for_old = if same_pod { for_new } else { access(old_selected, &taints::reception(subject.old.pod, node)) };
        let amount = |need: &mut Need| {
            let amount = node.status.allocatable.get(need.resource).map(|amount| amount.of(need.resource));
            need.advertised |= amount > Some(0);
            amount.unwrap_or(if need.resource == requests::PODS { PLENTY } else { 0 })
        };
        let allocatable: Vec<i64> = self.needs.iter_mut().map(amount).collect();
        let fits =
            self.needs.iter().zip(&allocatable).filter_map(|(need, has)| Some((has.checked_div(need.new)?, need)));
        let (fit, tightest) = fits.min_by_key(|(fit, _)| *fit)?;
        let mut eligible_for = 0;
        match reception.barred_by {
            _ if !selected => {}
            Some(key) => self.tally.add_tainted(key),
            None if !node.metadata.labels.include(&settings.replicas.node_selector) => self.tally.uncounted += 1,
            None if fit == 0 => self.tally.add_too_small(tightest.resource),
            None => eligible_for = fit.min(PLENTY),
        }
        Some(Site {
            id: id(&node.metadata.name),
            allocatable,
            domains: self.keys.iter().map(|key| node.metadata.labels.text(key).map(id)).collect(),
            selected,
            tolerated: reception.tolerated,
            for_new,
            for_old,
            eligible_for,
        })
    }

    /// Adds the nodes that an autoscaler would add for this workload's pods.
    fn add_future_nodes(&mut self, subject: &Subject, settings: &Settings, members: &Members, index: usize) {
        let before = self.tally.clone();
        let site = self.inspect(subject, settings, &members.pool.node, false);
        self.tally = before;
        let fits = |site: &Site| self.needs.iter().zip(&site.allocatable).all(|(need, has)| need.new <= *has);
        let Some(mut site) = site.filter(|site| site.for_new == Access::Open && fits(site)) else { return };
        // Where the pool's labels leave a key out, such as the zone, a new node is taken to join the existing ones.
        for (domain, known) in site.domains.iter_mut().zip(members.domains.iter().flatten()) {
            *domain = domain.or(*known);
        }
        let spare = (i64::from(members.pool.max_nodes) - members.count).clamp(0, subject.most_replicas + 1);
        self.all_zoned &= spare == 0 || members.count > 0 || members.pool.labels.get(ZONE_LABEL).is_some();
        self.tally.nodes += spare;
        for number in 0..spare {
            let mut site = site.clone();
            site.id = id(&format!("pool {index} node {number}"));
            for (domain, _) in site.domains.iter_mut().zip(&self.keys).filter(|(_, key)| **key == HOSTNAME_LABEL) {
                *domain = Some(site.id);
            }
            self.sites.push(site);
        }
    }

    pub fn position(&self, node: &str) -> Option<usize> {
        self.sites.binary_search_by_key(&id(node), |site| site.id).ok()
    }

    /// Each site's value of `key`. A key that only a running pod brought up takes another pass over the list.
    pub fn domains(&self, key: &str, lookups: &Lookups) -> Vec<Option<Id>> {
        if let Some(at) = self.keys.iter().position(|known| *known == key) {
            return self.sites.iter().map(|site| site.domains.get(at).copied().flatten()).collect();
        }
        let mut domains = vec![None; self.sites.len()];
        lookups.list(Kind::Node, |cluster| {
            cluster.nodes(&mut |node| {
                if let Some(domain) = self.position(&node.metadata.name).and_then(|at| domains.get_mut(at)) {
                    *domain = node.metadata.labels.text(key).map(id);
                }
                ControlFlow::Continue(())
            })
        });
        domains
    }
}

/// Counts the nodes that could each take one more pod, and the different domains they are in.
struct Supply {
    nodes: i64,
    /// For each limiting key. These come first among the survey's keys.
    domains: Vec<BTreeSet<Id>>,
    wanted: i64,
}

impl Supply {
    /// Returns whether there are now enough.
    fn add(&mut self, site: &Site) -> bool {
        let has_keys = site.domains.iter().take(self.domains.len()).all(Option::is_some);
        if site.for_new != Access::Open || site.eligible_for == 0 || !has_keys {
            return false;
        }
        self.nodes += 1;
        let is_short = |seen: &BTreeSet<Id>| i64::try_from(seen.len()).unwrap_or(0) < self.wanted;
        for (seen, domain) in self.domains.iter_mut().zip(&site.domains).filter(|(seen, _)| is_short(seen)) {
            seen.extend(*domain);
        }
        self.nodes >= self.wanted && !self.domains.iter().any(is_short)
    }
}

/// The nodes that a pool has now.
struct Members<'s> {
    pool: &'s Pool,
    count: i64,
    domains: Option<Vec<Option<Id>>>,
}

impl Members<'_> {
    fn note(&mut self, node: &Node, site: Option<&Site>) {
        if !node.metadata.labels.include(&self.pool.labels) {
            return;
        }
        self.count += 1;
        // The greatest, rather than the first, so that the order of the list does not show.
        if let Some(site) = site.filter(|site| self.domains.as_ref() < Some(&site.domains)) {
            self.domains = Some(site.domains.clone());
        }
    }
}

pub fn distinct<'a>(names: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    let mut distinct = Vec::new();
    for name in names {
        if !distinct.contains(&name) {
            distinct.push(name);
        }
    }
    distinct
}
