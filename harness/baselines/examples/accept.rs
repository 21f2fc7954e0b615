//! Accepts without parsing: the least that any policy costs.

#[expect(unsafe_code, reason = "the host finds this function by its name")]
#[unsafe(no_mangle)]
extern "C" fn wapc_init() {
    rollout_guard_baselines::register(|_| kubewarden_policy_sdk::accept_request());
}
