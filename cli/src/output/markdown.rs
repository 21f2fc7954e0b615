//! The report to hand to teams.

use std::{
    cmp::Reverse,
    collections::BTreeMap,
    io::{self, Write},
};

use rollout_guard_core::Outcome;
use serde_json::{Value, json};

use super::Grouping;
use crate::{
    analysis::{entry::Entry, report::Report, wording::forecast_sentence},
    edit::{Layout, difference, made},
    terminal::plain,
};

pub fn write(report: &Report, grouping: Option<&Grouping>, out: &mut impl Write) -> io::Result<()> {
    writeln!(out, "# Rollout report\n")?;
    for line in report.conclusion() {
        writeln!(out, "- {}", line.replace("see standard error", "see the end"))?;
    }
    let mut groups: BTreeMap<String, Vec<&Entry>> = BTreeMap::new();
    for entry in report.listed() {
        groups.entry(heading(entry, grouping)).or_default().push(entry);
    }
    let mut groups = Vec::from_iter(groups);
    groups.sort_by_key(|(_, entries)| Reverse(entries.first().map(|worst| worst.severity())));
    for (heading, entries) in groups {
        writeln!(out, "\n## {heading}")?;
        entries.into_iter().try_for_each(|entry| write_entry(report, entry, out))?;
    }
    let errors = report.problems.iter().map(ToString::to_string).collect();
    for (heading, problems) in [("Errors", errors), ("Skipped", report.notes())] {
        if !problems.is_empty() {
            writeln!(out, "\n## {heading}\n")?;
            problems.iter().try_for_each(|problem| writeln!(out, "- {}", code(problem)))?;
        }
    }
    Ok(())
}

fn heading(entry: &Entry, grouping: Option<&Grouping>) -> String {
    let Some(Grouping::Label(key)) = grouping else {
        return format!("Namespace {}", code(&entry.deployment.namespace));
    };
    match entry.deployment.labels.iter().find(|(own, _)| own == key) {
        Some((_, value)) => code(&format!("{key}: {value}")),
        None => format!("No label {}", code(key)),
    }
}

fn write_entry(report: &Report, entry: &Entry, out: &mut impl Write) -> io::Result<()> {
    let deployment = entry.deployment;
    writeln!(out, "\n### {} ({})\n", code(&deployment.to_string()), entry.severity().name())?;
    if let Some(location) = deployment.location() {
        let via = deployment.rendered_from().map(|it| format!(", rendered from {}", code(it))).unwrap_or_default();
        writeln!(out, "In {}{via}.\n", code(&location.to_string()))?;
    }
    let mut issues: Vec<_> = report.shown(entry).collect();
    issues.sort_by_key(|issue| Reverse(issue.severity));
    if issues.is_empty() {
        writeln!(out, "- {}", prose(&forecast_sentence(&entry.forecast)))?;
    }
    for issue in issues {
        let is_rejected = issue.finding().is_some_and(|it| it.outcome == Outcome::Rejected);
        let verdict = if is_rejected { " (the policy would reject this)" } else { "" };
        let sentence = entry.sentence(issue);
        let words = match sentence.split_once(": kubectl ") {
            Some((words, command)) => format!("{}: {}", prose(words), code(&format!("kubectl {command}"))),
            None => prose(&sentence),
        };
        writeln!(out, "- **{}** `{}`: {words}{verdict}", issue.severity.name(), issue.code())?;
    }
    for (finding, harm) in &entry.remedy.withheld {
        writeln!(out, "\nThere is no patch for `{}`, because {}.", finding.code.name(), prose(harm))?;
    }
    if let Some(patch) = patch(entry) {
        let codes = entry.remedy.findings.iter().filter(|it| it.outcome == Outcome::Changed);
        let codes: Vec<_> = codes.map(|it| format!("`{}`", it.code.name())).collect();
        let restarts = entry.remedy.edits.iter().any(|edit| edit.restarts_pods());
        let warning = if restarts { ", which restarts the pods" } else { "" };
        writeln!(out, "\nThe patch for {}{warning}:\n\n```yaml\n{patch}```", codes.join(" and "))?;
    }
    Ok(())
}

/// For `kubectl patch --patch-file`, or a kustomization's `patches`.
fn patch(entry: &Entry) -> Option<String> {
    entry.remedy.edits.first()?;
    let before: Value = serde_json::from_str(&entry.deployment.json).ok()?;
    let mut spec = difference(&before["spec"], &made(&before, &entry.remedy.edits)["spec"]);
    // The stored object has it, even where the manifest does not.
    if spec["strategy"]["type"] == "Recreate" {
        spec["strategy"]["rollingUpdate"] = Value::Null;
    }
    let mut metadata = json!({"name": entry.deployment.name});
    if let Some(namespace) = before["metadata"].get("namespace") {
        metadata["namespace"] = namespace.clone();
    }
    let members =
        [("apiVersion", "apps/v1".into()), ("kind", "Deployment".into()), ("metadata", metadata), ("spec", spec)];
    Some(members.iter().map(|(key, value)| Layout::USUAL.block_member(key, value, 0)).collect())
}

/// A code span, in which nothing is markup, a link or a mention.
fn code(text: &str) -> String {
    let text = plain(text);
    let fence = "`".repeat(1 + text.split(|c| c != '`').map(str::len).max().unwrap_or(0));
    let gap = if fence.len() > 1 || text.is_empty() { " " } else { "" };
    format!("{fence}{gap}{text}{gap}{fence}")
}

/// A sentence with the user's words in it. Those that could be taken for anything but words become code.
fn prose(text: &str) -> String {
    let is_mere = |word: &str| {
        let is_link = word.contains("://") || word.to_ascii_lowercase().contains("www.");
        let is_emoji = word.matches(':').count() > 1;
        !is_link && !is_emoji && word.chars().all(|c| c.is_alphanumeric() || "-.,:;/%'\"()=+?".contains(c))
    };
    let words = text.split(' ').map(|word| if is_mere(word) { word.into() } else { code(word) });
    words.collect::<Vec<_>>().join(" ")
}
