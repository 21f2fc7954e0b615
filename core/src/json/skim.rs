//! Finds where a JSON value ends, several times quicker than a parser, by looking only at quotes and brackets.
//!
//! Most of a pod list is passed over this way.

/// The length of the value at the start of `text`, with any space after it.
pub fn value_length(text: &[u8]) -> Option<usize> {
    let (mut at, mut depth) = (0, 0_usize);
    while let Some(byte) = text.get(at) {
        match byte {
            b'"' => at = closing_quote(text, at + 1)?,
            b'{' | b'[' => depth += 1,
            b',' | b'}' | b']' if depth == 0 => break,
            b'}' | b']' => depth -= 1,
            _ => {}
        }
        at += 1;
    }
    (at > 0 && depth == 0).then_some(at)
}

/// The length of the string at the start of `text`, with its quotes, unless it has an escape.
pub fn plain_string_length(text: &[u8]) -> Option<usize> {
    let end = quote_or_backslash(text.strip_prefix(b"\"")?, 0)? + 1;
    (text.get(end) == Some(&b'"')).then_some(end + 1)
}

fn closing_quote(text: &[u8], mut at: usize) -> Option<usize> {
    loop {
        at = quote_or_backslash(text, at)?;
        if text.get(at) == Some(&b'"') {
            return Some(at);
        }
        at += 2;
    }
}

/// Tries eight bytes at a time: subtracting 1 from each sets the top bit of the first that was 0.
#[inline(always)]
fn quote_or_backslash(text: &[u8], mut at: usize) -> Option<usize> {
    const ONES: u64 = u64::MAX / 255;
    while let Some(chunk) = text.get(at..)?.first_chunk::<8>() {
        let word = u64::from_le_bytes(*chunk);
        let (quotes, slashes) = (word ^ (ONES * u64::from(b'"')), word ^ (ONES * u64::from(b'\\')));
        let found = ((quotes.wrapping_sub(ONES) & !quotes) | (slashes.wrapping_sub(ONES) & !slashes)) & (ONES << 7);
        if found != 0 {
            return Some(at + found.trailing_zeros() as usize / 8);
        }
        at += 8;
    }
    Some(at + text.get(at..)?.iter().position(|byte| matches!(byte, b'"' | b'\\'))?)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};
    use wasm_bindgen_test::wasm_bindgen_test;

    fn value(rng: &mut fastrand::Rng, depth: u8) -> Value {
        let text: String =
            (0..rng.u8(..20)).filter_map(|_| "a\"\\{}[],é#!\n".chars().nth(rng.u8(..12).into())).collect();
        match rng.u8(..if depth == 0 { 3 } else { 5 }) {
            0 => json!(-1.5e30),
            1 | 2 => text.into(),
            3 => (0..rng.u8(..4)).map(|_| value(rng, depth - 1)).collect(),
            _ => json!({text: value(rng, depth - 1), "b": null}),
        }
    }

    #[wasm_bindgen_test(unsupported = test)]
    fn a_value_ends_where_the_parser_says_and_a_cut_one_does_not_end() {
        let mut rng = fastrand::Rng::with_seed(3);
        for _ in 0..2000 {
            let value = value(&mut rng, 3);
            let text = value.to_string();
            assert_eq!(super::value_length(format!("{text},\"next\"}}").as_bytes()), Some(text.len()), "{text}");
            assert!(value.is_number() || super::value_length(&text.as_bytes()[..text.len() - 1]).is_none(), "{text}");
        }
    }
}
