//! Modes, selectors, exemptions and annotations.

use crate::support::*;

fn in_mode(mode: &str) -> World {
    nodes(4).set(json!({"mode": mode}))
}

#[wasm_bindgen_test(unsupported = test)]
fn each_mode_reports_all_findings_at_once() {
    let mutated = in_mode("mutate").create(&app(4));
    let codes: Vec<&String> = mutated.audit.as_object().unwrap().keys().collect();
    assert_eq!(codes, ["spread-added", "surge-first"]);
    assert_eq!(
        mutated.warnings[0],
        "rollout-guard [surge-first] app: set maxUnavailable: 0 because 1 of 4 Ready pods would stop early; 4 waves, not 2"
    );

    let rejected = in_mode("validate").create(&app(5));
    let warned = in_mode("warn").create(&app(5));
    assert!(!rejected.accepted && !rejected.mutated && warned.is_untouched());
    for code in ["[replicas-exceeded]", "[surge-first]", "[spread-added]"] {
        assert!(rejected.message.contains(code), "{}", rejected.message);
        warned.says(code);
    }
}

#[wasm_bindgen_test(unsupported = test)]
fn a_rule_can_have_its_own_mode_and_selector() {
    let reply = in_mode("warn").set(json!({"surge": {"mode": "mutate"}, "replicas": {"mode": "off"}})).create(&app(9));
    assert_eq!((&*reply.strategy(), &*reply.spread()), ("25%/0", ""));
    assert!(!reply.says("[spread-added]").text().contains("replicas-exceeded"));

    let world = nodes(4).set(json!({"spread": {"selector": {"matchLabels": {"ha": "true"}}}}));
    assert_eq!(world.create(&app(2)).spread(), "");
    assert_eq!(
        world.create(&merged(app(2), json!({"metadata": {"labels": {"ha": "true"}}}))).spread(),
        "hard hostname, soft zone"
    );
}

#[wasm_bindgen_test(unsupported = test)]
fn exemptions_and_skips() {
    let world = || nodes(1).set(json!({"exempt": {"namespaces": ["kube-*"], "ownerKinds": ["*Service"]}}));
    let with = |metadata: Value| merged(app(9), json!({"metadata": metadata}));
    let owned =
        |controller: bool| with(json!({"ownerReferences": [{"kind": "InferenceService", "controller": controller}]}));
    let skip = |rules| app(9).annotated("rollout-guard/skip", rules);
    for object in
        [with(json!({"namespace": "kube-system"})), owned(true), skip("all"), skip(" surge, spread,replicas ")]
    {
        let reply = world().create(&object);
        assert!(reply.is_untouched() && reply.calls.is_empty() && reply.warnings.is_empty(), "{object}");
    }
    assert!(!world().create(&owned(false)).accepted);
    assert!(!world().create(&skip("replica")).says("cannot be replica").accepted);
    assert!(!world().set(json!({"allowOverrides": false})).create(&skip("all")).says("allowOverrides").accepted);
}

#[wasm_bindgen_test(unsupported = test)]
fn keep_only_warns_of_an_authors_own_strategy() {
    let keep =
        |mode| in_mode(mode).each_has(GPU, "1").set(json!({"explicitStrategy": "keep", "spread": {"mode": "off"}}));
    for mode in ["mutate", "validate"] {
        assert!(keep(mode).create(&app(4).strategy(rolling(1, 1))).says("explicitStrategy is keep").is_untouched());
        assert!(
            keep(mode).create(&app(1).needs(GPU, "1").strategy(rolling(1, 0))).says("[gpu-recreate]").is_untouched()
        );
    }
    assert_eq!(keep("mutate").create(&app(4)).strategy(), "25%/0");
    assert_eq!(keep("mutate").create(&app(4).strategy(rolling(2, "25%"))).strategy(), "2/0");
}

#[wasm_bindgen_test(unsupported = test)]
fn recovery_is_never_rejected() {
    let strict =
        || nodes(0).set(json!({"mode": "validate", "cluster": {"onUnavailable": "reject"}})).failing("timeout");
    let broken = |replicas| app(replicas).needs("cpu", "lots");
    assert!(!strict().update(&app(9), &app(9).image(2)).accepted);
    for (old, new) in [
        (app(9), app(8).image(2)),
        (app(0), app(0).image(2)),
        (app(9), app(9).annotated("note", "x")),
        (app(9), merged(app(10), json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}}))),
        (app(9), broken(8)),
        (broken(9), app(9)),
    ] {
        assert!(strict().update(&old, &new).is_untouched(), "{new}");
    }
    assert!(strict().create(&app(0)).is_untouched());
}

#[wasm_bindgen_test(unsupported = test)]
fn other_requests_pass_untouched() {
    for patch in [
        json!({"kind": {"kind": "StatefulSet"}}),
        json!({"kind": {"group": "example.com"}}),
        json!({"operation": "UPDATE", "subResource": "status"}),
        json!({"operation": "DELETE", "object": null}),
        json!({"operation": "UPDATE", "subResource": "scale", "kind": {"kind": "Scale"}, "resource": {"resource": "statefulsets"}}),
    ] {
        let reply = in_mode("validate").admit(merged(create_request(&app(9)), patch.clone()));
        assert!(reply.is_untouched() && reply.calls.is_empty() && reply.warnings.is_empty(), "{patch}");
    }
    let audit = merged(
        create_request(&app(4)),
        json!({"resource": {"resource": "Deployment"}, "userInfo": {"username": null}}),
    );
    assert!(!in_mode("validate").admit(audit).accepted);
}

#[wasm_bindgen_test(unsupported = test)]
#[rustfmt::skip]
fn an_unreadable_object_is_named_by_its_field() {
    for (object, words) in [
        (app(1).spec(json!({"replicas": "three"})), "spec.replicas: expected a 32-bit whole number"),
        (app(1).spec(json!({"replicas": -1})), "spec.replicas: expected 0 or more"),
        (app(1).spec(json!({"replicas": 1_i64 << 31})), "spec.replicas"),
        (app(1).spec(json!({"template": null})), "spec.template: it is missing"),
        (app(1).spec(json!({"selector": []})), "spec.selector: expected an object"),
        (app(1).pod(json!({"tolerations": {"key": "a"}})), "spec.template.spec.tolerations: expected a list"),
        (app(1).pod(json!({"containers": [{}, {"resources": {"limits": {"memory": "1GB"}}}]})), "spec.template.spec.containers[1].resources.limits.memory: expected a quantity"),
        (app(1).strategy(rolling("1", 1)), "spec.strategy.rollingUpdate.maxSurge"),
        (app(1).strategy(json!({"type": "BlueGreen"})), "spec.strategy.type"),
    ] {
        for reply in ["mutate", "warn"].map(|mode| in_mode(mode).create(&object)) {
            let unwrapped = reply.text().replace("\nrollout-guard [unreadable-object]", "");
            assert!(unwrapped.contains(words) && reply.is_untouched(), "{unwrapped}");
        }
        assert!(in_mode("validate").create(&object).message.contains(words));
    }
}
