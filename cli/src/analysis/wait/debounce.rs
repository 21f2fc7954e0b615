//! Watches and lists are not of one moment, so only what lasts counts.

use std::time::{Duration, Instant};

/// Measures how long a state has stayed the same.
pub struct Debounce<T>(Option<(T, Instant)>);

impl<T> Default for Debounce<T> {
    fn default() -> Self {
        Self(None)
    }
}

impl<T: PartialEq> Debounce<T> {
    /// The time since the first of the unbroken run of calls that gave this state.
    pub fn age(&mut self, state: T) -> Duration {
        match &self.0 {
            Some((last, since)) if *last == state => return since.elapsed(),
            _ => self.0 = Some((state, Instant::now())),
        }
        Duration::ZERO
    }
}
