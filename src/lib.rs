//! A Kubewarden policy that makes Deployment rollouts finish and keep their capacity.
//!
//! [`validate`] and [`validate_settings`] are the module's two operations, over any [`Host`]. The planner is in
//! `rollout-guard-core`.

// A panic is a trap, and a trap denies the write whatever the failure policy says.
#![cfg_attr(
    not(test),
    deny(clippy::unwrap_used, clippy::expect_used, clippy::panic, clippy::indexing_slicing, clippy::string_slice)
)]

mod eviction;
#[cfg(target_os = "wasi")]
mod guest;
mod host;
mod request;
mod response;
mod rights;

use kubewarden_policy_sdk::settings::SettingsValidationResponse;
use rollout_guard_core::{
    Settings, Verdict,
    json::{self, Unreadable, value_at},
};

pub use host::Host;
use host::HostLists;
use request::Envelope;

/// Kubewarden's `validate_settings` operation: the settings as JSON in, the response as JSON out.
pub fn validate_settings(payload: &[u8]) -> Vec<u8> {
    let message = Settings::from_json(&String::from_utf8_lossy(payload)).err().map(|error| error.to_string());
    serde_json::to_vec(&SettingsValidationResponse { valid: message.is_none(), message }).unwrap_or_default()
}

/// Kubewarden's `validate` operation: `{"request": …, "settings": …}` in, the response as JSON out.
pub fn validate(payload: &[u8], host: &dyn Host) -> Vec<u8> {
    let text = str::from_utf8(payload).map_err(|_| Unreadable::new("", "the request is not UTF-8"));
    let envelope = text.and_then(json::read::<Envelope>);
    let settings = match &envelope {
        Ok(envelope) => envelope.settings.map(|raw| raw.get()),
        Err(_) => str::from_utf8(payload).ok().and_then(|text| value_at(text, &["settings"])),
    };
    let settings = match Settings::from_json(settings.unwrap_or("null")) {
        Ok(settings) => settings,
        Err(error) => return response::write(&Verdict::of_invalid(&error), None),
    };
    if let Some(request) =
        envelope.as_ref().ok().map(|envelope| &envelope.request).filter(|request| request.is_eviction())
    {
        return eviction::answer(request.eviction(), &settings, host);
    }
    match envelope.as_ref().map(|envelope| envelope.request.of_deployment()) {
        Ok(Some(request)) => {
            response::write(&request.judge(&settings, &HostLists::new(host, &settings)), Some(&request))
        }
        Ok(None) => response::write(&Verdict::default(), None),
        Err(error) => response::write(&Verdict::of_unreadable(error, &settings), None),
    }
}
