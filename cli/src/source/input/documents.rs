//! A file's documents, and the objects in them.

use std::ops::Range;

use serde_json::Value;

use super::{
    Fault,
    events::parsable,
    json,
    lines::line_breaks,
    yaml::{self, AliasBudget},
};

/// Past so many in one file, the rest are not reported.
pub const MOST_FAULTS: usize = 1000;

/// One YAML document, or one of a stream of JSON values.
#[derive(Clone, Debug)]
pub struct Document {
    pub range: Range<usize>,
    pub first_line: usize,
    pub is_json: bool,
}

/// A document's value, or one item of a `List`.
pub struct Found {
    pub line: usize,
    /// The indices of `items` that lead to it.
    pub route: Vec<usize>,
    pub value: Value,
}

/// Calls `take` with each object of `text` in order, and gives the faults. A broken document hides no other.
pub fn documents(text: &str, take: &mut dyn FnMut(&Document, Found)) -> Vec<Fault> {
    let mut budget = AliasBudget::default();
    let mut faults = Vec::new();
    let mut first_line = 1;
    let json = json::split(text);
    let is_json = json.is_some();
    for range in json.unwrap_or_else(|| split_yaml(text)) {
        let part = &text[range.clone()];
        let document = Document { range, first_line, is_json };
        let mut take = |found: Found| take(&document, Found { line: first_line + found.line - 1, ..found });
        if let Err(fault) = read(part, is_json, &mut budget, &mut take)
            && faults.len() <= MOST_FAULTS
        {
            let fault = unrendered(part, &fault).or_else(|| pasted(part, &fault)).unwrap_or(fault);
            faults.push(Fault { line: first_line + fault.line - 1, ..fault });
        }
        first_line += line_breaks(part);
    }
    faults
}

/// Cuts before each `---` line, as kubectl does. A byte-order mark may follow where files were concatenated.
fn split_yaml(text: &str) -> Vec<Range<usize>> {
    let (mut ranges, mut start, mut at) = (Vec::new(), 0, 0);
    let mut has_directive = false;
    for line in text.split_inclusive(['\n', '\r']) {
        let rest = line.trim_start_matches('\u{feff}').strip_prefix("---");
        let is_marker = rest.is_some_and(|rest| rest.is_empty() || rest.starts_with([' ', '\t', '\r', '\n', '#']));
        if (is_marker || line.starts_with("%YAML")) && !has_directive {
            ranges.push(start..at);
            start = at;
        }
        has_directive = !is_marker && (has_directive || line.starts_with("%YAML"));
        at += line.len();
    }
    ranges.push(start..at);
    ranges
}

fn read(text: &str, is_json: bool, budget: &mut AliasBudget, take: &mut dyn FnMut(Found)) -> Result<(), Fault> {
    // The items of a typed list, as the API serves it, learn their kind only at the list's end. Till then they
    // wait as text, which takes far less memory.
    let mut nameless = Vec::new();
    let mut index = 0;
    let mut take_item = |line, value: Value| {
        match value.get("kind") {
            None => nameless.push((line, index, Box::<str>::from(value.to_string().as_str()))),
            Some(_) => unwrap(Found { line, route: vec![index], value }, take),
        }
        index += 1;
    };
    let (line, value) = match is_json {
        true => json::read(text, &mut take_item)?,
        false => yaml::read(&parsable(text), budget, &mut take_item)?,
    };
    let kind = value["kind"].as_str().and_then(|kind| kind.strip_suffix("List")).filter(|kind| !kind.is_empty());
    for (line, index, json) in nameless {
        let mut found = Found { line, route: vec![index], value: json::parse(&json, line)? };
        if let Some((members, kind)) = found.value.as_object_mut().zip(kind) {
            members.extend([("kind".into(), kind.into()), ("apiVersion".into(), value["apiVersion"].clone())]);
        }
        unwrap(found, take);
    }
    unwrap(Found { line, route: Vec::new(), value }, take);
    Ok(())
}

fn unwrap(mut found: Found, take: &mut dyn FnMut(Found)) {
    let is_list = found.value["kind"].as_str().is_some_and(|kind| kind.ends_with("List"));
    match found.value.get_mut("items").filter(|_| is_list).map(Value::take) {
        Some(Value::Array(items)) => {
            for (index, value) in items.into_iter().enumerate() {
                unwrap(Found { line: found.line, route: [&found.route[..], &[index]].concat(), value }, take);
            }
        }
        _ if found.value.is_null() => {}
        _ => take(found),
    }
}

/// Blames a Helm or Jinja tag, if there is one where the parser stumbled or on a line of its own before that.
fn unrendered(text: &str, fault: &Fault) -> Option<Fault> {
    let is_tag = |(number, line): &(usize, &str)| {
        let line = line.trim_start();
        let has_tag =
            ["{{", "{%"].iter().any(|tag| line.starts_with(tag) || (*number == fault.line && line.contains(tag)));
        has_tag && !line.starts_with('#') && !fault.cause.contains("limit")
    };
    let lines = text.lines().flat_map(|line| line.split('\r'));
    let (line, _) = (1..=fault.line).zip(lines).find(is_tag)?;
    Some(Fault { line, cause: "this is an unrendered template; render it first, as with `helm template`".into() })
}

/// Blames what only looks like YAML, where the parser stumbled or just before, since plain text may run on.
fn pasted(text: &str, fault: &Fault) -> Option<Fault> {
    fault.cause.strip_prefix("invalid YAML")?;
    let cause = |line: &str| match line.trim_start_matches([' ', '\t']) {
        line if line.starts_with('#') => None,
        line if line.starts_with("//") => Some("// starts no comment in JSON or YAML; remove it"),
        line if line.starts_with("```") => Some("this is a Markdown fence; remove it"),
        line => (line.starts_with('\u{a0}') || line.contains(":\u{a0}"))
            .then_some("there is a no-break space (U+00A0); make it a plain one"),
    };
    let lines = text.lines().flat_map(|line| line.split('\r'));
    let mut near = (1..=fault.line).zip(lines).skip(fault.line.saturating_sub(3));
    near.find_map(|(line, text)| Some(Fault { line, cause: format!("invalid YAML: {}", cause(text)?) }))
}
