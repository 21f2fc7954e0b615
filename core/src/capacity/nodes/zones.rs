//! A hard spread over a few large domains, such as zones, holds no pod back if each has room for them all.

use std::ops::ControlFlow;

use super::node_info::NodeInfo;
use crate::{
    api::{HOSTNAME_LABEL, Node},
    capacity::{
        arithmetic::groups::{entry, find},
        rollout::Rollout,
    },
    predicates::{Id, id, node_affinity::NodeFilter},
};

/// Is first told of every node, and then of those with room.
pub struct Zones<'z> {
    key: &'z str,
    /// `None` where nodes take part in the spread whether or not the pod selects them.
    filter: Option<NodeFilter<'z>>,
    min_domains: i32,
    /// Nodes with room, in each domain.
    wanted: usize,
    /// Each domain, and its hosts with room.
    hosts: Vec<(Id, Vec<(Id, ())>)>,
}

impl<'z> Zones<'z> {
    /// `None` unless spreads on one key are all that limits the pods beyond a node. Running pods bring up `more_keys`.
    pub fn of(rollout: &'z Rollout, more_keys: &[&str], wanted: i64) -> Option<Self> {
        let wide = || rollout.spreads(true).filter(|it| it.topology_key != HOSTNAME_LABEL);
        let key = &*wide().next()?.topology_key;
        let is_alone = wide().all(|it| it.topology_key == key) && more_keys.iter().all(|it| *it == HOSTNAME_LABEL);
        (is_alone && rollout.repels_only_by_node()).then(|| Self {
            key,
            filter: wide().all(|it| it.affinity_policy != "Ignore").then(|| NodeFilter::of(&rollout.new.spec)),
            min_domains: wide().map(|it| it.min_domains).max().unwrap_or(0),
            wanted: usize::try_from(wanted).unwrap_or(usize::MAX),
            hosts: Vec::new(),
        })
    }

    /// Stops once the domains are no longer few.
    pub fn note(&mut self, node: &Node) -> ControlFlow<()> {
        if let Some(domain) = node.metadata.labels.text(self.key).map(id)
            && find(&self.hosts, domain).is_none()
            && self.filter.as_ref().is_none_or(|filter| filter.selects(node))
        {
            entry(&mut self.hosts, domain);
        }
        if self.hosts.len() < self.wanted { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    }

    /// Whether all domains were noted, and are enough for the spread to rise above `maxSkew`.
    pub fn are_of_use(&self) -> bool {
        (usize::try_from(self.min_domains).unwrap_or(0)..self.wanted).contains(&self.hosts.len())
    }

    /// Takes a node with room, whose domains go by `keys`. Returns whether each domain now has enough.
    pub fn add(&mut self, node: &NodeInfo, keys: &[String]) -> bool {
        let domain = |key: &str| *node.domains.get(keys.iter().position(|it| it == key)?)?;
        let hosts = domain(self.key).and_then(|domain| entry(&mut self.hosts, domain));
        if let Some(hosts) = hosts.filter(|hosts| hosts.len() < self.wanted) {
            entry(hosts, domain(HOSTNAME_LABEL).unwrap_or(node.id));
        }
        self.hosts.iter().all(|(_, hosts)| hosts.len() >= self.wanted)
    }
}
