//! Turns the difference between two values into replacements of bytes in one document.

use std::ops::Range;

use serde_json::Value;
use yamlpath::{Document, Feature, FeatureKind, Route};

use super::render::{Layout, members};

/// A new key goes before one of these, where they are its siblings: they are long, and usually come last.
const GOES_BEFORE: [&str; 2] = ["template", "containers"];

pub struct Splicer {
    /// The text with a final line break, which the original may lack.
    document: Document,
    added_break: &'static str,
    line_break: &'static str,
    layout: Layout,
    splices: Vec<(Range<usize>, String)>,
}

fn span(feature: &Feature) -> Range<usize> {
    feature.location.byte_span.0..feature.location.byte_span.1
}

impl Splicer {
    pub fn new(text: &str) -> Option<Self> {
        let line_break = if text.matches("\r\n").count() * 2 > text.matches('\n').count() { "\r\n" } else { "\n" };
        let added_break = if text.ends_with('\n') { "" } else { line_break };
        let document = Document::new(format!("{text}{added_break}")).ok()?;
        let layout = Layout { step: 2, indents_lists: true, json: false };
        Some(Self { document, added_break, line_break, layout, splices: Vec::new() })
    }

    /// Notes what turns the Deployment at `route` from `before` into `after`.
    pub fn change(&mut self, route: &Route, before: &Value, after: &Value, json: bool) -> Option<()> {
        let spec = route.with_key("spec");
        let containers = spec.with_keys(["template", "spec", "containers"].map(Into::into));
        let column = |route: &Route| self.key(route).map(|key| self.margin(key.start).len());
        let step =
            column(&spec.with_key("template")).zip(column(&spec)).and_then(|(inner, outer)| inner.checked_sub(outer));
        let dashes = self.value(&containers).map(|list| self.margin(span(&list).start).len());
        let indents_lists = dashes.is_none() || dashes != column(&containers);
        self.layout = Layout { step: step.filter(|step| *step > 0).unwrap_or(2), indents_lists, json };
        self.visit(route, before, after)
    }

    pub fn finish(mut self) -> Option<String> {
        self.splices.sort_by_key(|(range, _)| (range.start, range.end));
        let (source, mut text, mut done) = (self.document.source(), String::new(), 0);
        for (range, new) in &self.splices {
            text += source.get(done..range.start)?;
            text += &new.replace('\n', self.line_break);
            done = range.end;
        }
        text += source.get(done..)?;
        text.strip_suffix(self.added_break).map(String::from)
    }

    fn visit(&mut self, route: &Route, before: &Value, after: &Value) -> Option<()> {
        match (before, after) {
            _ if before == after => Some(()),
            (Value::Object(old), Value::Object(new)) => {
                for (key, value) in old.iter().filter(|(key, _)| new.contains_key(*key)) {
                    self.visit(&route.with_key(key.clone()), value, &new[key])?;
                }
                let added: Vec<_> = members(after).into_iter().filter(|(key, _)| !old.contains_key(*key)).collect();
                let removed: Vec<_> =
                    old.keys().filter(|key| !new.contains_key(*key)).map(|key| route.with_key(key.clone())).collect();
                match (&added[..], &removed[..]) {
                    ([], []) => Some(()),
                    (_, []) => self.add_members(route, &added, old.is_empty()),
                    ([], [gone]) => self.remove(gone),
                    ([(key, value)], [gone]) => self.exchange(gone, key, value),
                    _ => None,
                }
            }
            (Value::Array(old), Value::Array(new)) if !old.is_empty() && new.starts_with(old) => {
                self.add_items(route, &new[old.len()..])
            }
            _ => self.replace(route, after),
        }
    }

    fn key(&self, route: &Route) -> Option<Range<usize>> {
        self.document.query_key_only(route).ok().as_ref().map(span)
    }

    fn value(&self, route: &Route) -> Option<Feature<'_>> {
        self.document.query_exact(route).ok().flatten()
    }

    fn is_block(&self, route: &Route) -> bool {
        self.value(route).is_some_and(|it| matches!(it.kind(), FeatureKind::BlockMapping | FeatureKind::BlockSequence))
    }

    fn line_start(&self, at: usize) -> usize {
        self.document.source()[..at].rfind('\n').map_or(0, |found| found + 1)
    }

    fn next_line(&self, at: usize) -> usize {
        let source = self.document.source();
        source[at..].find('\n').map_or(source.len(), |found| at + found + 1)
    }

    /// The white space that starts the line, with a list's dash counted as such.
    fn margin(&self, at: usize) -> String {
        let line = &self.document.source()[self.line_start(at)..at];
        line.chars().take_while(|c| " \t-".contains(*c)).map(|c| if c == '-' { ' ' } else { c }).collect()
    }

    /// The start of the line after a block's last content. Comments after that belong to what follows.
    fn end_of_block(&self, block: Range<usize>) -> usize {
        let (mut at, mut last) = (block.start, block.start);
        for line in self.document.source()[block].split_inclusive('\n') {
            if !line.trim().is_empty() && !line.trim_start().starts_with('#') {
                last = at;
            }
            at += line.len();
        }
        self.next_line(last)
    }

    /// The start of the comment lines right above the key at `at`, or of the key's own line.
    fn above(&self, at: usize) -> usize {
        let prefix = format!("{}#", self.margin(at));
        let mut start = self.line_start(at);
        while start > 0 && self.document.source()[self.line_start(start - 1)..].starts_with(&prefix) {
            start = self.line_start(start - 1);
        }
        start
    }

    fn insert(&mut self, at: usize, text: String) -> Option<()> {
        self.splices.push((at..at, text));
        Some(())
    }

    fn add_members(&mut self, route: &Route, added: &[(&str, &Value)], was_empty: bool) -> Option<()> {
        if was_empty {
            return self.replace(route, &added.iter().map(|(key, value)| (*key, (*value).clone())).collect());
        }
        let (mapping, layout) = (span(&self.value(route)?), self.layout);
        let sibling = GOES_BEFORE
            .iter()
            .find_map(|key| self.key(&route.with_key(*key)))
            .filter(|key| mapping.contains(&key.start));
        if self.is_block(route) {
            let column = self.margin(mapping.start).len();
            let at = sibling.map_or_else(|| self.end_of_block(mapping), |key| self.above(key.start));
            return self.insert(at, added.iter().map(|(key, value)| layout.block_member(key, value, column)).collect());
        }
        let inside = &self.document.source()[mapping.start + 1..];
        let at = sibling.map_or(mapping.start + 1 + inside.len() - inside.trim_start().len(), |key| key.start);
        let margin = Some(self.margin(at)).filter(|margin| self.line_start(at) + margin.len() == at);
        let member = |(key, value): &(&str, &Value)| match &margin {
            Some(margin) => format!("{}: {},\n{margin}", layout.text(key), layout.flow_lines(value, margin)),
            None => format!("{}: {}, ", layout.text(key), layout.flow(value)),
        };
        self.insert(at, added.iter().map(member).collect())
    }

    fn add_items(&mut self, route: &Route, items: &[Value]) -> Option<()> {
        let (list, layout) = (span(&self.value(route)?), self.layout);
        if self.is_block(route) {
            let column = self.margin(list.start).len();
            return self
                .insert(self.end_of_block(list), items.iter().map(|item| layout.block_item(item, column)).collect());
        }
        let at = list.start + self.document.source()[list.start..list.end - 1].trim_end().trim_end_matches(',').len();
        let margin = Some(self.margin(at)).filter(|_| self.line_start(at) > list.start);
        let item = |item| {
            margin.as_ref().map_or_else(
                || format!(", {}", layout.flow(item)),
                |margin| format!(",\n{margin}{}", layout.flow_lines(item, margin)),
            )
        };
        self.insert(at, items.iter().map(item).collect())
    }

    fn remove(&mut self, route: &Route) -> Option<()> {
        let range = match self.is_block(&route.parent()?) {
            true => self.lines_of(route)?,
            false => self.document.removal_span(route).ok()?,
        };
        self.splices.push((range, String::new()));
        Some(())
    }

    /// The whole lines of a member of a block mapping.
    fn lines_of(&self, route: &Route) -> Option<Range<usize>> {
        let member = span(&self.document.query_pretty(route).ok()?);
        Some(self.line_start(member.start)..self.end_of_block(member))
    }

    /// Puts one member in the place of another.
    fn exchange(&mut self, gone: &Route, key: &str, value: &Value) -> Option<()> {
        let old_key = self.key(gone)?;
        let splice = match self.is_block(&gone.parent()?) {
            true => (self.lines_of(gone)?, self.layout.block_member(key, value, self.margin(old_key.start).len())),
            false => (
                old_key.start..span(&self.value(gone)?).end,
                format!("{}: {}", self.layout.text(key), self.layout.flow(value)),
            ),
        };
        self.splices.push(splice);
        Some(())
    }

    /// Replaces a scalar, an empty collection or a value that was left out.
    fn replace(&mut self, route: &Route, value: &Value) -> Option<()> {
        let key = self.key(route)?;
        let colon = key.end + self.document.source()[key.end..].find(':')? + 1;
        let old = self.value(route).as_ref().map(span).filter(|old| old.start >= colon).unwrap_or(colon..colon);
        if (value.is_object() || value.is_array()) && self.is_block(&route.parent()?) {
            let lines = self.layout.block_children(value, self.margin(key.start).len());
            self.splices.push((colon..old.end, String::new()));
            return self.insert(self.next_line(old.end), lines);
        }
        let space = if old.is_empty() { " " } else { "" };
        self.splices.push((old, format!("{space}{}", self.layout.flow(value))));
        Some(())
    }
}
