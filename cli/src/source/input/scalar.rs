//! Unquoted scalars, as kubectl reads them: YAML 1.1, where `yes` is true and `0644` is octal.

use serde_json::{Number, Value};

pub fn resolve(text: &str) -> Value {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "true" | "True" | "TRUE" => true.into(),
        "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "false" | "False" | "FALSE" => false.into(),
        _ => number(text).map_or_else(|| text.into(), Value::Number),
    }
}

fn number(text: &str) -> Option<Number> {
    if !text.starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c)) {
        return None;
    }
    let text = text.replace('_', "");
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(&text);
    let (radix, digits) = match unsigned.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &unsigned[2..]),
        [b'0', b'o' | b'O', ..] => (8, &unsigned[2..]),
        [b'0', b'b' | b'B', ..] => (2, &unsigned[2..]),
        [b'0', ..] => (8, unsigned),
        _ => (10, unsigned),
    };
    let whole = i128::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with(['+', '-']));
    if let Some(number) = whole.and_then(|whole| Number::from_i128(if text.starts_with('-') { -whole } else { whole }))
    {
        return Some(number);
    }
    let float: f64 =
        text.parse().ok().filter(|_| text.bytes().all(|byte| byte.is_ascii_digit() || b"+-.eE".contains(&byte)))?;
    from_float(float)
}

/// On kubectl's way to the API server, 3.0 becomes 3.
pub fn from_float(float: f64) -> Option<Number> {
    if float.fract() == 0.0 && float.abs() < 1e15 { Some((float as i64).into()) } else { Number::from_f64(float) }
}

/// Whether `text` needs no quotes, in a block or between brackets.
pub fn is_plain_text(text: &str) -> bool {
    let is_simple = text.starts_with(|c: char| c.is_ascii_alphabetic())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c));
    let is_percentage = text.strip_suffix('%').is_some_and(|number| number.parse::<u32>().is_ok());
    (is_simple || is_percentage) && resolve(text).is_string()
}
