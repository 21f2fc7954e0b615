//! A rollout that waits for room: what the planner makes of the rest of it, held against what the scheduler says.

use anyhow::{Result, anyhow};
use k8s_openapi::api::core::v1::Pod;
use rollout_guard_core::{Duty, Manifest, QUOTA, Remainder, Restraint, Snapshot, Stall, Symptom, Underway};

use crate::{
    cause::{Cause, Code, Lingering, NeededStrategy, Step},
    cluster::Inventory,
    diagnosis::{Delay, Diagnosis, DueCorrection, Outlook, Room, StoppingOldPods},
    messages::scheduler::Verdict,
    objects::{DeploymentExt, ObjectExt, PodExt, ReplicaSetExt, items, seconds, text},
    question::Question,
    rollout::Rollout,
};

/// The scheduler tries a pod again within this many seconds of a change.
const RETRY: i64 = 10;
/// How long an autoscaler gets to bring a node.
const SCALE_UP: i64 = 600;

/// A new pod that the scheduler or a quota turns away.
struct Shortage<'s> {
    question: Question<'s>,
    inventory: Inventory<'s>,
    verdict: Option<&'s Verdict>,
    is_over_quota: bool,
}

/// What the planner makes of the rest of the rollout. `None` for a pod that is past the planner's limits.
pub fn plan(question: Question, inventory: Inventory, symptom: Symptom) -> Result<Option<Remainder>> {
    let rollout = question.rollout;
    let serving = rollout.serving();
    // A ReplicaSet that has been scaled to nothing may come without its template. Its pods are about to go.
    let old_set = serving.iter().map(|(set, _)| *set).find(|set| set.template().is_some());
    let old_json = old_set.map(serde_json::to_string).transpose()?;
    let old = old_set.zip(old_json.as_deref()).map(|(set, json)| {
        Manifest::read(json, rollout.namespace()).map_err(|error| anyhow!("ReplicaSet {}: {error}", set.name()))
    });
    let old = old.transpose()?;
    let placed = rollout.placed();
    let underway = Underway {
        new: question.manifest,
        hash: rollout.hash().unwrap_or("unknown"),
        old: old.as_ref(),
        has_one_old_revision: serving.len() == 1 && old.is_some(),
        placed: placed.try_into()?,
        others: i64::try_from(rollout.places().len())? - placed,
        sees_all: inventory.lacks.is_empty(),
        yielding: question.yielding,
        symptom,
    };
    Ok(underway.remainder(question.settings, &Snapshot::of(inventory.store)))
}

/// Diagnoses a rollout whose new pod is unschedulable, or over a quota.
pub fn diagnose(question: Question, is_over_quota: bool) -> Result<Diagnosis> {
    let rollout = question.rollout;
    let inventory = question.cluster.inventory()?;
    if rollout.has_moved {
        return Ok(Diagnosis::progressing(Step::Retrying, "its pods changed while the cluster was being read"));
    }
    let scheduled = rollout.unschedulable().and_then(|pod| pod.condition("PodScheduled"));
    let verdict = scheduled.map(|condition| Verdict::parse(text(&condition.message)));
    let symptom = if verdict.as_ref().is_some_and(Verdict::lacks_device) { Symptom::NoDevice } else { Symptom::NoRoom };
    let plan = plan(question, inventory, symptom)?;
    let shortage = Shortage { question, inventory, verdict: verdict.as_ref(), is_over_quota };

    let mut diagnosis = match plan.as_ref().filter(|_| rollout.sees_pods) {
        Some(plan) => shortage.find_cause(plan),
        None if is_over_quota => Diagnosis::new(Cause::Quota(None), "a quota has no room for a new pod"),
        None => Diagnosis::new(Cause::Unschedulable, "no node takes the new pod"),
    };
    diagnosis.stopping_old_pods = shortage.weigh_stopping(&diagnosis, plan.as_ref());
    diagnosis.outlook = shortage.outlook(&diagnosis, plan.as_ref());
    diagnosis.correction = plan.as_ref().and_then(|plan| shortage.correction(diagnosis.stopping_old_pods, plan));
    diagnosis.restraint = plan.as_ref().and_then(|plan| shortage.restraint_in_words(plan));

    let of_scheduler = verdict.as_ref().map(|verdict| format!("the scheduler says: {}", verdict.text));
    let refusal = rollout.refusal().filter(|_| is_over_quota);
    let of_api_server = refusal.map(|refusal| format!("the API server says: {}", refusal.message));
    diagnosis.details.extend([diagnosis.restraint.clone(), of_scheduler, of_api_server].into_iter().flatten());
    diagnosis.room = plan.map(|remainder| Room { remainder, verdict, is_over_quota });
    Ok(diagnosis)
}

impl Shortage<'_> {
    /// Whether the new pod is turned away for something that an old pod can hold.
    fn may_be_held(&self) -> bool {
        self.is_over_quota || self.verdict.is_some_and(Verdict::may_be_held_by_old_pod)
    }

    fn sees_quotas(&self) -> bool {
        self.inventory.store.knows(QUOTA)
    }

    fn find_cause(&self, plan: &Remainder) -> Diagnosis {
        let rollout = self.question.rollout;
        let may_be_growing = !rollout.has_lasted(rollout.last_progress(), SCALE_UP) && !rollout.is_past_deadline();
        let may_node_help =
            plan.may_grow && !self.is_over_quota && !self.verdict.is_some_and(Verdict::has_claim_in_use);
        if plan.can_grow && may_node_help && plan.fit >= rollout.replicas() && may_be_growing {
            return Diagnosis::progressing(Step::NodeScaleUp, "a new pod waits for an autoscaler to add a node")
                .with_stopping(StoppingOldPods::RoomIsComing);
        }
        match plan.stall {
            Some(Stall::NodesUnavailable) => return self.nodes_out(plan),
            Some(Stall::DoesNotFit) => return self.does_not_fit(plan),
            _ => {}
        }
        let allowed = self.question.manifest.pace().unavailable;
        let is_blocked = plan.stall == Some(Stall::NoRoom) || (self.may_be_held() && plan.unavailable > allowed);
        if rollout.has_placed_old_pods() && (is_blocked || (self.is_over_quota && plan.surge.is_some())) {
            let doubt = (!plan.is_proven).then(|| self.doubt(plan));
            let needed = NeededStrategy { surge: plan.surge, unavailable: plan.unavailable.max(allowed), doubt };
            let stopping = if self.may_be_held() { StoppingOldPods::WouldHelp } else { StoppingOldPods::MayHelp };
            return self.no_room(plan, needed).with_stopping(stopping);
        }
        self.despite_the_plan(plan)
    }

    /// The planner sees nothing in the way, and yet the pod is turned away.
    fn despite_the_plan(&self, plan: &Remainder) -> Diagnosis {
        let rollout = self.question.rollout;
        if let Some(pod) = rollout.terminating.first().filter(|_| self.may_be_held() && !self.is_over_quota) {
            return lingering(rollout, pod);
        }
        if rollout.clock.is_exact && !rollout.has_lasted(rollout.last_progress(), RETRY) {
            let summary = "a new pod was turned away a moment ago, and will be tried again";
            return Diagnosis::progressing(Step::Retrying, summary);
        }
        if self.verdict.is_none() && self.sees_quotas() {
            let summary = "the quota has room now, but the new ReplicaSet waits up to 1,000 s between tries";
            return Diagnosis::new(Cause::ReplicaSetBackOff, summary);
        }
        let is_overlooked = plan.is_proven && plan.nodes.has_room && self.verdict.is_some_and(Verdict::is_repelled);
        if let Some(pod) = rollout.unschedulable().filter(|_| is_overlooked) {
            let summary = "a node has room now, but the scheduler waits up to 5 minutes to try the new pod again";
            return Diagnosis::new(Cause::SchedulerBackOff { pod: pod.name().into() }, summary);
        }
        let is_in_doubt = !plan.is_proven || plan.can_grow || self.is_over_quota;
        if self.may_be_held() && rollout.has_placed_old_pods() && is_in_doubt {
            let missing = rollout.replicas() - rollout.deployment.counts().available;
            let one_more = missing.max(self.question.manifest.pace().unavailable) + 1;
            let doubt = if plan.can_grow { "the autoscaler has brought no node".into() } else { self.doubt(plan) };
            let needed = NeededStrategy {
                surge: self.is_over_quota.then_some(0),
                unavailable: one_more.min(rollout.replicas()),
                doubt: Some(doubt),
            };
            return self.no_room(plan, needed);
        }
        let cause = if self.verdict.is_some() { Cause::Unschedulable } else { Cause::Quota(None) };
        Diagnosis::new(cause, "the new pod is turned away, and no old one is seen to be in its way")
    }

    /// Why the planner's numbers are not proven.
    fn doubt(&self, plan: &Remainder) -> String {
        match self.inventory.lacks {
            [] => plan.doubt.clone(),
            kinds => format!("not all {} could be read", kinds.join(" and ")),
        }
    }

    fn no_room(&self, plan: &Remainder, needed: NeededStrategy) -> Diagnosis {
        let summary = match self.question.manifest.pace().unavailable {
            allowed if needed.unavailable <= allowed => {
                "the rollout asks for more pods than the quota allows, and each refusal doubles its wait".into()
            }
            0 => "a new pod has no room until an old one stops, and the strategy lets none stop".into(),
            allowed => format!("a new pod has no room until more old ones stop, and the strategy lets only {allowed}"),
        };
        let cause = if self.verdict.is_some() { Cause::NoRoom(needed) } else { Cause::Quota(Some(needed)) };
        Diagnosis::new(cause, summary).with_details(&plan.problem)
    }

    fn nodes_out(&self, plan: &Remainder) -> Diagnosis {
        let replicas = self.question.rollout.replicas();
        let summary = format!("only {} of {replicas} new pods fit while nodes are cordoned or not ready", plan.fit);
        let mut cordoned =
            Vec::from_iter(plan.nodes.rows.iter().filter(|row| row.is_cordoned).map(|row| row.name.clone()));
        cordoned.sort_unstable();
        let allowed = self.question.manifest.pace().unavailable;
        let then = (plan.unavailable > allowed || plan.surge.is_some()).then(|| NeededStrategy {
            surge: plan.surge,
            unavailable: plan.unavailable.max(allowed),
            doubt: None,
        });
        Diagnosis::new(Cause::NodesOut { cordoned, then }, summary).with_details(&plan.problem)
    }

    fn does_not_fit(&self, plan: &Remainder) -> Diagnosis {
        let pods = self.question.rollout.pods();
        let rest = if pods.old > 0 { ", even with the old ones gone, so no strategy can help" } else { "" };
        let summary = format!("only {} of {} new pods fit{rest}", plan.fit, pods.replicas);
        Diagnosis::new(Cause::DoesNotFit, summary).with_details(&plan.problem)
    }

    /// Holds what the cause alone says of stopping old pods against the signs that room is on its way.
    fn weigh_stopping(&self, diagnosis: &Diagnosis, plan: Option<&Remainder>) -> StoppingOldPods {
        let of_cause = diagnosis.stopping_old_pods;
        let fits_nowhere = matches!(diagnosis.code(), Code::DoesNotFit | Code::NodesOut);
        if fits_nowhere || self.verdict.is_some_and(Verdict::closes_every_node) {
            StoppingOldPods::CannotHelp
        } else if diagnosis.cause == Cause::Progressing(Step::Retrying) {
            StoppingOldPods::NotIndicated
        } else if of_cause == StoppingOldPods::RoomIsComing
            || self.question.rollout.is_preempting()
            || plan.is_some_and(|plan| plan.waits_for_pods)
        {
            StoppingOldPods::RoomIsComing
        } else if of_cause == StoppingOldPods::WouldHelp && plan.is_some_and(|plan| !plan.may_grow) {
            StoppingOldPods::WouldHelp
        } else {
            StoppingOldPods::MayHelp
        }
    }

    fn outlook(&self, diagnosis: &Diagnosis, plan: Option<&Remainder>) -> Outlook {
        let may_pass =
            matches!(diagnosis.code(), Code::Waiting | Code::BackingOff | Code::NodesOut | Code::OldPodLingers)
                || diagnosis.stopping_old_pods == StoppingOldPods::RoomIsComing
                || plan.and_then(|plan| plan.restraint.as_ref()).is_some_and(Restraint::may_pass);
        let sees_enough = match self.is_over_quota {
            true => self.sees_quotas() && self.question.rollout.sees_pods,
            false => self.inventory.lacks.is_empty(),
        };
        let stays_blocked = |plan: &Remainder| {
            let new_node_may_help = !self.is_over_quota && (plan.may_grow || plan.can_grow);
            !new_node_may_help && matches!(plan.stall, Some(Stall::NoRoom | Stall::DoesNotFit))
        };
        if may_pass {
            Outlook::MayResolve
        } else if !sees_enough {
            Outlook::ResolvesSoonOrNever
        } else if plan.is_some_and(stays_blocked) {
            Outlook::Permanent
        } else {
            Outlook::MayResolve
        }
    }

    /// The planner's correction at once where the need is proven, and else the one for a rollout that has stayed stuck.
    fn correction(&self, stopping: StoppingOldPods, plan: &Remainder) -> Option<DueCorrection> {
        if let Some(correction) = plan.correction.clone().filter(|_| stopping == StoppingOldPods::WouldHelp) {
            return Some(DueCorrection { correction, delay: Delay::None });
        }
        let correction = plan.late_correction.clone().filter(|_| self.may_be_held())?;
        let room_may_come = stopping == StoppingOldPods::RoomIsComing || plan.may_grow || plan.restraint.is_some();
        Some(DueCorrection { correction, delay: if room_may_come { Delay::ForRoom } else { Delay::Patience } })
    }

    /// Why the policy and the controller stop no pod, where the settings leave this Deployment to them.
    fn restraint_in_words(&self, plan: &Remainder) -> Option<String> {
        let Question { manifest, settings, .. } = self.question;
        let restraint = plan.restraint.as_ref().filter(|_| manifest.duty(settings) != Duty::None)?;
        Some(format!("{}; {}", restraint.reason(), restraint.remedy(settings)))
    }
}

/// A new pod has a node, but not the volume that old pods have attached to another. `fault` is the kubelet's view.
pub fn volume_in_use(question: Question, fault: Diagnosis) -> Result<Diagnosis> {
    let rollout = question.rollout;
    let plan = plan(question, question.cluster.inventory()?, Symptom::VolumeInUse)?;
    let (correction, restraint) = plan.map(|plan| (plan.correction, plan.restraint)).unwrap_or_default();
    let outlook = if rollout.terminating.is_empty() { Outlook::ResolvesSoonOrNever } else { Outlook::MayResolve };
    if let Some(held @ Restraint::VolumeHeld(_)) = restraint {
        let diagnosis = Diagnosis {
            cause: Cause::VolumeHeldByOthers { remedy: held.remedy(question.settings) },
            summary: "a new pod waits for a volume that another workload keeps attached to another node".into(),
            stopping_old_pods: StoppingOldPods::CannotHelp,
            outlook,
            ..fault
        };
        return Ok(diagnosis.with_details([held.reason()]));
    }
    let doubt = (rollout.replicas() > 1).then(|| "the new pods must all be on one node".into());
    Ok(Diagnosis {
        cause: Cause::VolumeHeldByOldPods(NeededStrategy { surge: None, unavailable: rollout.replicas(), doubt }),
        summary: "a new pod waits for a volume that stays attached to another node until the old pods stop".into(),
        stopping_old_pods: if correction.is_some() { StoppingOldPods::WouldHelp } else { fault.stopping_old_pods },
        correction: correction.map(|correction| DueCorrection { correction, delay: Delay::None }),
        outlook,
        ..fault
    })
}

/// A queue keeps the new pod from the scheduler, which so says nothing. The planner may know that it has no room anyway.
pub fn behind_a_gate(question: Question, fault: Diagnosis) -> Result<Diagnosis> {
    let plan = plan(question, question.cluster.inventory()?, Symptom::NoRoom)?;
    let Some(Remainder { correction: Some(correction), problem, .. }) = plan else { return Ok(fault) };
    Ok(Diagnosis { correction: Some(DueCorrection { correction, delay: Delay::Patience }), ..fault }
        .with_details(problem))
}

/// An old pod that the rollout waits for, and that will not go by itself.
pub fn lingering(rollout: &Rollout, pod: &Pod) -> Diagnosis {
    let due = seconds(&pod.metadata.deletion_timestamp);
    let (why, words) = match (items(&pod.metadata.finalizers).first(), due) {
        (Some(finalizer), _) => (Lingering::Finalizer, format!("finalizer {finalizer} holds it")),
        (None, None) => (Lingering::NeverDeleted, "it has ended, and was never deleted".into()),
        (None, Some(_)) => {
            (Lingering::NodeSilent, format!("node {} has not stopped it", pod.node().unwrap_or_default()))
        }
    };
    let summary = format!("the rollout waits for old pod {} to go, but {words}", pod.name());
    Diagnosis::new(Cause::OldPodLingers { pod: pod.name().into(), why }, summary)
        .with_since(due)
        .may_help_if_held_back(rollout)
}
