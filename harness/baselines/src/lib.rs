//! What the baseline modules share.

use kubewarden_policy_sdk::{protocol_version_guest, wapc_guest};

/// Makes the module a policy that takes any settings.
pub fn register(validate: fn(&[u8]) -> wapc_guest::CallResult) {
    wapc_guest::register_function("validate", validate);
    wapc_guest::register_function("validate_settings", |_| Ok(br#"{"valid":true}"#.into()));
    wapc_guest::register_function("protocol_version", protocol_version_guest);
}
