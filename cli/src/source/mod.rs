//! Where objects come from: files, a saved cluster or a live one.

pub mod cluster;
pub mod companions;
pub mod connection;
mod diagnosing;
pub mod events;
pub mod input;
pub mod installed;
pub mod live;
pub mod object;
pub mod policy;
pub mod release;
pub mod repository;
pub mod rollouts;
pub mod watch;
pub mod write;
