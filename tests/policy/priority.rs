//! Room that other pods hold only until it is needed, or are waiting for.

use crate::support::*;

/// The spare node is filled by another workload's pod.
fn filled(spec: Value) -> World {
    let class = |name, rest| object("PriorityClass", name, rest);
    let classes =
        [class("high", json!({"value": 100})), class("polite", json!({"value": 100, "preemptionPolicy": "Never"}))];
    nodes(5).shipped().with(classes).with([merged(other_pod(&big(4, ""), 4), json!({"spec": spec}))])
}

fn big(replicas: i64, class: &str) -> Value {
    app(replicas).needs("cpu", "5").pod(json!({"priorityClassName": class}))
}

#[wasm_bindgen_test(unsupported = test)]
#[rustfmt::skip]
fn placeholders_are_room_and_real_work_of_lower_priority_decides_nothing() {
    let careful = |class| big(4, class).strategy(rolling(1, 0));
    let by_default = object("PriorityClass", "usual", json!({"value": 10, "globalDefault": true}));
    check_strategies([
        ("a placeholder", filled(json!({"priority": -10})), big(4, ""), "25%/0", ""),
        ("equal work", filled(json!({})), careful(""), "0/1", ""),
        ("lower work is no reason to tighten", filled(json!({})), big(4, "high"), "25%/25%", "evict work of lower priority"),
        ("nor to loosen", filled(json!({})), careful("high"), "1/0", ""),
        ("by the default class", filled(json!({})).with([by_default]), careful(""), "1/0", ""),
        ("a pod that never evicts", filled(json!({"priority": -10})), careful("polite"), "0/1", ""),
        ("no such class", filled(json!({})), big(4, "typo"), "25%/25%", "PriorityClass typo does not exist"),
    ]);
}

#[wasm_bindgen_test(unsupported = test)]
#[rustfmt::skip]
fn room_that_a_pending_pod_could_take_proves_nothing() {
    let waiting = |spec: Value| filled(merged(json!({"nodeName": ""}), spec));
    check_strategies([
        ("it could", waiting(json!({})), big(4, ""), "25%/25%", "Pending pod could take the room"),
        ("it wants other nodes", waiting(json!({"nodeSelector": {"pool": "x"}})), big(4, ""), "25%/0", ""),
        ("it is gated", waiting(json!({"schedulingGates": [{"name": "x"}]})), big(4, ""), "25%/0", ""),
        ("it is a placeholder", waiting(json!({"priority": -10})), big(4, ""), "25%/0", ""),
    ]);
}

#[wasm_bindgen_test(unsupported = test)]
fn stop_first_is_taken_back_where_a_pending_pod_would_get_the_freed_room() {
    for (manifest, world) in [(app(3).needs("cpu", "5"), nodes(3)), (gpu(3), gpus(3).adaptive())] {
        let world = world.shipped();
        let stored = world.stored(&manifest).ready();
        assert_eq!(stored["spec"]["strategy"], rolling(0, 1));
        let rival = merged(other_pod(&manifest, 0), json!({"spec": {"nodeName": ""}}));
        let reply = world.running(&manifest, 0..3).with([rival]).update(&stored, &stored.clone().image(2));
        assert_eq!(reply.says("Pending pod").strategy(), "25%/25%");
    }
}

#[wasm_bindgen_test(unsupported = test)]
fn of_two_pods_that_differ_only_in_their_metadata_the_terminating_one_may_go() {
    let leaving = merged(other_pod(&big(1, ""), 1), json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}}));
    let beside = |pod: Value| nodes(3).shipped().with([other_pod(&big(1, ""), 0), pod]).create(&big(1, ""));
    beside(other_pod(&big(1, ""), 1)).says("[waits-for-room]");
    assert!(!beside(leaving).text().contains("[waits-for-room]"));
}

#[wasm_bindgen_test(unsupported = test)]
fn no_number_of_pending_pods_means_that_the_reason_for_stop_first_is_gone() {
    let manifest = app(3).needs("cpu", "5");
    let stored = nodes(3).shipped().stored(&manifest).ready();
    for (count, selector) in [(257, json!({"pool": "x"})), (2049, json!({"pool": "x"})), (257, json!({}))] {
        let pending = merged(other_pod(&app(1), 0), json!({"spec": {"nodeName": "", "nodeSelector": selector}}));
        let world = nodes(3).shipped().running(&manifest, 0..3).with(vec![pending; count]);
        assert_eq!(world.update(&stored, &stored.clone().image(2)).strategy(), "0/1", "{count}");
    }
}

#[wasm_bindgen_test(unsupported = test)]
fn only_pending_pods_that_could_use_the_nodes_count_towards_the_limit() {
    let with = |selector: Value| {
        let pending = merged(other_pod(&app(1), 0), json!({"spec": {"nodeName": "", "nodeSelector": selector}}));
        nodes(5).shipped().with(vec![pending; 257])
    };
    check_strategies([
        ("they wait for another pool", with(json!({"pool": "x"})), app(4), "25%/0", ""),
        ("they could", with(json!({})), app(4), "25%/25%", "past the limit of 256"),
    ]);
}
