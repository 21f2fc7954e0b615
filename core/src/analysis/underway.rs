//! The room for what is left of a rollout that is under way.
//!
//! The planner weighs whole rollouts. Half of one is a smaller one: the new pods that have a node stay where they are,
//! like another workload's, and only the rest have to take the place of the old.

use std::ops::ControlFlow;

use super::{Correction, Manifest};
use crate::{
    api::KINDS,
    capacity::{
        blocker::Obstacle,
        estimate::{NodeTable, Progress, Stall},
    },
    cluster::Snapshot,
    facts::{Depth, Facts, Lookups, Question, Stage},
    known::{Answer, Missing, Side},
    planner,
    rules::{
        choice::{Observation, Restraint, Symptom},
        context::Context,
        scope::Scope,
        strategy,
    },
    settings::Settings,
    workload::accelerator,
};

/// A Deployment between two revisions.
pub struct Underway<'a> {
    /// The Deployment.
    pub new: &'a Manifest<'a>,
    /// The `pod-template-hash` of its template.
    pub hash: &'a str,
    /// The ReplicaSet that has the most old pods.
    pub old: Option<&'a Manifest<'a>>,
    /// No other ReplicaSet has any.
    pub has_one_old_revision: bool,
    /// The new pods that have a node.
    pub placed: i32,
    /// All its other pods that have not ended. A quota counts them, whether or not their nodes can be seen.
    pub others: i64,
    /// All nodes and pods of the cluster are known. Otherwise nothing is proven.
    pub sees_all: bool,
    /// The new ReplicaSets, by namespace and name, of other stuck rollouts whose pods are no smaller. If one of their
    /// pods takes the room that this rollout frees, an old one stops and gives as much back.
    pub yielding: &'a [(String, String)],
    /// What holds the new pods back, going by the scheduler or a kubelet.
    pub symptom: Symptom,
}

/// The planner's answer. Its numbers are proven, or else are the best that cannot be ruled out.
pub struct Remainder {
    /// Why the rollout cannot go on, if the planner can tell.
    pub stall: Option<Stall>,
    /// The new pods that fit in the end, on the nodes that take pods today.
    pub fit: i64,
    /// The least `maxUnavailable` that finishes whichever old pods go first, once the nodes that it needs are back.
    pub unavailable: i64,
    /// The most extra pods that the quotas allow, if the strategy asks for more.
    pub surge: Option<i64>,
    /// Whether those two are sure to finish it.
    pub is_proven: bool,
    /// Why they may not be.
    pub doubt: String,
    /// What is in the way, with the numbers.
    pub problem: Vec<String>,
    /// What would take it away for good.
    pub remedy: Option<String>,
    /// An autoscaler can add a node for the pod.
    pub can_grow: bool,
    /// A new node may come, and the rollout is not known to stick even then.
    pub may_grow: bool,
    /// Other workloads' terminating pods may leave room.
    pub waits_for_pods: bool,
    /// What the policy would do about it, with these facts.
    pub correction: Option<Correction>,
    /// What it would do once the rollout has stayed stuck for long.
    pub late_correction: Option<Correction>,
    /// Why it would not stop the pods that are in the way.
    pub restraint: Option<Restraint>,
    /// The resource of which a quota has too little, if that is what is in the way.
    pub short_in_quota: Option<String>,
    /// The nodes, one by one.
    pub nodes: NodeTable,
}

impl Underway<'_> {
    /// `None` for a pod that is past the planner's limits.
    pub fn remainder(&self, settings: &Settings, cluster: &Snapshot) -> Option<Remainder> {
        let (new, old, pace) = (&self.new.0, self.old.map(|it| &it.0), self.new.pace());
        if old.into_iter().chain([new]).any(|it| planner::over_limit(it).is_some()) {
            return None;
        }
        let (fetch, left) = (cluster.fetch(&KINDS, usize::MAX), (new.replicas - self.placed).max(1));
        let stage = Stage::Underway {
            hash: self.hash,
            has_one_old_revision: self.has_one_old_revision,
            pods: self.others,
            yielding: self.yielding,
        };
        let question =
            Question { new, old, stage, ours: &[], candidate: None, most_replicas: left, needs_device: true };
        let facts = Facts::new(question, settings, Lookups::new(cluster, &fetch));
        let (estimate, state, left) = (facts.estimate(left, Depth::Pods), facts.state(Depth::Pods), i64::from(left));
        let is_proven = self.sees_all && estimate.fit.at_least.fit_today >= left;
        let room = estimate.fit.on(if is_proven { Side::AtLeast } else { Side::AtMost });
        let side = if estimate.fit.at_most.blocker.is_some() { Side::AtMost } else { Side::AtLeast };
        let blocker = estimate.fit.on(side).blocker.as_ref();
        // The old pods' anti-affinity goes with them.
        let lasting = blocker.filter(|it| !matches!(it.obstacle, Obstacle::AntiAffinity { among_new: false, .. }));
        let scope = &Scope::of(new, settings);
        let device = accelerator(new, &settings.gpu);
        let context =
            Context { facts: &facts, scope, history: None, accelerator: device.as_deref(), from_autoscaler: false };
        let decide = |has_lasted| {
            let observation = Observation { symptom: self.symptom, has_lasted };
            strategy::midway(&context, self.new.author(), estimate.clone(), observation)
        };
        let (strategy, restraint) = decide(false);
        let may_change_later = restraint == Some(Restraint::RoomMayCome) || self.symptom == Symptom::NoDevice;
        let (scale_up, is_in_doubt) = (facts.all_scale_up(&state), !estimate.is_stuck(pace));
        Some(Remainder {
            may_grow: is_in_doubt && (scale_up.is_possible() || state.is_elastic() != Answer::No),
            waits_for_pods: is_in_doubt && state.pods.clone().yes().is_some_and(|(_, usage)| usage.has_terminating),
            correction: self.new.correct_to(strategy),
            late_correction: may_change_later.then(|| self.new.correct_to(decide(true).0)).flatten(),
            restraint,
            stall: match estimate.progress(pace) {
                Progress::Stuck(stall) => Some(stall),
                // It has stopped, so the order was an unlucky one.
                Progress::Unknown(Missing::OrderOfRemoval(_)) => Some(Stall::NoRoom),
                _ => None,
            },
            fit: room.fit_today.min(left) + i64::from(self.placed),
            unavailable: if room.fit_today < room.fit.min(left) && room.surges_when_back { 0 } else { room.needed },
            surge: Some(room.surge_limit).filter(|limit| *limit < pace.surge),
            is_proven,
            doubt: estimate.missing.reason(),
            problem: blocker.map(|it| it.words().clauses()).unwrap_or_default(),
            remedy: lasting.map(|it| it.words().remedy),
            can_grow: settings.cluster.elastic || scale_up.can_grow || scale_up.is_growing,
            short_in_quota: blocker.and_then(|blocker| match &blocker.obstacle {
                Obstacle::Quota { resource, .. } => Some(resource.clone()),
                _ => None,
            }),
            nodes: NodeTable::of(&state, side, |visit| {
                facts.lookups.each_node(&mut |node| {
                    visit(node);
                    ControlFlow::Continue(())
                });
            }),
        })
    }
}
