//! A file's documents, and the objects in them.

use std::{collections::BTreeMap, ops::Range};

use serde_json::{Value, value::RawValue};

use super::{
    Fault,
    yaml::{self, AliasBudget, MOST_LEVELS, TakeItem},
};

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
    let json = split_json(text);
    let is_json = json.is_some();
    for range in json.unwrap_or_else(|| split_yaml(text)) {
        let part = &text[range.clone()];
        let document = Document { range, first_line, is_json };
        let mut take = |found: Found| take(&document, Found { line: first_line + found.line - 1, ..found });
        if let Err(fault) = read(part, is_json, &mut budget, &mut take) {
            let fault = unrendered(part, &fault).unwrap_or(fault);
            faults.push(Fault { line: first_line + fault.line - 1, ..fault });
        }
        first_line += line_breaks(part);
    }
    faults
}

fn line_breaks(text: &str) -> usize {
    text.bytes().filter(|byte| *byte == b'\n').count()
}

fn split_json(text: &str) -> Option<Vec<Range<usize>>> {
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<&RawValue>();
    let (mut ranges, mut start) = (Vec::new(), 0);
    while let Some(value) = values.next() {
        value.ok().filter(|value| value.get().starts_with('{'))?;
        ranges.push(std::mem::replace(&mut start, values.byte_offset())..start);
    }
    ranges.last_mut()?.end = text.len();
    Some(ranges)
}

/// Cuts before each `---` line, as kubectl does. A byte-order mark may follow where files were concatenated.
fn split_yaml(text: &str) -> Vec<Range<usize>> {
    let (mut ranges, mut start, mut at) = (Vec::new(), 0, 0);
    let mut has_directive = false;
    for line in text.split_inclusive(['\n', '\r']) {
        let rest = line.trim_start_matches('\u{feff}').strip_prefix("---");
        let is_marker = rest.is_some_and(|rest| rest.is_empty() || rest.starts_with([' ', '\t', '\r', '\n']));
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
    // The items of a typed list, as the API serves it, learn their kind only at the list's end.
    let mut nameless = Vec::new();
    let mut index = 0;
    let mut take_item = |line, value: Value| {
        let found = Found { line, route: vec![index], value };
        index += 1;
        if found.value.get("kind").is_none() { nameless.push(found) } else { unwrap(found, take) }
    };
    let (line, value) = match is_json {
        true => read_json(text, &mut take_item)?,
        false => yaml::read(&without_marks(text), budget, &mut take_item)?,
    };
    let kind = value["kind"].as_str().and_then(|kind| kind.strip_suffix("List")).filter(|kind| !kind.is_empty());
    for mut found in nameless {
        if let Some((members, kind)) = found.value.as_object_mut().zip(kind) {
            members.extend([("kind".into(), kind.into()), ("apiVersion".into(), value["apiVersion"].clone())]);
        }
        unwrap(found, take);
    }
    unwrap(Found { line, route: Vec::new(), value }, take);
    Ok(())
}

/// Drops the byte-order marks that concatenating files leaves at the start of lines.
fn without_marks(text: &str) -> std::borrow::Cow<'_, str> {
    let text = text.trim_start_matches('\u{feff}');
    if text.contains("\n\u{feff}") { text.replace("\n\u{feff}", "\n").into() } else { text.into() }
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

fn read_json(text: &str, take_item: TakeItem) -> Result<(usize, Value), Fault> {
    let line = 1 + line_breaks(&text[..text.len() - text.trim_start().len()]);
    let fault = |line: usize, error: serde_json::Error| Fault { line, cause: format!("invalid JSON: {error}") };
    let parse = |raw: &RawValue, line: usize| match serde_json::from_str(raw.get()) {
        Ok(value) if levels(&value) <= MOST_LEVELS => Ok(value),
        Err(error) if !error.to_string().contains("recursion") => Err(fault(line, error)),
        _ => Err(Fault { line, cause: format!("it is nested deeper than the limit of {MOST_LEVELS} levels") }),
    };
    let members: BTreeMap<String, &RawValue> = serde_json::from_str(text).map_err(|error| fault(line, error))?;
    let mut root = serde_json::Map::new();
    for (key, raw) in members {
        let Some(items) = (key == "items").then(|| serde_json::from_str::<Vec<&RawValue>>(raw.get()).ok()).flatten()
        else {
            root.insert(key, parse(raw, line)?);
            continue;
        };
        let (mut offset, mut line) = (0, 1);
        for item in items {
            let start = item.get().as_ptr().addr() - text.as_ptr().addr();
            line += line_breaks(&text[std::mem::replace(&mut offset, start)..start]);
            take_item(line, parse(item, line)?);
        }
        root.insert(key, Value::Array(Vec::new()));
    }
    Ok((line, root.into()))
}

fn levels(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(levels).max().unwrap_or(0),
        Value::Object(members) => 1 + members.values().map(levels).max().unwrap_or(0),
        _ => 0,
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
    let (line, _) = (1..=fault.line).zip(text.lines()).find(is_tag)?;
    Some(Fault { line, cause: "this is an unrendered template; render it first, as with `helm template`".into() })
}
