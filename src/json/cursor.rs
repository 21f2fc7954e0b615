//! Steps through JSON text one member at a time, so that no value is scanned only to find where it ends.

use std::ops::ControlFlow;

use serde::de::{Deserialize, IgnoredAny};

use super::Text;

/// The text that is still to be read. Each method gives `None` where the text is not what it expects.
pub struct Cursor<'a>(&'a str);

impl<'a> Cursor<'a> {
    pub fn new(text: &'a str) -> Self {
        Self(text.trim_ascii_start())
    }

    /// Moves to the value at `path`.
    pub fn at(text: &'a str, path: &[&str]) -> Option<Self> {
        let mut cursor = Self::new(text);
        for wanted in path {
            cursor.eat("{").then_some(())?;
            while cursor.key()?? != *wanted {
                cursor.skip()?;
            }
        }
        Some(cursor)
    }

    /// Moves past `token` if that comes next.
    pub fn eat(&mut self, token: &str) -> bool {
        self.0.strip_prefix(token).map(|rest| *self = Self::new(rest)).is_some()
    }

    /// Reads one value. After a failure the cursor has not moved.
    pub fn read<T: Deserialize<'a>>(&mut self) -> Option<T> {
        let mut values = serde_json::Deserializer::from_str(self.0).into_iter();
        let value = values.next()?.ok()?;
        *self = Self::new(self.0.get(values.byte_offset()..)?);
        Some(value)
    }

    /// Moves past one value, and gives its text.
    pub fn skip(&mut self) -> Option<&'a str> {
        let start = self.0;
        self.read::<IgnoredAny>()?;
        start.get(..start.len() - self.0.len()).map(str::trim_ascii_end)
    }

    /// Within an object, moves to the next value and gives its key, or moves past the end and gives `Some(None)`.
    pub fn key(&mut self) -> Option<Option<Text<'a>>> {
        if self.eat("}") {
            return Some(None);
        }
        self.eat(",");
        let key = self.read()?;
        self.eat(":").then_some(Some(key))
    }
}

/// The text of the value at `path`, unless it is absent or null.
pub fn value_at<'a>(object: &'a str, path: &[&str]) -> Option<&'a str> {
    Cursor::at(object, path)?.skip().filter(|text| *text != "null")
}

/// Calls `visit` with each item of a Kubernetes list until it breaks. Returns how many items were skipped as
/// unreadable, or `None` if `list` is not a list.
pub fn for_each_item<'a, T: Deserialize<'a>>(
    list: &'a str,
    visit: &mut dyn FnMut(T) -> ControlFlow<()>,
) -> Option<usize> {
    let mut cursor = Cursor::at(list, &["items"])?;
    if !cursor.eat("[") {
        return cursor.eat("null").then_some(0);
    }
    let mut unreadable = 0;
    while !cursor.eat("]") {
        match cursor.read().map(&mut *visit) {
            Some(flow) if flow.is_break() => break,
            Some(_) => {}
            None => unreadable += cursor.skip().map(|_| 1)?,
        }
        cursor.eat(",");
    }
    Some(unreadable)
}
