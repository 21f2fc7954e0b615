//! The result of a check.

use std::cmp::Reverse;

use rollout_guard_core::{Loss, Outcome, counted};
use serde::Serialize;

use super::{
    entry::{Entry, Issue, Suppression},
    gate::Gate,
    severity::{Severity, Trouble},
};
use crate::source::input::Problem;

pub struct Report<'d> {
    pub entries: Vec<Entry<'d>>,
    pub problems: Vec<Problem>,
    /// What was passed over, and why.
    pub skipped: Vec<Problem>,
    /// The kinds of which the cluster's objects are not known.
    pub unknown: Vec<&'static str>,
    /// Healthy Deployments are listed too, and findings with no effect.
    pub lists_all: bool,
    pub fail_on: &'d [Gate],
}

/// Of all Deployments, whatever is suppressed.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    deployments: usize,
    stuck: usize,
    losing_pods: usize,
    unknown: usize,
    changed: usize,
    rejected: usize,
    errors: usize,
}

impl Report<'_> {
    fn count(&self, test: impl Fn(&Entry) -> bool) -> usize {
        self.entries.iter().filter(|entry| test(entry)).count()
    }

    pub fn summary(&self) -> Summary {
        let with = |trouble| self.count(|it| Trouble::of(&it.forecast) == Some(trouble));
        Summary {
            deployments: self.entries.len(),
            stuck: with(Trouble::Stuck),
            losing_pods: with(Trouble::Dip) + with(Trouble::Outage),
            unknown: with(Trouble::Unknown),
            changed: self.count(|it| it.verdict() == Some(Outcome::Changed)),
            rejected: self.count(|it| it.verdict() == Some(Outcome::Rejected)),
            errors: self.problems.len(),
        }
    }

    /// Whether `--fail-on` names the issue.
    pub fn is_gated(&self, issue: &Issue) -> bool {
        self.fail_on.iter().any(|gate| gate.stops(issue))
    }

    /// The issues that a report for people lists. One that `--fail-on` names is never folded away.
    pub fn shown<'e>(&self, entry: &'e Entry) -> impl Iterator<Item = &'e Issue> {
        entry.open_issues().filter(|it| self.lists_all || it.severity > Severity::Info || self.is_gated(it))
    }

    /// The entries that a report for people lists, the worst first.
    pub fn listed(&self) -> Vec<&Entry<'_>> {
        let is_listed = |entry: &&Entry| self.lists_all || self.shown(entry).next().is_some();
        let mut listed: Vec<_> = self.entries.iter().filter(is_listed).collect();
        listed.sort_by_key(|entry| Reverse(entry.severity()));
        listed
    }

    /// The sentences that sum up a report for people. They hold no text of the user's.
    pub fn conclusion(&self) -> Vec<String> {
        let Summary { deployments, stuck, losing_pods, unknown, changed, rejected, errors } = self.summary();
        let checked = counted(deployments, "Deployment");
        let issues = || self.entries.iter().flat_map(|entry| &entry.issues);
        let suppressed = |by| issues().filter(|issue| issue.suppressed == Some(by)).count();
        let findings = |issues: &mut dyn Iterator<Item = &Issue>| issues.filter_map(Issue::finding).count();
        let folded =
            self.entries.iter().map(|it| findings(&mut it.open_issues()) - findings(&mut self.shown(it))).sum();
        let healthy = self.count(|entry| !self.lists_all && entry.issues.is_empty() && entry.loss.is_none());
        let is_unlisted = |entry: &Entry| !self.lists_all && self.shown(entry).next().is_none();
        let chosen = self.count(|it| is_unlisted(it) && matches!(it.loss, Some(Loss::Chosen | Loss::Needed)));
        let by_policy = self.count(|entry| is_unlisted(entry) && entry.loss == Some(Loss::Policy));
        let unlisted = [
            (healthy, "healthy Deployment", ""),
            (chosen, "Deployment", " whose author chose to lose Ready pods"),
            (by_policy, "Deployment", " in which rollout-guard stops pods first"),
            (folded, "finding", " with no effect at today's replica count"),
            (suppressed(Suppression::Baseline), "problem", " in the baseline"),
            (suppressed(Suppression::Ignore), "ignored problem", ""),
        ];
        let unlisted = unlisted.iter().filter(|(count, ..)| *count > 0);
        let unlisted: Vec<_> = unlisted.map(|(count, noun, rest)| counted(*count, noun) + rest).collect();
        let hint = if healthy + chosen + folded > 0 { " See more with --all." } else { "" };
        let gated = self.count(|entry| entry.open_issues().any(|issue| self.is_gated(issue)));
        let lacks = |kind| self.unknown.contains(&kind);
        let lines = [
            (
                true,
                format!("{checked}. Next rollout: {stuck} stuck, {losing_pods} losing Ready pods, {unknown} unknown."),
            ),
            (true, format!("The policy would change {changed} and reject {rejected}.")),
            (!unlisted.is_empty(), format!("Not listed: {}.{hint}", unlisted.join(", "))),
            (lacks("Node"), "Room on nodes was not checked: give --cluster or --live.".into()),
            (
                lacks("Pod") && !lacks("Node"),
                "The cluster's pods are not known, so nodes were taken to be empty.".into(),
            ),
            (
                lacks("ResourceQuota") && !lacks("Pod") && !lacks("Node"),
                "The saved cluster shows no quota. One that `rollout-guard snapshot` saves also shows that it has none.".into(),
            ),
            (
                !self.skipped.is_empty(),
                format!("{} of the input skipped; see standard error.", counted(self.skipped.len(), "part")),
            ),
            (errors > 0, format!("{} in the input; see standard error.", counted(errors, "error"))),
            (gated > 0, format!("{} did not pass --fail-on.", counted(gated, "Deployment"))),
        ];
        lines.into_iter().filter_map(|(applies, line)| applies.then_some(line)).collect()
    }

    /// What was passed over, in one line for each reason unless all is listed.
    pub fn notes(&self) -> Vec<String> {
        let mut skipped = Vec::from_iter(&self.skipped);
        skipped.sort_by_key(|it| &it.cause);
        let note = |alike: &[&Problem]| match alike {
            [one] => one.to_string(),
            _ => format!("{} and {} more: {}", alike[0].file, alike.len() - 1, alike[0].cause),
        };
        skipped.chunk_by(|a, b| !self.lists_all && a.cause == b.cause).map(note).collect()
    }

    /// Whether anything fails the check.
    pub fn fails(&self) -> bool {
        let gates = if self.fail_on.is_empty() { &Gate::USUAL } else { self.fail_on };
        self.entries.iter().flat_map(Entry::open_issues).any(|issue| gates.iter().any(|gate| gate.stops(issue)))
    }
}
