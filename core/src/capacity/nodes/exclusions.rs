//! Why nodes do not count.

use std::collections::BTreeMap;

use crate::finding::{counted, shown};

/// The nodes, by the first reason that makes each ineligible.
#[derive(Clone, Default)]
pub struct Exclusions {
    pub nodes: i64,
    pub unselected: i64,
    /// Outside `replicas.nodeSelector`.
    pub uncounted: i64,
    pub out_of_reach: i64,
    pub unreadable: i64,
    /// The workload's pods run on nodes that are counted here as ineligible.
    pub is_overruled: bool,
    tainted: BTreeMap<String, i64>,
    too_small: BTreeMap<String, i64>,
}

impl Exclusions {
    pub fn add_tainted(&mut self, key: &str) {
        add(&mut self.tainted, key);
    }

    pub fn add_too_small(&mut self, resource: &str) {
        add(&mut self.too_small, resource);
    }

    pub fn has_tainted(&self) -> bool {
        !self.tainted.is_empty()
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
        say(self.out_of_reach, "out of reach of the pod's volume");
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
