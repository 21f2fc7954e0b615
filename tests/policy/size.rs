//! Pods are listed only where that is affordable, and nothing cheaper settles the question.

use crate::support::*;

fn up_to(most: usize, count: usize) -> World {
    nodes(count).shipped().set(json!({"cluster": {"maxNodesForPods": most}, "spread": {"mode": "off"}}))
}

#[wasm_bindgen_test(unsupported = test)]
#[rustfmt::skip]
fn past_the_node_count_room_that_nothing_else_proves_is_unknown() {
    for (name, world, old, strategy, lists_pods) in [
        ("at the count", up_to(9, 9), app(4), "25%/0", true),
        ("past it", up_to(8, 9), app(4), "25%/25%", false),
        ("past it, with a full pool", up_to(3, 4), app(4).needs("cpu", "5"), "25%/25%", false),
        ("nodes still prove that there is none", up_to(2, 3), app(3).needs("cpu", "5"), "0/1", false),
        ("so does a quota", up_to(2, 9).with([quota("pods", "3", "3")]), app(3), "0/1", false),
        ("under it, a quota settles it", up_to(9, 9).with([quota("pods", "3", "3")]), app(3), "0/1", false),
        ("and so does anti-affinity", up_to(9, 3), app(3).one_per(HOSTNAME), "0/1", false),
        ("and the author's Recreate", up_to(9, 9), app(3).strategy(recreate()), "Recreate", false),
    ] {
        let reply = world.roll(&old);
        assert_eq!((&*reply.strategy(), reply.listed().contains(&"Pod")), (strategy, lists_pods), "{name}: {}", reply.text());
    }
    up_to(8, 9).roll(&app(4)).says("pods are not listed past 8 nodes");
}

#[wasm_bindgen_test(unsupported = test)]
fn past_it_the_spread_is_soft() {
    let world = up_to(8, 9).set(json!({"spread": {"mode": "mutate"}}));
    assert_eq!(world.create(&app(4)).spread(), "soft hostname, soft zone");
}

#[wasm_bindgen_test(unsupported = test)]
fn every_list_is_a_constant_and_each_call_is_made_once() {
    let world = nodes(3).shipped().with([claim("ReadWriteMany")]);
    let lists = |object: &Value| {
        let calls = world.create(object).calls;
        assert!(calls.iter().enumerate().all(|(at, call)| !calls[..at].contains(call)), "{calls:?}");
        calls.into_iter().filter(|(operation, _)| operation == "list_resources_all").collect::<Vec<_>>()
    };
    let one = app(3).claim().needs("cpu", "5");
    let other = merged(
        one.clone().pod(json!({"nodeSelector": {ZONE: "a"}})),
        json!({"metadata": {"name": "b"}, "spec": {"replicas": 2}}),
    );
    assert_eq!(lists(&one), lists(&other));
}
