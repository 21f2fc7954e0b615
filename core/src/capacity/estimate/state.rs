//! All that is known of the cluster for one rollout, and the room on its nodes that follows from it.

use super::{
    free::FreeCapacity,
    node_fit::{NodeFit, Supply},
};
use crate::{
    api::{CLAIM, NODE, POD, Quota, RESOURCE_SLICE},
    capacity::{
        autoscaling::scale_up::ScaleUp,
        limits::volumes::Sharing,
        nodes::{
            node_info::{Access, Origin},
            scan::NodeScan,
        },
        pods::{related::RelatedPods, usage::Usage},
        rollout::{Horizon, Rollout},
    },
    finding::shown,
    known::{Answer, Known, Missing, Side},
    predicates::{Id, id},
};

pub struct ClusterState<'s> {
    pub rollout: &'s Rollout<'s>,
    pub sharing: &'s Sharing<'s>,
    /// Whether `sharing` rests on the claims.
    pub claims: Known<()>,
    pub nodes: Known<&'s NodeScan>,
    pub pods: Known<(&'s RelatedPods<'s>, &'s Usage)>,
    pub quotas: Known<&'s [Quota<'s>]>,
    pub scale_up: ScaleUp,
    /// `cluster.elastic`.
    pub elastic: bool,
    /// A device that nothing counts leaves the room unknown, rather than free.
    pub needs_device: bool,
}

/// How a question about the nodes departs from things as they are.
#[derive(Clone, Copy, Default)]
pub struct Assume {
    pub with_spread: bool,
    pub with_all_back: bool,
    /// The pods have all gone, so a ReadWriteOnce volume is free to move.
    pub unpinned: bool,
}

impl ClusterState<'_> {
    fn scan(&self) -> Option<&NodeScan> {
        self.nodes.clone().yes()
    }

    /// The node that all pods must share for a ReadWriteOnce volume's sake, where that can be seen.
    pub fn pin(&self) -> Option<Id> {
        let (Sharing::OneNode { node, .. }, Some(scan)) = (self.sharing, self.scan()) else { return None };
        let usage = self.pods.clone().yes().into_iter().flat_map(|(_, usage)| &usage.nodes);
        let mut running = scan.nodes.iter().zip(usage).filter(|(_, usage)| usage.own > 0).map(|(node, _)| node.id);
        let usable = scan.nodes.iter().filter(|it| it.for_new.selected != Answer::No && it.for_new.reachable);
        let only = |ids: &mut dyn Iterator<Item = Id>| ids.next().filter(|_| ids.next().is_none());
        // A zonal disk moves with its pods, so where they run now comes before where it was made.
        let made_on = node.as_deref().map(id).filter(|node| scan.position(*node).is_some());
        only(&mut running).or(made_on).or(only(&mut usable.map(|node| node.id)))
    }

    /// Whether a node is added for any pod that has no room.
    pub fn is_elastic(&self) -> Answer {
        let on_fargate = |is_so: bool| {
            let mut pods = self.pods.clone().yes().into_iter().flat_map(|(related, _)| related.old_pods());
            pods.any(|pod| pod.spec.node_name.starts_with("fargate-") == is_so)
        };
        match self.scan().filter(|scan| scan.is_whole).map_or(Answer::No, |scan| scan.per_pod) {
            _ if self.rollout.new.names_its_nodes() => Answer::No,
            _ if self.elastic => Answer::Yes,
            Answer::Perhaps if on_fargate(false) => Answer::No,
            Answer::Perhaps if on_fargate(true) => Answer::Yes,
            answer => answer,
        }
    }

    /// What the nodes leave for a rollout.
    pub fn on_nodes(&self, replicas: i64, side: Side, assume: Assume) -> FreeCapacity {
        let rollout = self.rollout;
        let unknown =
            || if side == Side::AtMost { FreeCapacity::ample(replicas) } else { FreeCapacity::none(replicas) };
        let pin = self.pin().filter(|_| !assume.unpinned);
        let can_grow = pin.is_none() && !rollout.new.names_its_nodes() && !assume.with_spread;
        let open_ended = side == Side::AtMost && can_grow && self.scale_up.open_ended.is_some();
        let elastic = pin.is_none() && (self.is_elastic().on(side) || open_ended);
        if elastic && (rollout.repels_only_by_node() || (open_ended && self.scale_up.opens_domains)) {
            return FreeCapacity::ample(replicas);
        }
        let scan = match self.nodes {
            Known::Yes(scan) => scan,
            Known::Disabled => return FreeCapacity::ample(replicas),
            Known::Failed(_) => return unknown(),
        };
        let only_future = side == Side::AtLeast && self.pods.failure().is_some() && !elastic;
        let future = if can_grow { &self.scale_up.nodes[..] } else { &[] };
        let has_future = || !future.is_empty() || scan.nodes.iter().any(|node| node.origin != Origin::Existing);
        // Where the pods can still be listed, a first look without them settles only what they could hardly change.
        let is_first_look = self.pods.failure() == Some(Missing::PodsNotListed);
        let needs_pods = || rollout.new.depends_on_other_pods() || (is_first_look && rollout.new.has_host_port());
        if only_future && (!(scan.is_whole && has_future()) || (!future.is_empty() && needs_pods())) {
            return unknown();
        }
        if scan.plentiful && pin.is_none() && !only_future {
            return FreeCapacity::ample(replicas);
        }
        // Even so, a selector or a size that no node matches any longer is the update's own doing.
        let suits = |old: bool| scan.nodes.iter().any(|node| node.suits(&scan.needs, old));
        // Another scheduler may evict any pod, but no kubelet hands out a device that its node lacks.
        let is_custom = side == Side::AtMost && rollout.new.spec.has_custom_scheduler();
        let is_beyond_the_model = scan.is_contradicted
            || (is_custom && rollout.new.scarce_resource().is_none())
            || rollout.new.outranks(rollout.old.spec.priority);
        if side == Side::AtMost
            && (scan.exclusions.unreadable > 0 || (is_beyond_the_model && (suits(false) || !suits(true))))
        {
            return unknown();
        }
        let supply = match (elastic, only_future) {
            (true, _) => Supply::Elastic,
            (_, true) => Supply::OnlyFuture,
            _ => Supply::All,
        };
        let with_spread = assume.with_spread;
        let with_all_back = assume.with_all_back || rollout.horizon > Horizon::Now;
        let daemon_share = if is_first_look { 4 } else { 10 };
        let fit = self.todays_nodes(scan, replicas, side);
        NodeFit {
            pods: fit.pods.filter(|_| !is_custom),
            future,
            with_spread,
            with_all_back,
            supply,
            daemon_share,
            pin,
            ..fit
        }
        .run()
    }

    /// The question about the nodes as they are.
    pub(super) fn todays_nodes<'t>(&'t self, scan: &'t NodeScan, replicas: i64, side: Side) -> NodeFit<'t> {
        let (rollout, pods, pin, supply) = (self.rollout, self.pods.clone().yes(), self.pin(), Supply::All);
        let (future, with_spread, with_all_back) = (&[][..], false, false);
        NodeFit {
            rollout,
            scan,
            future,
            pods,
            replicas,
            side,
            with_spread,
            with_all_back,
            supply,
            daemon_share: 10,
            pin,
        }
    }

    /// Whether the scheduler could put the new pod on another node than the one that the old pod's ReadWriteOnce volume
    /// is attached to. Where the nodes are not among the lookups, there is taken to be another.
    pub fn may_land_elsewhere(&self) -> bool {
        let Some(scan) = self.scan() else { return self.nodes.is_disabled() };
        let with_room = NodeFit { pin: None, ..self.todays_nodes(scan, 1, Side::AtMost) }.nodes_with_room();
        if with_room.is_empty() {
            return self.scale_up.is_possible() || self.is_elastic() != Answer::No;
        }
        let attached_to = self.pin();
        with_room.iter().any(|(node, has_old_pod)| attached_to.map_or(!has_old_pod, |attached| attached != *node))
    }

    /// The nodes that the new pod may use, and that are dead.
    pub fn dead_nodes(&self) -> i64 {
        let nodes = self.scan().into_iter().flat_map(|scan| &scan.nodes);
        nodes.map(|node| i64::from(node.is_dead && node.for_new.access(Side::AtMost) != Access::Closed)).sum()
    }

    /// Something that may keep an extra pod out, however much room the nodes have.
    pub fn doubt(&self) -> Option<Missing> {
        let Rollout { new, old, missing, devices, .. } = self.rollout;
        let not_listed = |kind, holds: String| Some(Missing::NotListed { kind, holds });
        let is_elastic = self.is_elastic() == Answer::Yes;
        let of_volume = match self.sharing {
            Sharing::Unknown { claim, looked_up: true } => Some(Missing::AbsentClaim((*claim).into())),
            Sharing::Unknown { claim, .. } => {
                self.claims.failure().or(not_listed(CLAIM, format!("volume claim {}", shown(claim))))
            }
            Sharing::OneNode { volume, .. } if self.rollout.most_replicas == 1 => {
                Some(Missing::MayBeExclusive(format!("ReadWriteOnce volume {}", shown(volume))))
            }
            Sharing::OneNode { volume, .. } if self.pin().is_none() => Some(Missing::UnpinnedVolume((*volume).into())),
            _ => None,
        };
        let of_exclusive = || match (new.exclusive(old)?, new.scarce_resource()) {
            _ if is_elastic && self.rollout.repels_only_by_node() => None,
            (holds, _) if self.nodes.is_disabled() => not_listed(NODE, holds),
            (_, Some(resource)) if self.pods.is_disabled() && !is_elastic => {
                not_listed(POD, shown(resource).to_string())
            }
            _ => None,
        };
        let of_device = || match devices {
            _ if is_elastic || !self.needs_device => None,
            _ if new.has_device_slice() => Some(Missing::UncountedDevice("slices of a device are not modelled")),
            None if !new.spec.resource_claims.is_empty() => not_listed(RESOURCE_SLICE, "a DRA device".into()),
            _ if self.pods.is_disabled() && !new.spec.resource_claims.is_empty() => {
                not_listed(POD, "a DRA device".into())
            }
            _ => None,
        };
        let has_unreadable = self.pods.clone().yes().is_some_and(|(related, _)| related.has_unreadable);
        (of_volume.or(missing.clone()).or(self.quotas.failure()))
            .or_else(|| new.spec.has_custom_scheduler().then_some(Missing::CustomScheduler))
            .or_else(|| new.may_be_exclusive().map(Missing::MayBeExclusive))
            .or_else(of_exclusive)
            .or_else(of_device)
            .or(has_unreadable.then_some(Missing::UnreadableObjects))
    }

    /// Why the room on the nodes is not the same on both sides.
    pub fn gap(&self) -> Missing {
        let Rollout { new, .. } = self.rollout;
        let of_scan = |scan: &NodeScan| {
            let matches = scan.nodes.iter().map(|node| node.for_new);
            let mut open_questions = matches.filter(|it| it.access(Side::AtLeast) != it.access(Side::AtMost));
            let may_be_larger = new.added.iter().any(|it| it.request.at_least != it.request.at_most);
            (scan.exclusions.unreadable > 0)
                .then_some(Missing::UnreadableObjects)
                .or(scan.exclusions.is_overruled.then_some(Missing::RunningPods))
                .or(open_questions.clone().any(|it| it.may_be_at_attach_limit).then_some(Missing::AttachLimit))
                .or((may_be_larger || open_questions.next().is_some()).then_some(Missing::Admission))
        };
        (self.nodes.failure().or(self.pods.failure()))
            .or_else(|| self.pods.clone().yes()?.1.doubt.clone())
            .or_else(|| self.scale_up.open_ended.clone())
            .or_else(|| (self.is_elastic() == Answer::Perhaps).then_some(Missing::Autoscaler))
            .or_else(|| of_scan(self.scan()?))
            .unwrap_or(Missing::Topology)
    }
}
