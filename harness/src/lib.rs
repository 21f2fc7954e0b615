//! What the tests, the demo and the benchmark run the module with. None of it is shipped.

#![expect(missing_docs, reason = "not a public API")]

pub mod api;
pub mod chart;
pub mod conformance;
pub mod crd;
pub mod host;
pub mod kubewarden;
pub mod nodes;
pub mod objects;
pub mod plane;
pub mod project;
pub mod registry;
