//! Reads and replaces single values in JSON text, copying everything else byte for byte.

use serde_json::{Value, value::RawValue};

use super::{Pairs, Text};

/// One field to set or remove.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Edit {
    /// The keys that lead to the field, from the top of the object. Missing parents are created.
    pub path: &'static [&'static str],
    /// The new value, or `None` to remove the field.
    pub value: Option<Value>,
}

type Members<'a> = Pairs<'a, Option<&'a RawValue>>;

/// The text of the value at `path`, unless it is absent or null.
pub fn value_at<'a>(object: &'a str, path: &[&str]) -> Option<&'a str> {
    path.iter().try_fold(object, |text, key| {
        let members: Members = serde_json::from_str(text).ok()?;
        members.get(key).copied().flatten().map(RawValue::get)
    })
}

/// Appends `object` with `edits` made to `out`. Fails where a path leads through something that is not an object.
pub fn splice(object: &str, edits: &[&Edit], out: &mut String) -> Option<()> {
    splice_at(0, object, edits, out)
}

fn splice_at(depth: usize, object: &str, edits: &[&Edit], out: &mut String) -> Option<()> {
    let mut members: Members = serde_json::from_str(object).ok()?;
    for edit in edits.iter().filter(|edit| edit.value.is_some()) {
        let key = *edit.path.get(depth)?;
        if members.get(key).is_none() {
            members.0.push((Text::from(key), None));
        }
    }
    out.push('{');
    for (key, value) in members.iter() {
        let here: Vec<&Edit> = edits.iter().copied().filter(|edit| edit.path.get(depth) == Some(&key)).collect();
        let last_step = here.iter().find(|edit| edit.path.len() == depth + 1);
        if last_step.is_some_and(|edit| edit.value.is_none()) {
            continue;
        }
        if !out.ends_with('{') {
            out.push(',');
        }
        out.push_str(&serde_json::to_string(key).ok()?);
        out.push(':');
        match last_step {
            Some(edit) => out.push_str(&serde_json::to_string(edit.value.as_ref()?).ok()?),
            None if here.is_empty() => out.push_str(value.map_or("null", RawValue::get)),
            None => splice_at(depth + 1, value.map_or("{}", RawValue::get), &here, out)?,
        }
    }
    out.push('}');
    Some(())
}
