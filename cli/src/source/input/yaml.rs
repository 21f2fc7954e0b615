//! One YAML document to JSON, within limits.

use std::collections::HashMap;

use granit_parser::{Event, ScalarStyle, Tag};
use serde_json::{Map, Value};

use super::{
    Fault,
    events::{Events, MOST_LEVELS, too_deep},
    scalar,
};

/// Of one object, keys included. The API server takes no request that large.
pub const MOST_VALUES: usize = 1_000_000;
const MOST_ALIAS_MIB: usize = 64;
/// What a value costs in memory, roughly, beside its text.
const VALUE_BYTES: usize = 64;

/// What anchors and aliases may still add to one file.
pub struct AliasBudget(usize);

impl Default for AliasBudget {
    fn default() -> Self {
        Self(MOST_ALIAS_MIB << 20)
    }
}

#[derive(Clone)]
struct Node {
    value: Value,
    bytes: usize,
    levels: usize,
}

/// Takes an item of the top-level `items`, with its line, so that a long list is never in memory whole.
pub type TakeItem<'t> = &'t mut dyn FnMut(usize, Value);

struct Reader<'t, 'r> {
    events: Events<'t>,
    /// Each with the number of its values.
    anchors: HashMap<usize, (Node, usize)>,
    /// Of the object that is being read. Past the limit, only its `kind` is kept.
    values: usize,
    budget: &'r mut AliasBudget,
    take_item: TakeItem<'r>,
}

/// The document's first line and its value, with `items` emptied. Lines count from the start of `text`.
pub fn read<'r>(text: &str, budget: &'r mut AliasBudget, take_item: TakeItem<'r>) -> Result<(usize, Value), Fault> {
    let mut reader = Reader { events: Events::new(text), anchors: HashMap::new(), values: 0, budget, take_item };
    let mut document = (1, Value::Null);
    loop {
        match reader.events.next()? {
            Event::StreamEnd { .. } => return Ok(document),
            event if !event.is_node() => {}
            _ if !document.1.is_null() => {
                return Err(reader.events.fault("a second document needs a --- line before it"));
            }
            first => document = (reader.events.line, reader.object(first, 0)?.value),
        }
    }
}

/// What stands for something past [`MOST_VALUES`]: mere data is passed over, and a Kubernetes object is refused.
pub fn too_large(has_kind: bool, line: usize) -> Result<Value, Fault> {
    match has_kind {
        true => Err(Fault { line, cause: format!("this object is past the limit of {MOST_VALUES} keys and values") }),
        false => Ok(Map::new().into()),
    }
}

impl Reader<'_, '_> {
    fn copy(&mut self, bytes: usize) -> Result<(), Fault> {
        let past = || self.events.fault(&format!("its aliases expand past the limit of {MOST_ALIAS_MIB} MiB"));
        self.budget.0 = self.budget.0.checked_sub(bytes).ok_or_else(past)?;
        Ok(())
    }

    fn has_room(&self) -> bool {
        self.values <= MOST_VALUES
    }

    /// A document's value, or one of its `items`.
    fn object(&mut self, event: Event, depth: usize) -> Result<Node, Fault> {
        let (line, outer) = (self.events.line, std::mem::take(&mut self.values));
        let mut node = self.node(event, depth, false)?;
        if !self.has_room() {
            node.value = too_large(node.value.get("kind").is_some(), line)?;
        }
        self.values = outer;
        Ok(node)
    }

    fn node(&mut self, event: Event, depth: usize, is_items: bool) -> Result<Node, Fault> {
        if depth > MOST_LEVELS {
            return Err(too_deep(self.events.line));
        }
        let before = self.values;
        self.values += 1;
        let (anchor, node) = match event {
            Event::Scalar { value: text, style, anchor_id, tag, .. } => {
                let value = match is_text(style, tag.as_deref()) {
                    true if style.is_omitted() => "".into(),
                    true => Value::from(&*text),
                    false => scalar::resolve(&text),
                };
                (anchor_id, Node { value, bytes: VALUE_BYTES + text.len(), levels: 0 })
            }
            Event::SequenceStart { anchor_id, .. } => (anchor_id, self.sequence(depth, is_items)?),
            Event::MappingStart { anchor_id, .. } => (anchor_id, self.mapping(depth)?),
            Event::Alias { anchor_id, .. } => {
                let size = self.anchors.get(&anchor_id).map(|(node, values)| (node.bytes, node.levels, *values));
                let (bytes, levels, values) =
                    size.ok_or_else(|| self.events.fault("an alias stands inside its own anchor"))?;
                if depth + levels > MOST_LEVELS {
                    return Err(too_deep(self.events.line));
                }
                self.copy(bytes)?;
                self.values = before + values;
                (0, self.anchors[&anchor_id].0.clone())
            }
            _ => return Err(self.events.fault("invalid YAML: it ends too early")),
        };
        if anchor != 0 {
            self.copy(node.bytes)?;
            // What was cut short must not pass for whole in another object.
            let values = if self.has_room() { self.values - before } else { MOST_VALUES + 1 };
            self.anchors.insert(anchor, (node.clone(), values));
        }
        Ok(node)
    }

    fn sequence(&mut self, depth: usize, is_items: bool) -> Result<Node, Fault> {
        let (mut items, mut bytes, mut levels) = (Vec::new(), VALUE_BYTES, 0);
        loop {
            let event = self.events.next()?;
            if matches!(event, Event::SequenceEnd { .. }) {
                return Ok(Node { value: items.into(), bytes, levels: levels + 1 });
            }
            let line = self.events.line;
            let item = if is_items { self.object(event, depth + 1)? } else { self.node(event, depth + 1, false)? };
            (bytes, levels) = (bytes + item.bytes, levels.max(item.levels));
            if is_items {
                (self.take_item)(line, item.value);
            } else if self.has_room() {
                items.push(item.value);
            }
        }
    }

    /// Of two equal keys the later wins, as it does for kubectl, even where the later one comes from a merge.
    fn mapping(&mut self, depth: usize) -> Result<Node, Fault> {
        let (mut members, mut bytes, mut levels) = (Map::new(), 10 * VALUE_BYTES, 0);
        loop {
            let event = self.events.next()?;
            if matches!(event, Event::MappingEnd { .. }) {
                return Ok(Node { value: members.into(), bytes, levels: levels + 1 });
            }
            let is_merge = event.scalar().is_some_and(|(text, style)| text == "<<" && style.is_plain());
            let key = match self.node(event, depth + 1, false)?.value {
                Value::String(key) => key,
                Value::Array(_) | Value::Object(_) => return Err(self.events.fault("a key is a list or a mapping")),
                scalar => scalar.to_string(),
            };
            let event = self.events.next()?;
            let member = self.node(event, depth + 1, depth == 0 && key == "items")?;
            (bytes, levels) = (bytes + key.len() + member.bytes, levels.max(member.levels));
            let sources = match member.value {
                _ if !self.has_room() && key != "kind" => continue,
                value if !is_merge => {
                    members.insert(key, value);
                    continue;
                }
                Value::Array(sources) => sources,
                source => vec![source],
            };
            for source in sources.into_iter().rev() {
                let Value::Object(source) = source else {
                    return Err(self.events.fault("<< needs a mapping, or a list of them"));
                };
                members.extend(source);
            }
        }
    }
}

fn is_text(style: ScalarStyle, tag: Option<&Tag>) -> bool {
    match tag.and_then(|tag| tag.suffix_in_namespace("tag:yaml.org,2002:")) {
        Some(name) => !matches!(&*name, "int" | "float" | "bool" | "null"),
        None => !style.is_plain(),
    }
}
