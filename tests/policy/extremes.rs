//! Huge, deep, malformed and hostile input.

use crate::support::*;

const MOST: i64 = i32::MAX as i64;

#[wasm_bindgen_test(unsupported = test)]
fn the_largest_counts_and_quantities_get_the_right_answer() {
    nodes(3).create(&app(MOST)).says("2147483647 replicas exceed the bound of 3");
    let vast =
        || nodes(3).each_has("pods", "9e99").lookups(&ALL_LOOKUPS).set(json!({"replicas": {"maxPerNode": MOST}}));
    let reply = vast().create(&app(MOST).strategy(rolling(format!("{MOST}%"), "99%")));
    assert_eq!((&*reply.strategy(), &*reply.spread()), ("2147483647%/0", "hard hostname, soft zone"));
    assert_eq!(vast().with([quota("pods", "2147483647", "0")]).create(&app(MOST)).strategy(), "0/1");

    let huge = json!({"resources": {"requests": {"memory": "7Ei"}}});
    vast().create(&app(1).pod(json!({"containers": [huge, huge, huge]}))).says("3 nodes with too little memory");
    vast().create(&app(1).needs("cpu", "1e2000000000")).says("3 nodes with too little cpu");
}

#[wasm_bindgen_test(unsupported = test)]
fn large_deep_and_unknown_fields_survive_byte_for_byte() {
    let deep = format!("{}1.10000000000000000001e400{}", "[".repeat(50_000), "]".repeat(50_000));
    let object = app(2).container(json!({"env": [{"name": "A", "value": "x".repeat(1_500_000)}], "future": "DEEP"}));
    let world = nodes(2);
    for request in [create_request(&object), world.update_request(&object, &object.clone().image(2))] {
        let payload = json!({"request": request, "settings": {}}).to_string().replace("\"DEEP\"", &deep);
        let response = String::from_utf8(rollout_guard::validate(payload.as_bytes(), &world)).unwrap();
        assert!(response.starts_with(r#"{"accepted":true"#) && response.contains(r#""maxUnavailable":0"#));
        assert!(response.contains(&deep) && response.contains(&"x".repeat(1_500_000)));
    }
}

#[wasm_bindgen_test(unsupported = test)]
fn a_payload_that_is_no_request_passes_with_a_warning() {
    for payload in [&b""[..], b"[]", b"{\"request\": 5}", b"\xff\xfe", b"{\"request\": {"] {
        assert!(nodes(0).send(payload, Value::Null).says("[unreadable-object]").is_untouched());
    }
}

#[wasm_bindgen_test(unsupported = test)]
fn a_malformed_node_is_skipped_and_proves_nothing() {
    for bad in [allocatable("cpu", "many"), json!({"metadata": {"labels": []}}), json!({"spec": {"taints": 5}})] {
        let world = nodes(4).node(1, bad);
        assert_eq!(world.create(&app(3)).strategy(), "25%/0");
        assert!(world.create(&app(4)).says("1 node that the policy cannot read").accepted);
        assert!(!world.create(&app(5)).accepted);
    }
}

#[wasm_bindgen_test(unsupported = test)]
fn past_a_limit_the_refusal_names_it_and_nothing_is_looked_up() {
    let many = |item: Value| Value::from(vec![item; 5000]);
    let required = |value: Value| json!({"requiredDuringSchedulingIgnoredDuringExecution": value});
    let expression = json!({"key": "a", "operator": "Exists"});
    for (pod, words) in [
        (json!({"tolerations": many(json!({"key": "a"}))}), "5000 tolerations, past the limit of 256"),
        (
            json!({"affinity": {"nodeAffinity": required(json!({"nodeSelectorTerms": many(json!({}))}))}}),
            "node affinity terms",
        ),
        (
            json!({"affinity": {"nodeAffinity": required(json!({"nodeSelectorTerms": [{"matchExpressions": many(expression)}]}))}}),
            "requirements",
        ),
        (json!({"affinity": {"podAntiAffinity": required(many(json!({})))}}), "anti-affinity terms"),
        (json!({"topologySpreadConstraints": many(json!({}))}), "topologySpreadConstraints"),
    ] {
        let object = app(3).pod(pod);
        let reply = nodes(3).create(&object);
        assert!(!reply.says("[limit-exceeded]").says(words).accepted && reply.calls.is_empty());
        assert!(nodes(3).patch(&object, json!({"spec": {"replicas": 2}})).is_untouched());
        assert_eq!(nodes(3).update(&object, &app(3)).strategy(), "25%/0", "it can be put right");
    }
}

#[wasm_bindgen_test(unsupported = test)]
fn users_text_cannot_forge_a_line_and_secrets_are_never_echoed() {
    let evil = &format!("x\nWarning: forged\r\u{1b}[2J\u{9b}\u{202e}/{}", "y".repeat(5000));
    let secret = json!({"env": [{"name": "TOKEN", "value": "hunter2"}]});
    let claim = json!({"volumes": [{"persistentVolumeClaim": {"claimName": evil}}]});
    let labels = json!({"metadata": {"labels": {evil: "1"}}});
    for reply in [
        nodes(3).create(&app(1).container(secret.clone()).annotated("rollout-guard/skip", evil)),
        nodes(3).create(&app(1).container(secret.clone()).needs(evil, "hunter2")),
        nodes(3).create(&app(1).pod(json!({"containers": secret}))),
        nodes(3).create(&app(1).needs(evil, "1")),
        nodes(3).create(&app(1).pod(claim)),
        nodes(1).node(0, tainted(evil)).create(&app(1)),
        nodes(1).node(0, labels).create(&app(1).one_per(evil)),
        nodes(1).set(json!({evil: 1})).create(&app(1)),
        nodes(1).failing("a\nb\u{1b}[2J").create(&app(1)),
    ] {
        assert!(reply.audit.is_object());
        for line in reply.warnings.iter().chain([&reply.message, &reply.audit.to_string()]) {
            assert!(
                line.bytes().all(|byte| (b' '..=b'~').contains(&byte))
                    && !line.contains("hunter2")
                    && line.len() < 1500,
                "{line:?}"
            );
        }
        assert!(
            reply.warnings.iter().all(|line| line.starts_with("rollout-guard [") && line.len() <= 256),
            "{:?}",
            reply.warnings
        );
    }
}
