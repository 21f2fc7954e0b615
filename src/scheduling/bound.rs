//! How many replicas the eligible nodes allow, and why the other nodes do not count.

use std::collections::BTreeMap;

use super::{
    groups,
    room::PLENTY,
    survey::{Subject, Survey, distinct},
};
use crate::{
    cluster::Lookups,
    finding::{counted, shown},
};

/// The nodes, by the first reason that makes each ineligible.
#[derive(Clone, Default)]
pub struct Tally {
    pub nodes: i64,
    pub unselected: i64,
    /// Outside `replicas.nodeSelector`.
    pub uncounted: i64,
    pub unreadable: i64,
    tainted: BTreeMap<String, i64>,
    too_small: BTreeMap<String, i64>,
}

impl Tally {
    pub fn add_tainted(&mut self, key: &str) {
        add(&mut self.tainted, key);
    }

    pub fn add_too_small(&mut self, resource: &str) {
        add(&mut self.too_small, resource);
    }

    /// One clause for each reason, in the manner of the scheduler.
    pub fn reasons(&self) -> Vec<String> {
        let mut reasons = Vec::new();
        let mut say =
            |count: i64, why: &str| reasons.extend((count > 0).then(|| format!("{} {why}", counted(count, "node"))));
        say(self.unselected, "not matching the pod's nodeSelector, node affinity or nodeName");
        for (names, why, rest) in [
            (&self.tainted, "with the untolerated taint", "with other untolerated taints"),
            (&self.too_small, "with too little", "with too little of something else"),
        ] {
            names.iter().take(3).for_each(|(name, count)| say(*count, &format!("{why} {}", shown(name))));
            say(names.values().skip(3).sum(), rest);
        }
        say(self.uncounted, "not matching the policy's replicas.nodeSelector");
        say(self.unreadable, "that the policy cannot read");
        reasons
    }
}

fn add(counts: &mut BTreeMap<String, i64>, name: &str) {
    match counts.get_mut(name) {
        Some(count) => *count += 1,
        None => drop(counts.insert(name.into(), 1)),
    }
}

/// What the eligible nodes could hold if they ran nothing else.
pub struct Bound {
    pub eligible: i64,
    pub holds: i64,
}

pub fn bound(subject: &Subject, survey: &Survey, lookups: &Lookups) -> Bound {
    if survey.plentiful {
        return Bound { eligible: PLENTY, holds: PLENTY };
    }
    let most = if subject.new.ports.is_empty() { PLENTY } else { 1 };
    let fits: Vec<i64> = survey.sites.iter().map(|site| site.eligible_for.min(most)).collect();
    let one_per_domain = |key| {
        let domains = survey.domains(key, lookups);
        let holds = |group: Vec<usize>| {
            let keyed = group.iter().any(|at| domains.get(*at).is_some_and(Option::is_some));
            group.iter().filter_map(|at| fits.get(*at)).sum::<i64>().min(if keyed { 1 } else { PLENTY })
        };
        groups(domains.iter().copied()).into_iter().map(holds).sum()
    };
    let keys = distinct(subject.new.repelling_keys(&subject.new).into_iter());
    Bound {
        eligible: fits.iter().map(|fit| i64::from(*fit > 0)).sum(),
        holds: keys.into_iter().map(one_per_domain).fold(fits.iter().sum(), i64::min),
    }
}
