//! What may yet free a rollout that is stuck as things stand.

mod search;

mod controller;
mod dependencies;
mod room;

use anyhow::Result;
use rollout_guard_diagnosis::{Diagnosis, Question};

use crate::analysis::explain::Context;
use search::Search;

/// The first relief that is in sight, as a clause.
pub fn find(question: Question, diagnosis: &Diagnosis, context: Context) -> Result<Option<String>> {
    let Some(live) = context.source.live() else { return Ok(None) };
    let search = Search { rollout: question.rollout, manifest: question.manifest, diagnosis, context, live };
    let kinds = [Search::late_object, Search::starting_pod, Search::correction, Search::new_node, Search::passing_pods];
    kinds.into_iter().find_map(|kind| kind(&search).transpose()).transpose()
}
