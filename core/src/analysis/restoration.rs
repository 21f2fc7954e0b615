//! What `restore` writes to a Deployment to take the policy's changes out.

use super::{Manifest, correction::RECORD};
use crate::{
    history::{ANNOTATION, Delay, Record, constraints_of, is_among},
    json::Edit,
    rules::template::set_constraints,
};

/// Which of the policy's additions to the pod template are to go. Removing any of them restarts the pods.
#[derive(Clone, Copy, Debug, Default)]
pub struct Removal {
    /// The topology spread.
    pub spread: bool,
    /// The shutdown delay.
    pub delay: bool,
}

impl Manifest<'_> {
    /// Whether the template has constraints of the policy's.
    pub fn has_our_spread(&self) -> bool {
        !Record::of(&self.0).spread.is_empty()
    }

    /// Whether the template has the policy's shutdown delay.
    pub fn has_our_delay(&self) -> bool {
        !Record::of(&self.0).delay.is_empty()
    }

    /// Whether pods of an earlier template remain. Another strategy could then stop some of them at once.
    pub fn has_unfinished_rollout(&self) -> bool {
        self.0.is_replacing_pods()
    }

    /// The edits that give the Deployment its author's strategy. The record goes, except for what it says of additions
    /// that stay in the template, so that a later run can still remove those. There are no edits once that is done.
    pub fn restoration(&self, removal: Removal) -> Vec<Edit> {
        let (workload, record) = (&self.0, Record::of(&self.0));
        let mut edits = record.strategy.map(|note| workload.strategy.edits(note.author)).unwrap_or_default();
        let mut left = Record { spread: record.spread, delay: record.delay, ..Record::default() };
        if removal.spread && !left.spread.is_empty() {
            let mut list = constraints_of(workload);
            list.retain(|constraint| !is_among(constraint, &left.spread));
            edits.push(set_constraints(list));
            left.spread.clear();
        }
        if removal.delay {
            edits.extend(std::mem::take(&mut left.delay).edits(&Delay::default(), workload));
        }
        let text = left.text(None);
        if text.as_deref() != workload.annotation(ANNOTATION) {
            edits.push(Edit { path: RECORD, value: text.map(Into::into) });
        }
        edits
    }
}
