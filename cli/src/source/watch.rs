//! Follows one kind of a live cluster's objects, on the calling thread.

use std::pin::pin;

use futures_util::StreamExt;
use kube::runtime::watcher::{Config, Event};
use rollout_guard_controller::watch::watch;
use rollout_guard_core::Kind;
use serde::de::DeserializeOwned;

use super::live::Live;

/// The server ends each watch after this many seconds, so that a quiet one never meets the client's timeout.
const SPAN: u32 = 60;

impl Live {
    /// Calls `see` with each version of the objects that match `fields`, for as long as the process lives. Deletions and
    /// failures are passed over, so the caller must also read the objects now and then.
    pub fn follow<K: DeserializeOwned>(
        &self,
        kind: Kind,
        namespace: &str,
        fields: Option<&str>,
        mut see: impl FnMut(K),
    ) {
        let config = Config { field_selector: fields.map(String::from), ..Config::default() }.timeout(SPAN);
        let mut events = pin!(watch(self.client.clone(), kind, Some(namespace), config));
        while let Some(event) = self.runtime.block_on(events.next()) {
            if let Ok(Event::Apply(object) | Event::InitApply(object)) = event {
                object.field(&[]).into_iter().for_each(&mut see);
            }
        }
    }
}
