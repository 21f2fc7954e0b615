//! What there is to say of one Deployment.

use rollout_guard_core::{Finding, Forecast, Loss, Outcome};
use serde::Serialize;

use super::{
    remedy::Remedy,
    severity::{Severity, Trouble},
    wording::{forecast_sentence, sentence},
};
use crate::source::input::Deployment;

pub struct Entry<'d> {
    pub deployment: &'d Deployment,
    pub forecast: Forecast,
    /// Why it loses Ready pods, if it does.
    pub loss: Option<Loss>,
    /// The forecast, unless it is healthy or the best that can be had, and then the findings in the policy's order.
    pub issues: Vec<Issue>,
    /// Only worked out for a report that shows patches.
    pub remedy: Remedy,
}

pub struct Issue {
    pub subject: Subject,
    pub severity: Severity,
    pub suppressed: Option<Suppression>,
}

pub enum Subject {
    Rollout(Trouble),
    Finding(Finding),
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Suppression {
    Ignore,
    Baseline,
}

impl<'d> Entry<'d> {
    pub fn new(
        deployment: &'d Deployment,
        replicas: i32,
        forecast: Forecast,
        loss: impl FnOnce() -> Loss,
        findings: Vec<Finding>,
    ) -> Self {
        let issue = |severity, subject| Issue { subject, severity, suppressed: None };
        let trouble = Trouble::of(&forecast);
        let loss = matches!(trouble, Some(Trouble::Dip | Trouble::Outage)).then(loss);
        let rollout = trouble.filter(|_| loss != Some(Loss::Needed));
        let rollout = rollout.map(|it| issue(Severity::of_forecast(&forecast, loss), Subject::Rollout(it)));
        let finding = |it| issue(Severity::of_finding(&it, &forecast, replicas), Subject::Finding(it));
        let issues = rollout.into_iter().chain(findings.into_iter().map(finding)).collect();
        Self { deployment, forecast, loss, issues, remedy: Remedy::default() }
    }

    /// The issues that are not suppressed.
    pub fn open_issues(&self) -> impl Iterator<Item = &Issue> {
        self.issues.iter().filter(|issue| issue.suppressed.is_none())
    }

    /// That of the worst open issue.
    pub fn severity(&self) -> Severity {
        self.open_issues().map(|issue| issue.severity).max().unwrap_or(Severity::Info)
    }

    /// What comes of the Deployment as a whole, unless it passes as it is.
    pub fn verdict(&self) -> Option<Outcome> {
        let occurs = |outcome: &Outcome| self.issues.iter().filter_map(Issue::finding).any(|it| it.outcome == *outcome);
        [Outcome::Rejected, Outcome::Changed].into_iter().find(occurs)
    }

    pub fn sentence(&self, issue: &Issue) -> String {
        issue.finding().map_or_else(|| forecast_sentence(&self.forecast), sentence)
    }
}

impl Issue {
    pub fn code(&self) -> &'static str {
        match &self.subject {
            Subject::Rollout(trouble) => trouble.code(),
            Subject::Finding(finding) => finding.code.name(),
        }
    }

    pub fn finding(&self) -> Option<&Finding> {
        match &self.subject {
            Subject::Rollout(_) => None,
            Subject::Finding(finding) => Some(finding),
        }
    }
}
