//! The response, in Kubewarden's format.

use rollout_guard_core::{
    Finding, Outcome, Request, Verdict,
    json::{self, splice, value_at},
    shown,
};
use serde_json::{Map, Value, json};

/// Kubernetes asks for warnings of at most this many characters, where that is possible.
const WARNING_WIDTH: usize = 120;
/// The API server may cut a warning that is longer than this.
const MOST_WIDTH: usize = 256;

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
            _ if finding.is_change() => warnings.extend(of_change(&prefix, finding, is_done)),
            _ => warnings.extend(pack(&prefix, &clauses)),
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

/// A change gets one line with its reason and its price. Where those do not fit, each gets a sentence of its own.
fn of_change(prefix: &str, finding: &Finding, is_done: bool) -> Vec<String> {
    let edit = if is_done { finding.fix.clone() } else { format!("would {}", finding.advice()) };
    let fits = |words: &str| prefix.len() + words.len() <= WARNING_WIDTH;
    let with_reason = format!("{edit} because {}", finding.problem);
    let whole = finding.price.iter().fold(with_reason.clone(), |words, price| format!("{words}; {}", price.brief));
    let mut sentences = match (fits(&whole), fits(&with_reason)) {
        (true, _) => return pack(prefix, &[whole]),
        (false, true) => vec![with_reason],
        (false, false) => vec![edit, format!("that is because {}", finding.problem)],
    };
    sentences.extend(finding.price.iter().map(|price| price.sentence.clone()));
    pack(prefix, &sentences)
}

/// Packs clauses into as few warnings as will hold them. A clause stays whole, even if it alone makes a line longer than
/// Kubernetes would like. Only one that the API server might cut is broken, between words.
fn pack(prefix: &str, clauses: &[String]) -> Vec<String> {
    let most = MOST_WIDTH.saturating_sub(prefix.len()).max(WARNING_WIDTH);
    let mut lines: Vec<String> = Vec::new();
    for clause in clauses.iter().flat_map(|clause| alternatives(prefix, clause)) {
        if let Some(line) = lines.last_mut().filter(|line| line.len() + 2 + clause.len() <= WARNING_WIDTH) {
            line.extend(["; ", &clause]);
            continue;
        }
        let mut rest = clause.as_str();
        while let Some(head) = rest.get(..=most) {
            let (line, tail) = rest.split_at_checked(head.rfind(' ').unwrap_or(most)).unwrap_or((rest, ""));
            lines.push(format!("{prefix}{line}"));
            rest = tail.trim_ascii_start();
        }
        lines.push(format!("{prefix}{rest}"));
    }
    lines
}

/// A fix that is too long for a line, and lists several ways, gives each way a clause.
fn alternatives(prefix: &str, clause: &str) -> Vec<String> {
    if prefix.len() + clause.len() <= WARNING_WIDTH {
        return vec![clause.into()];
    }
    let mut ways = clause.split("; or ");
    ways.next().map(String::from).into_iter().chain(ways.map(|way| format!("another fix: {way}"))).collect()
}
