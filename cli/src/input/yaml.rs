//! One YAML document to JSON, within limits.

use std::collections::HashMap;

use saphyr_parser::{Event, Parser, ScalarStyle, StrInput, Tag};
use serde_json::{Map, Value};

use super::{Fault, scalar};

pub const MOST_LEVELS: usize = 100;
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
    parser: Parser<'t, StrInput<'t>>,
    line: usize,
    anchors: HashMap<usize, Node>,
    budget: &'r mut AliasBudget,
    take_item: TakeItem<'r>,
}

/// The document's first line and its value, with `items` emptied. Lines count from the start of `text`.
pub fn read<'r>(text: &str, budget: &'r mut AliasBudget, take_item: TakeItem<'r>) -> Result<(usize, Value), Fault> {
    let mut reader = Reader { parser: Parser::new_from_str(text), line: 1, anchors: HashMap::new(), budget, take_item };
    let mut document = (1, Value::Null);
    loop {
        match reader.next()? {
            Event::StreamEnd => return Ok(document),
            Event::StreamStart | Event::DocumentStart(_) | Event::DocumentEnd => {}
            _ if !document.1.is_null() => return Err(reader.fault("a second document needs a --- line before it")),
            first => document = (reader.line, reader.node(first, 0, false)?.value),
        }
    }
}

impl<'t> Reader<'t, '_> {
    fn fault(&self, cause: &str) -> Fault {
        Fault { line: self.line, cause: cause.into() }
    }

    fn too_deep(&self) -> Fault {
        self.fault(&format!("it is nested deeper than the limit of {MOST_LEVELS} levels"))
    }

    fn next(&mut self) -> Result<Event<'t>, Fault> {
        match self.parser.next_event() {
            None => Ok(Event::StreamEnd),
            Some(Ok((event, span))) => {
                self.line = span.start.line();
                Ok(event)
            }
            Some(Err(error)) if error.info().contains("recursion limit") => Err(self.too_deep()),
            Some(Err(error)) => {
                Err(Fault { line: error.marker().line(), cause: format!("invalid YAML: {}", error.info()) })
            }
        }
    }

    fn copy(&mut self, bytes: usize) -> Result<(), Fault> {
        let left = self.budget.0.checked_sub(bytes);
        self.budget.0 =
            left.ok_or_else(|| self.fault(&format!("its aliases expand past the limit of {MOST_ALIAS_MIB} MiB")))?;
        Ok(())
    }

    fn node(&mut self, event: Event, depth: usize, is_items: bool) -> Result<Node, Fault> {
        if depth > MOST_LEVELS {
            return Err(self.too_deep());
        }
        let (anchor, node) = match event {
            Event::Scalar(text, style, anchor, tag) => {
                let value = if is_text(style, tag.as_deref()) { Value::from(&*text) } else { scalar::resolve(&text) };
                (anchor, Node { value, bytes: VALUE_BYTES + text.len(), levels: 0 })
            }
            Event::SequenceStart(anchor, _) => (anchor, self.sequence(depth, is_items)?),
            Event::MappingStart(anchor, _) => (anchor, self.mapping(depth)?),
            Event::Alias(anchor) => {
                let size = self.anchors.get(&anchor).map(|node| (node.bytes, node.levels));
                let (bytes, levels) = size.ok_or_else(|| self.fault("an alias stands inside its own anchor"))?;
                if depth + levels > MOST_LEVELS {
                    return Err(self.too_deep());
                }
                self.copy(bytes)?;
                (0, self.anchors[&anchor].clone())
            }
            _ => return Err(self.fault("invalid YAML: it ends too early")),
        };
        if anchor != 0 {
            self.copy(node.bytes)?;
            self.anchors.insert(anchor, node.clone());
        }
        Ok(node)
    }

    fn sequence(&mut self, depth: usize, is_items: bool) -> Result<Node, Fault> {
        let (mut items, mut bytes, mut levels) = (Vec::new(), VALUE_BYTES, 0);
        loop {
            let event = self.next()?;
            if event == Event::SequenceEnd {
                return Ok(Node { value: items.into(), bytes, levels: levels + 1 });
            }
            let line = self.line;
            let item = self.node(event, depth + 1, false)?;
            (bytes, levels) = (bytes + item.bytes, levels.max(item.levels));
            if is_items { (self.take_item)(line, item.value) } else { items.push(item.value) }
        }
    }

    /// Of two equal keys the later wins, as it does for kubectl, even where the later one comes from a merge.
    fn mapping(&mut self, depth: usize) -> Result<Node, Fault> {
        let (mut members, mut bytes, mut levels) = (Map::new(), 10 * VALUE_BYTES, 0);
        loop {
            let event = self.next()?;
            if event == Event::MappingEnd {
                return Ok(Node { value: members.into(), bytes, levels: levels + 1 });
            }
            let is_merge = matches!(&event, Event::Scalar(text, ScalarStyle::Plain, ..) if text == "<<");
            let key = match self.node(event, depth + 1, false)?.value {
                Value::String(key) => key,
                Value::Array(_) | Value::Object(_) => return Err(self.fault("a key is a list or a mapping")),
                scalar => scalar.to_string(),
            };
            let event = self.next()?;
            let member = self.node(event, depth + 1, depth == 0 && key == "items")?;
            (bytes, levels) = (bytes + key.len() + member.bytes, levels.max(member.levels));
            let sources = match member.value {
                value if !is_merge => {
                    members.insert(key, value);
                    continue;
                }
                Value::Array(sources) => sources,
                source => vec![source],
            };
            for source in sources.into_iter().rev() {
                let Value::Object(source) = source else {
                    return Err(self.fault("<< needs a mapping, or a list of them"));
                };
                members.extend(source);
            }
        }
    }
}

fn is_text(style: ScalarStyle, tag: Option<&Tag>) -> bool {
    match tag.filter(|tag| tag.is_yaml_core_schema()) {
        Some(tag) => !matches!(&*tag.suffix, "int" | "float" | "bool" | "null"),
        None => style != ScalarStyle::Plain,
    }
}
