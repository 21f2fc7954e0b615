//! Text encodings. Windows PowerShell's `>` writes UTF-16.

use encoding_rs::{UTF_8, UTF_16BE, UTF_16LE};

use super::{Fault, lines::line_breaks};

/// What a file's byte-order mark names, if it has one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Encoding(Option<&'static encoding_rs::Encoding>);

/// The text without its byte-order mark, and how to write it back.
pub fn decode(bytes: &[u8]) -> Result<(String, Encoding), Fault> {
    let (text, _, is_damaged) = UTF_8.decode(bytes);
    // The parser would take a NUL for the end of the text.
    let Some(at) = text.find('\0').or_else(|| is_damaged.then(|| text.find('\u{fffd}'))?) else {
        return Ok((text.into(), Encoding(encoding_rs::Encoding::for_bom(bytes).map(|(marked, _)| marked))));
    };
    let cause = "this is not UTF-8 text, or UTF-16 with a byte-order mark; save it as UTF-8".into();
    Err(Fault { line: 1 + line_breaks(&text[..at]), cause })
}

impl Encoding {
    pub fn encode(self, text: &str) -> Vec<u8> {
        let text = [self.0.map_or("", |_| "\u{feff}"), text].concat();
        match self.0 {
            Some(it) if it == UTF_16LE => text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            Some(it) if it == UTF_16BE => text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
            _ => text.into_bytes(),
        }
    }
}
