//! Where the parts of a document stand in its text.

use std::ops::Range;

use granit_parser::{Event, StructureStyle};

use super::events::{Events, MOST_LEVELS};

pub struct Part {
    /// Without an anchor or a tag before it, or comments after it. Empty for a value that was left out.
    pub span: Range<usize>,
    /// Whether it is a mapping or a list without brackets.
    pub is_block: bool,
    pub members: Vec<Member>,
    pub items: Vec<Part>,
}

pub struct Member {
    pub name: String,
    pub key: Range<usize>,
    pub value: Part,
}

impl Part {
    /// The outline of a document, down to `levels` below its top. `text` comes from [`super::parsable`].
    pub fn of(text: &str, levels: usize) -> Option<Self> {
        let mut events = Events::new(text);
        loop {
            match events.next().ok()? {
                Event::StreamEnd { .. } => return None,
                event if event.is_node() => return Self::read(&mut events, text, &event, 0, levels),
                _ => {}
            }
        }
    }

    /// Of two equal keys, the later.
    pub fn member(&self, name: &str) -> Option<&Member> {
        self.members.iter().rfind(|member| member.name == name)
    }

    /// `None` also if the key is there twice, as programs disagree on which one counts.
    pub fn only_member(&self, name: &str) -> Option<&Member> {
        self.member(name).filter(|_| self.members.iter().filter(|member| member.name == name).count() == 1)
    }

    pub fn get(&self, name: &str) -> Option<&Self> {
        self.member(name).map(|member| &member.value)
    }

    /// The object that these indices of `items` lead to.
    pub fn item(&self, route: &[usize]) -> Option<&Self> {
        route.iter().try_fold(self, |list, index| list.get("items")?.items.get(*index))
    }

    fn read(events: &mut Events, text: &str, first: &Event, depth: usize, levels: usize) -> Option<Self> {
        let mut part = Self { span: events.span.clone(), is_block: false, members: Vec::new(), items: Vec::new() };
        match first {
            _ if depth > MOST_LEVELS => return None,
            Event::Scalar { style, .. } if style.is_omitted() => part.span = 0..0,
            // A block scalar runs on over the blank lines after it, which are its own only if it keeps them.
            Event::Scalar { style, value, .. } if style.is_literal() || style.is_folded() => {
                let kept = text.get(..part.span.end)?;
                let kept = if value.ends_with("\n\n") { kept.trim_end_matches(' ') } else { kept.trim_end() };
                let end = kept.len() - usize::from(kept.ends_with(['\n', '\r']));
                part.span = part.span.start.min(end - 1)..end;
            }
            Event::MappingStart { style, .. } | Event::SequenceStart { style, .. } => {
                part.is_block = *style == StructureStyle::Block;
                let is_mapping = matches!(first, Event::MappingStart { .. });
                while let Some(event) = Some(events.next().ok()?).filter(Event::is_node) {
                    let child = Self::read(events, text, &event, depth + 1, levels)?;
                    part.span.end = part.span.end.max(child.span.end);
                    if !is_mapping {
                        part.items.extend((depth < levels).then_some(child));
                        continue;
                    }
                    let next = events.next().ok()?;
                    let value = Self::read(events, text, &next, depth + 1, levels)?;
                    part.span.end = part.span.end.max(value.span.end);
                    if depth < levels {
                        let name = event.scalar().map(|(name, _)| name.to_owned()).unwrap_or_default();
                        part.members.push(Member { name, key: child.span, value });
                    }
                }
                // `[a: b]` has a mapping with no brace of its own.
                if !part.is_block && text.get(events.span.start..)?.starts_with([']', '}']) {
                    part.span.end = events.span.start + 1;
                }
            }
            _ => {}
        }
        Some(part)
    }
}
