//! The nodes, with only the numbers that one rollout needs.

use super::{
    groups::entry,
    node_groups,
    node_info::{Access, Need, NodeInfo, Origin, Welcome},
    rollout::Rollout,
    room::PLENTY,
    tally::Tally,
};
use crate::{
    api::{HOSTNAME_LABEL, NODE_POOL_LABEL, Node},
    known::{Answer, Side},
    predicates::{Id, id},
};

pub struct Survey {
    pub needs: Vec<Need>,
    pub keys: Vec<String>,
    /// Sorted by id, so that no result depends on the order of the list.
    pub nodes: Vec<NodeInfo>,
    pub tally: Tally,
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

impl Survey {
    /// Whether the new pod needs an extended resource that none of its nodes lists.
    pub fn lacks_an_extended_resource(&self) -> bool {
        let is_listed = |at| self.nodes.iter().any(|node| node.allocatable.get(at).is_some_and(|has| *has > 0));
        let mut needs = self.needs.iter().enumerate();
        !self.nodes.is_empty()
            && needs.any(|(at, it)| it.new.at_most > 0 && it.resource.contains('/') && !is_listed(at))
    }

    /// Whether an old pod could be on a node that takes no new one for now.
    pub fn has_a_node_out(&self) -> bool {
        self.nodes.iter().any(|node| node.for_old.access(Side::AtMost) == Access::OutForNow)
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
        for welcome in [&mut copy.for_new, &mut copy.for_old] {
            (welcome.has_passing_taint, welcome.is_out_for_now, welcome.may_be_at_attach_limit) = (false, false, false);
        }
        copy
    }

    pub fn note_member(&mut self, node: &Node, info: Option<&NodeInfo>) {
        let karpenters = node.metadata.labels.text(NODE_POOL_LABEL);
        self.has_karpenter_node |= karpenters.is_some();
        let Some(pool) = karpenters.map(id).or_else(|| node_groups::group_of(node)) else { return };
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
        let capacity = |survey: &Self, welcome: fn(&NodeInfo) -> Welcome, size: fn(&Need) -> i64| {
            let usable = survey.nodes.iter().filter(|node| welcome(node).access(Side::AtMost) != Access::Closed);
            usable.filter_map(|node| node.holds(&survey.needs, size)).map(|(fit, _)| fit.min(PLENTY)).sum::<i64>()
        };
        let for_old = |survey: &Self| capacity(survey, |node| node.for_old, |need| need.old.at_most);
        let running = rollout.running;
        // After a bad update the stored template is not the one that runs, and the new one may be that one again.
        let hides_new =
            || running.ready > for_old(self) && capacity(self, |node| node.for_new, |need| need.new.at_most) == 0;
        if running.ready > 0 && (running.ready_of_old > for_old(self) || hides_new()) {
            for node in self.nodes.iter_mut().filter(|node| node.for_old.tolerated == Answer::No) {
                node.for_old.tolerated = Answer::Perhaps;
                node.for_new.tolerated = node.for_new.tolerated.max(Answer::Perhaps);
            }
            self.tally.is_overruled = true;
            self.is_contradicted = running.ready_of_old > for_old(self);
        }
    }
}
