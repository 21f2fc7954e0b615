//! When a rollout that is stuck for room is left to wait, because stuck but serving is better than what would free it.

use super::{
    choice::{Case, Choice, Restraint},
    evidence,
    scope::ALLOW_DOWNTIME,
};
use crate::{
    capacity::{blocker::Blocker, estimate::Estimate, rollout::Horizon},
    finding::{Code, Finding, shown},
    settings::Settings,
    workload::strategy::{Pace, Strategy},
};

/// The reason not to replace the author's strategy, which is stuck, with `strategy`, which is not.
pub(super) fn against(case: &Case, strategy: Strategy) -> Option<Restraint> {
    // Room for one extra pod is enough. A strategy that asks a quota for more is slow, but needs no pod stopped.
    let pace = Pace { surge: 1, ..case.author.pace(case.replicas) };
    if strategy.unavailable(case.replicas) <= pace.unavailable || case.context.scope.allows_downtime {
        return None;
    }
    // Where a wait would leave the rollout to luck, only the controller stops a pod, since it can bring that pod back.
    let needs_proof = case.observation.is_none() && case.estimate().is_stuck_for_sure(pace);
    let is_stuck = |later: &Estimate| if needs_proof { later.is_stuck_for_sure(pace) } else { later.is_stuck(pace) };
    let is_freed_at = |horizon| !evidence::stays_stuck(case.context.facts, case.estimate().replicas, horizon, is_stuck);
    if case.is_downtime(strategy) {
        let last_pod = || Restraint::LastPod { room_may_come: is_freed_at(Horizon::AfterWaiting) };
        return is_freed_at(Horizon::AfterMakingRoom).then(last_pod);
    }
    let has_waited = case.observation.is_some_and(|observation| observation.has_lasted);
    (!has_waited && is_freed_at(Horizon::AfterWaiting)).then_some(Restraint::RoomMayCome)
}

/// The author's strategy, with a note that says why the rollout will wait under it.
pub(super) fn wait(case: &Case, restraint: Restraint) -> Choice {
    let settings = case.context.facts.settings;
    let note = match &restraint {
        Restraint::VolumeHeld(_) => Finding::note(Code::VolumeHeld, restraint.reason(), restraint.remedy(settings)),
        _ => {
            let obstacle = case.estimate().fit.at_most.blocker.as_ref().map(Blocker::words);
            let mut details = obstacle.as_ref().map(|words| words.clauses()).unwrap_or_default();
            details.push(restraint.reason());
            let remedies = obstacle.map(|words| words.remedy).into_iter().chain([restraint.remedy(settings)]);
            let fix = remedies.collect::<Vec<_>>().join("; or ");
            Finding::note(Code::WaitsForRoom, "the rollout waits for room for an extra pod", fix).with_details(details)
        }
    };
    Choice { restraint: Some(restraint), ..case.leave().noting(Some(note.resting_on_cluster(true))) }
}

impl Restraint {
    /// Whether the rollout may go on while nobody acts.
    pub fn may_pass(&self) -> bool {
        matches!(self, Self::RoomMayCome | Self::LastPod { room_may_come: true })
    }

    /// A clause that says why no pod is stopped.
    pub fn reason(&self) -> String {
        match self {
            Self::RoomMayCome => "no pod is stopped, as a Job's end or a node's return may bring room".into(),
            Self::LastPod { .. } => "the only pod is not stopped for it, as that would be downtime".into(),
            Self::RoomMayBeTaken => "no pod is stopped, as another workload's Pending pod could take its room".into(),
            Self::VolumeHeld(pod) => {
                format!("pod {} mounts the volume too, so stopping the old pod would not free it", shown(pod))
            }
        }
    }

    /// What to do in place of waiting.
    pub fn remedy(&self, settings: &Settings) -> String {
        match self {
            Self::RoomMayBeTaken => "make room for that pod, or remove it".into(),
            Self::VolumeHeld(_) => "give the pods affinity to that pod's node, or use ReadWriteMany".into(),
            _ if settings.allow_overrides => format!("to stop a pod instead, annotate {ALLOW_DOWNTIME}=true"),
            _ => "to stop a pod instead, have an administrator set allowDowntime".into(),
        }
    }
}
