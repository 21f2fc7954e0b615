//! The response, in Kubewarden's format.

use std::collections::HashMap;

use kubewarden_policy_sdk::response::ValidationResponse;

use super::verdict::{Outcome, Verdict};
use crate::{finding::Finding, json::splice, planner::Plan};

/// Kubernetes asks for warnings of at most this many characters.
const WARNING_WIDTH: usize = 120;

pub fn write(plan: Plan, object: &str) -> Vec<u8> {
    let verdict = Verdict::of(plan);
    let accepted = !verdict.is_rejected();
    let (mut reasons, mut warnings, mut audit) = (Vec::new(), Vec::new(), HashMap::new());
    for (_, outcome, finding) in &verdict.findings {
        let code = finding.code.name();
        let clauses = clauses(finding, accepted && *outcome == Outcome::Changed);
        let text = clauses.join("; ");
        match outcome {
            Outcome::Rejected => reasons.push(format!("[{code}] {text}.")),
            Outcome::Changed | Outcome::Warned => warnings.extend(lines(code, &clauses)),
        }
        audit.entry(code.to_owned()).and_modify(|earlier| *earlier = format!("{earlier}; {text}")).or_insert(text);
    }
    let response = ValidationResponse {
        accepted,
        message: (!accepted).then(|| format!("rollout-guard: {}", reasons.join(" "))),
        code: (!accepted).then_some(400),
        mutated_object: None,
        audit_annotations: (!audit.is_empty()).then_some(audit),
        warnings: (!warnings.is_empty()).then_some(warnings),
    };
    let plain = serde_json::to_string(&response).unwrap_or_default();
    let mutated = (accepted && !verdict.edits.is_empty()).then(|| with_object(&plain, object, &verdict)).flatten();
    mutated.unwrap_or(plain).into_bytes()
}

/// Puts the edited object into `response`. The SDK's type would need it as a tree.
fn with_object(response: &str, object: &str, verdict: &Verdict) -> Option<String> {
    // Quotes within the strings before this key are escaped, so the first match is the key.
    let (head, tail) = response.split_once(r#""mutated_object":null"#)?;
    let mut text = String::with_capacity(response.len() + object.len() + 2048);
    text.extend([head, r#""mutated_object":"#]);
    splice(object, &verdict.edits.iter().collect::<Vec<_>>(), &mut text)?;
    text.push_str(tail);
    Some(text)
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

/// Packs clauses into as few warnings as will hold them.
fn lines(code: &str, clauses: &[String]) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for clause in clauses {
        match lines.last_mut().filter(|line| line.len() + 2 + clause.len() <= WARNING_WIDTH) {
            Some(line) => line.extend(["; ", clause]),
            None => lines.push(prefix(code) + clause),
        }
    }
    lines
}
