//! What an update changes, seen past the policy's own earlier edits.

mod author;
mod change;
mod count;
mod delay;
mod record;
mod template;
mod webhook;

pub use author::{Authorship, LAST_APPLIED, names_grace};
pub use change::Change;
pub use count::{ManifestCount, scaled_by};
pub use delay::{CONTAINERS, Delay, GRACE};
pub use record::{
    ANNOTATION, Additions, CountNote, Derived, Intervention, Reason, Record, STAMP, Serving, SpreadKey, Standing,
    StrategyNote,
};
pub use template::{CONSTRAINTS, Overlay, Template, TemplateChange, constraints_of, fingerprint, is_among};
pub use webhook::may_restore;

use crate::{
    api::DeploymentCondition,
    json::{Cursor, value_at},
    predicates::joint_id,
    workload::{Workload, strategy::Strategy},
};

/// The stored object, and how the incoming one differs from it.
pub struct History<'a> {
    pub old: &'a Workload<'a>,
    /// The stored object's record: the only one that is trusted.
    pub record: Record,
    pub template: TemplateChange,
    /// The strategy that the author is asking for now.
    pub author: Strategy,
    /// Set where the incoming record shows the object to be another admission's output. Its strategy is then judged
    /// as the author's own, and this note is only carried along.
    pub vouched: Option<StrategyNote>,
    pub change: Change,
}

impl<'a> History<'a> {
    /// `manager` is the request's field manager, if it names one.
    pub fn of(new: &Workload, old: &'a Workload<'a>, manager: &str) -> Self {
        let record = Record::of(old);
        let claimed =
            if new.annotation(ANNOTATION) == old.annotation(ANNOTATION) { Record::default() } else { Record::of(new) };
        let authorship = Authorship { new, old, manager };
        let template = TemplateChange::between(&authorship, &record, &claimed);
        let vouched = match claimed.strategy {
            Some(note) if !new.strategy.is(old.strategy.resolved()) => Some(note),
            // The other admission came to the stored strategy from another of the author's.
            Some(note) if template.starts_rollout() && is_output_over(new, old) => {
                record.strategy.filter(|stored| stored.author != note.author)
            }
            _ => None,
        };
        let author = match record.strategy {
            Some(note) if vouched.is_none() => authorship.recover(&note),
            _ => new.strategy.resolved(),
        };
        let history = Self { old, record, template, author, vouched, change: Change::Rollout };
        Self { change: Change::of(&history, &authorship), ..history }
    }

    /// Whether the author's strategy is another than the last time.
    pub fn author_changed(&self) -> bool {
        let previous = self.previous_author();
        self.author != previous || self.vouched.is_some_and(|note| note.author != previous)
    }

    pub fn previous_author(&self) -> Strategy {
        self.record.strategy.map_or(self.old.strategy.resolved(), |note| note.author)
    }

    /// Whether the write leaves all that the scheduler goes by, and the replica count, as they are.
    pub fn is_placed_alike(&self, new: &Workload) -> bool {
        let stored = constraints_of(self.old);
        new.replicas == self.old.replicas
            && new.fits_in_place_of(self.old)
            && self.old.fits_in_place_of(new)
            && constraints_of(new).iter().all(|it| stored.contains(it))
    }

    /// The stored revision, if it has pods and its rollout has never finished.
    pub fn unfinished_revision(&self) -> Option<u64> {
        let old = Some(self.old).filter(|old| old.is_rolling_out() && old.status.updated > 0)?;
        let conditions: Vec<DeploymentCondition> = Cursor::at(old.json, &["status", "conditions"])?.view()?;
        let has_finished = conditions.iter().any(|condition| condition.reason == "NewReplicaSetAvailable");
        old.annotation("deployment.kubernetes.io/revision")?.parse().ok().filter(|_| !has_finished)
    }

    /// Whether our own strategy has stopped every pod, and no new one has been made yet.
    pub fn is_down_by_our_stop(&self) -> bool {
        let (replicas, status) = (self.old.replicas, &self.old.status);
        let stops_all = |strategy: Strategy| strategy.unavailable(replicas) >= replicas.into();
        let note = self.record.strategy.filter(|note| note.set == self.old.strategy.resolved());
        note.is_some_and(|note| stops_all(note.set) && !stops_all(note.author))
            && (self.old.has_status() && status.available == 0 && status.updated == 0)
    }

    /// The decision that the running pods were last given.
    pub fn standing(&self) -> Standing {
        let stored =
            Standing { strategy: self.old.strategy.resolved(), reason: self.record.strategy.map(|note| note.reason) };
        self.record
            .strategy
            .filter(|note| note.reason == Reason::KeepServing)
            .and_then(|note| note.before)
            .unwrap_or(stored)
    }
}

/// What a record that replaces the stored one is marked with.
pub fn stamp(old: &Workload) -> String {
    let stored = old.annotation(ANNOTATION).unwrap_or_default();
    format!("{:016x}", joint_id(&[stored, &old.metadata.generation.to_string()]))
}

/// Whether `new` has this write's own record, which a second webhook or a retry may bring back, rather than a stale
/// one, as after `rollout undo`.
pub fn is_output_over(new: &Workload, old: &Workload) -> bool {
    let claimed = new.annotation(ANNOTATION).and_then(|text| value_at(text, &[STAMP]));
    claimed.is_some_and(|it| it.trim_matches('"') == stamp(old))
}
