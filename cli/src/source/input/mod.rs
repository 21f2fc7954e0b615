//! Manifests as people keep them, read as kubectl reads them.

mod companion;
mod contents;
mod deployment;
mod documents;
mod encoding;
mod events;
mod files;
mod json;
mod lines;
mod outline;
mod scalar;
mod yaml;

use std::fmt;

pub use companion::Companion;
pub use contents::{Contents, Setting, harmless, is_manifest, may_hold_a_deployment};
pub use deployment::{Deployment, Location, Place};
pub use documents::{Document, Found, documents};
pub use events::parsable;
pub use files::{Listed, Source, checkout_of, is_stdin, list, real_path, short_path, sources, walk};
pub use lines::Lines;
pub use outline::{Member, Part};
pub use scalar::is_plain_text;

/// Something wrong with the input, or the reason why a part of it was passed over.
#[derive(Clone, Debug)]
pub struct Problem {
    pub file: String,
    pub line: Option<usize>,
    pub cause: String,
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.line {
            Some(line) => write!(f, "{}:{line}: {}", self.file, self.cause),
            None => write!(f, "{}: {}", self.file, self.cause),
        }
    }
}

impl std::error::Error for Problem {}

/// A problem in text whose file is not yet known.
#[derive(Debug)]
pub struct Fault {
    pub line: usize,
    pub cause: String,
}

impl Fault {
    pub fn in_file(self, file: &str) -> Problem {
        Problem { file: file.into(), line: Some(self.line), cause: self.cause }
    }
}
