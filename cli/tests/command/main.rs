//! The command, run as a user runs it.

mod shutdown;
mod support;

mod adoption;
mod advice;
mod check;
mod companions;
mod drain;
mod fix;
mod fleet;
mod following;
mod harm;
mod input;
mod integrations;
mod layouts;
mod reports;
mod repository;
mod saving;
mod updates;
