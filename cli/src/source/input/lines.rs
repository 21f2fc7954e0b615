//! Lines, which end with LF, CRLF or CR.

/// The offset after each line break.
fn breaks(text: &[u8]) -> impl Iterator<Item = usize> {
    let ends_line =
        |(at, byte): &(usize, &u8)| **byte == b'\n' || (**byte == b'\r' && text.get(at + 1) != Some(&b'\n'));
    text.iter().enumerate().filter(ends_line).map(|(at, _)| at + 1)
}

pub fn line_breaks(text: impl AsRef<[u8]>) -> usize {
    breaks(text.as_ref()).count()
}

/// Finds the line of any offset without reading the text again.
pub struct Lines {
    starts: Vec<usize>,
    length: usize,
}

impl Lines {
    pub fn of(text: &str) -> Self {
        Self { starts: std::iter::once(0).chain(breaks(text.as_bytes())).collect(), length: text.len() }
    }

    /// From 0.
    pub fn index(&self, at: usize) -> usize {
        self.starts.partition_point(|start| *start <= at) - 1
    }

    pub fn start(&self, at: usize) -> usize {
        self.starts[self.index(at)]
    }

    /// The start of the next line, or the end of the text.
    pub fn next(&self, at: usize) -> usize {
        self.starts.get(self.index(at) + 1).copied().unwrap_or(self.length)
    }
}
