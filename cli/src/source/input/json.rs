//! A stream of JSON objects, within the same limits as YAML.

use std::{collections::BTreeMap, ops::Range};

use serde_json::{Map, Value, value::RawValue};

use super::{
    Fault,
    events::{MOST_LEVELS, too_deep},
    lines::line_breaks,
    scalar,
    yaml::{MOST_VALUES, TakeItem, too_large},
};

type Members<'t> = BTreeMap<String, &'t RawValue>;

/// Where each object is, unless `text` is something else.
pub fn split(text: &str) -> Option<Vec<Range<usize>>> {
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<&RawValue>();
    let (mut ranges, mut start) = (Vec::new(), 0);
    while let Some(value) = values.next() {
        value.ok().filter(|value| value.get().starts_with('{'))?;
        ranges.push(std::mem::replace(&mut start, values.byte_offset())..start);
    }
    ranges.last_mut()?.end = text.len();
    Some(ranges)
}

/// The object's first line and its value, with `items` emptied.
pub fn read(text: &str, take_item: TakeItem) -> Result<(usize, Value), Fault> {
    let line = 1 + line_breaks(&text[..text.len() - text.trim_start().len()]);
    let mut members: Members = serde_json::from_str(text).map_err(|error| invalid(line, &error))?;
    let mut root = Map::new();
    if let Some(items) = members.get("items").and_then(|raw| serde_json::from_str::<Vec<&RawValue>>(raw.get()).ok()) {
        let (mut offset, mut line) = (0, 1);
        for item in items.into_iter().map(RawValue::get) {
            let start = item.as_ptr().addr() - text.as_ptr().addr();
            line += line_breaks(&text[std::mem::replace(&mut offset, start)..start]);
            let has_kind = || serde_json::from_str::<Members>(item).is_ok_and(|it| it.contains_key("kind"));
            let is_large = item.len() > MOST_VALUES && values_in(item) > MOST_VALUES;
            take_item(line, if is_large { too_large(has_kind(), line)? } else { parse(item, line)? });
        }
        members.remove("items");
        root.insert("items".into(), Value::Array(Vec::new()));
    }
    if text.len() > MOST_VALUES && members.values().map(|raw| 1 + values_in(raw.get())).sum::<usize>() > MOST_VALUES {
        return Ok((line, too_large(members.contains_key("kind"), line)?));
    }
    for (key, raw) in members {
        root.insert(key, parse(raw.get(), line)?);
    }
    Ok((line, root.into()))
}

pub fn parse(json: &str, line: usize) -> Result<Value, Fault> {
    match serde_json::from_str(json) {
        Ok(mut value) if levels(&value) <= MOST_LEVELS => {
            resolve_floats(&mut value);
            Ok(value)
        }
        Err(error) if !error.to_string().contains("recursion") => Err(invalid(line, &error)),
        _ => Err(too_deep(line)),
    }
}

fn resolve_floats(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(resolve_floats),
        Value::Object(members) => members.values_mut().for_each(resolve_floats),
        Value::Number(number) if number.is_f64() => *value = number.as_f64().and_then(scalar::from_float).into(),
        _ => {}
    }
}

fn invalid(line: usize, error: &serde_json::Error) -> Fault {
    Fault { line, cause: format!("invalid JSON: {error}") }
}

/// Counts the keys and values of valid JSON by the mark before each.
fn values_in(json: &str) -> usize {
    let (mut count, mut is_quoted, mut bytes) = (1, false, json.bytes());
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => is_quoted = !is_quoted,
            b'\\' => drop(bytes.next()),
            b'{' | b'[' | b',' | b':' if !is_quoted => count += 1,
            _ => {}
        }
    }
    count
}

fn levels(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(levels).max().unwrap_or(0),
        Value::Object(members) => 1 + members.values().map(levels).max().unwrap_or(0),
        _ => 0,
    }
}
