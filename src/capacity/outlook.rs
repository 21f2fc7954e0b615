//! The planner's one answer: will a rollout finish, and at what cost?

use super::{
    blocker::{Blocker, Obstacle, Words},
    headroom::Headroom,
    quota::{self, Charged},
    room::Room,
    scene::{Scene, Suppose},
    volumes::Sharing,
};
use crate::{
    api::{Kind, NODE, POD, QUOTA},
    known::{Answer, Bounds, Missing, Side},
    workload::{PodInfo, strategy::Strategy},
};

/// The room that is proven, and the room that is not disproven. Each missing fact moves them apart.
pub type Fit = Bounds<Headroom>;

#[derive(Clone)]
pub struct Outlook {
    pub replicas: i32,
    /// Nodes, quotas and volumes together.
    pub fit: Fit,
    /// The first reason why the two sides may differ.
    pub missing: Missing,
    /// The kinds that were taken to hold nothing in the way, as they are not among the lookups.
    pub unchecked: Vec<Kind>,
    pub saw_pods: bool,
    /// The old pods have a hard spread, which may have stranded some that were counted as running.
    old_may_be_stranded: bool,
}

/// What becomes of a rollout under one strategy.
pub enum Prospect<'o> {
    Finishes,
    Stuck(Option<&'o Blocker>),
    Unknown(Missing),
}

impl Outlook {
    pub fn of(scene: &Scene, replicas: i32) -> Self {
        let count = i64::from(replicas);
        let at_least = with_absent_nodes(scene, count, Side::AtLeast);
        let is_clear = at_least.can_surge(count) && at_least.fit_today >= count;
        let at_most = if is_clear { at_least.clone() } else { with_absent_nodes(scene, count, Side::AtMost) };
        let mut fit = Fit { at_least, at_most };
        let may_be_refused = narrow_by_admission(&mut fit, scene, count);
        narrow_beyond_nodes(&mut fit.at_least, scene, count, Side::AtLeast);
        narrow_beyond_nodes(&mut fit.at_most, scene, count, Side::AtMost);
        // Last, so that it is given as the reason only where all else has room.
        let unmade = scene.rollout.unmade_volume.clone().filter(|_| fit.at_least.can_surge(count));
        let doubt = may_be_refused.or_else(|| scene.doubt()).or(unmade.map(Missing::UnmadeVolume));
        fit.at_least.needed = fit.at_least.needed.max(doubt.is_some().into());
        let needs_nodes = scene.is_elastic() != Answer::Yes;
        let unchecked = [
            (NODE, needs_nodes && scene.nodes.is_disabled()),
            (POD, needs_nodes && scene.pods.is_disabled()),
            (QUOTA, scene.quotas.is_disabled()),
        ];
        Self {
            replicas,
            fit,
            missing: doubt.unwrap_or_else(|| scene.gap()),
            unchecked: unchecked.into_iter().filter(|(_, is_unchecked)| *is_unchecked).map(|(kind, _)| kind).collect(),
            saw_pods: scene.pods.is_yes(),
            old_may_be_stranded: !scene.rollout.old.spec.spreads.is_empty(),
        }
    }

    /// Whether all the new pods may have room in the end.
    pub fn may_fit(&self) -> bool {
        self.fit.at_most.fit >= self.replicas.into()
    }

    pub fn has_room_to_surge(&self) -> bool {
        self.fit.at_least.can_surge(self.replicas.into())
    }

    pub fn has_no_room_to_surge(&self) -> bool {
        !self.fit.at_most.can_surge(self.replicas.into())
    }

    /// A rollout that may stop no pod is stuck if any order that the controller is free to take leaves it so: it
    /// finishes only if the pods that free no room happen to go last. A larger outage is never chosen on such odds.
    pub fn prospect(&self, strategy: Strategy) -> Prospect<'_> {
        let (most, unavailable) = (&self.fit.at_most, strategy.unavailable(self.replicas));
        let overruns_quota = strategy.surge(self.replicas) > most.surge_limit;
        if !self.may_fit() || overruns_quota || unavailable < most.opening.max(most.needed.min(1)).min(most.needed) {
            Prospect::Stuck(most.blocker.as_ref())
        } else if self.fit.at_least.finishes(strategy, self.replicas) {
            Prospect::Finishes
        } else if unavailable < most.needed {
            Prospect::Unknown(Missing::OrderOfRemoval(most.needed))
        } else {
            Prospect::Unknown(self.missing.clone())
        }
    }

    pub fn is_stuck(&self, strategy: Strategy) -> bool {
        matches!(self.prospect(strategy), Prospect::Stuck(_))
    }

    /// Whether some of the `serving` old pods can have no replacement until a node that is out is back.
    pub fn waits_for_a_node(&self, serving: i64) -> bool {
        let most = &self.fit.at_most;
        most.fit_today < most.fit.min(serving - most.stranded)
    }

    /// Whether what a stopped pod frees may go to another workload's Pending pod, and not come back.
    pub fn may_lose_room(&self) -> bool {
        self.missing == Missing::PendingPods && self.fit.at_least.fit < self.fit.at_most.fit.min(self.replicas.into())
    }

    /// Whether fewer new pods provably fit than the `serving` old ones, so that stopping those gains nothing.
    pub fn loses_pods(&self, serving: i64) -> bool {
        let most = &self.fit.at_most;
        // Where pods wait for a node to come back, keeping the old ones is right unless it would block them then.
        let lost_for_now = self.waits_for_a_node(serving) && (most.fit_today == 0 || most.surges_when_back);
        let stranded_before =
            self.old_may_be_stranded && most.fit > 0 && most.blocker.as_ref().is_some_and(Blocker::is_spread);
        (most.fit < serving || lost_for_now) && !stranded_before
    }
}

/// A node that is out for now offers no room to surge, but a rollout can wait for it.
fn with_absent_nodes(scene: &Scene, count: i64, side: Side) -> Headroom {
    let today = scene.on_nodes(count, side, Suppose::default());
    if today.fit >= count {
        return Headroom { surges_when_back: today.needed == 0, ..today };
    }
    let unpinned = side == Side::AtMost && !scene.rollout.new.is_tied_to_a_node();
    let back = scene.on_nodes(count, side, Suppose { with_all_back: true, unpinned, ..Suppose::default() });
    let moves = unpinned && scene.pin().is_some();
    let fit_today =
        if moves { scene.on_nodes(count, side, Suppose { unpinned, ..Suppose::default() }).fit } else { today.fit };
    let unavailable = scene.rollout.running.unavailable.unwrap_or_else(|| scene.dead_nodes());
    let stranded = if back.fit >= count && fit_today > 0 { unavailable.min(count - fit_today).max(0) } else { 0 };
    let needed = back.needed.max((fit_today > 0).into());
    Headroom {
        fit_today,
        needed: (needed + stranded).min(count),
        opening: if stranded > 0 { back.opening.max(1) + stranded } else { back.opening },
        surges_when_back: back.needed == 0,
        stranded,
        blocker: if back.fit < count { back.blocker.clone() } else { today.blocker },
        ..back
    }
}

/// Leaves no room for a pod that admission refuses. Returns why that is in doubt, if it is.
fn narrow_by_admission(fit: &mut Fit, scene: &Scene, count: i64) -> Option<Missing> {
    let (rollout, quotas) = (scene.rollout, scene.quotas.clone().yes().unwrap_or_default());
    let refusal = |pod: &PodInfo| pod.refusal.clone().or_else(|| quota::refusal(quotas, pod));
    let blocker = Blocker::from(Obstacle::Refused(refusal(&rollout.new)?));
    let close = |room: &mut Headroom| room.narrow(Room::of(count, &|_| 0), count, &|| blocker.clone());
    close(&mut fit.at_least);
    // If the pods that run should have been refused too, they are older than the rule, or something else has its say.
    // A manifest does not say which template its pods came from, and webhooks often fill in what a quota asks for.
    let has_pods = || scene.pods.clone().yes().is_some_and(|(it, _)| it.old_pods().next().is_some());
    let may_be_filled_in = rollout.running.unavailable.is_none() && rollout.new.refusal.is_none() && has_pods();
    if (rollout.running.ready_of_old > 0 || may_be_filled_in) && refusal(&rollout.old).is_some() {
        let Words { problem, remedy, .. } = blocker.words();
        return Some(Missing::MayBeRefused { problem, remedy });
    }
    close(&mut fit.at_most);
    None
}

/// Quotas, and a volume for one pod.
fn narrow_beyond_nodes(room: &mut Headroom, scene: &Scene, count: i64, side: Side) {
    let rollout = scene.rollout;
    let seen =
        scene.pods.clone().yes().map(|(it, _)| it.own.iter().map(|pod| i64::from(!pod.is_finished())).sum::<i64>());
    let own = Charged {
        pods: seen.filter(|pods| *pods > 0).unwrap_or(rollout.running.pods),
        unseen: scene.pods.failure().is_some(),
    };
    for allowance in quota::allowances(scene.quotas.clone().yes().unwrap_or_default(), rollout, own, side) {
        let quota = allowance.room(count);
        room.narrow(quota, count, &|| allowance.obstacle(count).into());
        if quota.now < count {
            let slack = quota.worst.slack + i64::from(quota.worst.removed == quota.old);
            room.surge_limit = room.surge_limit.min(slack.max(0));
        }
    }
    if let Sharing::OnePod { volume } = scene.sharing {
        let obstacle = || Obstacle::OnePodVolume { claim: (*volume).into(), replicas: count }.into();
        room.narrow(Room::of(1, &|gone| gone), count, &obstacle);
    }
}
