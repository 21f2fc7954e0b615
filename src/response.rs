//! The response, in Kubewarden's format.

use rollout_guard_core::{Finding, Outcome, Verdict, json::splice};
use serde::Serialize;
use serde_json::{Map, Value, value::RawValue};

/// Kubernetes asks for warnings of at most this many characters.
const WARNING_WIDTH: usize = 120;

/// The SDK's type would need the object as a tree.
#[derive(Serialize)]
struct Response {
    accepted: bool,
    message: Option<String>,
    code: Option<u16>,
    mutated_object: Option<Box<RawValue>>,
    audit_annotations: Option<Map<String, Value>>,
    warnings: Option<Vec<String>>,
}

pub fn write(verdict: &Verdict, object: &str) -> Vec<u8> {
    let accepted = !verdict.is_rejected();
    let (mut reasons, mut warnings, mut audit) = (Vec::new(), Vec::new(), Map::new());
    for finding in &verdict.findings {
        let code = finding.code.name();
        let clauses = clauses(finding, accepted && finding.outcome == Outcome::Changed);
        let text = clauses.join("; ");
        match finding.outcome {
            Outcome::Rejected => reasons.push(format!("[{code}] {text}.")),
            Outcome::Changed | Outcome::Warned => warnings.extend(lines(code, &clauses)),
        }
        let earlier = audit.get(code).and_then(Value::as_str).map(|earlier| format!("{earlier}; {text}"));
        audit.insert(code.into(), earlier.unwrap_or(text).into());
    }
    let response = Response {
        accepted,
        message: (!accepted).then(|| format!("rollout-guard: {}", reasons.join(" "))),
        code: (!accepted).then_some(400),
        mutated_object: (accepted && !verdict.edits.is_empty()).then(|| edited(object, verdict)).flatten(),
        audit_annotations: (!audit.is_empty()).then_some(audit),
        warnings: (!warnings.is_empty()).then_some(warnings),
    };
    serde_json::to_vec(&response).unwrap_or_default()
}

fn edited(object: &str, verdict: &Verdict) -> Option<Box<RawValue>> {
    let mut text = String::with_capacity(object.len() + 2048);
    splice(object, &verdict.edits.iter().collect::<Vec<_>>(), &mut text)?;
    RawValue::from_string(text).ok()
}

fn clauses(finding: &Finding, done: bool) -> Vec<String> {
    let mut clauses = finding.clauses();
    if done {
        let sentence = format!("{} because {}", finding.fix, finding.problem);
        match prefix(finding.code.name()).len() + sentence.len() <= WARNING_WIDTH {
            true => drop(clauses.splice(..1, [sentence])),
            false => clauses.insert(0, finding.fix.clone()),
        }
    } else if !finding.fix.is_empty() {
        clauses.push(format!("fix: {}", finding.advice()));
    }
    clauses
}

fn prefix(code: &str) -> String {
    format!("rollout-guard [{code}] ")
}

/// Packs clauses into as few warnings as will hold them. One that is too long even alone is broken between words.
fn lines(code: &str, clauses: &[String]) -> Vec<String> {
    let prefix = prefix(code);
    let width = WARNING_WIDTH - prefix.len();
    let mut lines: Vec<String> = Vec::new();
    for mut clause in clauses.iter().map(String::as_str) {
        if let Some(line) = lines.last_mut().filter(|line| line.len() + 2 + clause.len() <= WARNING_WIDTH) {
            line.extend(["; ", clause]);
            continue;
        }
        while let Some(head) = clause.get(..=width) {
            let (line, rest) = clause.split_at_checked(head.rfind(' ').unwrap_or(width)).unwrap_or((clause, ""));
            lines.push(prefix.clone() + line);
            clause = rest.trim_ascii_start();
        }
        lines.push(prefix.clone() + clause);
    }
    lines
}
