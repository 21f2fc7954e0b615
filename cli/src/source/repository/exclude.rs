//! `--exclude`.

use std::{
    path::{Component, Path},
    str::FromStr,
};

use glob::{MatchOptions, Pattern, PatternError};

use crate::source::input::short_path;

#[derive(Clone)]
pub struct Exclusion(Pattern);

impl FromStr for Exclusion {
    type Err = PatternError;

    fn from_str(text: &str) -> Result<Self, PatternError> {
        let text = short_path(text.as_ref()).to_string_lossy();
        Pattern::new(text.trim_start_matches("./").trim_matches('/')).map(Self)
    }
}

impl Exclusion {
    /// Whether the pattern matches any run of whole names in `path`.
    pub fn covers(&self, path: &Path) -> bool {
        let names = short_path(path).components().filter(|it| !matches!(it, Component::CurDir | Component::RootDir));
        let names: Vec<_> = names.map(|name| name.as_os_str().to_string_lossy()).collect();
        let options = MatchOptions { require_literal_separator: true, ..MatchOptions::new() };
        let mut runs = (1..=names.len()).flat_map(|length| names.windows(length));
        runs.any(|run| self.0.matches_with(&run.join("/"), options))
    }
}
