//! Steps through JSON text one member at a time, so that no value is scanned only to find where it ends.

use std::ops::ControlFlow;

use serde::de::Deserialize;

use super::{Text, skim};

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

    /// The text that is still to be read.
    pub fn rest(&self) -> &'a str {
        self.0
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

    /// Moves past one value, and gives its text. Only its quotes and brackets are checked.
    pub fn skip(&mut self) -> Option<&'a str> {
        let (value, rest) = self.0.split_at_checked(skim::value_length(self.0.as_bytes())?)?;
        *self = Self::new(rest);
        Some(value.trim_ascii_end())
    }

    /// Reads a string.
    pub fn text(&mut self) -> Option<Text<'a>> {
        let Some(length) = skim::plain_string_length(self.0.as_bytes()) else { return self.read() };
        let (quoted, rest) = self.0.split_at_checked(length)?;
        *self = Self::new(rest);
        quoted.get(1..length - 1).map(Text::from)
    }

    /// Within an object, moves to the next value and gives its key, or moves past the end and gives `Some(None)`.
    pub fn key(&mut self) -> Option<Option<Text<'a>>> {
        if self.eat("}") {
            return Some(None);
        }
        self.eat(",");
        let key = self.text()?;
        self.eat(":").then_some(Some(key))
    }
}

/// The text of the value at `path`, unless it is absent or null.
pub fn value_at<'a>(object: &'a str, path: &[&str]) -> Option<&'a str> {
    Cursor::at(object, path)?.skip().filter(|text| *text != "null")
}

/// Calls `visit` with each key of the object at the cursor. It moves past the value, or leaves that to this function.
pub fn members<'a>(cursor: &mut Cursor<'a>, visit: &mut dyn FnMut(&str, &mut Cursor<'a>) -> Option<()>) -> Option<()> {
    if !cursor.eat("{") {
        return cursor.eat("null").then_some(());
    }
    while let Some(key) = cursor.key()? {
        let before = cursor.0.len();
        visit(&key, cursor)?;
        if cursor.0.len() == before {
            cursor.skip()?;
        }
    }
    Some(())
}

/// Calls `visit` at each item of a Kubernetes list until it breaks. It must move past the item.
pub fn for_each_item<'a>(
    list: &'a str,
    visit: &mut dyn FnMut(&mut Cursor<'a>) -> Option<ControlFlow<()>>,
) -> Option<()> {
    let mut cursor = Cursor::at(list, &["items"])?;
    if !cursor.eat("[") {
        return cursor.eat("null").then_some(());
    }
    while !cursor.eat("]") && visit(&mut cursor)?.is_continue() {
        cursor.eat(",");
    }
    Some(())
}

/// The text of each item of a Kubernetes list, up to `most` of them.
pub fn items(list: &str, most: usize) -> Option<Vec<&str>> {
    let mut items = Vec::new();
    for_each_item(list, &mut |cursor| {
        items.push(cursor.skip()?);
        Some(if items.len() < most { ControlFlow::Continue(()) } else { ControlFlow::Break(()) })
    })?;
    Some(items)
}
