//! What `restore` writes to a Deployment to take the policy's changes out.

use super::{Manifest, correction::RECORD};
use crate::{
    history::{ANNOTATION, CONSTRAINTS, Record, constraints_of, is_among},
    json::Edit,
};

impl Manifest<'_> {
    /// Whether the template has constraints of the policy's.
    pub fn has_our_spread(&self) -> bool {
        !Record::of(&self.0).spread.is_empty()
    }

    /// The edits that give it its author's strategy and drop the record; none if it has no record.
    pub fn restoration(&self, removes_spread: bool) -> Vec<Edit> {
        let (workload, ours) = (&self.0, Record::of(&self.0).spread);
        let mut edits = self.note().map(|it| workload.strategy.edits(it.author)).unwrap_or_default();
        if removes_spread && !ours.is_empty() {
            let list: Vec<_> = constraints_of(workload).into_iter().filter(|it| !is_among(it, &ours)).collect();
            edits.push(Edit { path: CONSTRAINTS, value: (!list.is_empty()).then(|| list.into()) });
        }
        edits.extend(workload.annotation(ANNOTATION).map(|_| Edit { path: RECORD, value: None }));
        edits
    }
}
