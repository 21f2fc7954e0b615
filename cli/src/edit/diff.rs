//! A unified diff, in time that grows only with the text.

use std::fmt::Write;

use similar::{Algorithm, DiffOp, capture_diff, group_diff_ops, udiff::UnifiedHunkHeader};

use super::Edited;

const CONTEXT: usize = 3;

/// A text's lines as `patch` counts them, and the offset after each.
fn lines_of(text: &str) -> (Vec<&str>, Vec<usize>) {
    (text.split_inclusive('\n').collect(), text.match_indices('\n').map(|(at, _)| at + 1).collect())
}

/// Comparing whole texts takes time by the square of the changes, so it compares from one replacement to the next.
pub fn unified_diff(name: &str, before: &str, edited: &Edited) -> String {
    let ((old, old_ends), (new, new_ends)) = (lines_of(before), lines_of(&edited.text));
    let line = |ends: &[usize], at: usize| ends.partition_point(|end| *end <= at);
    let cuts = edited.starts.iter().map(|(from, to)| (line(&old_ends, *from), line(&new_ends, *to)));
    let (mut operations, mut done) = (Vec::new(), (0, 0));
    for cut in cuts.chain([(old.len(), new.len())]) {
        for operation in capture_diff(Algorithm::Myers, &old, done.0..cut.0, &new, done.1..cut.1) {
            match (operations.last_mut(), operation) {
                (Some(DiffOp::Equal { len, .. }), DiffOp::Equal { len: more, .. }) => *len += more,
                _ if operation.old_range().is_empty() && operation.new_range().is_empty() => {}
                _ => operations.push(operation),
            }
        }
        done = cut;
    }
    let mut diff = format!("--- {name}\n+++ {name}\n");
    for hunk in group_diff_ops(operations, CONTEXT) {
        let _ = writeln!(diff, "{}", UnifiedHunkHeader::new(&hunk));
        for change in hunk.iter().flat_map(|operation| operation.iter_changes(&old, &new)) {
            let end = if change.value().ends_with('\n') { "" } else { "\n\\ No newline at end of file\n" };
            let _ = write!(diff, "{}{}{end}", change.tag(), change.value());
        }
    }
    diff
}
