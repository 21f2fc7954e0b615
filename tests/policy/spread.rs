use crate::support::*;

const BOTH: &str = "hard hostname, soft zone";

#[wasm_bindgen_test(unsupported = test)]
fn the_constraint_selects_by_the_whole_selector_and_counts_each_revision_apart() {
    let selector = json!({"matchLabels": {"app": "app"}, "matchExpressions": [{"key": "tier", "operator": "In", "values": ["b", "a"]}]});
    let object =
        app(3).spec(json!({"selector": selector, "template": {"metadata": {"labels": {"tier": "a", "version": "1"}}}}));
    let expected = json!({
        "topologyKey": HOSTNAME,
        "maxSkew": 1,
        "whenUnsatisfiable": "DoNotSchedule",
        "labelSelector": selector,
        "matchLabelKeys": ["pod-template-hash"],
        "nodeTaintsPolicy": "Honor",
    });
    let zone = merged(expected.clone(), json!({"topologyKey": ZONE, "whenUnsatisfiable": "ScheduleAnyway"}));
    assert_eq!(nodes(3).stored(&object).pointer(SPREADS), Some(&json!([expected, zone])));

    let settings =
        json!({"spread": {"maxSkew": 2, "nodeTaintsPolicy": "Ignore", "perRevision": false, "zones": false}});
    let expected = merged(expected, json!({"maxSkew": 2, "nodeTaintsPolicy": "Ignore", "matchLabelKeys": null}));
    assert_eq!(nodes(3).set(settings).stored(&object).pointer(SPREADS), Some(&json!([expected])));
}

#[wasm_bindgen_test(unsupported = test)]
#[rustfmt::skip]
fn it_is_added_only_where_it_helps_and_is_hard_only_where_that_is_safe() {
    let set = |count, spread: Value| nodes(count).crowded().set(json!({"spread": spread}));
    let soft = json!({"whenUnsatisfiable": "ScheduleAnyway"});
    let unzoned = json!({"metadata": {"labels": {ZONE: null}}});
    let together = json!({"affinity": {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [{"topologyKey": ZONE}]}}});
    let two_cpus = |replicas| app(replicas).needs("cpu", "2");
    let filled = |cpu: &str| nodes(3).lookups(&ALL_LOOKUPS).with([other_pod(&app(1).needs("cpu", cpu), 2)]);
    let per_revision = json!({"matchLabelKeys": ["pod-template-hash"]});
    for (name, world, object, spread, words) in [
        ("by default", nodes(3), app(3), BOTH, ""),
        ("with no lookups", nodes(0).lookups(&[]), app(3), BOTH, ""),
        ("the author's on the same key", nodes(3), app(3).hard_spread(HOSTNAME, soft.clone()), "soft hostname", ""),
        ("the author's on another", nodes(3), app(3).hard_spread("rack", soft.clone()), "soft rack, hard hostname", ""),
        ("by zone", set(4, json!({"topologyKey": ZONE})), app(3), "hard zone", ""),
        ("soft, and all nodes have zones", set(9, soft.clone()), app(3), "soft hostname, soft zone", ""),
        ("soft, and the last has none", set(9, soft.clone()).node(8, unzoned), app(3), "soft hostname", ""),
        ("soft, and nodes unknown", set(9, soft).lookups(&[]), app(3), "soft hostname", ""),
        ("an empty selector", nodes(3), app(3).spec(json!({"selector": {"matchLabels": null}})), "", "[empty-selector]"),
        ("anti-affinity", nodes(4), app(3).one_per(HOSTNAME), "", ""),
        ("a host port", nodes(4), app(3).host_port(), "", ""),
        ("pod affinity", nodes(3), app(3).pod(together), "", ""),
        ("a nodeName", nodes(3), app(1).pod(json!({"nodeName": "n0"})), "", ""),
        ("an unknown claim", nodes(3), app(3).claim(), "", ""),
        ("a shared claim", nodes(3).lookups(&ALL_LOOKUPS).with([claim("ReadWriteMany")]), app(3).claim(), BOTH, ""),
        ("a tainted node, honoured", set(4, json!({})).node(3, tainted("infra")), app(5), BOTH, ""),
        ("a tainted node, ignored", set(4, json!({"nodeTaintsPolicy": "Ignore"})).node(3, tainted("infra")), app(5), "soft hostname, soft zone", "strand 2 of 5"),
        ("a node too small", set(3, json!({})).node(2, allocatable("cpu", "1")), two_cpus(3), "soft hostname, soft zone", "strand 1 of 3"),
        ("the same once the others are back", set(3, json!({})).node(2, allocatable("cpu", "1")).node(0, cordoned()).node(1, cordoned()), two_cpus(3), "soft hostname, soft zone", "strand 1 of 3"),
        ("no surge once a node is back", set(2, json!({"nodeTaintsPolicy": "Ignore", "perRevision": false})).node(0, cordoned()).node(1, tainted("infra")), app(1), "soft hostname, soft zone", "block the rollout"),
        ("a node that another pod fills", filled("7"), two_cpus(3), "soft hostname, soft zone", "strand 1 of 3"),
        ("a node with room for one", filled("5"), two_cpus(3), "soft hostname, soft zone", "block the rollout"),
        ("which Recreate does not mind", filled("5"), two_cpus(3).strategy(recreate()), BOTH, ""),
        ("a key that no node has", set(3, json!({"topologyKey": "rack"})), app(3), "soft rack, soft zone", "strand 3 of 3"),
        ("with a zone spread over like zones", set(4, json!({})), app(8).hard_spread(ZONE, per_revision.clone()), "hard zone, hard hostname", ""),
        ("over unlike zones the two would lock", set(3, json!({})), app(8).hard_spread(ZONE, per_revision), "hard zone, soft hostname", ""),
    ] {
        let reply = world.create(&object);
        assert_eq!(reply.says(words).spread(), spread, "{name}: {}", reply.text());
    }
}

#[wasm_bindgen_test(unsupported = test)]
fn a_scale_up_that_the_stored_spread_would_strand_is_warned_of() {
    let world = nodes(3).crowded().node(2, allocatable("cpu", "1"));
    let stored = world.stored(&app(2).needs("cpu", "1500m"));
    let reply = world.with([stored]).scale(2, 4);
    assert!(reply.says("lets only 2 of 4 pods start").says("rollout restart").is_untouched());
}
