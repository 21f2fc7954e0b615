//! The command, run as a user runs it.

mod support;

mod check;
mod fix;
mod input;
