//! The report as SARIF 2.1.0, for code scanning.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use rollout_guard::{
    FINDING_CODES,
    offline::{Forecast, Outcome},
};
use serde_json::{Value, json};

use super::{Entry, Report, sentence};

const STUCK: &str = "rollout-stuck";
const BAD_INPUT: &str = "bad-input";
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

pub fn document(report: &Report) -> Value {
    let problems = report
        .problems
        .iter()
        .map(|it| result(BAD_INPUT, "error", &it.cause, json!({"physicalLocation": physical(&it.file, it.line)})));
    let rules = FINDING_CODES.iter().chain(&[STUCK, BAD_INPUT]).map(|code| json!({"id": code}));
    let mut run = json!({
        "tool": {"driver": {"name": "rollout-guard", "version": env!("CARGO_PKG_VERSION"), "rules": rules.collect::<Value>()}},
        "invocations": [{"executionSuccessful": report.problems.is_empty()}],
    });
    run["results"] = report.entries.iter().flat_map(results).chain(problems).collect();
    let mut document = json!({"$schema": "https://json.schemastore.org/sarif-2.1.0.json", "version": "2.1.0"});
    document["runs"] = vec![run].into();
    document
}

fn results(entry: &Entry) -> Vec<Value> {
    let name = entry.deployment.to_string();
    let mut location = json!({"logicalLocations": [{"fullyQualifiedName": name, "kind": "resource"}]});
    if let Some(place) = &entry.deployment.place {
        location["physicalLocation"] = physical(&place.file, Some(place.line));
    }
    let mut results = Vec::new();
    if let Forecast::Stuck(why) = &entry.forecast {
        results.push(result(
            STUCK,
            "error",
            &format!("{name}: the next rollout will get stuck: {why}"),
            location.clone(),
        ));
    }
    for finding in &entry.findings {
        let level = match finding.outcome {
            Outcome::Rejected => "error",
            Outcome::Changed => "warning",
            Outcome::Warned => "note",
        };
        results.push(result(finding.code, level, &format!("{name}: {}", sentence(finding)), location.clone()));
    }
    results
}

fn result(rule: &str, level: &str, text: &str, location: Value) -> Value {
    // In SARIF, brackets make a link.
    let text = text.replace('\\', "\\\\").replace('[', "\\[").replace(']', "\\]");
    json!({"ruleId": rule, "level": level, "message": {"text": text}, "locations": [location]})
}

fn physical(file: &str, line: Option<usize>) -> Value {
    let path = file.replace(std::path::MAIN_SEPARATOR, "/");
    let scheme = if path.starts_with('/') { "file://" } else { "" };
    let uri = format!("{scheme}{}", utf8_percent_encode(path.trim_start_matches("./"), ESCAPED));
    json!({"artifactLocation": {"uri": uri}, "region": {"startLine": line.unwrap_or(1)}})
}
