//! What the controller writes to undo a stop of its own, or of the policy's, and to try the author's strategy.

use super::{Action, Correction, Manifest};
use crate::{
    history::{ANNOTATION, Intervention, Reason, Record, StrategyNote},
    workload::strategy::{IntOrPercent, Strategy},
};

/// With this annotation the old version is brought back even after the new one has run with a writable volume.
pub const BRING_BACK_AFTER_WRITES: &str = "rollout-guard/bring-back-after-writes";

/// What a `rollout-guard/applied` record says of its revision. The Deployment controller copies the record to each
/// ReplicaSet while that is the new one, so the records of earlier revisions can still be read there.
pub struct RevisionRecord(Record);

impl RevisionRecord {
    /// Reads the record among an object's annotations. One that is missing or malformed says nothing.
    pub fn read<'a>(annotation: impl FnOnce(&str) -> Option<&'a str>) -> Self {
        Self(annotation(ANNOTATION).and_then(Record::parse).unwrap_or_default())
    }

    /// The revision whose rollout had yet to finish when this one's began.
    pub fn interrupts(&self) -> Option<u64> {
        self.0.interrupts
    }

    /// Whether the old pods were brought back from this revision.
    pub fn was_broken(&self) -> bool {
        let intervention = self.0.strategy.and_then(|note| note.reason.intervention());
        matches!(intervention, Some(Intervention::BroughtBack | Intervention::GivenUp))
    }

    /// Whether our strategy let more of so many `replicas` stop than the author's.
    pub fn stopped_pods(&self, replicas: i32) -> bool {
        let note = self.0.strategy.filter(|note| note.reason != Reason::Rescue);
        note.is_some_and(|note| note.set.unavailable(replicas) > note.author.unavailable(replicas))
    }
}

impl Manifest<'_> {
    /// The record's note on the strategy, unless a person has taken the rollout over.
    fn own_note(&self) -> Option<StrategyNote> {
        self.note().filter(|_| !self.is_held_by_hand())
    }

    /// The write that gives the author's strategy back, if ours has let more old pods stop than that would. With
    /// `may_retry`, the rollout may go on later, unless it has done so once already.
    pub fn bring_back(&self, may_retry: bool) -> Option<Correction> {
        let author = self.own_note()?.author;
        let intervention = match may_retry && self.intervention() != Some(Intervention::Retried) {
            true => Intervention::BroughtBack,
            false => Intervention::GivenUp,
        };
        (self.pace().unavailable > author.unavailable(self.0.replicas))
            .then(|| self.set_strategy(author, Action::BringBack, intervention))
    }

    /// The write that goes on with the strategy of an `interrupted` rollout, if that lets more pods stop.
    pub fn resume(&self, interrupted: &RevisionRecord) -> Option<Correction> {
        self.correct_to(interrupted.0.strategy?.set)
    }

    /// Whether the author has said that the old version can run on what the new one has written.
    pub fn may_bring_back_after_writes(&self) -> bool {
        self.0.annotation(BRING_BACK_AFTER_WRITES).map(str::trim_ascii) == Some("true")
    }

    /// The write that lets one old pod stop, if only the policy's `maxUnavailable: 0` keeps it from stopping.
    pub fn begin_trial(&self) -> Option<Correction> {
        let note = self.own_note().filter(|note| note.reason == Reason::Surge && self.is_tightened())?;
        let (surge, _) = note.set.rolling_update()?;
        let one_pod = Strategy::Rolling { surge, unavailable: IntOrPercent::Pods(1) };
        Some(self.set_strategy(one_pod, Action::Trial, Intervention::Trial))
    }

    /// The write that ends a trial: the author's strategy if a new pod `has_become_ready`, and otherwise the policy's.
    pub fn end_trial(&self, has_become_ready: bool) -> Option<Correction> {
        let note = self.own_note().filter(|note| note.reason.intervention() == Some(Intervention::Trial))?;
        Some(match has_become_ready {
            true => self.set_strategy(note.author, Action::TakeBack, Intervention::Corrected),
            false => self.set_strategy(note.set.surge_first(), Action::BringBack, Intervention::GivenUp),
        })
    }
}
