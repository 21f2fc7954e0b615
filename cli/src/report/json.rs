//! The report for programs. Later releases only add to it.

use rollout_guard::offline::{Finding, Forecast, Outcome};
use serde_json::{Value, json};

use super::{Entry, Report};

pub fn document(report: &Report) -> Value {
    let errors = report.problems.iter().map(|it| json!({"file": it.file, "line": it.line, "message": it.cause}));
    let mut document = json!({"version": 1, "summary": report.summary(), "unknownKinds": report.unknown});
    document["deployments"] = report.entries.iter().map(entry).collect();
    document["errors"] = errors.collect();
    document
}

fn entry(entry: &Entry) -> Value {
    let place = entry.deployment.place.as_ref();
    json!({
        "file": place.map(|place| &place.file),
        "line": place.map(|place| place.line),
        "namespace": entry.deployment.namespace,
        "name": entry.deployment.name,
        "rollout": match &entry.forecast {
            Forecast::Finishes { fewest_ready, replicas } => json!({"outcome": "finishes", "fewestReady": fewest_ready, "replicas": replicas}),
            Forecast::Stuck(reason) => json!({"outcome": "stuck", "reason": reason}),
            Forecast::Unknown(reason) => json!({"outcome": "unknown", "reason": reason}),
        },
        "verdict": entry.verdict().map_or("accept", action),
        "findings": entry.findings.iter().map(finding).collect::<Value>(),
    })
}

fn finding(it: &Finding) -> Value {
    json!({"code": it.code, "rule": it.rule, "action": action(it.outcome), "problem": it.problem, "fix": it.fix})
}

fn action(outcome: Outcome) -> &'static str {
    match outcome {
        Outcome::Changed => "change",
        Outcome::Rejected => "reject",
        Outcome::Warned => "warn",
    }
}
