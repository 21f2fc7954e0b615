//! The room that all limits together leave for a rollout, and whether it then finishes.

pub mod free;
mod node_fit;
mod node_table;
mod progress;
pub mod state;

pub use node_table::{NodeRow, NodeTable};
pub use progress::{Progress, Stall};

use super::{
    arithmetic::room::Room,
    blocker::{Blocker, Obstacle, Words},
    limits::{
        quota::{self, Charged, Ending},
        volumes::Sharing,
    },
    rollout::Horizon,
};
use crate::{
    api::{Kind, NODE, POD, QUOTA},
    known::{Answer, Bounds, Known, Missing, Side},
    workload::PodInfo,
};
use free::FreeCapacity;
use state::{Assume, ClusterState};

/// The room that is proven, and the room that is not disproven. Each missing fact moves them apart.
pub type Fit = Bounds<FreeCapacity>;

#[derive(Clone)]
pub struct Estimate {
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

impl Estimate {
    pub fn of(state: &ClusterState, replicas: i32) -> Self {
        let count = i64::from(replicas);
        let at_least = with_absent_nodes(state, count, Side::AtLeast);
        let is_clear = at_least.can_surge(count) && at_least.fit_today >= count;
        let at_most = if is_clear { at_least.clone() } else { with_absent_nodes(state, count, Side::AtMost) };
        let mut fit = Fit { at_least, at_most };
        let may_be_refused = narrow_by_admission(&mut fit, state, count);
        narrow_beyond_nodes(&mut fit.at_least, state, count, Side::AtLeast);
        narrow_beyond_nodes(&mut fit.at_most, state, count, Side::AtMost);
        // Last, so that it is given as the reason only where all else has room.
        let unmade = state.rollout.unmade_volume.clone().filter(|_| fit.at_least.can_surge(count));
        let doubt = may_be_refused.or_else(|| state.doubt()).or(unmade.map(Missing::UnmadeVolume));
        fit.at_least.needed = fit.at_least.needed.max(doubt.is_some().into());
        let needs_nodes = state.is_elastic() != Answer::Yes;
        let unchecked = [
            (NODE, needs_nodes && state.nodes.is_disabled()),
            (POD, needs_nodes && state.pods.is_disabled()),
            (QUOTA, state.quotas.is_disabled()),
        ];
        Self {
            replicas,
            fit,
            missing: doubt.unwrap_or_else(|| state.gap()),
            unchecked: unchecked.into_iter().filter(|(_, is_unchecked)| *is_unchecked).map(|(kind, _)| kind).collect(),
            saw_pods: state.pods.is_yes(),
            old_may_be_stranded: !state.rollout.old.spec.spreads.is_empty(),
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

/// A node that is unavailable offers no room to surge, but a rollout can wait for it.
fn with_absent_nodes(state: &ClusterState, count: i64, side: Side) -> FreeCapacity {
    let today = state.on_nodes(count, side, Assume::default());
    if today.fit >= count {
        return FreeCapacity { surges_when_back: today.needed == 0, ..today };
    }
    let unpinned = side == Side::AtMost && !state.rollout.new.is_tied_to_a_node();
    let back = state.on_nodes(count, side, Assume { with_all_back: true, unpinned, ..Assume::default() });
    let moves = unpinned && state.pin().is_some();
    let fit_today =
        if moves { state.on_nodes(count, side, Assume { unpinned, ..Assume::default() }).fit } else { today.fit };
    let unavailable = state.rollout.running.unavailable.unwrap_or_else(|| state.dead_nodes());
    let stranded = if back.fit >= count && fit_today > 0 { unavailable.min(count - fit_today).max(0) } else { 0 };
    let needed = back.needed.max((fit_today > 0).into());
    FreeCapacity {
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
fn narrow_by_admission(fit: &mut Fit, state: &ClusterState, count: i64) -> Option<Missing> {
    let (rollout, quotas) = (state.rollout, state.quotas.clone().yes().unwrap_or_default());
    let refusal = |pod: &PodInfo| pod.refusal.clone().or_else(|| quota::refusal(quotas, pod));
    let blocker = Blocker::from(Obstacle::Refused(refusal(&rollout.new)?));
    let close = |room: &mut FreeCapacity| room.narrow(Room::of(count, &|_| 0), count, &|| blocker.clone());
    close(&mut fit.at_least);
    // If the pods that run should have been refused too, they are older than the rule, or something else has its say.
    // A manifest does not say which template its pods came from, and webhooks often fill in what a quota asks for.
    let has_pods = || state.pods.clone().yes().is_some_and(|(it, _)| it.old_pods().next().is_some());
    let may_be_filled_in = rollout.running.unavailable.is_none() && rollout.new.refusal.is_none() && has_pods();
    if (rollout.running.ready_of_old > 0 || may_be_filled_in) && refusal(&rollout.old).is_some() {
        let Words { problem, remedy, .. } = blocker.words();
        return Some(Missing::MayBeRefused { problem, remedy });
    }
    close(&mut fit.at_most);
    None
}

/// Quotas, and a volume for one pod.
fn narrow_beyond_nodes(room: &mut FreeCapacity, state: &ClusterState, count: i64, side: Side) {
    let rollout = state.rollout;
    let seen =
        state.pods.clone().yes().map(|(it, _)| it.own.iter().map(|pod| i64::from(!pod.is_finished())).sum::<i64>());
    let ending = match &state.pods {
        Known::Yes((related, _)) => Ending::Pods(&related.ending),
        Known::Failed(_) if rollout.horizon > Horizon::Now => Ending::Unknown,
        _ => Ending::Pods(&[]),
    };
    let own = Charged {
        pods: seen.filter(|pods| *pods > 0).unwrap_or(rollout.running.pods),
        unseen: state.pods.failure().is_some(),
    };
    let quotas = state.quotas.clone().yes().filter(|_| rollout.horizon < Horizon::AfterMakingRoom);
    for allowance in quota::allowances(quotas.unwrap_or_default(), rollout, own, ending, side) {
        let quota = allowance.room(count);
        room.narrow(quota, count, &|| allowance.obstacle(count).into());
        if quota.now < count {
            let slack = quota.worst.slack + i64::from(quota.worst.removed == quota.old);
            room.surge_limit = room.surge_limit.min(slack.max(0));
        }
    }
    if let Sharing::OnePod { volume } = state.sharing {
        let obstacle = || Obstacle::OnePodVolume { claim: (*volume).into(), replicas: count }.into();
        room.narrow(Room::of(1, &|gone| gone), count, &obstacle);
    }
}
