//! Makes the policy's own masked lists and ignores the replies: the host's share of a lookup.

#[expect(dead_code, reason = "only the queries are needed")]
#[path = "../../../src/cluster/kind.rs"]
mod kind;

use kind::Kind;
use kubewarden_policy_sdk::{accept_request, wapc_guest};

/// Lists nodes, and pods too if the settings name them.
fn validate(payload: &[u8]) -> wapc_guest::CallResult {
    let settings = &payload[payload.len().saturating_sub(64)..];
    let with_pods = settings.windows(5).any(|word| word == b"\"Pod\"");
    for kind in [Some(Kind::Node), with_pods.then_some(Kind::Pod)].into_iter().flatten() {
        let query = serde_json::json!({
            "api_version": "v1",
            "kind": kind.name(),
            "field_selector": kind.field_selector(),
            "field_masks": kind.field_masks(),
        });
        wapc_guest::host_call("kubewarden", "kubernetes", "list_resources_all", query.to_string().as_bytes())?;
    }
    accept_request()
}

#[expect(unsafe_code, reason = "the host finds this function by its name")]
#[unsafe(no_mangle)]
extern "C" fn wapc_init() {
    rollout_guard_baselines::register(validate);
}
