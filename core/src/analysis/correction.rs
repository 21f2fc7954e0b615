//! What the controller writes to a Deployment that runs. Each write brings its own record.

use std::collections::BTreeMap;

use super::Manifest;
use crate::{
    cluster::Snapshot,
    facts::{Facts, Lookups, Question, Stage},
    finding::{Rule, counted},
    history::{ANNOTATION, Derived, Intervention, Reason, Record, StrategyNote, stamp},
    json::Edit,
    planner,
    rules::{
        replicas,
        scope::{ALLOW_DOWNTIME, Scope, is_auto},
    },
    settings::{Mode, Settings},
    workload::{
        accelerator, requests,
        strategy::{Pace, Strategy},
    },
};

pub(super) const RECORD: &[&str] = &["metadata", "annotations", ANNOTATION];

/// One write.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Correction {
    /// What it comes to.
    pub action: Action,
    /// What the Deployment will be at afterwards.
    pub goal: Goal,
    /// As in `set maxUnavailable: 25%`.
    pub words: String,
    /// Whether it lets the last Ready pod stop.
    pub is_downtime: bool,
    /// The fields to set.
    pub edits: Vec<Edit>,
}

/// The pace or the replica count that a [`Correction`] sets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Goal {
    /// What the new strategy comes to.
    Pace(Pace),
    /// The new count.
    Replicas(i32),
}

impl Correction {
    /// The write that sets the replica count, and `record` with it.
    pub(super) fn scale(action: Action, count: i32, record: Edit) -> Self {
        let edits = vec![Edit { path: &["spec", "replicas"], value: Some(count.into()) }, record];
        let words = format!("scale to {}", counted(count, "replica"));
        Self { action, goal: Goal::Replicas(count), words, is_downtime: false, edits }
    }
}

/// The kinds of [`Correction`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Action {
    /// Fewer extra pods, as a quota allows no more.
    LimitSurge,
    /// The author's strategy again.
    TakeBack,
    /// More old pods stop first than the author's strategy allows.
    StopFirst,
    /// One old pod may stop, to see whether a new one becomes Ready then.
    Trial,
    /// The old pods that were stopped may run again.
    BringBack,
    /// More replicas, for `auto`.
    ScaleUp,
    /// Fewer.
    ScaleDown,
}

/// What the settings want of the controller for one Deployment's strategy.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Duty {
    /// It is skipped, exempt or being deleted.
    None,
    /// Its rule only warns or validates.
    Report,
    /// Its rule mutates.
    Correct,
}

impl Manifest<'_> {
    /// By the rule that decides its strategy.
    pub fn duty(&self, settings: &Settings) -> Duty {
        let rule = if accelerator(&self.0, &settings.gpu).is_some() { Rule::Gpu } else { Rule::Surge };
        match settings.reach(rule).mode {
            _ if self.0.metadata.deletion_timestamp.is_some() || !Scope::of(&self.0, settings).has(rule) => Duty::None,
            Mode::Mutate => Duty::Correct,
            _ => Duty::Report,
        }
    }

    /// Whether its author has said, on the Deployment itself, that pods may be stopped to free its rollouts.
    pub fn asks_for_downtime(&self, settings: &Settings) -> bool {
        self.0.annotation(ALLOW_DOWNTIME).is_some() && Scope::of(&self.0, settings).allows_downtime
    }

    /// What one pod requests of each resource. Its slot on a node counts as 1 of `pods`.
    pub fn requests(&self) -> BTreeMap<String, i64> {
        let resources = requests::mentioned(&self.0.pod).chain([requests::PODS]);
        resources.map(|name| (name.into(), requests::request(&self.0.pod, name))).collect()
    }

    pub(super) fn note(&self) -> Option<StrategyNote> {
        Record::of(&self.0).strategy
    }

    /// Whether the controller has done anything about this rollout's strategy.
    pub fn has_intervention(&self) -> bool {
        self.intervention().is_some()
    }

    /// The last thing that the controller did about this rollout.
    pub fn intervention(&self) -> Option<Intervention> {
        self.note()?.reason.intervention()
    }

    /// Whether the strategy is the policy's or the controller's, and the rollout is theirs to see through.
    pub fn is_in_our_hands(&self) -> bool {
        self.note().is_some() && !self.is_held_by_hand()
    }

    /// Paused, or rescued. A rescue that the policy did not see leaves a record of a tighter strategy behind.
    pub fn is_held_by_hand(&self) -> bool {
        let is_looser = |it: StrategyNote| self.pace().unavailable > it.set.unavailable(self.0.replicas);
        let claimed = self.0.annotation(ANNOTATION).and_then(Record::parse).and_then(|record| record.strategy);
        self.0.paused || claimed.is_some_and(|it| it.reason == Reason::Rescue || is_looser(it))
    }

    pub(super) fn author(&self) -> Strategy {
        self.note().map_or(self.0.strategy.resolved(), |it| it.author)
    }

    /// The author's strategy, where ours lets fewer pods stop and not because the new pods cannot run.
    pub fn take_back(&self) -> Option<Correction> {
        self.note().filter(|it| it.reason != Reason::KeepServing).and_then(|it| self.correct_to(it.author))
    }

    /// `None` unless `target` lets more pods stop, or as many with fewer extra ones.
    pub(super) fn correct_to(&self, target: Strategy) -> Option<Correction> {
        let (workload, author, now) = (&self.0, self.author(), self.pace());
        let then = target.pace(workload.replicas);
        let action = match then.unavailable - now.unavailable {
            _ if self.is_held_by_hand() => return None,
            1.. if then.unavailable > author.unavailable(workload.replicas) => Action::StopFirst,
            1.. => Action::TakeBack,
            0 if then.surge < now.surge => Action::LimitSurge,
            _ => return None,
        };
        let has_been_brought_back =
            matches!(self.intervention(), Some(Intervention::BroughtBack | Intervention::Retried));
        Some(self.set_strategy(
            target,
            action,
            if has_been_brought_back { Intervention::Retried } else { Intervention::Corrected },
        ))
    }

    /// The write that sets `target`, and records it as this `intervention`.
    pub(super) fn set_strategy(&self, target: Strategy, action: Action, intervention: Intervention) -> Correction {
        let (workload, pace) = (&self.0, target.pace(self.0.replicas));
        let note =
            StrategyNote { author: self.author(), set: target, reason: Reason::Controller(intervention), before: None };
        let mut edits = workload.strategy.edits(target);
        edits.push(self.record(Record { strategy: Some(note), ..Record::of(workload) }));
        let is_downtime = action == Action::StopFirst && pace.unavailable >= workload.replicas.into();
        let cost = if is_downtime { " (downtime until a new pod is Ready)" } else { "" };
        let words = target.describe_edit(workload.strategy.resolved()) + cost;
        Correction { action, goal: Goal::Pace(pace), words, is_downtime, edits }
    }

    /// Whether the count may be `auto`'s, or one that the policy kept for an autoscaler.
    pub fn has_our_count(&self) -> bool {
        is_auto(&self.0) || Record::of(&self.0).count.is_some_and(|note| note.kept.is_some())
    }

    /// Whether `rollout-guard/replicas: auto` chose its count, and may change it. Zero and a person's own count stay.
    pub fn follows_nodes(&self, settings: &Settings) -> bool {
        let (workload, scope) = (&self.0, Scope::of(&self.0, settings));
        (scope.auto_replicas && scope.has(Rule::Replicas) && settings.replicas.reach.mode == Mode::Mutate)
            && (!workload.paused && workload.metadata.deletion_timestamp.is_none())
            && workload.replicas == Record::of(workload).replicas.map_or(1, |it| it.set)
            && planner::over_limit(workload).is_none()
    }

    /// The count that `auto` gives on today's nodes, if that is another. It goes down only where that is not in doubt,
    /// and never while old pods serve for a template that has yet to show that it works.
    pub fn follow_nodes(&self, settings: &Settings, cluster: &Snapshot) -> Option<Correction> {
        let (new, most_replicas) = (&self.0, settings.replicas.auto_max);
        let (fetch, record) = (cluster.fetch(settings.lookups(), usize::MAX), Record::of(new));
        let (stage, ours) = (Stage::Ahead(Some(new)), &record.spread[..]);
        let question = Question { new, old: None, stage, ours, candidate: None, most_replicas, needs_device: false };
        let (count, bound) = replicas::auto_count(&Facts::new(question, settings, Lookups::new(cluster, &fetch)))?;
        let action = match count - new.replicas {
            1.. => Action::ScaleUp,
            ..=-1 if bound.eligible > 0 && bound.doubt.is_none() && !new.is_replacing_pods() => Action::ScaleDown,
            _ => return None,
        };
        let record = self.record(Record { replicas: Some(Derived { author: 1, set: count }), ..record.clone() });
        Some(Correction::scale(action, count, record))
    }

    pub(super) fn record(&self, record: Record) -> Edit {
        Edit { path: RECORD, value: record.text(Some(&stamp(&self.0))).map(Into::into) }
    }
}
