//! Manifests as people keep them, read as kubectl reads them.

mod deployments;
mod documents;
mod encoding;
mod files;
mod scalar;
mod yaml;

use std::fmt;

pub use deployments::{Deployment, deployments_in};
pub use documents::{Document, Found, documents};
pub use files::{Source, sources};
pub use scalar::is_plain_text;

/// Something wrong with the input.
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
