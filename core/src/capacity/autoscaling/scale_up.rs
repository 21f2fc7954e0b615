//! The nodes that the cluster's autoscalers can add for a rollout.

use super::{karpenter, node_groups::NodeGroup};
use crate::{
    api::{HOSTNAME_LABEL, NodePool, Quantity},
    capacity::{
        nodes::{
            node_info::{NodeInfo, Origin},
            scan::{Member, NodeScan, Shape},
        },
        rollout::Rollout,
    },
    json::Pairs,
    known::{Answer, Missing},
    predicates::{Id, id},
};

/// Of one pool. More are never needed to prove room for all but the very largest Deployments.
const MOST_NODES: i64 = 1000;
const COMPUTE_CLASS: &str = "cloud.google.com/compute-class";

#[derive(Default)]
pub struct ScaleUp {
    /// Nodes that are sure to come if a pod needs them.
    pub nodes: Vec<NodeInfo>,
    /// Why more may come, of any size.
    pub open_ended: Option<Missing>,
    /// Those may be in a zone, or the like, that has no node now.
    pub opens_domains: bool,
    /// A pool that suits the pod can grow.
    pub can_grow: bool,
    /// One is adding a node now.
    pub is_growing: bool,
}

impl ScaleUp {
    /// Whether any node may come.
    pub fn is_possible(&self) -> bool {
        self.can_grow || self.open_ended.is_some()
    }

    pub fn add_unknown(&mut self, why: Missing) {
        if !self.open_ended.as_ref().is_some_and(Missing::is_failed_lookup) {
            self.open_ended = Some(why);
        }
        self.opens_domains = true;
    }

    /// A pool's nodes show a shape that it can make. It may make others too.
    pub fn add_node_pool(&mut self, pool: &NodePool, scan: &NodeScan, rollout: &Rollout) {
        if !karpenter::may_grow_for(pool, &rollout.new) {
            return;
        }
        // Karpenter passes over a pool until it is Ready, which it may yet become.
        let is_ready = pool.status.conditions.iter().all(|it| it.kind != "Ready" || it.status == "True");
        self.can_grow |= is_ready;
        self.open_ended.get_or_insert(Missing::Autoscaler);
        let has_node_in = |key: &str, value: &str| {
            let mut domains = scan.nodes.iter().filter_map(|node| *node.domains.get(scan.key(key)?)?);
            domains.any(|domain| domain == id(value))
        };
        let is_closed =
            |key: &str| karpenter::values(pool, key).is_some_and(|all| all.iter().all(|it| has_node_in(key, it)));
        self.opens_domains |= !rollout.repelling_keys().all(|key| key == HOSTNAME_LABEL || is_closed(key));
        // By default it ignores a pod that claims a DRA device, and no object shows its flags.
        if !rollout.new.spec.resource_claims.is_empty() {
            return;
        }
        let shapes = members(scan, id(&pool.metadata.name)).filter_map(|it| it.best.as_ref());
        let shapes: Vec<_> = shapes.filter(|shape| karpenter::still_makes(pool, &shape.labels)).collect();
        let spare = |Shape { node, capacity, .. }: &&Shape| {
            let capacity: Pairs<Quantity> = serde_json::from_str(capacity).unwrap_or_default();
            karpenter::spare_nodes(pool, &|resource| {
                let allocatable = scan.needs.iter().zip(&node.allocatable).find(|(need, _)| need.resource == resource);
                capacity.get(resource).map(|it| it.of(resource)).or(allocatable.map(|(_, has)| *has)).unwrap_or(0)
            })
        };
        let spare = shapes.iter().map(spare).min().filter(|_| is_ready).unwrap_or(0);
        self.add_copies(&shapes, spare, scan, rollout);
    }

    /// A group with no node, or with a name that matches none, shows no shape. Unless the autoscaler `is_sure` to act,
    /// no group proves anything.
    pub fn add_node_group(&mut self, group: &NodeGroup, is_sure: bool, scan: &NodeScan, rollout: &Rollout) {
        let shapes: Vec<_> = members(scan, group.id).filter_map(|it| it.best.as_ref()).collect();
        match members(scan, group.id).next() {
            _ if group.spare == 0 && !group.is_growing => {}
            Some(_) if shapes.is_empty() => {}
            member if member.is_none() || !is_sure => self.add_unknown(Missing::Autoscaler),
            _ => {
                self.can_grow |= group.spare > 0;
                self.is_growing |= group.is_growing;
                // The cloud chooses the zone of the next node, which may then be like one that does not suit.
                let is_mixed = members(scan, group.id).any(|it| it.has_misfit);
                // The copies go round the group's zones, where the cloud might choose better.
                if is_mixed
                    || group.is_growing
                    || shapes.len() > 1
                    || group.spare.min(rollout.most_replicas) > MOST_NODES
                {
                    self.open_ended.get_or_insert(Missing::Autoscaler);
                }
                self.add_copies(&shapes, if is_mixed { 0 } else { group.spare }, scan, rollout);
            }
        }
    }

    /// No status lists a pool that GKE has yet to make.
    pub fn add_pools_on_demand(&mut self, scan: &NodeScan, rollout: &Rollout) {
        let pod = &rollout.new.spec;
        let terms = pod.affinity.node.required.iter().flat_map(|it| &it.terms);
        let names_a_class = pod.node_selector.get(COMPUTE_CLASS).is_some()
            || terms.flat_map(|it| &it.expressions).any(|it| it.key == COMPUTE_CLASS);
        let suits_none = || !scan.nodes.iter().any(|node| node.suits(&scan.needs, false));
        if names_a_class || scan.makes_pools == Answer::Yes || (scan.makes_pools == Answer::Perhaps && suits_none()) {
            self.add_unknown(Missing::Autoscaler);
        }
    }

    fn add_copies(&mut self, shapes: &[&Shape], spare: i64, scan: &NodeScan, rollout: &Rollout) {
        let useful = (rollout.most_replicas + 1).saturating_mul(shapes.len() as i64);
        for (shape, number) in shapes.iter().cycle().zip(0..spare.min(useful).min(MOST_NODES)) {
            self.nodes.push(scan.copy_of(&shape.node, Origin::Found, number));
        }
    }
}

fn members(scan: &NodeScan, pool: Id) -> impl Iterator<Item = &Member> {
    scan.members.iter().filter(move |((other, _), _)| *other == pool).map(|(_, member)| member)
}
