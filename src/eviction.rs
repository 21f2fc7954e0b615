//! The response to an eviction.

use rollout_guard_core::{Code, Eviction, Hold, Kind, LEASE, Settings, json};
use serde_json::json;

use crate::host::{Host, HostLists};

/// Every drainer tries again after this code. Any other would fail its drain.
const TOO_MANY_REQUESTS: u16 = 429;

/// `eviction` is `None` for a dry run, which always passes.
pub fn answer(eviction: Option<Eviction>, settings: &Settings, host: &dyn Host) -> Vec<u8> {
    let lists = HostLists::new(host, settings);
    // A Lease lasts longer than the host's cache of it does.
    let get =
        |kind: Kind, namespace: Option<&str>, name: &str| lists.fetch(kind, namespace, name, kind != LEASE).ok()?;
    let response = match eviction.zip(host.now()).and_then(|(eviction, now)| eviction.hold(settings, now, get)) {
        None => json!({"accepted": true}),
        Some(Hold { words }) => {
            let message = format!("rollout-guard: [{}] {words}.", Code::EvictionHeld.name());
            json!({"accepted": false, "code": TOO_MANY_REQUESTS, "message": message})
        }
    };
    json::text(&response).into_bytes()
}
