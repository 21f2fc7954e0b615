//! Gives the object back with one value changed, without parsing it: the least that a mutation costs.

use kubewarden_policy_sdk::wapc_guest::CallResult;

/// Hosts send compact JSON with sorted keys, so `operation` follows `object` in a create.
fn validate(payload: &[u8]) -> CallResult {
    let (_, rest) = str::from_utf8(payload)?.split_once(r#""object":"#).ok_or("no object")?;
    let (object, _) = rest.rsplit_once(r#","operation":"#).ok_or("no operation")?;
    let (head, tail) = object.split_once(r#""maxUnavailable":"25%""#).ok_or("no strategy")?;
    Ok([r#"{"accepted":true,"mutated_object":"#, head, r#""maxUnavailable":0"#, tail, "}"].concat().into_bytes())
}

#[expect(unsafe_code, reason = "the host finds this function by its name")]
#[unsafe(no_mangle)]
extern "C" fn wapc_init() {
    rollout_guard_baselines::register(validate);
}
