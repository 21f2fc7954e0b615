//! Edits that change only the lines they must.
//!
//! The document's outline gives the bytes to change. The result is then read back, and is used only if it is exactly
//! the original with the edits made: an anchor or a duplicate key can make a right-looking edit mean something else.

mod diff;
mod render;
mod save;
mod splices;
mod stream;

use std::collections::BTreeMap;

pub use diff::unified_diff;
pub use render::Layout;
use rollout_guard_core::json::Edit;
pub use save::{replace_file, save};
use serde_json::{Map, Value};
use splices::{Splice, Splicer};
pub use stream::Stream;

use crate::source::{
    input::{Deployment, Part, Problem, documents, parsable},
    object::items,
};

/// A Deployment, and the edits to make in it.
pub type Change<'c> = (&'c Deployment, &'c [Edit]);

#[derive(Default)]
pub struct Edited {
    pub text: String,
    /// Where each replacement starts, in the old text and in the new.
    pub starts: Vec<(usize, usize)>,
}

/// `text` with each Deployment's edits made. `changes` are in the order of the text.
pub fn apply(text: &str, changes: &[Change]) -> Result<Edited, Problem> {
    let range_of = |(deployment, _): &Change| deployment.place.as_ref().map(|place| place.document.range.clone());
    let (mut edited, mut done) = (Edited::default(), 0);
    for group in changes.chunk_by(|a, b| range_of(a) == range_of(b)) {
        let Some((first, range)) = group.first().and_then(|first| Some((first.0, range_of(first)?))) else { continue };
        let part = apply_to_document(&text[range.clone()], group).ok_or_else(|| first.problem(SHARED))?;
        edited.text += &text[done..range.start];
        edited.starts.extend(part.starts.iter().map(|(old, new)| (range.start + old, edited.text.len() + new)));
        edited.text += &part.text;
        done = range.end;
    }
    edited.text += &text[done..];
    Ok(edited)
}

/// `object` with `edits` made.
pub fn made(object: &Value, edits: &[Edit]) -> Value {
    let mut object = object.clone();
    edits.iter().for_each(|edit| make(&mut object, edit.path, edit.value.as_ref()));
    object
}

/// The strategic merge patch from `before` to `after`. The only list that it merges is that of the containers.
pub fn difference(before: &Value, after: &Value) -> Value {
    let (Some(old), Some(new)) = (before.as_object(), after.as_object()) else { return after.clone() };
    let removed = old.keys().filter(|key| !new.contains_key(*key)).map(|key| (key.clone(), Value::Null));
    let changed = new.iter().filter(|(key, value)| old.get(*key) != Some(value));
    let patch = |key: &str, value| match key {
        "containers" => container_differences(&before[key], value),
        _ => difference(&before[key], value),
    };
    removed.chain(changed.map(|(key, value)| (key.clone(), patch(key, value)))).collect::<Map<_, _>>().into()
}

/// No edit adds, removes or moves a container.
fn container_differences(before: &Value, after: &Value) -> Value {
    let changed = items(before).iter().zip(items(after)).filter(|(old, new)| old != new);
    let named = |(old, new): (&Value, &Value)| {
        let mut patch = difference(old, new);
        patch["name"] = new["name"].clone();
        patch
    };
    changed.map(named).collect()
}

const SHARED: &str =
    "cannot be edited safely: an anchor, a merge key or a duplicate key is in the way; make the change by hand";

fn apply_to_document(original: &str, changes: &[Change]) -> Option<Edited> {
    let line_break = line_break_of(original);
    let added_break = if original.ends_with(['\n', '\r']) { "" } else { line_break };
    let text = format!("{original}{added_break}");
    let parsable = parsable(&text);
    // To the pod's lists for their layout, and else to the members of what is edited. A container's hooks are deepest.
    let levels = |(deployment, edits): &Change| {
        let above = deployment.place.as_ref().map_or(0, |place| 2 * place.items.len());
        above + edits.iter().map(|edit| edit.path.len() + 4).fold(4, usize::max)
    };
    let outline = Part::of(&parsable, changes.iter().map(levels).max()?)?;
    let mut splicer = Splicer::new(&parsable);
    let mut expected = objects(original)?;
    for (deployment, edits) in changes {
        let place = deployment.place.as_ref()?;
        let json = expected.get_mut(&place.items)?;
        let before: Value = serde_json::from_str(json).ok()?;
        let after = made(&before, edits);
        splicer.change(outline.item(&place.items)?, &before, &after, place.document.is_json)?;
        *json = after.to_string();
    }
    let mut edited = spliced(&text, splicer.finish(), line_break)?;
    edited.text.truncate(edited.text.strip_suffix(added_break)?.len());
    (objects(&edited.text)? == expected).then_some(edited)
}

/// The commonest.
fn line_break_of(text: &str) -> &'static str {
    let [both, feeds, returns] = ["\r\n", "\n", "\r"].map(|it| text.matches(it).count());
    let counts = [(returns - both, "\r"), (both, "\r\n"), (feeds - both, "\n")];
    counts.into_iter().max_by_key(|(count, _)| *count).map_or("\n", |(_, line_break)| line_break)
}

/// `None` if two splices overlap.
fn spliced(text: &str, splices: Vec<Splice>, line_break: &str) -> Option<Edited> {
    let (mut edited, mut done) = (Edited::default(), 0);
    for (range, new) in splices {
        edited.text += text.get(done..range.start)?;
        edited.starts.push((range.start, edited.text.len()));
        edited.text += &new.replace('\n', line_break);
        done = range.end;
    }
    edited.text += text.get(done..)?;
    Some(edited)
}

/// Each object as JSON, by its place in the lists.
fn objects(text: &str) -> Option<BTreeMap<Vec<usize>, String>> {
    let mut objects = BTreeMap::new();
    let faults = documents(text, &mut |_, found| drop(objects.insert(found.route, found.value.to_string())));
    faults.is_empty().then_some(objects)
}

fn make(object: &mut Value, path: &[&str], value: Option<&Value>) {
    match (path, value) {
        ([], Some(value)) => *object = value.clone(),
        ([key], None) => drop(object.as_object_mut().map(|members| members.remove(*key))),
        ([key, rest @ ..], _) if object.is_object() || object.is_null() => make(&mut object[*key], rest, value),
        _ => {}
    }
}
