//! Makes the lists that its settings name and ignores the replies: the host's share of the policy's lookups.

use kubewarden_policy_sdk::{accept_request, wapc_guest};
use serde_json::Value;

const KEY: &[u8] = b"\"queries\":";

/// The settings come last, and only they are parsed.
fn validate(payload: &[u8]) -> wapc_guest::CallResult {
    let start = payload.windows(KEY.len()).rposition(|word| word == KEY).ok_or("the settings have no queries")?;
    let mut rest = serde_json::Deserializer::from_slice(&payload[start + KEY.len()..]).into_iter::<Vec<Value>>();
    for query in rest.next().ok_or("the queries are missing")?? {
        wapc_guest::host_call("kubewarden", "kubernetes", "list_resources_all", query.to_string().as_bytes())?;
    }
    accept_request()
}

#[expect(unsafe_code, reason = "the host finds this function by its name")]
#[unsafe(no_mangle)]
extern "C" fn wapc_init() {
    rollout_guard_baselines::register(validate);
}
