//! The response, in Kubewarden's format.

use rollout_guard_core::{
    Finding, Outcome, Request, Verdict,
    json::{self, splice, value_at},
    shown,
};
use serde_json::{Map, Value, json};

/// Kubernetes asks for warnings of at most this many characters.
const WARNING_WIDTH: usize = 120;
/// What is left of that for the words, however long the name is.
const LEAST_WIDTH: usize = 40;

/// `request` is `None` if it was not understood.
pub fn write(verdict: &Verdict, request: Option<&Request>) -> Vec<u8> {
    let (accepted, object) = (!verdict.is_rejected(), request.map_or("", |it| it.object));
    let name = request.and_then(name).map(|name| format!("{}: ", shown(name))).unwrap_or_default();
    let (mut reasons, mut warnings, mut audit) = (Vec::new(), Vec::new(), Map::new());
    for finding in &verdict.findings {
        let (code, is_done) = (finding.code.name(), accepted && finding.outcome == Outcome::Changed);
        let mut clauses = finding.clauses();
        clauses.extend((!is_done && !finding.fix.is_empty()).then(|| format!("fix: {}", finding.advice())));
        let text = if is_done { format!("{} because {}", finding.fix, clauses.join("; ")) } else { clauses.join("; ") };
        let prefix = format!("rollout-guard [{code}] {name}");
        match finding.outcome {
            Outcome::Rejected => reasons.push(format!("[{code}] {text}.")),
            _ if finding.is_quiet => {}
            _ if finding.is_change() => warnings.push(line(&prefix, finding, is_done)),
            _ => warnings.extend(lines(&prefix, &clauses)),
        }
        let earlier = audit.get(code).and_then(Value::as_str).map(|earlier| format!("{earlier}; {text}"));
        audit.insert(code.into(), earlier.unwrap_or(text).into());
    }
    let mut response = json::text(&json!({
        "accepted": accepted,
        "message": (!accepted).then(|| format!("rollout-guard: {}", reasons.join(" "))),
        "code": (!accepted).then_some(400),
        "audit_annotations": (!audit.is_empty()).then_some(audit),
        "warnings": (!warnings.is_empty()).then_some(warnings),
    }));
    // The object goes in as text, where the SDK's type would need it as a tree.
    response.pop();
    response.reserve(object.len() + 2048);
    response.push_str(r#","mutated_object":"#);
    let (start, edits) = (response.len(), Vec::from_iter(&verdict.edits));
    if !accepted || edits.is_empty() || splice(object, &edits, &mut response).is_none() {
        response.truncate(start);
        response.push_str("null");
    }
    response.push('}');
    response.into_bytes()
}

/// With `generateName`, the request has none.
fn name<'r>(request: &Request<'r>) -> Option<&'r str> {
    let written = |key| Some(value_at(request.object, &["metadata", key])?.trim_matches('"'));
    Some(request.name).filter(|it| !it.is_empty()).or_else(|| written("name")).or_else(|| written("generateName"))
}

/// A change gets one line, with its price and as much of its reason as fits.
fn line(prefix: &str, finding: &Finding, is_done: bool) -> String {
    let edit = if is_done { finding.fix.clone() } else { format!("would {}", finding.advice()) };
    let price = finding.price.as_ref().map(|it| format!("; {it}")).unwrap_or_default();
    let (line, width) = (format!("{prefix}{edit} because {}", finding.problem), WARNING_WIDTH - price.len());
    let line = match line.get(..width - 2).filter(|_| line.len() > width).and_then(|it| it.rsplit_once(' ')) {
        None => line,
        Some((head, _)) if head.len() > prefix.len() + edit.len() + " because".len() => format!("{head}..."),
        Some(_) => format!("{prefix}{edit}"),
    };
    line + &price
}

/// Packs clauses into as few warnings as will hold them. One that is too long even alone is broken between words,
/// unless it is a command to paste.
fn lines(prefix: &str, clauses: &[String]) -> Vec<String> {
    let width = WARNING_WIDTH.saturating_sub(prefix.len()).max(LEAST_WIDTH);
    let mut lines: Vec<String> = Vec::new();
    for mut clause in clauses.iter().map(String::as_str) {
        if let Some(line) = lines.last_mut().filter(|line| line.len() + 2 + clause.len() <= prefix.len() + width) {
            line.extend(["; ", clause]);
            continue;
        }
        while let Some(head) = clause.get(..=width).filter(|_| !clause.contains(" -f ")) {
            let (line, rest) = clause.split_at_checked(head.rfind(' ').unwrap_or(width)).unwrap_or((clause, ""));
            lines.push(format!("{prefix}{line}"));
            clause = rest.trim_ascii_start();
        }
        lines.push(format!("{prefix}{clause}"));
    }
    lines
}
