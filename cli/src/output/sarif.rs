//! The report as SARIF 2.1.0, for code scanning.

use std::{
    cmp::Reverse,
    path::{Component, Path},
};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use rollout_guard_core::{Code, Outcome};
use serde_json::{Value, json};

use crate::{
    analysis::{
        entry::{Entry, Issue, Subject},
        report::Report,
        severity::{Severity, Trouble},
    },
    source::input::{Location, checkout_of, real_path, short_path},
    terminal::say,
};

const BAD_INPUT: &str = "bad-input";
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');
/// GitHub refuses a run with more.
const MOST_RESULTS: usize = 25_000;
/// Its table has each code's meaning and remedy.
const MANUAL: &str = include_str!("../../../docs/findings.md");

pub fn document(report: &Report) -> Value {
    // A rollout that is not stuck is no result, unless it fails the check.
    let is_result = |issue: &&Issue| {
        matches!(issue.subject, Subject::Finding(_) | Subject::Rollout(Trouble::Stuck)) || report.is_gated(issue)
    };
    let issues = report.entries.iter().flat_map(|it| it.open_issues().filter(is_result).map(move |issue| (it, issue)));
    let mut issues: Vec<_> = issues.collect();
    let room = MOST_RESULTS.saturating_sub(report.problems.len());
    if issues.len() > room {
        say(&format!("note: of {} results, SARIF has room for the worst {room}", issues.len()));
        issues.sort_by_key(|(_, issue)| Reverse(issue.severity));
    }
    let problems = report.problems.iter().take(MOST_RESULTS).map(|it| {
        let location = json!({"physicalLocation": physical(&it.file, it.line.unwrap_or(1))});
        result(BAD_INPUT, "error", Severity::High, &it.cause, location)
    });
    let is_used = |code: &&str| issues.iter().any(|(_, issue)| issue.code() == *code);
    let always = Code::ALL.iter().map(|it| it.name()).chain([Trouble::Stuck.code(), BAD_INPUT]);
    let rules =
        always.chain([Trouble::Outage, Trouble::Dip, Trouble::Unknown].map(Trouble::code).into_iter().filter(is_used));
    let mut run = json!({
        "tool": {"driver": {"name": "rollout-guard", "version": env!("CARGO_PKG_VERSION"), "rules": rules.map(rule).collect::<Value>()}},
        "invocations": [{"executionSuccessful": report.problems.is_empty()}],
    });
    run["results"] = issues.iter().take(room).map(|(entry, issue)| of_issue(entry, issue)).chain(problems).collect();
    let mut document = json!({"$schema": "https://json.schemastore.org/sarif-2.1.0.json", "version": "2.1.0"});
    document["runs"] = vec![run].into();
    document
}

fn rule(code: &str) -> Value {
    let row = MANUAL.lines().find_map(|line| line.strip_prefix(&format!("| `{code}` |")));
    let cells: Vec<_> = row.unwrap_or_default().split('|').map(str::trim).filter(|cell| !cell.is_empty()).collect();
    let follow = "Follow the findings of the same Deployment.";
    let (meaning, remedy) = match (&cells[..], Trouble::ALL.into_iter().find(|it| it.code() == code)) {
        (_, Some(Trouble::Stuck)) => ("The next rollout cannot finish.", follow),
        (_, Some(Trouble::Outage)) => ("The next rollout leaves no pod Ready for a time.", follow),
        (_, Some(Trouble::Dip)) => ("The next rollout leaves fewer pods Ready for a time.", follow),
        (_, Some(Trouble::Unknown)) => ("The next rollout may not finish.", "Give --cluster or --live."),
        ([.., meaning, remedy], None) => (*meaning, *remedy),
        _ if code == BAD_INPUT => ("The input cannot be read.", "Correct it, or leave it out with --exclude."),
        _ => (code, "Follow the message."),
    };
    json!({"id": code, "shortDescription": {"text": meaning}, "fullDescription": {"text": meaning}, "help": {"text": remedy}})
}

fn of_issue(entry: &Entry, issue: &Issue) -> Value {
    let deployment = entry.deployment;
    // Code scanning takes no result without a file, so a live object is given the path of one.
    let live =
        || Location { file: format!("cluster/{}/deployments/{}", deployment.namespace, deployment.name), line: 1 };
    let Location { file, line } = deployment.location().unwrap_or_else(live);
    let location = json!({
        "logicalLocations": [{"fullyQualifiedName": deployment.to_string(), "kind": "resource"}],
        "physicalLocation": physical(&file, line),
    });
    let level = match &issue.subject {
        Subject::Rollout(Trouble::Stuck) => "error",
        Subject::Rollout(_) => "warning",
        Subject::Finding(finding) => match finding.outcome {
            Outcome::Rejected => "error",
            Outcome::Changed => "warning",
            Outcome::Warned | Outcome::Advised => "note",
        },
    };
    let via = deployment.rendered_from().map(|it| format!(" (rendered from {it})")).unwrap_or_default();
    result(issue.code(), level, issue.severity, &format!("{deployment}{via}: {}", entry.sentence(issue)), location)
}

fn result(rule: &str, level: &str, severity: Severity, text: &str, location: Value) -> Value {
    // In SARIF, brackets make a link.
    let text = text.replace('\\', "\\\\").replace('[', "\\[").replace(']', "\\]");
    json!({"ruleId": rule, "level": level, "message": {"text": text}, "locations": [location], "properties": {"severity": severity}})
}

/// Code scanning wants a path from the top of the checkout, which is taken to be the working folder.
fn physical(file: &str, line: usize) -> Value {
    let mut path = Path::new(file).to_owned();
    if path.is_absolute() || path.components().any(|it| it == Component::ParentDir) {
        let real = real_path(&path);
        let short = short_path(&real);
        let from_top = checkout_of(&real).filter(|_| short.is_absolute()).and_then(|top| real.strip_prefix(top).ok());
        path = from_top.unwrap_or(short).into();
    }
    let path = path.display().to_string().replace(std::path::MAIN_SEPARATOR, "/");
    let scheme = if path.starts_with('/') { "file://" } else { "" };
    let uri = format!("{scheme}{}", utf8_percent_encode(path.trim_start_matches("./"), ESCAPED));
    json!({"artifactLocation": {"uri": uri}, "region": {"startLine": line.max(1)}})
}
