//! The report for programs. Later releases only add to it.

use rollout_guard_core::{Forecast, Loss, Outcome, Rule};
use serde_json::{Value, json};

use crate::{
    analysis::{
        entry::{Entry, Issue},
        report::Report,
        severity::Severity,
    },
    source::input::{Location, Problem},
};

pub fn document(report: &Report) -> Value {
    let problem = |it: &Problem| json!({"file": it.file, "line": it.line, "message": it.cause});
    let mut document = json!({"version": 1, "summary": report.summary(), "unknownKinds": report.unknown});
    document["deployments"] = report.entries.iter().map(entry).collect();
    document["errors"] = report.problems.iter().map(problem).collect();
    document["skipped"] = report.skipped.iter().map(problem).collect();
    document
}

fn entry(entry: &Entry) -> Value {
    let deployment = entry.deployment;
    let on_disk = deployment.place.as_ref().filter(|place| place.is_on_disk);
    let read = on_disk.map(|it| Location { file: it.file.clone(), line: it.line }).or_else(|| deployment.location());
    let mut rollout = match &entry.forecast {
        Forecast::Finishes { fewest_ready, replicas } => {
            json!({"outcome": "finishes", "fewestReady": fewest_ready, "replicas": replicas})
        }
        Forecast::Stuck(reason) => json!({"outcome": "stuck", "reason": reason}),
        Forecast::Unknown(reason) => json!({"outcome": "unknown", "reason": reason}),
    };
    rollout["severity"] = Severity::of_forecast(&entry.forecast, entry.loss).name().into();
    if let Some(loss) = entry.loss {
        rollout["loss"] = json!(match loss {
            Loss::Unasked => "unasked",
            Loss::Chosen => "chosen",
            Loss::Needed => "needed",
            Loss::Policy => "policy",
        });
    }
    if let Some(by) = entry.issues.iter().find(|issue| issue.finding().is_none()).and_then(|issue| issue.suppressed) {
        rollout["suppressed"] = json!(by);
    }
    let mut object = json!({
        "file": read.as_ref().map(|it| &it.file),
        "line": read.as_ref().map(|it| it.line),
        "namespace": deployment.namespace,
        "name": deployment.name,
        "severity": entry.severity(),
        "verdict": entry.verdict().map_or("accept", action),
    });
    object["rollout"] = rollout;
    object["labels"] = deployment.labels.iter().cloned().collect();
    object["findings"] = entry.issues.iter().filter_map(finding).collect();
    if let Some(source) = deployment.place.as_ref().and_then(|place| place.source.as_ref()) {
        object["source"] = json!(source);
    }
    if let Some(folder) = deployment.rendered_from() {
        object["renderedFrom"] = folder.into();
    }
    object
}

fn finding(issue: &Issue) -> Option<Value> {
    let it = issue.finding()?;
    let (rule, problem) = (it.rule.map(Rule::name), it.clauses().join("; "));
    let mut object = json!({"code": issue.code(), "rule": rule, "action": action(it.outcome), "problem": problem, "fix": it.advice()});
    object["severity"] = issue.severity.name().into();
    if let Some(by) = issue.suppressed {
        object["suppressed"] = json!(by);
    }
    Some(object)
}

fn action(outcome: Outcome) -> &'static str {
    match outcome {
        Outcome::Changed => "change",
        Outcome::Rejected => "reject",
        Outcome::Warned => "warn",
        Outcome::Advised => "advise",
    }
}
