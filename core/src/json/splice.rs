//! Replaces single values in JSON text, copying everything else byte for byte.

use serde_json::Value;

use super::cursor::Cursor;

/// One field to set or remove.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Edit {
    /// The keys that lead to the field, from the top of the object. Missing parents are created.
    pub path: &'static [&'static str],
    /// The new value, or `None` to remove the field.
    pub value: Option<Value>,
}

/// Compact JSON. `Display` would bring two more serializers into the module.
pub fn text(value: &Value) -> String {
    serde_json::to_string(value).unwrap_or_default()
}

/// Appends `object` with `edits` made to `out`. Fails where a path leads through something that is not an object.
pub fn splice(object: &str, edits: &[&Edit], out: &mut String) -> Option<()> {
    splice_at(0, &mut Cursor::new(object), edits, out)
}

fn splice_at(depth: usize, object: &mut Cursor, edits: &[&Edit], out: &mut String) -> Option<()> {
    let mut pending = edits.to_vec();
    out.push('{');
    if object.eat(b'{') {
        while let Some(key) = object.key()? {
            member(depth, &key, object, &mut pending, out)?;
        }
    } else if object.skip()? != "null" {
        return None;
    }
    pending.retain(|edit| edit.value.is_some());
    while let Some(edit) = pending.first() {
        member(depth, edit.path.get(depth)?, &mut Cursor::new("null"), &mut pending, out)?;
    }
    out.push('}');
    Some(())
}

/// Writes one member, with those of the `pending` edits made that concern it.
fn member(depth: usize, key: &str, value: &mut Cursor, pending: &mut Vec<&Edit>, out: &mut String) -> Option<()> {
    let edits: Vec<&Edit> = pending.extract_if(.., |edit| edit.path.get(depth) == Some(&key)).collect();
    let last_step = edits.iter().find(|edit| edit.path.len() == depth + 1);
    let old = if edits.is_empty() || last_step.is_some() { Some(value.skip()?) } else { None };
    if last_step.is_some_and(|edit| edit.value.is_none()) {
        return Some(());
    }
    out.extend([if out.ends_with('{') { "" } else { "," }, &serde_json::to_string(key).ok()?, ":"]);
    match (last_step, old) {
        (Some(edit), _) => out.push_str(&text(edit.value.as_ref()?)),
        (None, Some(old)) => out.push_str(old),
        (None, None) => splice_at(depth + 1, value, &edits, out)?,
    }
    Some(())
}
