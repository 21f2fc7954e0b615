use crate::support::*;

fn check(settings: &Value) -> Result<(), String> {
    let reply: Value =
        serde_json::from_slice(&rollout_guard::validate_settings(settings.to_string().as_bytes())).unwrap();
    if reply["valid"] == true { Ok(()) } else { Err(reply["message"].as_str().unwrap().into()) }
}

#[wasm_bindgen_test(unsupported = test)]
fn empty_keys_and_a_bare_off_are_fine() {
    for settings in [
        json!({}),
        json!(null),
        json!({"gpu": null, "surge": {"mode": false}, "spread": {"mode": "off", "selector": {}}}),
    ] {
        assert_eq!(check(&settings), Ok(()));
    }
}

#[wasm_bindgen_test(unsupported = test)]
#[rustfmt::skip]
fn an_error_names_the_key_and_what_is_allowed() {
    let pool = |pool: Value| json!({"cluster": {"autoscaledPools": [pool]}});
    let expression = |it: Value| json!({"gpu": {"selector": {"matchExpressions": [it]}}});
    for (settings, message) in [
        (json!([]), "settings must be an object with any of the keys mode, "),
        (json!({"Mode": "warn"}), "unknown key Mode; the keys allowed there are mode, explicitStrategy, "),
        (json!({"surge": {"max": 1}}), "unknown key surge.max; the keys allowed there are mode, selector"),
        (json!({"mode": "off"}), "mode must be one of mutate, validate, warn; found the text off"),
        (json!({"gpu": {"mode": true}}), "gpu.mode must be one of mutate, validate, warn, off; found true"),
        (json!({"gpu": {"strategy": "recreate"}}), "gpu.strategy must be one of Adaptive, Recreate"),
        (json!({"gpu": {"extraResources": "a/b"}}), "gpu.extraResources must be a list"),
        (json!({"allowOverrides": "yes"}), "allowOverrides must be true or false"),
        (json!({"exempt": {"namespaces": ["a", ""]}}), "exempt.namespaces[1] must be a name"),
        (json!({"spread": {"maxSkew": 0}}), "spread.maxSkew must be a whole number from 1 to"),
        (json!({"spread": {"topologyKey": "a b"}}), "spread.topologyKey must be a label name"),
        (json!({"replicas": {"auto": {"max": 1.5}}}), "replicas.auto.max must be a whole number"),
        (json!({"replicas": {"nodeSelector": {"role": true}}}), "replicas.nodeSelector.role must be a label value"),
        (json!({"cluster": {"lookups": ["nodes"]}}), "cluster.lookups[0] must be one of Node, Deployment, Pod, "),
        (expression(json!({"key": "a", "operator": "In"})), "gpu.selector.matchExpressions[0].values must be a list of one or more"),
        (expression(json!({"key": "a", "operator": "Gt"})), "gpu.selector.matchExpressions[0].operator must be one of In, "),
        (pool(json!({})), "cluster.autoscaledPools[0].maxNodes must be a whole number from 0 to 2147483647; it is missing"),
        (pool(json!({"maxNodes": 1, "allocatable": {"cpu": "many"}})), "cluster.autoscaledPools[0].allocatable.cpu must be a quantity"),
        (pool(json!({"maxNodes": 1, "taints": [{"key": "a"}]})), "cluster.autoscaledPools[0].taints[0].effect must be one of"),
        (pool(json!({"maxNodes": 100_001})), "cluster.autoscaledPools must be at most 256 pools"),
    ] {
        let error = check(&settings).expect_err(message);
        assert!(error.starts_with(message), "{error}");
    }
    assert!(!nodes(1).set(json!({"mode": 1})).create(&app(1)).says("[invalid-settings]").accepted);
}
