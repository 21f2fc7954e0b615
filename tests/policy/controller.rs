//! What the policy does while a controller holds the Lease, and with that one's writes.

use rollout_guard_core::Manifest;

use crate::support::*;

const NOW: &str = "2025-12-31T23:59:58.123456Z";

fn leased(world: World, holder: &str, renewed: &str) -> World {
    let lease = object("Lease", "guard", json!({"spec": {"holderIdentity": holder, "renewTime": renewed}}));
    world.defaults().set(json!({"controller": {"lease": "kubewarden/guard"}})).with([lease])
}

/// Four replicas that leave no room for a fifth on four nodes.
fn large() -> Value {
    app(4).needs("cpu", "5")
}

#[wasm_bindgen_test(unsupported = test)]
fn a_fresh_lease_stands_in_for_proof_and_takes_one_cached_get() {
    let reply = leased(nodes(4), "a", NOW).roll(&large());
    let [(operation, query)] = &reply.calls[..] else { panic!("{:?}", reply.calls) };
    assert_eq!((&*reply.strategy(), &**operation), ("25%/0", "get_resource"));
    assert_eq!(
        [&query["namespace"], &query["name"], &query["disable_cache"]],
        [&json!("kubewarden"), &json!("guard"), &json!(false)]
    );
    for (name, world) in [
        ("run out", leased(nodes(4), "a", "2025-12-31T23:59:45Z")),
        ("from the future", leased(nodes(4), "a", "2026-01-01T01:00:00Z")),
        ("given up", leased(nodes(4), "", NOW)),
        ("garbled", leased(nodes(4), "a", "soon")),
        ("absent", leased(nodes(4), "a", NOW).set(json!({"controller": {"lease": "kubewarden/other"}}))),
        ("not named", leased(nodes(4), "a", NOW).defaults()),
        (
            "forbidden",
            leased(nodes(4), "a", NOW).interfering(|_, it| (it["kind"] == "Lease").then(|| Err("Forbidden".into()))),
        ),
    ] {
        let reply = world.roll(&large());
        assert!(
            reply.strategy() == "25%/25%" && !reply.text().contains("lookup-unavailable"),
            "{name}: {}",
            reply.text()
        );
    }
}

#[wasm_bindgen_test(unsupported = test)]
fn with_a_fresh_lease_no_strategy_takes_a_list_and_none_stops_a_pod() {
    let queued = merged(large(), json!({"metadata": {"labels": {"kueue.x-k8s.io/queue-name": "a"}}}));
    let pinned =
        large().spec(json!({"template": {"metadata": {"annotations": {"cni.projectcalico.org/ipAddrs": "10.0.0.1"}}}}));
    for (name, object, strategy) in [
        ("a device each", gpu(4), "25%/0"),
        ("one replica with a device", gpu(1), "25%/0"),
        ("a host port", app(4).host_port(), "25%/0"),
        ("anti-affinity", app(4).one_per(HOSTNAME), "25%/0"),
        ("a claim", app(1).claim(), "25%/0"),
        ("a queue", queued, "25%/0"),
        ("pinned addresses", pinned, "25%/25%"),
        ("a node name", large().pod(json!({"nodeName": "n0"})), "25%/25%"),
        ("the author's value", large().strategy(rolling(1, 1)), "1/1"),
        ("the author's stop-first", large().strategy(rolling(0, 1)), "0/1"),
        ("the author's Recreate", gpu(1).strategy(recreate()), "Recreate"),
    ] {
        let reply = leased(gpus(4).with([claim("ReadWriteOnce")]), "a", NOW).roll(&object);
        assert_eq!((&*reply.strategy(), reply.listed()), (strategy, vec![]), "{name}: {}", reply.text());
    }
    assert_eq!(
        leased(nodes(4), "a", NOW).roll(&large().labelled()).strategy(),
        "25%/25%",
        "the spread's lists show no room"
    );
    assert_eq!(leased(nodes(3), "a", NOW).create(&app(4).labelled()).strategy(), "rejected");
    assert!(leased(nodes(4), "a", NOW).lookups(&[]).roll(&large()).calls.is_empty());
}

#[wasm_bindgen_test(unsupported = test)]
fn a_correction_stands_for_its_rollout_and_no_longer() {
    let (world, manifest) = (leased(nodes(4), "a", NOW), large().image(2));
    let stuck = world.roll(&large()).admitted().rolling_out();
    let mut text = String::new();
    let edits = Manifest::read(&stuck.to_string(), "").unwrap().take_back().unwrap().edits;
    rollout_guard_core::json::splice(&stuck.to_string(), &Vec::from_iter(&edits), &mut text).unwrap();
    let corrected: Value = text.parse().unwrap();
    for mode in ["mutate", "validate"] {
        assert!(
            leased(nodes(4), "a", NOW).set(json!({"mode": mode})).update(&stuck, &corrected).is_untouched(),
            "{mode}"
        );
    }
    let healed = world.update(&corrected, &manifest);
    assert_eq!((&*healed.strategy(), healed.object.pointer(RECORD)), ("25%/25%", corrected.pointer(RECORD)));
    let next = world.update(&corrected, &corrected.clone().image(3));
    assert!(next.says("[surge-first]").strategy() == "25%/0" && !next.object.to_string().contains("corrected"));
    // The same record again is no licence for another write.
    let later = merged(stuck, json!({"metadata": {"generation": 9}}));
    assert!(!world.update(&later.ready(), &corrected).is_untouched());
}

#[wasm_bindgen_test(unsupported = test)]
fn a_release_that_interrupts_our_stop_keeps_it_so_that_the_controller_can_undo_it() {
    for (object, ours) in [(gpu(1), "Recreate"), (app(1).host_port(), "0/1")] {
        let mut stored = gpus(1).defaults().running(&object, [0]).roll(&object).admitted();
        for (status, strategy) in [
            (json!({"observedGeneration": 2}), ours),
            (json!({"replicas": 1, "availableReplicas": 1}), "25%/0"),
            (json!({"replicas": 1, "updatedReplicas": 1}), "25%/0"),
        ] {
            stored["status"] = status;
            let reply = leased(gpus(1), "a", NOW).update(&stored, &stored.clone().image(3));
            let can_be_undone = Manifest::read(&reply.object.to_string(), "").unwrap().bring_back(true).is_some();
            assert_eq!((&*reply.strategy(), can_be_undone), (strategy, strategy == ours), "{}", stored["status"]);
        }
    }
}
