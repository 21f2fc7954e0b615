//! A rollout that waits for room: what the planner makes of the rest of it, held against what the scheduler says.

use std::cmp::Reverse;

use anyhow::{Result, anyhow};
use rollout_guard_core::{
    Duty, Manifest, NodeTable, POD, QUOTA, Remainder, Restraint, Snapshot, Stall, Symptom, Underway, counted,
};
use serde_json::Value;

use super::{
    diagnosis::{Case, Diagnosis, waiting},
    explanation::{Advice, Cause, Chance, Code, Help, Node, Room, Way},
};
use crate::source::{
    object::{condition, name, namespace, text},
    rollout::{hash, node},
    rollouts::Surroundings,
};

const MOST_ROWS: usize = 8;
/// The scheduler tries a pod again within this many seconds of a change.
const RETRY: i64 = 10;
/// How long an autoscaler gets to bring a node.
const SCALE_UP: i64 = 600;
/// The scheduler's words for what an old pod can hold.
const HELD: [&str; 8] = [
    "Insufficient ",
    "Too many pods",
    "anti-affinity",
    "free ports",
    "topology spread constraints",
    "ReadWriteOncePod",
    "cannot allocate all claims",
    "max volume count",
];
/// Those of them for what any pod can hold.
const SHARED: [&str; 2] = ["Insufficient ", "Too many pods"];
/// Its words for a node that is closed to the pod, whatever runs there.
const CLOSED: [&str; 5] = ["node affinity", "NodeAffinity", "untolerated taint", "were unschedulable", "not found"];
/// Its words for a pod that only other pods' anti-affinity keeps out. That of Kubernetes 1.34 misses that those have
/// gone, and tries the pod again only after five minutes.
const REPELLED: &str = "existing pods anti-affinity";

struct Shortage<'s> {
    case: &'s Case<'s>,
    plan: &'s Remainder,
    /// The kinds that the planner would have needed all of.
    lacks: &'s [&'static str],
    sees_quotas: bool,
    is_over_quota: bool,
    /// What the scheduler said of a new pod.
    verdict: Option<&'s str>,
}

/// What the planner makes of the rest of the rollout. `None` for a pod that is past its limits.
fn plan(case: &Case, surroundings: &Surroundings, symptom: Symptom) -> Result<Option<Remainder>> {
    let rollout = case.rollout;
    let serving = rollout.serving();
    let old = serving.first().map(|(set, _)| (name(set), set.to_string()));
    let old = match &old {
        Some((name, json)) => Some(
            Manifest::read(json, namespace(&rollout.deployment)).map_err(|bad| anyhow!("ReplicaSet {name}: {bad}"))?,
        ),
        None => None,
    };
    let placed = rollout.new_pods.iter().filter_map(node).count();
    let underway = Underway {
        new: case.manifest,
        hash: rollout.new_set.as_ref().map_or("unknown", hash),
        old: old.as_ref(),
        has_one_old_revision: serving.len() == 1,
        placed: placed.try_into()?,
        others: (rollout.places().len() - placed).try_into()?,
        sees_all: surroundings.lacks.is_empty(),
        yielding: case.yielding,
        symptom,
    };
    Ok(underway.remainder(&case.policy.settings, &Snapshot::of(&surroundings.cluster)))
}

/// Whether a quota or the scheduler refuses the new pod for something that an old pod can hold.
fn is_held(verdict: Option<&str>, is_over_quota: bool) -> bool {
    is_over_quota || verdict.is_some_and(|verdict| HELD.iter().any(|words| verdict.contains(words)))
}

/// Whether the scheduler's words name an extended resource, or a DRA claim.
fn lacks_a_device(verdict: &str) -> bool {
    let mut resources = verdict.split("Insufficient ").skip(1).filter_map(|rest| rest.split([',', ' ']).next());
    resources.any(|resource| resource.contains('/')) || verdict.contains("cannot allocate all claims")
}

/// Why the policy and the controller stop no pod, where the settings leave this Deployment to them.
fn restraint_in_words(case: &Case, restraint: &Restraint) -> Option<String> {
    let settings = &case.policy.settings;
    (case.manifest.duty(settings) != Duty::None)
        .then(|| format!("{}; {}", restraint.reason(), restraint.remedy(settings)))
}

pub fn diagnose(case: &Case, is_over_quota: bool) -> Result<Diagnosis> {
    let (rollout, surroundings) = (case.rollout, case.source.surroundings()?);
    if rollout.has_moved {
        return Ok(waiting("its pods changed while the cluster was being read"));
    }
    let verdict = rollout.unschedulable().map(|pod| text(&condition(pod, "PodScheduled")["message"]));
    // What follows is about taking room from others, which a Deployment's own pods are safe from.
    let verdict = verdict.and_then(|it| it.split(" preemption:").next()?.split(" no new claims to deallocate").next());
    let symptom = if verdict.is_some_and(lacks_a_device) { Symptom::NoDevice } else { Symptom::NoRoom };
    let plan = plan(case, &surroundings, symptom)?;
    let restraint = plan.as_ref().and_then(|plan| plan.restraint.clone());
    let sees_quotas = surroundings.cluster.knows(QUOTA);
    let (cause, mut advice) = match plan.as_ref().filter(|_| rollout.sees_pods) {
        Some(plan) => {
            Shortage { case, plan, lacks: &surroundings.lacks, sees_quotas, is_over_quota, verdict }.diagnose()
        }
        None if is_over_quota => (Cause::new(Code::Quota, "a quota has no room for a new pod"), Advice::default()),
        None => (Cause::new(Code::Unschedulable, "no node takes the new pod"), Advice::default()),
    };
    let is_closed = |reason: &str| CLOSED.iter().any(|words| reason.contains(words));
    let is_all_closed = verdict.is_some_and(|it| it.split(", ").all(is_closed));
    let is_preempting =
        rollout.new_pods.iter().any(|pod| pod["status"]["nominatedNodeName"].is_string() && node(pod).is_none());
    let help = match (cause.code, cause.help, &plan) {
        (Code::DoesNotFit | Code::NodesOut, ..) | (Code::Waiting, Help::No, _) => Help::No,
        _ if is_all_closed => Help::No,
        _ if is_preempting => Help::NotYet,
        (_, Help::NotYet, _) | (.., Some(Remainder { waits_for_pods: true, .. })) => Help::NotYet,
        (_, Help::Yes, Some(Remainder { may_grow: false, .. })) => Help::Yes,
        _ => Help::Perhaps,
    };
    let is_own = matches!(cause.code, Code::DoesNotFit | Code::NodesOut) || is_all_closed;
    let is_blocked = |it: &Remainder| {
        let stays = is_over_quota || (surroundings.lacks.is_empty() && !it.may_grow && !it.can_grow);
        stays && matches!(it.stall, Some(Stall::NoRoom | Stall::DoesNotFit))
    };
    let is_blind = if is_over_quota { !sees_quotas || !rollout.sees_pods } else { !surroundings.lacks.is_empty() };
    let chance = match cause.code {
        Code::Waiting | Code::BackingOff | Code::NodesOut | Code::OldPodLingers => Chance::Open,
        _ if help == Help::NotYet || restraint.as_ref().is_some_and(Restraint::may_pass) => Chance::Open,
        _ if is_blind => Chance::Slim,
        _ if plan.as_ref().is_some_and(is_blocked) => Chance::None,
        _ => Chance::Open,
    };
    if let Some(Remainder { nodes, correction, late_correction, may_grow, .. }) = plan {
        let wait = if may_grow || restraint.is_some() { Help::NotYet } else { Help::Perhaps };
        let late_correction = late_correction.filter(|_| is_held(verdict, is_over_quota)).map(|late| (late, wait));
        let is_shared = verdict.is_some_and(|it| SHARED.iter().any(|words| it.contains(words)));
        let names = nodes.rows.iter().map(|it| it.name.clone()).collect();
        advice.room = Some(Room { correction, late_correction, nodes: names, is_shared, is_over_quota });
        (advice.nodes, advice.other_nodes) = verdict.map(|_| table(case, nodes)).unwrap_or_default();
    }
    let refusal = is_over_quota.then(|| format!("the API server says: {}", text(&rollout.refusal()["message"])));
    let cause = cause.helped(help).own(is_own).chance(chance);
    let cause = cause.restrained(restraint.and_then(|restraint| restraint_in_words(case, &restraint)));
    Ok((cause.with(verdict.map(|it| format!("the scheduler says: {it}"))).with(refusal), advice))
}

impl Shortage<'_> {
    fn diagnose(&self) -> Diagnosis {
        let (Self { case, plan, .. }, rollout) = (self, self.case.rollout);
        let (replicas, allowed) = (rollout.replicas(), case.pace.unavailable);
        let is_held = is_held(self.verdict, self.is_over_quota);
        let may_be_growing = !rollout.has_lasted(rollout.last_progress(), SCALE_UP) && !rollout.is_past_deadline();
        if plan.can_grow && !self.is_over_quota && plan.fit >= replicas && may_be_growing {
            let cause = Cause::new(Code::Waiting, "a new pod waits for an autoscaler to add a node");
            return (cause.helped(Help::NotYet), Advice::default());
        }
        match plan.stall {
            Some(Stall::NodesUnavailable) => return self.nodes_out(),
            Some(Stall::DoesNotFit) => return self.does_not_fit(),
            _ => {}
        }
        let has_old_pods = rollout.old_pods.iter().any(|pod| node(pod).is_some());
        let Remainder { is_proven, unavailable: needed, surge, .. } = **plan;
        let doubt = match self.lacks {
            [] => plan.doubt.clone(),
            kinds => format!("not all {} could be read", kinds.join(" and ")),
        };
        let is_blocked = plan.stall == Some(Stall::NoRoom) || (is_held && needed > allowed);
        if has_old_pods && (is_blocked || (self.is_over_quota && surge.is_some())) {
            let (cause, advice) = self.make_room(surge, needed.max(allowed), (!is_proven).then_some(doubt));
            return (cause.helped(if is_held { Help::Yes } else { Help::Perhaps }), advice);
        }
        // The planner sees nothing in the way.
        let is_fresh = rollout.clock.is_exact && !rollout.has_lasted(rollout.last_progress(), RETRY);
        if let Some(pod) = rollout.terminating.first().filter(|_| is_held && !self.is_over_quota) {
            case.lingering(pod)
        } else if is_fresh {
            waiting("a new pod was turned away a moment ago, and will be tried again")
        } else if self.verdict.is_none() && self.sees_quotas {
            let summary = "the quota has room now, but the new ReplicaSet waits up to 1,000 s between tries";
            (Cause::new(Code::BackingOff, summary), Advice { way_out: case.retry(), ..Advice::default() })
        } else if let Some(pod) =
            rollout.unschedulable().filter(|_| is_proven && self.is_repelled() && plan.nodes.has_room)
        {
            let summary = "a node has room now, but the scheduler waits up to 5 minutes to try the new pod again";
            let way = Way { summary: "replace the Pending pod".into(), ..case.delete(pod, false) };
            (Cause::new(Code::BackingOff, summary), Advice { way_out: Some(way), ..Advice::default() })
        } else if is_held && has_old_pods && (!is_proven || plan.can_grow || self.is_over_quota) {
            let down = (replicas - rollout.status("availableReplicas")).max(allowed);
            let doubt = if plan.can_grow { "the autoscaler has brought no node".into() } else { doubt };
            self.make_room(self.is_over_quota.then_some(0), (down + 1).min(replicas), Some(doubt))
        } else {
            let cause = Cause::new(
                self.code(Code::Unschedulable),
                "the new pod is turned away, and no old one is seen to be in its way",
            );
            (cause, Advice::going_back(["correct what the message names".into()]))
        }
    }

    fn is_repelled(&self) -> bool {
        self.verdict.is_some_and(|it| it.contains(REPELLED))
    }

    fn code(&self, on_nodes: Code) -> Code {
        if self.verdict.is_none() { Code::Quota } else { on_nodes }
    }

    fn make_room(&self, surge: Option<i64>, unavailable: i64, doubt: Option<String>) -> Diagnosis {
        let (case, plan) = (self.case, self.plan);
        let summary = match case.pace.unavailable {
            allowed if unavailable <= allowed => {
                "the rollout asks for more pods than the quota allows, and each refusal doubles its wait".into()
            }
            0 => "a new pod has no room until an old one stops, and the strategy lets none stop".into(),
            allowed => format!("a new pod has no room until more old ones stop, and the strategy lets only {allowed}"),
        };
        let mut way = case.change_strategy(surge, unavailable, self.is_over_quota);
        way.doubt = doubt;
        let stall = "On Kubernetes 1.34 each step may take 5 minutes. Run explain again to shorten that.";
        way.notes.extend(self.is_repelled().then(|| stall.into()));
        let mut lasting_fix = Vec::from_iter(plan.remedy.clone());
        if plan.remedy.is_some() || plan.problem.is_empty() {
            let surge = surge.map(|pods| format!("maxSurge: {pods}, ")).unwrap_or_default();
            let or = if lasting_fix.is_empty() { "" } else { "or " };
            lasting_fix.push(format!("{or}put {surge}maxUnavailable: {unavailable} in {}", case.managers.source()));
        }
        lasting_fix.extend(self.missing_lookup());
        let cause = Cause::new(self.code(Code::NoRoom), summary).with(plan.problem.iter().cloned());
        (cause, Advice { way_out: Some(way), lasting_fix, ..Advice::default() })
    }

    /// Where the policy tightened the strategy without the lookup that shows this blocker.
    fn missing_lookup(&self) -> Option<String> {
        let (kind, Case { manifest, policy, .. }) = (if self.is_over_quota { QUOTA } else { POD }, self.case);
        (manifest.is_tightened() && !policy.settings.lookups().contains(&kind)).then(|| {
            format!("an administrator can add {} to the policy's cluster.lookups, so that it sees this", kind.name)
        })
    }

    fn nodes_out(&self) -> Diagnosis {
        let (case, plan) = (self.case, self.plan);
        let (fit, replicas) = (plan.fit, case.rollout.replicas());
        let summary = format!("only {fit} of {replicas} new pods fit while nodes are cordoned or not ready");
        let mut cordoned: Vec<&str> = plan.nodes.rows.iter().filter(|it| it.is_cordoned).map(|it| &*it.name).collect();
        cordoned.sort_unstable();
        let way_out = (!cordoned.is_empty()).then(|| {
            let surge = plan.surge;
            let is_enough = plan.unavailable <= case.pace.unavailable && surge.is_none();
            let unavailable = plan.unavailable.max(case.pace.unavailable);
            case.uncordon(&cordoned, (!is_enough).then(|| case.change_strategy(surge, unavailable, self.is_over_quota)))
        });
        let advice = Advice::going_back(["bring those nodes back, or add others".into()]);
        let cause = Cause::new(Code::NodesOut, summary).with(plan.problem.iter().cloned());
        (cause, Advice { goes_back: way_out.is_none(), way_out, ..advice })
    }

    fn does_not_fit(&self) -> Diagnosis {
        let (case, plan) = (self.case, self.plan);
        let (fit, pods) = (plan.fit, case.rollout.pods());
        let rest = if pods.old > 0 { ", even with the old ones gone, so no strategy can help" } else { "" };
        let cause = Cause::new(Code::DoesNotFit, format!("only {fit} of {} new pods fit{rest}", pods.replicas));
        (cause.with(plan.problem.iter().cloned()), Advice::going_back(plan.remedy.clone()))
    }
}

/// A new pod has a node, but not the volume that old pods have attached to another.
pub fn volume_in_use(case: &Case, fault: Cause) -> Result<Diagnosis> {
    let plan = plan(case, &*case.source.surroundings()?, Symptom::VolumeInUse)?;
    let (correction, restraint) = plan.map(|plan| (plan.correction, plan.restraint)).unwrap_or_default();
    let chance = if case.rollout.terminating.is_empty() { Chance::Slim } else { Chance::Open };
    let cause = Cause { code: Code::VolumeInUse, chance, ..fault };
    if let Some(held @ Restraint::VolumeHeld(_)) = restraint {
        let summary = "a new pod waits for a volume that another workload keeps attached to another node".into();
        let cause = Cause { summary, ..cause }.with([held.reason()]).helped(Help::No).own(true);
        return Ok((cause, Advice::going_back([held.remedy(&case.policy.settings)])));
    }
    let summary = "a new pod waits for a volume that stays attached to another node until the old pods stop".into();
    let mut way = case.change_strategy(None, case.rollout.replicas(), false);
    way.doubt = (case.rollout.replicas() > 1).then(|| "the new pods must all be on one node".into());
    let lasting_fix = vec![format!("{}, or use ReadWriteMany", case.stop_all_for_good())];
    let help = if correction.is_some() { Help::Yes } else { cause.help };
    let room = Room { correction, ..Room::default() };
    Ok((
        Cause { summary, help, ..cause },
        Advice { way_out: Some(way), lasting_fix, room: Some(room), ..Advice::default() },
    ))
}

/// The nodes with the workload's pods come first, and then those with the least in the way.
fn table(case: &Case, NodeTable { rows, mut ruled_out, .. }: NodeTable) -> (Vec<Node>, Vec<String>) {
    let on = |pods: &[Value], name: &str| pods.iter().filter(|pod| node(pod) == Some(name)).count();
    let mut nodes: Vec<Node> = Vec::from_iter(rows.into_iter().map(|row| Node {
        old_pods: on(&case.rollout.old_pods, &row.name),
        new_pods: on(&case.rollout.new_pods, &row.name),
        name: row.name,
        free: row.free.into_iter().collect(),
        obstacles: row.obstacles,
    }));
    nodes.sort_by_cached_key(|it| (Reverse((it.old_pods > 0, it.new_pods > 0)), it.obstacles.len(), it.name.clone()));
    if nodes.len() > MOST_ROWS {
        ruled_out.insert(0, format!("{} not shown", counted(nodes.len() - MOST_ROWS, "more node")));
        nodes.truncate(MOST_ROWS);
    }
    (nodes, ruled_out)
}
