//! Whether each watch is in sync with the API server. The controller acts only while all of them are.

use std::{collections::BTreeMap, time::Instant};

use kube::runtime::watcher::{Error, Event};
use parking_lot::Mutex;
use rollout_guard_core::Kind;
use tracing::warn;

use crate::watch::{Object, RETRY};

#[derive(Default)]
pub struct SyncStatus(Mutex<BTreeMap<&'static str, WatchStatus>>);

#[derive(Default)]
struct WatchStatus {
    /// The moment from which the watch can be trusted. It is `None` until a list has ended.
    trusted_from: Option<Instant>,
    /// The last failure, which is logged only once.
    failure: String,
}

impl SyncStatus {
    /// Counts `kind` as out of sync until its first list has ended.
    pub fn expect(&self, kind: Kind) {
        self.0.lock().entry(kind.plural).or_default();
    }

    /// Takes note of an event once the caches have it.
    pub fn observe(&self, kind: Kind, event: &Result<Event<Object>, Error>) {
        let mut watches = self.0.lock();
        let status = watches.entry(kind.plural).or_default();
        match event {
            Ok(Event::Init) => status.trusted_from = None,
            Ok(Event::InitDone) => *status = WatchStatus { trusted_from: Some(Instant::now()), failure: String::new() },
            Ok(_) => status.failure.clear(),
            Err(error) => {
                // A watch that has recovered says nothing, so it counts as failing until it has had time to fail again.
                status.trusted_from = status.trusted_from.map(|_| Instant::now() + RETRY * 3);
                let cause = error.to_string();
                if status.failure != cause {
                    warn!(kind = kind.plural, cause, "cannot watch");
                    status.failure = cause;
                }
            }
        }
    }

    /// The kinds that are not in sync.
    pub fn stale(&self) -> Vec<&'static str> {
        let watches = self.0.lock();
        let is_stale = |status: &WatchStatus| status.trusted_from.is_none_or(|from| from > Instant::now());
        watches.iter().filter(|(_, status)| is_stale(status)).map(|(kind, _)| *kind).collect()
    }
}
