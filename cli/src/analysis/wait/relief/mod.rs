//! What may yet free a rollout that is stuck as things stand.

mod search;

mod controller;
mod dependencies;
mod room;

use std::time::Duration;

use anyhow::Result;
use rollout_guard_diagnosis::{Diagnosis, Question};

use crate::analysis::explain::Context;
pub use dependencies::RETRY;
use search::Search;

/// The first relief that is in sight, as a clause. The diagnosis has been the same for the last `seen_for`.
pub fn find(question: Question, diagnosis: &Diagnosis, seen_for: Duration, context: Context) -> Result<Option<String>> {
    let Some(live) = context.source.live() else { return Ok(None) };
    let search = Search { rollout: question.rollout, manifest: question.manifest, diagnosis, seen_for, context, live };
    let kinds = [
        Search::late_object,
        Search::next_pull,
        Search::starting_pod,
        Search::correction,
        Search::new_node,
        Search::passing_pods,
    ];
    kinds.into_iter().find_map(|kind| kind(&search).transpose()).transpose()
}
