//! Edits that change only the lines they must.
//!
//! `yamlpath` finds the bytes to change. The result is then read back, and is used only if it is exactly the
//! original with the edits made: an anchor or a duplicate key can make a right-looking edit mean something else.

mod render;
mod save;
mod splices;

use rollout_guard::offline::Edit;
pub use save::save;
use serde_json::Value;
use splices::Splicer;

use crate::input::{Deployment, Problem, documents};

/// `text` with each Deployment's edits made. `changes` are in the order of the text.
pub fn apply(text: &str, changes: &[(&Deployment, Vec<Edit>)]) -> Result<String, Problem> {
    let range_of =
        |(deployment, _): &(&Deployment, _)| deployment.place.as_ref().map(|place| place.document.range.clone());
    let (mut edited, mut done) = (String::new(), 0);
    for group in changes.chunk_by(|a, b| range_of(a) == range_of(b)) {
        let Some((first, range)) = group.first().and_then(|first| Some((first.0, range_of(first)?))) else { continue };
        let refuse = |why: &str| first.problem(&format!("cannot be edited safely: {why}"));
        edited += &text[done..range.start];
        edited += &apply_to_document(&text[range.clone()], group).map_err(refuse)?;
        done = range.end;
    }
    Ok(edited + &text[done..])
}

const SHARED: &str = "an anchor, a merge key or a duplicate key is in the way; make the change by hand";

fn apply_to_document(text: &str, changes: &[(&Deployment, Vec<Edit>)]) -> Result<String, &'static str> {
    let mut splicer = Splicer::new(text).ok_or("its layout is not one that the editor can follow")?;
    let mut expected = objects(text).ok_or(SHARED)?;
    for (deployment, edits) in changes {
        let place = deployment.place.as_ref().ok_or(SHARED)?;
        let (_, object) = expected.iter_mut().find(|(items, _)| *items == place.items).ok_or(SHARED)?;
        let before = object.clone();
        edits.iter().for_each(|edit| make(object, edit.path, edit.value.as_ref()));
        splicer.change(&place.route().into(), &before, object, place.document.is_json).ok_or(SHARED)?;
    }
    splicer.finish().filter(|edited| objects(edited) == Some(expected)).ok_or(SHARED)
}

fn objects(text: &str) -> Option<Vec<(Vec<usize>, Value)>> {
    let mut objects = Vec::new();
    documents(text, &mut |_, found| objects.push((found.route, found.value))).is_empty().then_some(objects)
}

fn make(object: &mut Value, path: &[&str], value: Option<&Value>) {
    match (path, value) {
        ([], Some(value)) => *object = value.clone(),
        ([key], None) => drop(object.as_object_mut().map(|members| members.remove(*key))),
        ([key, rest @ ..], _) if object.is_object() || object.is_null() => make(&mut object[*key], rest, value),
        _ => {}
    }
}
