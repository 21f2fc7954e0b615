//! Steps through JSON text one member at a time, so that no value is scanned only to find where it ends.

use std::ops::ControlFlow;

use serde::de::{Deserialize, DeserializeSeed};

use super::{Fill, Slot, Text, skim};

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
            cursor.eat(b'{').then_some(())?;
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
    #[inline(always)]
    pub fn eat(&mut self, token: u8) -> bool {
        let rest = self.0.get(1..).filter(|_| self.0.as_bytes().first() == Some(&token));
        rest.map(|rest| *self = Self::new(rest)).is_some()
    }

    /// Reads one value. After a failure the cursor has not moved.
    pub fn read<T: Deserialize<'a>>(&mut self) -> Option<T> {
        let mut values = serde_json::Deserializer::from_str(self.0).into_iter();
        let value = values.next()?.ok()?;
        *self = Self::new(self.0.get(values.byte_offset()..)?);
        Some(value)
    }

    /// The same for a view, of text that a program wrote. It is quicker, as it does not check what it passes over.
    pub fn view<T: Fill<'a> + Default>(&mut self) -> Option<T> {
        let (mut view, mut cursor) = (T::default(), Self(self.0));
        cursor.fill(view.slot())?;
        *self = cursor;
        Some(view)
    }

    /// As [`Self::view`], into a place that exists. After a failure the cursor is anywhere.
    pub fn fill(&mut self, slot: Slot<'_, 'a>) -> Option<()> {
        match slot {
            Slot::Text(text) => *text = self.text()?,
            Slot::Spelled(value) if self.0.starts_with('"') => value.read(&self.text()?)?,
            Slot::Object(members) if self.eat(b'{') => {
                while let Some(key) = self.key()? {
                    match members.member(key).map(|member| (member.clear(), member)) {
                        Some((_, member)) if !self.0.starts_with('n') => self.fill(member.slot())?,
                        _ => drop(self.skip()?),
                    }
                }
            }
            Slot::List(items) if self.eat(b'[') => {
                while !self.eat(b']') {
                    self.fill(items.add())?;
                    self.eat(b',');
                }
                items.finish();
            }
            slot => slot.deserialize(&mut serde_json::Deserializer::from_str(self.skip()?)).ok()?,
        }
        Some(())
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
        if self.eat(b'}') {
            return Some(None);
        }
        self.eat(b',');
        let key = self.text()?;
        self.eat(b':').then_some(Some(key))
    }
}

/// The text of the value at `path`, unless it is absent or null.
pub fn value_at<'a>(object: &'a str, path: &[&str]) -> Option<&'a str> {
    Cursor::at(object, path)?.skip().filter(|text| *text != "null")
}

/// Calls `visit` with each key of the object at the cursor. It moves past the value, or leaves that to this function.
pub fn members<'a>(cursor: &mut Cursor<'a>, visit: &mut dyn FnMut(&str, &mut Cursor<'a>) -> Option<()>) -> Option<()> {
    if !cursor.eat(b'{') {
        return (cursor.skip()? == "null").then_some(());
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
    if !cursor.eat(b'[') {
        return (cursor.skip()? == "null").then_some(());
    }
    while !cursor.eat(b']') && visit(&mut cursor)?.is_continue() {
        cursor.eat(b',');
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
