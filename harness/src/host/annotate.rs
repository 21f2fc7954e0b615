//! Kubewarden's metadata section.

pub use packager::{annotate, metadata};
