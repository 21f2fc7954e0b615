//! Results as text, in each format.

pub mod checks;
pub mod explanation;
pub mod json;
pub mod markdown;
pub mod progress;
pub mod sarif;
pub mod text;

use std::str::FromStr;

/// The sections of a markdown report.
#[derive(Clone)]
pub enum Grouping {
    Namespace,
    Label(String),
}

impl FromStr for Grouping {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.strip_prefix("label:") {
            Some(key) if !key.is_empty() => Ok(Self::Label(key.into())),
            None if text == "namespace" => Ok(Self::Namespace),
            _ => Err("expected namespace, or label:KEY as in label:team"),
        }
    }
}
