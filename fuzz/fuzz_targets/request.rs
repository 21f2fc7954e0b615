//! The whole request path. The input's first line is the payload, and the rest is the host's reply.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let mut parts = input.splitn(2, |byte| *byte == b'\n');
    rollout_guard_fuzz::check(parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
});
