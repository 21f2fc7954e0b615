//! One module for each command: it reads, has that analysed, and prints.

pub mod check;
pub mod controller;
pub mod doctor;
pub mod explain;
mod explain_node;
pub mod fix;
pub mod replay;
pub mod restore;
pub mod snapshot;
mod sources;
pub mod wait;

/// The exit code. A later one outranks an earlier one.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Status {
    Clean = 0,
    Findings = 1,
    BadInput = 2,
}
