//! The waPC entry points of the wasm module.

use kubewarden_policy_sdk::{protocol_version_guest, wapc_guest};

use crate::Host;

struct Wapc;

impl Host for Wapc {
    fn call(&self, operation: &str, payload: &[u8]) -> Result<Vec<u8>, String> {
        wapc_guest::host_call("kubewarden", "kubernetes", operation, payload).map_err(|error| error.to_string())
    }

    fn now(&self) -> Option<i64> {
        std::time::UNIX_EPOCH.elapsed().ok()?.as_secs().try_into().ok()
    }
}

#[expect(unsafe_code, reason = "the host finds this function by its name")]
#[unsafe(no_mangle)]
extern "C" fn wapc_init() {
    wapc_guest::register_function("validate", |payload| Ok(crate::validate(payload, &Wapc)));
    wapc_guest::register_function("validate_settings", |payload| Ok(crate::validate_settings(payload)));
    wapc_guest::register_function("protocol_version", protocol_version_guest);
}
