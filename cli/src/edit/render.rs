//! New values, written in the manner of the text around them.

use serde_json::Value;

use crate::{source::input::is_plain_text, terminal::is_active};

/// The order in which people write these keys. Others follow alphabetically.
const ORDER: &[&str] =
    &["name", "type", "maxSurge", "maxSkew", "topologyKey", "whenUnsatisfiable", "key", "matchLabels"];

#[derive(Clone, Copy)]
pub struct Layout {
    /// The spaces that one level adds.
    pub step: usize,
    /// Whether a list's dashes are indented under its key.
    pub indents_lists: bool,
    pub json: bool,
}

pub fn members(value: &Value) -> Vec<(&str, &Value)> {
    let mut members: Vec<_> = value.as_object().into_iter().flatten().map(|(key, value)| (&**key, value)).collect();
    members.sort_by_key(|(key, _)| ORDER.iter().position(|known| known == key).unwrap_or(ORDER.len()));
    members
}

fn has_children(value: &Value) -> bool {
    value.as_object().is_some_and(|it| !it.is_empty()) || value.as_array().is_some_and(|it| !it.is_empty())
}

impl Layout {
    pub const USUAL: Self = Self { step: 2, indents_lists: true, json: false };

    pub fn text(self, text: &str) -> String {
        if !self.json && is_plain_text(text) {
            return text.into();
        }
        let escaped = |c: char| if is_active(c) { format!("\\u{:04x}", u32::from(c)) } else { c.into() };
        Value::from(text).to_string().chars().map(escaped).collect()
    }

    /// On one line, in brackets and braces.
    pub fn flow(self, value: &Value) -> String {
        let joined = |parts: Vec<String>| parts.join(", ");
        match value {
            Value::String(text) => self.text(text),
            Value::Array(items) => format!("[{}]", joined(items.iter().map(|item| self.flow(item)).collect())),
            Value::Object(_) => format!(
                "{{{}}}",
                joined(
                    members(value).iter().map(|(key, it)| format!("{}: {}", self.text(key), self.flow(it))).collect()
                )
            ),
            other => other.to_string(),
        }
    }

    /// In brackets and braces, one member a line. `margin` is the white space before the line on which it starts.
    pub fn flow_lines(self, value: &Value, margin: &str) -> String {
        let inner = format!("{margin}{}", if margin.starts_with('\t') { "\t".into() } else { " ".repeat(self.step) });
        let wrap = |open, parts: Vec<String>, close| {
            format!("{open}\n{inner}{}\n{margin}{close}", parts.join(&format!(",\n{inner}")))
        };
        match value {
            _ if !has_children(value) => self.flow(value),
            Value::Array(items) => wrap('[', items.iter().map(|item| self.flow_lines(item, &inner)).collect(), ']'),
            _ => wrap(
                '{',
                members(value)
                    .iter()
                    .map(|(key, it)| format!("{}: {}", self.text(key), self.flow_lines(it, &inner)))
                    .collect(),
                '}',
            ),
        }
    }

    /// Whole lines for `key: value`, with the key at `column`.
    pub fn block_member(self, key: &str, value: &Value, column: usize) -> String {
        let head = format!("{:column$}{}:", "", self.text(key));
        match has_children(value) {
            true => format!("{head}\n{}", self.block_children(value, column)),
            false => format!("{head} {}\n", self.flow(value)),
        }
    }

    /// Whole lines for what goes under a key at `column`.
    pub fn block_children(self, value: &Value, column: usize) -> String {
        match value {
            Value::Array(items) => items
                .iter()
                .map(|item| self.block_item(item, column + if self.indents_lists { self.step } else { 0 }))
                .collect(),
            _ => {
                members(value).iter().map(|(key, member)| self.block_member(key, member, column + self.step)).collect()
            }
        }
    }

    /// Whole lines for a list's item, with the dash at `column`.
    pub fn block_item(self, item: &Value, column: usize) -> String {
        let lines: String =
            members(item).iter().map(|(key, member)| self.block_member(key, member, column + 2)).collect();
        let body = if lines.is_empty() { self.flow(item) + "\n" } else { lines };
        format!("{:column$}- {}", "", body.trim_start())
    }
}
