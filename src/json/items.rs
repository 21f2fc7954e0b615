//! Streams the `items` of a Kubernetes list, one at a time.

use std::ops::ControlFlow;

use serde::de::{Deserialize, IgnoredAny};

use super::Text;

/// Calls `visit` with each item until it breaks. Returns how many items were skipped as unreadable, or
/// `None` if `list` is not a list.
pub fn for_each_item<'a, T: Deserialize<'a>>(
    list: &'a str,
    visit: &mut dyn FnMut(T) -> ControlFlow<()>,
) -> Option<usize> {
    let mut rest = items_of(list)?;
    if rest.starts_with("null") {
        return Some(0);
    }
    rest = rest.strip_prefix('[')?.trim_ascii_start();
    let mut unreadable = 0;
    while !rest.starts_with(']') {
        if let Some((item, tail)) = take::<T>(rest) {
            if visit(item).is_break() {
                break;
            }
            rest = tail;
        } else {
            unreadable += 1;
            rest = take::<IgnoredAny>(rest)?.1;
        }
        rest = rest.strip_prefix(',').unwrap_or(rest).trim_ascii_start();
    }
    Some(unreadable)
}

/// One value from the front of `text`, and what follows it.
fn take<'a, T: Deserialize<'a>>(text: &'a str) -> Option<(T, &'a str)> {
    let mut values = serde_json::Deserializer::from_str(text).into_iter();
    let value = values.next()?.ok()?;
    Some((value, text.get(values.byte_offset()..)?.trim_ascii_start()))
}

/// The text from the value of the top-level `items` key onwards, found without reading that value.
fn items_of(list: &str) -> Option<&str> {
    let mut rest = list.trim_ascii_start().strip_prefix('{')?;
    loop {
        let (key, tail) = take::<Text>(rest)?;
        let value = tail.strip_prefix(':')?.trim_ascii_start();
        if key == "items" {
            return Some(value);
        }
        rest = take::<IgnoredAny>(value)?.1.strip_prefix(',')?;
    }
}
