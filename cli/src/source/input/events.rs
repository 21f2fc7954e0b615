//! The YAML parser, set to accept what kubectl accepts.

use std::{borrow::Cow, ops::Range};

use granit_parser::{
    BorrowedInput, ErrorKind, Event, Input, Parser, StrInput,
    input::{SkipTabs, WhitespaceResult, is_flow},
};

use super::Fault;

pub const MOST_LEVELS: usize = 100;

/// The events of one document.
pub struct Events<'t> {
    parser: Parser<'t, Lenient<'t>>,
    /// The line of the last event, from 1.
    pub line: usize,
    /// Its bytes.
    pub span: Range<usize>,
}

impl<'t> Events<'t> {
    /// `text` comes from [`parsable`].
    pub fn new(text: &'t str) -> Self {
        let options = granit_parser::options! { bom_inside_document_as_content: true };
        Self { parser: Parser::with_options(Lenient(StrInput::new(text)), options), line: 1, span: 0..0 }
    }

    pub fn next(&mut self) -> Result<Event<'t>, Fault> {
        match self.parser.next_event() {
            None => Ok(Event::stream_end()),
            Some(Ok((event, span))) => {
                (self.line, self.span) = (span.start.line(), span.byte_range().unwrap_or_default());
                Ok(event)
            }
            Some(Err(error)) if matches!(error.kind(), ErrorKind::RecursionLimitExceeded) => Err(too_deep(self.line)),
            Some(Err(error)) => {
                Err(Fault { line: error.marker().line(), cause: format!("invalid YAML: {}", error.info()) })
            }
        }
    }

    pub fn fault(&self, cause: &str) -> Fault {
        Fault { line: self.line, cause: cause.into() }
    }
}

pub fn too_deep(line: usize) -> Fault {
    Fault { line, cause: format!("it is nested deeper than the limit of {MOST_LEVELS} levels") }
}

/// One document's text, without what YAML has no place for. All else keeps its offset.
///
/// That is: the byte-order marks that joining files leaves, control characters, and a `---` that touches a comment.
pub fn parsable(text: &str) -> Cow<'_, str> {
    let is_control = |c: char| (c.is_control() && !"\t\n\r\u{85}".contains(c)) || matches!(c, '\u{fffe}' | '\u{ffff}');
    let is_suspect = |byte: u8| matches!(byte, 0..=8 | 11 | 12 | 14..=31 | 0x7f | 0xc2 | 0xef);
    let mut text = Cow::from(text);
    if text.bytes().fold(false, |found, byte| found | is_suspect(byte)) {
        let mut printable = String::with_capacity(text.len());
        for c in text.chars() {
            if is_control(c) { printable.push_str(&"_".repeat(c.len_utf8())) } else { printable.push(c) }
        }
        text = printable.replace("\r\n\u{feff}", "   \r\n").replace("\n\u{feff}", "   \n").into();
    }
    if text.starts_with("---#") {
        text.to_mut().replace_range(..3, "   ");
    }
    text
}

/// Hides two things from the parser that YAML 1.2 forbids and kubectl reads: `["a"]# comment` and `[cat, -]`.
struct Lenient<'t>(StrInput<'t>);

macro_rules! forward {
    ($(fn $name:ident(&$($mutable:ident)? $(, $argument:ident: $type:ty)*) $(-> $result:ty)?;)*) => {$(
        #[inline]
        fn $name(&$($mutable)? self $(, $argument: $type)*) $(-> $result)? {
            self.0.$name($($argument),*)
        }
    )*};
}

impl Input for Lenient<'_> {
    #[inline]
    fn skip_ws_to_eol_blanks(&mut self, tabs: SkipTabs) -> (usize, WhitespaceResult) {
        let (count, found) = self.0.skip_ws_to_eol_blanks(tabs);
        (count, WhitespaceResult::new(found.found_tabs(), found.has_valid_yaml_ws() || self.0.peek() == '#'))
    }

    #[inline]
    fn peek_nth(&self, n: usize) -> char {
        match self.0.peek_nth(n) {
            next if n == 1 && is_flow(next) && self.0.peek() == '-' => '_',
            next => next,
        }
    }

    forward! {
        fn lookahead(&mut, count: usize);
        fn buflen(&) -> usize;
        fn bufmaxlen(&) -> usize;
        fn raw_read_ch(&mut) -> char;
        fn raw_read_non_breakz_ch(&mut) -> Option<char>;
        fn skip(&mut);
        fn skip_n(&mut, count: usize);
        fn peek(&) -> char;
        fn byte_offset(&) -> Option<usize>;
        fn slice_bytes(&, start: usize, end: usize) -> Option<&str>;
        fn next_is_document_indicator(&) -> bool;
        fn next_is_document_start(&) -> bool;
        fn next_is_document_end(&) -> bool;
        fn next_is_z(&) -> bool;
        fn skip_while_non_breakz(&mut) -> usize;
        fn skip_while_blank(&mut) -> usize;
        fn fetch_block_scalar_line(&mut, out: &mut String) -> usize;
        fn take_quoted_scalar_chunk(&mut, single: bool) -> (&str, usize);
        fn fetch_plain_scalar_chunk(&mut, out: &mut String, count: usize, in_flow: bool) -> (bool, usize);
        fn skip_plain_scalar_chunk(&mut, count: usize, in_flow: bool) -> (bool, usize);
    }
}

impl<'t> BorrowedInput<'t> for Lenient<'t> {
    forward! {
        fn slice_borrowed(&, start: usize, end: usize) -> Option<&'t str>;
    }
}
