//! Turns the difference between two values into replacements of bytes in one document.

use std::ops::Range;

use serde_json::Value;

use super::render::{Layout, members};
use crate::source::input::{Lines, Member, Part};

/// A new key goes before one of these, where they are its siblings: they are long, and usually come last.
const GOES_BEFORE: [&str; 2] = ["template", "containers"];

/// Bytes, and what replaces them.
pub type Splice = (Range<usize>, String);

pub struct Splicer<'t> {
    /// It ends with a line break.
    text: &'t str,
    lines: Lines,
    layout: Layout,
    splices: Vec<Splice>,
}

impl<'t> Splicer<'t> {
    pub fn new(text: &'t str) -> Self {
        Self { text, lines: Lines::of(text), layout: Layout::USUAL, splices: Vec::new() }
    }

    /// Notes what turns the Deployment at `object` from `before` into `after`.
    pub fn change(&mut self, object: &Part, before: &Value, after: &Value, json: bool) -> Option<()> {
        let spec = object.only_member("spec")?;
        let template = spec.value.member("template");
        let containers = template.and_then(|it| it.value.get("spec")?.member("containers"));
        let column = |member: &Member| self.margin(member.key.start).len();
        let step = template.and_then(|template| column(template).checked_sub(column(spec)));
        let indents_lists = containers.is_none_or(|it| !it.value.is_block || self.dash_column(&it.value) != column(it));
        self.layout = Layout { step: step.filter(|step| *step > 0).unwrap_or(2), indents_lists, json };
        self.visit(object, spec, &before["spec"], &after["spec"])
    }

    /// In the order of the text.
    pub fn finish(mut self) -> Vec<Splice> {
        self.splices.sort_by_key(|(range, _)| (range.start, range.end));
        // A comment may touch a quote or a bracket, but not what takes the place of one.
        for (range, new) in self.splices.iter_mut().filter(|(range, _)| self.text[range.end..].starts_with('#')) {
            new.extend((self.lines.start(range.end) < range.end).then_some(' '));
        }
        self.splices
    }

    fn visit(&mut self, parent: &Part, member: &Member, before: &Value, after: &Value) -> Option<()> {
        let part = &member.value;
        match (before, after) {
            _ if before == after => {}
            (Value::Object(old), Value::Object(_)) if !old.is_empty() => self.visit_mapping(part, before, after)?,
            (Value::Array(old), Value::Array(new))
                if old.len() == new.len() && old.iter().all(|item| item["name"].is_string()) =>
            {
                for (at, (before, after)) in old.iter().zip(new).enumerate().filter(|(_, (old, new))| old != new) {
                    self.visit_mapping(part.items.get(at)?, before, after)?;
                }
            }
            (Value::Array(old), Value::Array(new)) if !old.is_empty() && new.starts_with(old) => {
                self.add_items(part, &new[old.len()..])?;
            }
            _ => self.replace(parent, member, after)?,
        }
        Some(())
    }

    fn visit_mapping(&mut self, mapping: &Part, before: &Value, after: &Value) -> Option<()> {
        let (old, new) = (before.as_object()?, after.as_object()?);
        for (key, value) in old.iter().filter(|(key, old)| new.get(*key).is_some_and(|new| new != *old)) {
            self.visit(mapping, mapping.only_member(key)?, value, &new[key])?;
        }
        let added: Vec<_> = members(after).into_iter().filter(|(key, _)| !old.contains_key(*key)).collect();
        let removed = old.keys().filter(|key| !new.contains_key(*key)).map(|key| mapping.only_member(key));
        match (&added[..], &removed.collect::<Option<Vec<_>>>()?[..]) {
            ([], []) => {}
            (_, []) => self.add_members(mapping, &added)?,
            ([], [gone]) => self.remove(mapping, gone),
            ([(key, value)], [gone]) => self.exchange(mapping, gone, key, value),
            _ => return None,
        }
        Some(())
    }

    /// The white space that starts the line, with a list's dash counted as such.
    fn margin(&self, at: usize) -> String {
        let line = &self.text[self.lines.start(at)..at];
        line.chars().take_while(|c| " \t-".contains(*c)).map(|c| if c == '-' { ' ' } else { c }).collect()
    }

    fn starts_line(&self, at: usize) -> bool {
        self.lines.start(at) + self.margin(at).len() == at
    }

    /// Whether no more than a comment follows `at` on its line.
    fn ends_line(&self, at: usize) -> bool {
        self.text[at..].trim_start_matches([' ', '\t']).starts_with(['#', '\r', '\n'])
    }

    fn dash_column(&self, list: &Part) -> usize {
        self.text[self.lines.start(list.span.start)..].bytes().take_while(|byte| *byte == b' ').count()
    }

    /// The start of the comment lines right above the key at `at`, or of the key's own line.
    fn above(&self, at: usize) -> usize {
        let prefix = format!("{}#", self.margin(at));
        let mut start = self.lines.start(at);
        while start > 0 && self.text[self.lines.start(start - 1)..].starts_with(&prefix) {
            start = self.lines.start(start - 1);
        }
        start
    }

    /// The first thing from `at` on that is neither white space nor a comment.
    fn next_mark(&self, mut at: usize) -> usize {
        loop {
            at = self.text.len() - self.text[at..].trim_start().len();
            if !self.text[at..].starts_with('#') {
                return at;
            }
            at = self.lines.next(at);
        }
    }

    /// Where `mark` is, if it comes next.
    fn find_next(&self, mark: char, from: usize) -> Option<usize> {
        Some(self.next_mark(from)).filter(|at| self.text[*at..].starts_with(mark))
    }

    /// After the value, or after the colon if the value was left out.
    fn end_of(&self, member: &Member) -> usize {
        let after_key = self.find_next(':', member.key.end).map_or(member.key.end, |colon| colon + 1);
        after_key.max(member.value.span.end)
    }

    /// The whole lines of a member. Comments after those belong to what follows.
    fn lines_of(&self, member: &Member) -> Range<usize> {
        self.lines.start(member.key.start)..self.lines.next(self.end_of(member))
    }

    fn insert(&mut self, at: usize, text: String) {
        self.splices.push((at..at, text));
    }

    fn delete(&mut self, range: Range<usize>) {
        self.splices.push((range, String::new()));
    }

    fn add_members(&mut self, mapping: &Part, added: &[(&str, &Value)]) -> Option<()> {
        let (first, layout) = (mapping.members.first()?, self.layout);
        let sibling = GOES_BEFORE.iter().find_map(|key| mapping.member(key));
        if mapping.is_block {
            let column = self.margin(first.key.start).len();
            let at = sibling.map_or_else(|| self.lines.next(mapping.span.end), |it| self.above(it.key.start));
            self.insert(at, added.iter().map(|(key, value)| layout.block_member(key, value, column)).collect());
            return Some(());
        }
        let at = sibling.unwrap_or(first).key.start;
        let margin = self.starts_line(at).then(|| self.margin(at));
        let member = |(key, value): &(&str, &Value)| match &margin {
            Some(margin) => format!("{margin}{}: {},\n", layout.text(key), layout.flow_lines(value, margin)),
            None => format!("{}: {}, ", layout.text(key), layout.flow(value)),
        };
        self.insert(if margin.is_some() { self.above(at) } else { at }, added.iter().map(member).collect());
        Some(())
    }

    fn add_items(&mut self, list: &Part, items: &[Value]) -> Option<()> {
        let (last, layout) = (&list.items.last()?.span, self.layout);
        if list.is_block {
            let column = self.dash_column(list);
            let lines = items.iter().map(|item| layout.block_item(item, column)).collect();
            self.insert(self.lines.next(list.span.end), lines);
            return Some(());
        }
        let comma = self.find_next(',', last.end);
        let end = comma.map_or(last.end, |comma| comma + 1);
        if !self.ends_line(end) {
            self.insert(last.end, items.iter().map(|item| format!(", {}", layout.flow(item))).collect());
            return Some(());
        }
        // On lines of their own, so that a comment stays with the item before.
        let extra = if self.starts_line(last.start) { 0 } else { layout.step };
        let margin = self.margin(last.start) + &" ".repeat(extra);
        let lines: Vec<_> = items.iter().map(|item| format!("{margin}{}", layout.flow_lines(item, &margin))).collect();
        if comma.is_none() {
            self.insert(last.end, ",".into());
        }
        self.insert(self.lines.next(end), lines.join(",\n") + if comma.is_some() { ",\n" } else { "\n" });
        Some(())
    }

    fn remove(&mut self, mapping: &Part, gone: &Member) {
        if mapping.is_block {
            return self.delete(self.lines_of(gone));
        }
        // One comma goes with it: its own, or else the one before, wherever comments have put that.
        let (start, end) = (gone.key.start, self.end_of(gone));
        let previous = mapping.members.iter().rfind(|it| it.key.start < start);
        let comma = self.find_next(',', end).or_else(|| self.find_next(',', self.end_of(previous?)));
        let is_blank = |range: Range<usize>| self.text[range].trim_matches([' ', '\t']).is_empty();
        let mut range = match comma {
            Some(comma) if comma >= end && is_blank(end..comma) => start..comma + 1,
            Some(comma) if comma < start && is_blank(comma + 1..start) => comma..end,
            _ => start..end,
        };
        if self.starts_line(range.start) && self.ends_line(range.end) {
            range = self.lines.start(range.start)..self.lines.next(range.end);
        } else if range.end > end && !self.ends_line(range.end) {
            range.end = self.next_mark(range.end);
        }
        if let Some(comma) = comma.filter(|comma| !range.contains(comma)) {
            self.delete(comma..comma + 1);
        }
        self.delete(range);
    }

    /// Puts one member in the place of another.
    fn exchange(&mut self, mapping: &Part, gone: &Member, key: &str, value: &Value) {
        let layout = self.layout;
        self.splices.push(match mapping.is_block {
            true => (self.lines_of(gone), layout.block_member(key, value, self.margin(gone.key.start).len())),
            false => (gone.key.start..self.end_of(gone), format!("{}: {}", layout.text(key), layout.flow(value))),
        });
    }

    /// Replaces a scalar, an alias, an empty collection or a value that was left out.
    fn replace(&mut self, parent: &Part, member: &Member, value: &Value) -> Option<()> {
        let colon = self.find_next(':', member.key.end)? + 1;
        let old = Some(member.value.span.clone()).filter(|old| !old.is_empty()).unwrap_or(colon..colon);
        let (flow, is_collection) = (self.layout.flow(value), value.is_object() || value.is_array());
        let is_empty_collection = self.text[old.clone()].starts_with(['{', '[']) && member.value.items.is_empty();
        if is_collection && is_empty_collection && self.text[old.clone()].contains('#') {
            // The brackets stay for the sake of the comment between them.
            self.insert(old.start + 1, flow.get(1..flow.len() - 1)?.to_owned() + " ");
        } else if is_collection && parent.is_block {
            let lines = self.layout.block_children(value, self.margin(member.key.start).len());
            let is_below = self.lines.start(old.start) > colon;
            self.delete(if is_below { old.clone() } else { colon..old.end });
            self.insert(self.lines.next(old.end), lines);
        } else {
            let space = if old.is_empty() { " " } else { "" };
            self.splices.push((old, format!("{space}{flow}")));
        }
        Some(())
    }
}
