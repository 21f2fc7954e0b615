//! A Deployment, and where it is from.

use std::{fmt, path::PathBuf};

use rollout_guard_core::{Manifest, json::Unreadable};
use serde::Serialize;
use serde_json::Value;

use super::{Document, Part, Problem, lines::line_breaks, parsable};

pub struct Deployment {
    pub namespace: String,
    /// What that would be without its kustomization, if it is another.
    pub written_namespace: Option<String>,
    pub name: String,
    pub labels: Vec<(String, String)>,
    pub json: String,
    /// It lacks what every Deployment needs, and no kustomization is known to supply that.
    pub is_fragment: bool,
    /// `None` for one from a live cluster.
    pub place: Option<Place>,
}

/// Where a Deployment was read.
pub struct Place {
    pub file: String,
    pub line: usize,
    pub document: Document,
    pub items: Vec<usize>,
    /// The real path of its file, or of the folder that was rendered. Empty for standard input.
    pub home: PathBuf,
    /// Whether `file` can be opened, unlike standard input or a program's output.
    pub is_on_disk: bool,
    /// The template or the base that it was made from.
    pub source: Option<Location>,
    /// The chart or the kustomization that was rendered to get it.
    pub rendered_from: Option<String>,
}

#[derive(Clone, PartialEq, Eq, Serialize)]
pub struct Location {
    pub file: String,
    pub line: usize,
}

impl Deployment {
    pub fn new(object: &Value, default_namespace: &str, place: Option<Place>) -> Self {
        let text = |key: &str| object["metadata"][key].as_str().filter(|text| !text.is_empty());
        let labels = object["metadata"]["labels"].as_object().into_iter().flatten();
        Self {
            namespace: text("namespace").unwrap_or(default_namespace).into(),
            written_namespace: None,
            name: text("name").or(text("generateName")).unwrap_or("<unnamed>").into(),
            labels: labels.map(|(key, value)| (key.clone(), value.as_str().unwrap_or_default().into())).collect(),
            // A copy has no spare capacity.
            json: object.to_string().as_str().into(),
            is_fragment: false,
            place,
        }
    }

    pub fn manifest(&self) -> Result<Manifest<'_>, Unreadable> {
        Manifest::read(&self.json, &self.namespace)
    }

    /// Where its author would change it.
    pub fn location(&self) -> Option<Location> {
        let place = self.place.as_ref()?;
        Some(place.source.clone().unwrap_or_else(|| Location { file: place.file.clone(), line: place.line }))
    }

    pub fn rendered_from(&self) -> Option<&str> {
        self.place.as_ref()?.rendered_from.as_deref()
    }

    pub fn problem(&self, cause: &str) -> Problem {
        let read = self.place.as_ref().map(|place| Location { file: place.file.clone(), line: place.line });
        let (file, line) = self.rendered_from().and(self.location()).or(read).map(|it| (it.file, it.line)).unzip();
        Problem { file: file.unwrap_or_else(|| "the cluster".into()), line, cause: format!("{self}: {cause}") }
    }
}

impl fmt::Display for Deployment {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}

impl Place {
    /// The line of the field at `path`, or of the nearest one above it that is there.
    pub(super) fn line_of(&self, path: &str, text: &str) -> Option<usize> {
        // Finding it takes a second parse of the whole document.
        let text = parsable(text.get(self.document.range.clone()).filter(|text| text.len() < 256 << 10)?);
        let outline = Part::of(&text, usize::MAX)?;
        let (mut part, mut at) = (outline.item(&self.items)?, None);
        for step in path.split(['.', '[', ']']).filter(|step| !step.is_empty()) {
            let item = step.parse::<usize>().ok().and_then(|index| part.items.get(index));
            let found = item.map(|item| (item, item.span.start));
            let Some((next, start)) = found.or_else(|| part.member(step).map(|it| (&it.value, it.key.start))) else {
                break;
            };
            (part, at) = (next, at.max(Some(start)));
        }
        Some(self.document.first_line + line_breaks(text.get(..at?)?))
    }
}
