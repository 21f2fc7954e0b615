use crate::support::*;

fn auto(replicas: i64) -> Value {
    app(replicas).annotated("rollout-guard/replicas", "auto")
}

fn clamping(count: usize) -> World {
    nodes(count).set(json!({"replicas": {"onExcess": "clamp"}}))
}

#[wasm_bindgen_test(unsupported = test)]
fn a_rejection_gives_the_count_the_bound_the_reasons_and_the_ways_out() {
    let world = nodes(6)
        .node(3, tainted("infra"))
        .node(4, allocatable("cpu", "1"))
        .node(5, json!({"metadata": {"labels": {ZONE: "c"}}}));
    let zones = json!([{"matchExpressions": [{"key": ZONE, "operator": "In", "values": ["a", "b"]}]}]);
    let affinity =
        json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": zones}}});
    let object = |replicas| app(replicas).needs("cpu", "2").pod(json!({"affinity": affinity}));
    assert_eq!(
        world.create(&object(5)).message,
        "rollout-guard: [replicas-exceeded] 5 replicas exceed the bound of 3; 3/6 nodes are eligible; \
         1 node not matching the pod's nodeSelector, node affinity or nodeName; 1 node with the untolerated taint infra; \
         1 node with too little cpu; replicas.maxPerNode is 1; \
         fix: ask for at most 3, add nodes, have an administrator raise replicas.maxPerNode, \
         or annotate rollout-guard/skip: replicas."
    );
    world.create(&object(14)).says("those can hold 12 pods, so 2 would stay Pending");
}

#[wasm_bindgen_test(unsupported = test)]
#[rustfmt::skip]
fn the_bound_on_create() {
    let two_each = || nodes(3).set(json!({"replicas": {"maxPerNode": 2}}));
    for (name, world, object, replicas) in [
        ("at the bound", nodes(3), app(3), Some(3)),
        ("zero with no nodes", nodes(0), app(0), Some(0)),
        ("one with no nodes", nodes(0), app(1), None),
        ("two a node", two_each(), app(6), Some(6)),
        ("past two a node", two_each(), app(7), None),
        ("nodes that hold one", two_each(), app(4).needs("cpu", "5"), None),
        ("a host port", two_each(), app(4).host_port(), None),
        ("one a zone", nodes(9), app(3).one_per(ZONE), None),
        ("only one role counts", nodes(4).set(json!({"replicas": {"nodeSelector": {ZONE: "a"}}})), app(3), None),
        ("accelerators share a node", nodes(1).each_has(GPU, "8"), app(8).needs(GPU, "1"), Some(8)),
        ("unknown nodes", nodes(0).failing("timeout"), app(9), Some(9)),
        ("clamped", clamping(3), app(9), Some(3)),
        ("never clamped to nothing", clamping(0), app(9), None),
    ] {
        assert_eq!(world.create(&object).replicas(), replicas, "{name}");
    }
}

#[wasm_bindgen_test(unsupported = test)]
#[rustfmt::skip]
fn only_an_increase_is_checked_through_the_object_or_the_scale() {
    let autoscaler = |mode: &str| clamping(5).user(AUTOSCALER).set(json!({"mode": mode}));
    for (name, world, from, to, replicas) in [
        ("within", nodes(5), 3, 5, Some(5)),
        ("from zero", nodes(5), 0, 6, Some(5)),
        ("past", nodes(5), 3, 10, None),
        ("down after nodes were lost", nodes(1), 9, 8, Some(8)),
        ("to zero", nodes(0), 9, 0, Some(0)),
        ("clamped", clamping(5), 3, 10, Some(5)),
        ("an autoscaler", nodes(5).user(AUTOSCALER), 3, 10, Some(10)),
        ("an autoscaler under clamp", autoscaler("mutate"), 3, 10, Some(5)),
        ("never below the current count", autoscaler("mutate"), 7, 10, Some(7)),
        ("an autoscaler in validate", autoscaler("validate"), 3, 10, Some(10)),
        ("an autoscaler, blind", autoscaler("mutate").set(json!({"cluster": {"onUnavailable": "reject"}})).failing("x"), 3, 10, Some(10)),
    ] {
        assert_eq!(world.update(&app(from), &app(to)).replicas(), replicas, "{name}, through the object");
        assert_eq!(world.with([app(from)]).scale(from, to).replicas(), replicas, "{name}, through the scale");
    }
    assert!(nodes(1).with([app(1).annotated("rollout-guard/skip", "replicas")]).scale(1, 9).is_untouched());
    assert!(nodes(1).scale(1, 9).is_untouched(), "the Deployment is gone");
    assert_eq!(nodes(1).update(&app(9), &app(9).image(2)).replicas(), Some(9));
}

#[wasm_bindgen_test(unsupported = test)]
fn auto_follows_the_eligible_nodes_on_create() {
    let counts = |settings: Value| {
        [0, 1, 2, 3, 4, 5, 9].map(|count| {
            nodes(count).set(json!({"replicas": {"auto": settings}})).create(&auto(1)).replicas().unwrap_or(0)
        })
    };
    assert_eq!(counts(json!({})), [0, 1, 1, 3, 3, 3, 3]);
    assert_eq!(counts(json!({"max": 6})), [0, 1, 1, 3, 3, 5, 5]);
    assert_eq!(counts(json!({"max": 4, "preferOdd": false})), [0, 1, 2, 3, 4, 4, 4]);
    nodes(0).create(&auto(1)).says("[no-eligible-node]");
    assert_eq!(nodes(3).create(&auto(2)).replicas(), Some(2));
    assert_eq!(nodes(3).failing("timeout").create(&auto(1)).replicas(), Some(1));
}

#[wasm_bindgen_test(unsupported = test)]
fn auto_never_rejects_or_lowers_an_update_and_yields_to_explicit_counts() {
    let stored = nodes(3).stored(&auto(1));
    let at = |replicas: i64| stored.clone().spec(json!({"replicas": replicas}));
    assert_eq!(nodes(0).update(&stored, &auto(1).image(2)).replicas(), Some(3));
    assert_eq!(nodes(3).update(&at(0), &at(1)).replicas(), Some(3));
    assert_eq!(nodes(3).update(&at(2), &at(1)).replicas(), Some(3));
    assert_eq!(nodes(9).update(&at(5), &at(1)).replicas(), Some(5));
    assert_eq!(nodes(3).update(&stored, &at(2)).replicas(), Some(2));
    assert_eq!(nodes(3).update(&at(1), &at(1).image(2)).replicas(), Some(1), "scaled to 1");
    assert_eq!(nodes(3).set(json!({"mode": "validate"})).update(&at(0), &at(1)).replicas(), Some(1));

    let small = nodes(1).stored(&auto(1));
    assert_eq!(nodes(3).update(&small, &small.clone().image(2)).replicas(), Some(3));
    assert_eq!(nodes(3).update(&app(1), &auto(1)).replicas(), Some(3));
}
