//! Says which field could not be read, without quoting its value.

use std::fmt::{self, Write};

use serde::Deserialize;

use crate::finding::shown;

/// A field that does not hold what Kubernetes allows there.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unreadable {
    /// Such as `spec.template.spec.containers[0].ports`.
    pub path: String,
    /// What is wrong, without the value.
    pub cause: String,
}

impl Unreadable {
    /// Of the field at `path`, or of the whole object if that is empty.
    pub fn new(path: &str, cause: &str) -> Self {
        Self { path: path.into(), cause: cause.into() }
    }
}

impl fmt::Display for Unreadable {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let path = if self.path.is_empty() { "the object" } else { &self.path };
        write!(f, "cannot read {path}: {}", self.cause)
    }
}

/// Parses `text`. The path of a bad field is worked out afterwards, so good input does not pay for it.
pub fn read<'a, T: Deserialize<'a>>(text: &'a str) -> Result<T, Unreadable> {
    serde_json::from_str(text).map_err(|error| explain(text, &error))
}

fn explain(text: &str, error: &serde_json::Error) -> Unreadable {
    let message = error.to_string();
    let message = message.rsplit_once(" at line ").map_or(&*message, |(head, _)| head);
    let cause = match message.rsplit_once(", expected ") {
        Some((_, "i32" | "i64")) => "expected a 32-bit whole number".into(),
        Some((_, "a sequence")) => "expected a list".into(),
        Some((_, wanted)) => format!("expected {wanted}"),
        None => message.into(),
    };
    let lines = text.split_inclusive('\n').take(error.line().saturating_sub(1));
    let offset = lines.map(str::len).sum::<usize>() + error.column();
    Unreadable { path: path_at(text, offset), cause }
}

enum Step<'a> {
    Key(&'a str),
    Index(usize),
}

/// The path of the value that the parser was in when it had consumed `offset` bytes.
fn path_at(text: &str, offset: usize) -> String {
    let mut steps = Vec::new();
    let mut string_start = None;
    let mut last_string = "";
    let mut escaped = false;
    for (at, byte) in text.bytes().enumerate().take(offset) {
        match (string_start, byte, steps.last_mut()) {
            (Some(_), _, _) if escaped => escaped = false,
            (Some(_), b'\\', _) => escaped = true,
            (Some(start), b'"', _) => {
                last_string = text.get(start..at).unwrap_or_default();
                string_start = None;
            }
            (Some(_), _, _) => {}
            (None, b'"', _) => string_start = Some(at + 1),
            (None, b':', Some(Step::Key(key))) => *key = last_string,
            (None, b',', Some(Step::Index(index))) => *index += 1,
            (None, b'{', _) => steps.push(Step::Key("")),
            (None, b'[', _) => steps.push(Step::Index(0)),
            (None, b'}' | b']', _) => drop(steps.pop()),
            _ => {}
        }
    }
    let mut path = String::new();
    for step in steps.iter().take(16) {
        let _ = match step {
            Step::Key("") => Ok(()),
            Step::Key(key) if path.is_empty() => write!(path, "{}", shown(key)),
            Step::Key(key) => write!(path, ".{}", shown(key)),
            Step::Index(index) => write!(path, "[{index}]"),
        };
    }
    path
}
