//! The result of a check, in each format.

mod json;
mod sarif;
mod text;

use std::io::Write;

use anyhow::Result;
use rollout_guard::offline::{Finding, Forecast, Outcome};
use serde::Serialize;

use crate::{
    Status,
    arguments::Format,
    input::{Deployment, Problem},
    terminal,
};

pub struct Report<'d> {
    pub entries: Vec<Entry<'d>>,
    pub problems: Vec<Problem>,
    /// The kinds of which the cluster's objects are not known.
    pub unknown: Vec<&'static str>,
}

pub struct Entry<'d> {
    pub deployment: &'d Deployment,
    pub forecast: Forecast,
    pub findings: Vec<Finding>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Summary {
    deployments: usize,
    stuck: usize,
    losing_pods: usize,
    unknown: usize,
    changed: usize,
    rejected: usize,
    errors: usize,
}

impl Entry<'_> {
    /// What comes of the Deployment as a whole, unless it passes as it is.
    fn verdict(&self) -> Option<Outcome> {
        [Outcome::Rejected, Outcome::Changed]
            .into_iter()
            .find(|outcome| self.findings.iter().any(|it| it.outcome == *outcome))
    }
}

impl Report<'_> {
    fn summary(&self) -> Summary {
        let count = |test: fn(&Entry) -> bool| self.entries.iter().filter(|entry| test(entry)).count();
        Summary {
            deployments: self.entries.len(),
            stuck: count(|it| matches!(it.forecast, Forecast::Stuck(_))),
            losing_pods: count(
                |it| matches!(it.forecast, Forecast::Finishes { fewest_ready, replicas } if fewest_ready < replicas),
            ),
            unknown: count(|it| matches!(it.forecast, Forecast::Unknown(_))),
            changed: count(|it| it.verdict() == Some(Outcome::Changed)),
            rejected: count(|it| it.verdict() == Some(Outcome::Rejected)),
            errors: self.problems.len(),
        }
    }

    pub fn status(&self) -> Status {
        match self.summary() {
            Summary { errors: 1.., .. } => Status::BadInput,
            Summary { changed: 0, rejected: 0, .. } => Status::Clean,
            _ => Status::Findings,
        }
    }

    /// Problems go to standard error, whatever the format.
    pub fn print(&self, format: Format) -> Result<()> {
        self.problems.iter().for_each(|problem| terminal::say(&format!("error: {problem}")));
        terminal::print(|out| match format {
            Format::Text => text::write(self, out),
            Format::Json => writeln!(out, "{:#}", json::document(self)),
            Format::Sarif => writeln!(out, "{:#}", sarif::document(self)),
        })
    }
}

/// A finding as one sentence.
pub fn sentence(finding: &Finding) -> String {
    match finding.outcome {
        Outcome::Changed => format!("{} because {}", finding.fix, finding.problem),
        _ if finding.fix.is_empty() => finding.problem.clone(),
        _ => format!("{}; fix: {}", finding.problem, finding.fix),
    }
}
