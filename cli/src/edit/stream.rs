//! Files, joined into one stream that `check` and kubectl can read.

use std::ops::Range;

use crate::source::input::{documents, is_manifest};

pub struct Stream {
    pub text: String,
    /// A single file needs no separators.
    is_of_several: bool,
}

impl Stream {
    pub fn new(is_of_several: bool) -> Self {
        Self { text: String::new(), is_of_several }
    }

    /// Of a file that was found `by_chance`, it leaves out the documents that are not for the API server.
    pub fn append(&mut self, text: &str, by_chance: bool) {
        // Each document that holds anything, and whether it stays.
        let mut parts: Vec<(Range<usize>, bool)> = Vec::new();
        let mut is_json = false;
        if self.is_of_several || by_chance {
            documents(text, &mut |document, found| {
                let version = found.value["apiVersion"].as_str().unwrap_or_default();
                let stays =
                    !by_chance || (is_manifest(&found.value) && !version.starts_with("kustomize.config.k8s.io/"));
                is_json = document.is_json;
                match parts.last_mut() {
                    Some((range, any_stays)) if *range == document.range => *any_stays |= stays,
                    _ => parts.push((document.range.clone(), stays)),
                }
            });
        }
        let mut done = 0;
        for (range, stays) in parts {
            if !stays || (is_json && self.is_of_several) {
                self.push(&text[done..range.start]);
                self.push(if stays { text[range.clone()].trim_start() } else { "" });
                done = range.end;
            }
        }
        self.push(&text[done..]);
    }

    fn push(&mut self, text: &str) {
        if self.is_of_several && !text.is_empty() {
            if !self.text.is_empty() && !self.text.ends_with('\n') {
                self.text.push('\n');
            }
            if !text.strip_prefix("---").is_some_and(|rest| rest.starts_with([' ', '\t', '\r', '\n'])) {
                self.text.push_str("---\n");
            }
        }
        self.text.push_str(text);
    }
}
