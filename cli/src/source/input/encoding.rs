//! Text encodings. Windows PowerShell's `>` writes UTF-16.

use super::{Fault, lines::line_breaks};

const MARK: char = '\u{feff}';

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Encoding {
    form: Form,
    marked: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Form {
    Utf8,
    Utf16Little,
    Utf16Big,
}

/// The text without its byte-order mark, and how to write it back.
pub fn decode(bytes: Vec<u8>) -> Result<(String, Encoding), Fault> {
    let form = match bytes[..] {
        [0xff, 0xfe, 0, 0, ..] | [0, 0, ..] => {
            return Err(Fault { line: 1, cause: "this is UTF-32 or no text; save it as UTF-8".into() });
        }
        [0xff, 0xfe, ..] | [_, 0, ..] => Form::Utf16Little,
        [0xfe, 0xff, ..] | [0, ..] => Form::Utf16Big,
        _ => Form::Utf8,
    };
    let mut text = match form {
        Form::Utf8 => String::from_utf8(bytes).map_err(|error| {
            let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
            Fault { line: 1 + line_breaks(valid), cause: "this is not UTF-8 or UTF-16; save it as UTF-8".into() }
        })?,
        Form::Utf16Little => from_utf16(&bytes, u16::from_le_bytes)?,
        Form::Utf16Big => from_utf16(&bytes, u16::from_be_bytes)?,
    };
    let marked = text.starts_with(MARK);
    if marked {
        text.remove(0);
    }
    // The parser would take a NUL for the end of the text.
    if let Some(at) = text.find('\0') {
        return Err(Fault {
            line: 1 + line_breaks(&text[..at]),
            cause: "there is a NUL byte; this is not text".into(),
        });
    }
    Ok((text, Encoding { form, marked }))
}

fn from_utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String, Fault> {
    let (pairs, odd) = bytes.as_chunks();
    let mut text = String::new();
    let whole = char::decode_utf16(pairs.iter().copied().map(unit)).try_for_each(|c| c.map(|c| text.push(c)));
    match whole.is_ok() && odd.is_empty() {
        true => Ok(text),
        false => {
            Err(Fault { line: 1 + line_breaks(text), cause: "the UTF-16 text is damaged; save it as UTF-8".into() })
        }
    }
}

impl Encoding {
    pub fn encode(self, text: &str) -> Vec<u8> {
        let text: String = self.marked.then_some(MARK).into_iter().chain(text.chars()).collect();
        match self.form {
            Form::Utf8 => text.into_bytes(),
            Form::Utf16Little => text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            Form::Utf16Big => text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        }
    }
}
