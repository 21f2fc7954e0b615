//! What must hold of every response, whatever went in.

use rollout_guard::Host;

/// Allows everything, and gives one reply to every other call.
struct Cluster<'a>(&'a [u8]);

impl Host for Cluster<'_> {
    fn call(&self, operation: &str, _: &[u8]) -> Result<Vec<u8>, String> {
        Ok(if operation == "can_i" { br#"{"allowed":true}"# } else { self.0 }.to_vec())
    }
}

/// Evaluates `payload` with `reply` as the answer to its lookups.
pub fn check(payload: &[u8], reply: &[u8]) {
    let response = rollout_guard::validate(payload, &Cluster(reply));
    serde_json::from_slice::<&serde_json::value::RawValue>(&response).expect("the response is JSON");
    // A mutated object may hold what the input held, such as a number too large for a tree.
    let Ok(response) = serde_json::from_slice::<serde_json::Value>(&response) else { return };
    assert_eq!(response["accepted"] == true, response["message"].is_null());
    for line in response["warnings"].as_array().into_iter().flatten().chain([&response["message"]]) {
        assert!(line.as_str().unwrap_or_default().bytes().all(|byte| (b' '..=b'~').contains(&byte)), "{line}");
    }
}
