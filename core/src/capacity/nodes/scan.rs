//! The nodes, with only the numbers that one rollout needs.

use super::{
    exclusions::Exclusions,
    node_info::{Access, Need, NodeInfo, NodeMatch, Origin},
};
use crate::{
    api::{HOSTNAME_LABEL, NODE_POOL_LABEL, Node},
    capacity::{
        arithmetic::{groups::entry, room::PLENTY},
        rollout::Rollout,
    },
    known::{Answer, Side},
    predicates::{Id, id, joint_id},
};

pub struct NodeScan {
    pub needs: Vec<Need>,
    pub keys: Vec<String>,
    /// Sorted by id, so that no result depends on the order of the list.
    pub nodes: Vec<NodeInfo>,
    pub exclusions: Exclusions,
    /// Every node that the new pod may use has a zone.
    pub all_zoned: bool,
    /// More nodes than replicas could each take a pod: all in different domains, or so many in each domain of the
    /// only spread beyond a node. Every answer is then yes.
    pub plentiful: bool,
    /// False if reading stopped at that, so that the other fields cover only part of the list.
    pub is_whole: bool,
    /// By autoscaled pool, and then by all domains but the node's own.
    pub members: Vec<((Id, Id), Member)>,
    pub has_karpenter_node: bool,
    /// Whether pools are made on demand. GKE may do that, and names those that it has made.
    pub makes_pools: Answer,
    /// Whether a node is made for each pod, as on Fargate.
    pub per_pod: Answer,
    /// Pods are Ready that should not be able to run, even if they tolerate every taint.
    pub is_contradicted: bool,
}

/// Some of a pool's nodes.
#[derive(Default)]
pub struct Member {
    /// The one that holds the most new pods, if any holds one.
    pub best: Option<Shape>,
    /// The new pod may not use one of them, by its labels.
    pub has_misfit: bool,
}

/// A node that shows what its pool can make.
pub struct Shape {
    pub holds: i64,
    pub node: NodeInfo,
    pub labels: Vec<(String, String)>,
    /// Its `status.capacity`, as JSON.
    pub capacity: String,
}

impl NodeScan {
    /// The extended resources that the new pod needs, and that some of its nodes do not list.
    pub fn unlisted_resources(&self) -> Vec<&str> {
        let is_unlisted = |at: usize| self.nodes.iter().any(|node| node.allocatable.get(at) == Some(&0));
        let needs = self.needs.iter().enumerate();
        let needs = needs.filter(|(at, it)| it.new.at_most > 0 && it.resource.contains('/') && is_unlisted(*at));
        needs.map(|(_, it)| &*it.resource).collect()
    }

    /// Whether an old pod could be on a node that takes no new one for now.
    pub fn has_an_unavailable_node(&self) -> bool {
        self.nodes.iter().any(|node| node.for_old.access(Side::AtMost) == Access::Unavailable)
    }

    /// The index of a topology key among a node's domains.
    pub fn key(&self, key: &str) -> Option<usize> {
        self.keys.iter().position(|known| known == key)
    }

    pub fn position(&self, node: Id) -> Option<usize> {
        self.nodes.binary_search_by_key(&node, |it| it.id).ok()
    }

    /// A node that does not exist yet, and is like `node`.
    pub fn copy_of(&self, node: &NodeInfo, origin: Origin, number: i64) -> NodeInfo {
        let mut copy =
            NodeInfo { id: id(&format!("{} like {number}", node.id)), origin, is_dead: false, ..node.clone() };
        if let Some(domain) = self.key(HOSTNAME_LABEL).and_then(|at| copy.domains.get_mut(at)) {
            *domain = Some(copy.id);
        }
        for node_match in [&mut copy.for_new, &mut copy.for_old] {
            (node_match.has_passing_taint, node_match.is_unavailable, node_match.may_be_at_attach_limit) =
                (false, false, false);
        }
        copy
    }

    pub fn note_member(&mut self, node: &Node, info: Option<&NodeInfo>) {
        let karpenters = node.metadata.labels.text(NODE_POOL_LABEL);
        self.has_karpenter_node |= karpenters.is_some();
        if let Some(pool) = node.metadata.labels.text("cloud.google.com/gke-nodepool") {
            self.makes_pools =
                self.makes_pools.max(if pool.starts_with("nap-") { Answer::Yes } else { Answer::Perhaps });
        }
        let Some(pool) = karpenters.map(id).or_else(|| group_of(node)) else { return };
        let is_misfit = info.is_none_or(|info| info.for_new.selected == Answer::No || !info.for_new.reachable);
        let info = info.filter(|info| info.for_new.access(Side::AtMost) != Access::Closed);
        let domains = info.into_iter().flat_map(|info| info.domains.iter().zip(&self.keys));
        let wider = domains.filter(|(_, key)| *key != HOSTNAME_LABEL).map(|(domain, _)| domain.unwrap_or(1));
        let place = wider.fold(0, |mixed: Id, domain| mixed.rotate_left(7) ^ domain);
        let Some(member) = entry(&mut self.members, (pool, place)) else { return };
        member.has_misfit |= is_misfit;
        let Some((info, (holds @ 1.., _))) =
            info.and_then(|it| Some((it, it.holds(&self.needs, |need| need.new.at_most)?)))
        else {
            return;
        };
        if member.best.as_ref().is_none_or(|best| (best.holds, best.node.id) < (holds, info.id)) {
            let labels = node.metadata.labels.iter().map(|(key, value)| (key.into(), value.to_string())).collect();
            let capacity = node.status.capacity.map_or("", |raw| raw.get()).into();
            member.best = Some(Shape { holds, node: info.clone(), labels, capacity });
        }
    }

    /// Ready pods prove that their template fits. If the nodes say otherwise, the likeliest cause is a toleration
    /// that admission adds; if that does not explain it either, nothing that rests on the nodes can be trusted.
    pub fn defer_to_running_pods(&mut self, rollout: &Rollout) {
        let capacity = |scan: &Self, node_match: fn(&NodeInfo) -> NodeMatch, size: fn(&Need) -> i64| {
            let usable = scan.nodes.iter().filter(|node| node_match(node).access(Side::AtMost) != Access::Closed);
            usable.filter_map(|node| node.holds(&scan.needs, size)).map(|(fit, _)| fit.min(PLENTY)).sum::<i64>()
        };
        let for_old = |scan: &Self| capacity(scan, |node| node.for_old, |need| need.old.at_most);
        let running = rollout.running;
        // After a bad update the stored template is not the one that runs, and the new one may be that one again.
        let hides_new =
            || running.ready > for_old(self) && capacity(self, |node| node.for_new, |need| need.new.at_most) == 0;
        if running.ready > 0 && (running.ready_of_old > for_old(self) || hides_new()) {
            for node in self.nodes.iter_mut().filter(|node| node.for_old.tolerated == Answer::No) {
                node.for_old.tolerated = Answer::Perhaps;
                node.for_new.tolerated = node.for_new.tolerated.max(Answer::Perhaps);
            }
            self.exclusions.is_overruled = true;
            self.is_contradicted = running.ready_of_old > for_old(self);
        }
    }
}

/// cluster-autoscaler's group that a node of EKS, GKE or AKS is in.
fn group_of(node: &Node) -> Option<Id> {
    let (name, labels) = (&*node.metadata.name, &node.metadata.labels);
    if let Some(group) = labels.text("eks.amazonaws.com/nodegroup") {
        Some(joint_id(&["eks", group]))
    } else if name.starts_with("gke-") {
        Some(joint_id(&["gke", name.rsplit_once('-')?.0]))
    } else {
        Some(joint_id(&["aks", name.strip_prefix("aks")?.split_once("-vmss")?.0]))
    }
}
