//! Watches and lists are not of one moment, so only what lasts counts.

use std::time::{Duration, Instant};

/// How long something has been the same.
#[derive(Default)]
pub struct Steady(Option<(String, Instant)>);

impl Steady {
    /// Zero if it was another at the last call.
    pub fn age(&mut self, state: String) -> Duration {
        match &self.0 {
            Some((last, since)) if *last == state => return since.elapsed(),
            _ => self.0 = Some((state, Instant::now())),
        }
        Duration::ZERO
    }
}
