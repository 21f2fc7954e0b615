//! The ways out for a rollout whose new pods seem to be at fault.

use anyhow::Result;
use rollout_guard_core::{Goal, counted};
use rollout_guard_diagnosis::{
    Cause, Diagnosis, Ending, FaultKind, StoppingOldPods,
    objects::{DeploymentExt, ReplicaSetExt, seconds},
    shortage_of_revision,
};

use super::{
    explanation::{Action, Advice, Way},
    managers::Edit,
    revisions::{self, Record, Revision},
    subject::Subject,
    ways::UNTRIED,
};

pub const NO_STRATEGY: &str = "A change of strategy would not help.";
/// The annotation with which an author keeps the policy from lowering `maxUnavailable`.
const SKIP_SURGE: &str = "rollout-guard/skip=surge";
/// A fault that begins within this many seconds of a rollout's end is laid to that release.
const PROBATION: i64 = 3600;

/// What an old pod could hold, unseen, that a new one needs.
#[derive(Clone, Copy, PartialEq, Eq)]
enum HiddenNeed {
    /// The new pod runs, and may need something of which there is only one, or only so many.
    Lock,
    /// The new pod has yet to start, and may need the place of one old pod.
    Place,
}

impl HiddenNeed {
    fn of(diagnosis: &Diagnosis) -> Option<Self> {
        let fault = diagnosis.fault();
        match fault.map(|fault| &fault.kind) {
            _ if diagnosis.cause == Cause::BroughtBack => None,
            Some(
                FaultKind::CrashLoop(Ending::Exit | Ending::Killed(_))
                | FaultKind::Unready
                | FaultKind::UnreadyAtDeadline,
            ) => Some(Self::Lock),
            Some(FaultKind::NotStarting) if fault.is_some_and(|fault| fault.container.is_some()) => Some(Self::Lock),
            _ => match diagnosis.stopping_old_pods {
                StoppingOldPods::CannotHelp | StoppingOldPods::NotIndicated => None,
                _ => Some(Self::Place),
            },
        }
    }
}

impl Subject<'_> {
    /// Where the new revision seems to be at fault, offers an earlier one, and stopping old pods in case those are in
    /// the way after all. Returns whether an earlier revision is called for.
    pub fn add_ways_back(&self, diagnosis: &Diagnosis, advice: &mut Advice) -> Result<bool> {
        if let Cause::SlowStart(_) = diagnosis.cause {
            advice.other_way = self.give_authors_strategy_back();
        }
        if !self.blames_new_revision(diagnosis) {
            return Ok(false);
        }
        let need = HiddenNeed::of(diagnosis).filter(|_| !self.rollout.sees_pods || self.rollout.has_placed_old_pods());
        advice.other_way = need.and_then(|need| self.stop_old_pods_for(need));
        if self.rollout.was_complete() && !self.has_failed_on_probation(diagnosis) {
            return Ok(false);
        }
        let revisions = revisions::judge(self.rollout, self.context.source)?;
        if let Some(reason) = self.why_rollback_would_stick(diagnosis, &revisions)? {
            advice.lasting_fix.push(reason);
            return Ok(false);
        }
        advice.way_out = self.roll_back(&revisions);
        if let Some(way) = &mut advice.way_out {
            if way.commands.is_empty() {
                let (history, undo) = self.history_commands();
                advice.inspect.push(history);
                way.notes.push(format!("Once you know its number: {undo} NUMBER"));
            }
            if need.is_none() {
                way.notes.insert(0, NO_STRATEGY.into());
            }
        }
        Ok(true)
    }

    fn blames_new_revision(&self, diagnosis: &Diagnosis) -> bool {
        match &diagnosis.cause {
            Cause::Refused(_) | Cause::BroughtBack | Cause::DoesNotFit | Cause::VolumeHeldByOthers { .. } => true,
            Cause::PodFault(fault) if matches!(fault.kind, FaultKind::NodeDown | FaultKind::SlowPull) => false,
            // A paused Deployment cannot be rolled back.
            Cause::PodFault(_) => !self.rollout.deployment.is_paused(),
            Cause::Quota(None) | Cause::Unschedulable => diagnosis.room.is_some() && self.rollout.sees_pods,
            Cause::NodesOut { cordoned, .. } => cordoned.is_empty(),
            _ => false,
        }
    }

    /// Whether a container began to fail soon after its release had finished.
    fn has_failed_on_probation(&self, diagnosis: &Diagnosis) -> bool {
        let progress = self.rollout.deployment.condition("Progressing");
        let finished = progress.and_then(|progress| seconds(&progress.last_update_time));
        let is_soon = finished.zip(diagnosis.since).is_some_and(|(finished, failed)| failed - finished <= PROBATION);
        is_soon && diagnosis.fault().is_some_and(|fault| fault.container.is_some())
    }

    /// What the new pods lack, the earlier revision's may lack too.
    fn why_rollback_would_stick(&self, diagnosis: &Diagnosis, revisions: &[Revision]) -> Result<Option<String>> {
        let Some(Revision { set, number, ready, .. }) = revisions::best(revisions) else { return Ok(None) };
        if let Some(FaultKind::MissingConfig(Some(object))) = diagnosis.fault().map(|fault| &fault.kind) {
            let is_needed = set.template().is_some_and(|template| object.is_needed_by(template));
            let reason = format!("a rollback would not help, as revision {number} needs {} too", object.name);
            return Ok((is_needed && *ready < self.rollout.replicas()).then_some(reason));
        }
        let Some(room) = diagnosis.room.as_ref().filter(|_| diagnosis.cause != Cause::BroughtBack) else {
            return Ok(None);
        };
        let fit = shortage_of_revision(self.question, set)?.filter(|fit| *fit <= room.remainder.fit);
        let replicas = self.rollout.replicas();
        Ok(fit.map(|fit| {
            format!("a rollback would not help, as only {fit} of {replicas} pods of revision {number} fit too")
        }))
    }

    /// The way out for the case that an old pod holds something that no object shows. The cheapest step comes first.
    fn stop_old_pods_for(&self, need: HiddenNeed) -> Option<Way> {
        let rollout = self.rollout;
        match need {
            HiddenNeed::Lock => self.give_authors_strategy_back().or_else(|| {
                // A new pod that is Ready beside the old ones shows that those hold no lock.
                let may_help = rollout.pods().new_ready.is_none_or(|ready| ready == 0);
                let lasting = format!("If it does, {}.", self.stop_all_for_good());
                self.let_stop(rollout.replicas(), "a lock or the leader's role", &lasting).filter(|_| may_help)
            }),
            HiddenNeed::Place => {
                let pods = (rollout.replicas() - rollout.deployment.counts().available).max(self.pace.unavailable) + 1;
                let lasting = format!("If it does, put maxUnavailable: {pods} in {}.", self.managers.source());
                self.let_stop(pods, "an address or a place in a queue", &lasting)
            }
        }
    }

    /// `None` unless the policy lets fewer pods stop than the author's strategy does.
    fn give_authors_strategy_back(&self) -> Option<Way> {
        let Goal::Pace(authors) = self.question.manifest.take_back()?.goal else { return None };
        let lasting = format!(
            "If it does, annotate the Deployment {SKIP_SURGE}. If a new pod needs every old one gone, {}.",
            self.stop_all_for_good()
        );
        let way = self.let_stop(authors.unavailable, "a database connection or a licence", &lasting)?;
        Some(Way { summary: format!("{}, as the author's own strategy does", way.summary), ..way })
    }

    /// Raises `maxUnavailable` to `pods`, in case an old pod holds such a thing as `held`.
    fn let_stop(&self, pods: i64, held: &str, lasting: &str) -> Option<Way> {
        if !(self.pace.unavailable + 1..=self.rollout.replicas()).contains(&pods) {
            return None;
        }
        let mut way = self.change_strategy(None, pods, self.rollout.refusal().is_some());
        way.doubt = Some(format!("it helps only if an old pod holds what the new one needs, such as {held}"));
        way.notes.retain(|note| note != UNTRIED);
        way.notes.push(format!("{lasting} Then renew any baseline of check, which cannot see that need."));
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
            let notes =
                failed.map(|failed| format!("Revision {} of the Deployment has failed already.", failed.number));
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
