//! The ways out for a rollout whose new pods seem to be at fault.

use anyhow::Result;
use rollout_guard_core::counted;
use rollout_guard_diagnosis::{Cause, Code, Diagnosis, StoppingOldPods, objects::DeploymentExt};

use super::{
    explanation::{Action, Advice, Way},
    managers::Edit,
    revisions::{self, Record, Revision},
    subject::Subject,
    ways::UNTRIED,
};

pub const NO_STRATEGY: &str = "A change of strategy would not help.";

impl Subject<'_> {
    /// Where the new revision seems to be at fault, offers an earlier one, and stopping old pods in case those are in
    /// the way after all. Returns whether an earlier revision is called for.
    pub fn add_ways_back(&self, diagnosis: &Diagnosis, advice: &mut Advice) -> Result<bool> {
        if !self.blames_new_revision(diagnosis) {
            return Ok(false);
        }
        advice.other_way = self.stop_old_pods_anyway(diagnosis);
        if self.rollout.was_complete() {
            return Ok(false);
        }
        advice.way_out = self.roll_back(&revisions::judge(self.rollout, self.context.source)?);
        if let Some(way) = &mut advice.way_out {
            if way.commands.is_empty() {
                let (history, undo) = self.history_commands();
                advice.inspect.push(history);
                way.notes.push(format!("Once you know its number: {undo} NUMBER"));
            }
            if !self.may_old_pods_be_in_the_way(diagnosis) {
                way.notes.insert(0, NO_STRATEGY.into());
            }
        }
        Ok(true)
    }

    fn blames_new_revision(&self, diagnosis: &Diagnosis) -> bool {
        match &diagnosis.cause {
            Cause::Refused(_) | Cause::DoesNotFit | Cause::VolumeHeldByOthers { .. } => true,
            // A paused Deployment cannot be rolled back.
            Cause::PodFault(_) => !self.rollout.deployment.is_paused(),
            Cause::Quota(None) | Cause::Unschedulable => diagnosis.room.is_some() && self.rollout.sees_pods,
            Cause::NodesOut { cordoned, .. } => cordoned.is_empty(),
            _ => false,
        }
    }

    fn may_old_pods_be_in_the_way(&self, diagnosis: &Diagnosis) -> bool {
        let has_old_pods = !self.rollout.sees_pods || self.rollout.has_placed_old_pods();
        has_old_pods && diagnosis.stopping_old_pods != StoppingOldPods::CannotHelp
    }

    /// The way out for the case that an old pod holds something that no object shows.
    fn stop_old_pods_anyway(&self, diagnosis: &Diagnosis) -> Option<Way> {
        let rollout = self.rollout;
        // A pod that runs may need what any old one holds. One that has yet to start needs the place of one.
        let (pods, held, lasting) = if matches!(diagnosis.code(), Code::CrashLoop | Code::NotReady) {
            (rollout.replicas(), "a lock or the leader's role", self.stop_all_for_good())
        } else {
            let one_more = (rollout.replicas() - rollout.deployment.counts().available).max(self.pace.unavailable) + 1;
            let lasting = format!("put maxUnavailable: {one_more} in {}", self.managers.source());
            (one_more, "an address or a place in a queue", lasting)
        };
        let is_a_change = (self.pace.unavailable + 1..=rollout.replicas()).contains(&pods);
        if !is_a_change || !self.may_old_pods_be_in_the_way(diagnosis) {
            return None;
        }
        let mut way = self.change_strategy(None, pods, rollout.refusal().is_some());
        way.doubt = Some(format!("it helps only if an old pod holds what the new one needs, such as {held}"));
        way.notes.retain(|note| note != UNTRIED);
        way.notes.push(format!("If it does, {lasting}. Then renew any baseline of check, which cannot see that need."));
        Some(way)
    }

    /// The command that lists the revisions, and the start of the one that goes back to one of them.
    fn history_commands(&self) -> (String, String) {
        if let Some(release) = self.managers.release() {
            let helm = self.context.connection.helm(release.namespace);
            return (format!("{helm} history {}", release.name), format!("{helm} rollback {}", release.name));
        }
        let (kubectl, target) = (self.kubectl(), self.target());
        (format!("{kubectl} rollout history {target}"), format!("{kubectl} rollout undo {target} --to-revision"))
    }

    /// `None` if there is no earlier revision. It has no command if none is known to have worked.
    fn roll_back(&self, revisions: &[Revision]) -> Option<Way> {
        let rollout = self.rollout;
        revisions.first()?;
        let Some(Revision { number, record, ready, .. }) = revisions::best(revisions) else {
            let summary = "go back to a revision that worked, though which one that is cannot be told";
            let failed = revisions.iter().filter(|revision| revision.record == Record::Failed);
            let notes = failed.map(|failed| format!("Revision {} of the Deployment has failed already.", failed.number));
            return Some(Way { notes: notes.collect(), ..Way::new(Action::RollBack, summary, Vec::new(), None) });
        };
        let command = format!("{} rollout undo {} --to-revision={number}", self.kubectl(), self.target());
        let summary = format!("go back to revision {number} of the Deployment");
        let way = Way::new(Action::RollBack, summary, vec![command], revisions::cost(rollout, *ready));
        let mut way = self.managers.protect(way, Edit::Template, self.context.connection);
        way.doubt = (*record == Record::Unknown).then(|| revisions::ONLY_ONE.into());
        let missing = rollout.replicas() - ready;
        let restarts = || format!("It has to start {} again, as any rollout does.", counted(missing, "pod"));
        way.notes.extend((missing > 0).then(restarts));
        Some(way)
    }
}
