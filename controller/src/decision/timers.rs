//! The two kinds of timer that decisions use. Each is given the time, so a test can choose it.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;

const LONGEST_BACK_OFF: Duration = Duration::from_secs(900);

pub fn elapsed(since: Timestamp, now: Timestamp) -> Duration {
    now.duration_since(since).try_into().unwrap_or_default()
}

/// How long a value has stayed the same. The watches are not of one moment, so only what lasts counts.
#[derive(Clone)]
pub struct Debounce<T>(Option<(T, Timestamp)>);

impl<T> Default for Debounce<T> {
    fn default() -> Self {
        Self(None)
    }
}

impl<T: PartialEq> Debounce<T> {
    /// The time since `value` was first seen. It is zero if the last call had another value.
    pub fn age(&mut self, value: T, now: Timestamp) -> Duration {
        match &self.0 {
            Some((last, since)) if *last == value => elapsed(*since, now),
            _ => {
                self.0 = Some((value, now));
                Duration::ZERO
            }
        }
    }

    /// Whether no value has been seen yet.
    pub fn is_new(&self) -> bool {
        self.0.is_none()
    }
}

/// An exponential back-off: the last try, and the wait after it.
#[derive(Clone, Default)]
pub struct BackOff(Option<(Timestamp, Duration)>);

impl BackOff {
    /// Whether to try now. The wait after the first try is `first`, and each further one is twice as long.
    pub fn allows(&mut self, first: Duration, now: Timestamp) -> bool {
        self.allows_growing_by(2.0, first, now)
    }

    /// The same, with each further wait `factor` times as long.
    pub fn allows_growing_by(&mut self, factor: f64, first: Duration, now: Timestamp) -> bool {
        let wait = match self.0 {
            Some((last, wait)) if elapsed(last, now) < wait => return false,
            Some((_, wait)) => LONGEST_BACK_OFF.min(wait.mul_f64(factor)),
            None => first,
        };
        self.0 = Some((now, wait));
        true
    }

    /// The time until the next try is allowed.
    pub fn remaining(&self, now: Timestamp) -> Duration {
        self.0.map_or(Duration::ZERO, |(last, wait)| wait.saturating_sub(elapsed(last, now)))
    }
}
