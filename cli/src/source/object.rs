//! Fields of a cluster's objects. One that is missing, or of another type, is empty.

use anyhow::{Context, Result};
use k8s_openapi::{api::coordination::v1::Lease, jiff::Timestamp};
use rollout_guard_core::is_held;
use serde::de::DeserializeOwned;
use serde_json::Value;

/// The object as one of k8s-openapi's types.
pub fn typed<K: DeserializeOwned>(object: &Value) -> Result<K> {
    K::deserialize(object).with_context(|| format!("cannot read {}/{}", namespace(object), name(object)))
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// In seconds since 1970.
pub fn time(value: &Value) -> Option<i64> {
    value.as_str()?.parse::<Timestamp>().ok().map(Timestamp::as_second)
}

pub fn name(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}

pub fn namespace(object: &Value) -> &str {
    object["metadata"]["namespace"].as_str().unwrap_or("default")
}

pub fn created(object: &Value) -> Option<i64> {
    time(&object["metadata"]["creationTimestamp"])
}

/// The reference to the owner that controls it.
pub fn controller(object: &Value) -> Option<&Value> {
    items(&object["metadata"]["ownerReferences"]).iter().find(|owner| owner["controller"] == true)
}

/// Whether most kinds allow it as a name. Such a name is safe in a URL, and is never taken for an option.
pub fn is_name(text: &str) -> bool {
    let is_plain = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit();
    text.bytes().next().is_some_and(is_plain) && text.bytes().all(|byte| is_plain(byte) || b"-.".contains(&byte))
}

/// The last moment at which the object is known to have been written.
pub fn latest_time(object: &Value) -> i64 {
    let conditions = items(&object["status"]["conditions"]).iter();
    let times = conditions.flat_map(|it| [&it["lastHeartbeatTime"], &it["lastUpdateTime"], &it["lastTransitionTime"]]);
    let own = [
        &object["metadata"]["creationTimestamp"],
        &object["lastTimestamp"],
        &object["eventTime"],
        &object["series"]["lastObservedTime"],
    ];
    times.chain(own).filter_map(time).max().unwrap_or(0)
}

/// Who holds the Lease now, as the policy would judge it.
pub fn holder(lease: &Lease) -> Option<&str> {
    let is_fresh = serde_json::to_string(lease).is_ok_and(|json| is_held(&json, Timestamp::now().as_second()));
    lease.spec.as_ref()?.holder_identity.as_deref().filter(|_| is_fresh)
}
