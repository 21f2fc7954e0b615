//! Updates, and the `rollout-guard/applied` record.

use crate::support::*;

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

fn without_gpu(object: &Value) -> Value {
    object.clone().container(json!({"resources": null}))
}

#[wasm_bindgen_test(unsupported = test)]
fn version_1_of_the_record_is_written_and_read() {
    const TEXT: &str = r#"{"replicas":{"author":1,"set":3},"spread":[{"topologyKey":"kubernetes.io/hostname","whenUnsatisfiable":"DoNotSchedule"},{"topologyKey":"topology.kubernetes.io/zone","whenUnsatisfiable":"ScheduleAnyway"}],"strategy":{"author":{"maxSurge":2,"maxUnavailable":"50%"},"reason":"surge","set":{"maxSurge":2,"maxUnavailable":0}},"version":1}"#;
    let stored = nodes(3).stored(&app(1).strategy(rolling(2, "50%")).annotated("rollout-guard/replicas", "auto"));
    assert_eq!(stored.pointer(RECORD).unwrap(), TEXT);
    let released = nodes(3).update(&stored, &stored.clone().image(2).annotated("rollout-guard/skip", "surge, spread"));
    assert_eq!((&*released.strategy(), &*released.spread()), ("2/50%", ""));

    let first = nodes(3).update(&gpu(1).strategy(recreate()), &app(1).strategy(recreate())).admitted();
    assert!(
        first.pointer(RECORD).unwrap().as_str().unwrap().starts_with(r#"{"beforeSpread":"64c3287e71cc1278","#),
        "{first}"
    );
}

#[wasm_bindgen_test(unsupported = test)]
fn writing_the_same_thing_again_changes_nothing_whatever_the_cluster_is_like_now() {
    for manifest in [app(3), app(3).strategy(rolling(1, 1)), app(3).one_per(HOSTNAME), gpu(3)] {
        let stored = gpus(3).stored(&manifest);
        for world in [gpus(0), gpus(9), gpus(3).failing("timeout")] {
            assert_eq!(world.update(&stored, &manifest).admitted(), stored);
            assert!(world.patch(&stored, json!({"metadata": {"labels": {"a": "b"}}})).is_untouched());
        }
    }
}

#[wasm_bindgen_test(unsupported = test)]
fn a_deployment_older_than_the_policy_changes_with_its_next_rollout_and_can_roll_back() {
    let world = nodes(4);
    assert!(world.patch(&app(3), json!({"spec": {"replicas": 4}})).is_untouched());
    let edited = world.update(&app(4), &app(4).strategy(rolling(2, 1)));
    assert_eq!((&*edited.strategy(), &*edited.spread()), ("2/0", ""));

    let second = world.update(&app(4), &app(4).image(2)).admitted();
    let third = world.update(&second, &second.clone().image(3)).admitted();
    let mut undo = third.clone();
    undo["spec"]["template"] = app(4)["spec"]["template"].take();
    let undone = world.update(&third, &undo);
    assert_eq!(undone.spread(), "");
    assert_eq!(world.update(&undone.object, &app(4).image(4)).spread(), "hard hostname, soft zone");
    assert_eq!(world.set(json!({"allowOverrides": false})).update(&third, &undo).spread(), "hard hostname, soft zone");
}

#[wasm_bindgen_test(unsupported = test)]
fn the_policys_constraints_follow_the_cluster_and_yield_to_the_authors() {
    let small = || nodes(3).crowded().node(2, allocatable("cpu", "1"));
    let soft = small().stored(&app(3).needs("cpu", "2"));
    let hard = nodes(3).update(&soft, &soft.clone().image(2));
    assert_eq!(hard.spread(), "hard hostname, soft zone");
    assert_eq!(nodes(3).failing("timeout").update(&soft, &soft.clone().image(2)).spread(), "soft hostname, soft zone");
    assert_eq!(nodes(3).update(&hard.object, &soft).object["spec"], soft["spec"], "an undo finds its ReplicaSet");

    let mut edited = hard.object.clone();
    edited.pointer_mut(SPREADS).unwrap()[0]["maxSkew"] = 3.into();
    let reply = nodes(3).update(&hard.object, &edited);
    assert_eq!(reply.object.pointer(SPREADS), Some(&json!([edited.pointer(SPREADS).unwrap()[0]])));
    assert_eq!(
        gpus(3).update(&hard.object, &hard.object.clone().needs(GPU, "1")).says("[spread-removed]").spread(),
        ""
    );
}

#[wasm_bindgen_test(unsupported = test)]
fn merged_fields_are_traced_to_their_writer() {
    let full = nodes(9).shipped().with([quota("pods", "3", "0")]);
    let stored = full.stored(&app(3).host_port().strategy(rolling("25%", 0)));
    let merged_in = stored.clone().strategy(rolling(0, 0));
    assert_eq!(nodes(9).update(&stored, &merged_in).admitted(), stored);
    assert_eq!(nodes(9).update(&stored, &merged_in.image(2)).strategy(), "25%/0");

    // The author adopts stop-first, and the manifest shows it.
    let next = stored.clone().image(2);
    assert_eq!(nodes(9).update(&stored, &next).says("[strategy-restored]").strategy(), "25%/0");
    let manifest = app(3).strategy(rolling(0, 1)).to_string();
    assert_eq!(nodes(9).update(&stored, &next.clone().annotated(LAST_APPLIED, &manifest)).strategy(), "0/1");

    let fields = json!({"f:spec": {"f:strategy": {"f:rollingUpdate": {"f:maxSurge": {}, "f:maxUnavailable": {}}}}});
    let managed = |object: &Value| {
        merged(
            object.clone(),
            json!({"metadata": {"managedFields": [{"manager": "flux", "operation": "Apply", "fieldsV1": fields}]}}),
        )
    };
    let by = |manager: &str| {
        let request = nodes(9).update_request(&managed(&stored), &managed(&next));
        nodes(9).admit(merged(request, json!({"options": {"fieldManager": manager}}))).strategy()
    };
    assert_eq!((&*by("flux"), &*by("kubectl-set")), ("0/1", "25%/0"));
    assert_eq!(nodes(9).update(&stored, &managed(&next)).strategy(), "0/1");

    // Over the policy's Recreate, a manifest's lone field arrives beside that type.
    let stored = gpus(2).stored(&gpu(2));
    assert_eq!(
        gpus(2).patch(&stored, json!({"spec": {"strategy": {"rollingUpdate": {"maxUnavailable": 1}}}})).strategy(),
        "25%/1"
    );
}

#[wasm_bindgen_test(unsupported = test)]
fn only_the_stored_record_is_trusted() {
    let first = gpus(4).stored(&gpu(4));
    let second = gpus(4).update(&first, &without_gpu(&first)).admitted();
    let stale = second.clone().annotated("rollout-guard/applied", first.pointer(RECORD).unwrap().as_str().unwrap());
    assert_eq!(gpus(4).update(&second, &stale).admitted(), second);
    assert!(gpus(4).create(&stale).is_untouched(), "a create's record is left alone");

    let forged = r#"{"version":1,"strategy":{"author":"Recreate","set":{"maxSurge":"25%","maxUnavailable":"25%"},"reason":"rescue"}}"#;
    for text in [forged, "", "{", "[]", r#"{"version":2}"#, r#"{"version":1,"strategy":7,"spread":[null]}"#] {
        let marked = app(4).annotated("rollout-guard/applied", text);
        for reply in [
            nodes(4).create(&marked),
            nodes(4).update(&marked, &marked.clone().image(2)),
            nodes(4).update(&app(4), &marked.clone().image(2)),
        ] {
            assert_eq!((&*reply.strategy(), &*reply.spread()), ("25%/0", "hard hostname, soft zone"), "{text}");
        }
    }
}

#[wasm_bindgen_test(unsupported = test)]
fn a_change_is_withdrawn_unless_its_reason_is_proven_again() {
    let stored = gpus(4).stored(&gpu(4));
    assert_eq!(
        gpus(4).lookups(&[]).update(&stored, &without_gpu(&stored)).says("[strategy-restored]").strategy(),
        "25%/0"
    );

    let world = gpus(4).lookups(&ALL_LOOKUPS).with([claim("ReadWriteMany")]);
    let stored = world.stored(&gpu(4).claim());
    assert_eq!(world.update(&stored, &app(4).claim()).strategy(), "25%/0");
    assert_eq!(world.update(&stored, &app(4)).strategy(), "25%/0");

    for manifest in [app(3).needs("cpu", "5"), app(3).host_port()] {
        let stored = nodes(3).stored(&manifest);
        for next in [stored.clone().image(2), manifest.image(2)] {
            assert_eq!(nodes(4).update(&stored, &next).strategy(), "25%/0");
            assert_eq!(nodes(4).failing("timeout").update(&stored, &next).strategy(), "25%/25%");
        }
    }

    let stored = nodes(5).stored(&app(4));
    assert_eq!(nodes(4).update(&stored, &stored.clone().host_port()).strategy(), "25%/0", "the old pods hold no port");
    assert_eq!(nodes(4).update(&stored, &stored.clone().one_per(HOSTNAME)).strategy(), "25%/25%");
    assert_eq!(nodes(4).lookups(&[]).update(&stored, &stored.clone().one_per(HOSTNAME)).strategy(), "25%/25%");
}

#[wasm_bindgen_test(unsupported = test)]
fn the_running_pods_block_too() {
    for (replicas, strategy) in [(3, "0/1"), (4, "25%/25%")] {
        let world = nodes(replicas);
        let stored = world.stored(&app(replicas as i64).one_per(HOSTNAME));
        let freed = world.patch(&stored, json!({"spec": {"template": {"spec": {"affinity": null}}}}));
        assert_eq!((&*freed.strategy(), &*freed.spread()), (strategy, "hard hostname, soft zone"));
        for unsettled in [freed.object.clone().rolling_out(), freed.object.clone().spec(json!({"paused": true}))] {
            assert_eq!(world.update(&unsettled, &unsettled.clone().image(2)).strategy(), strategy);
        }
        assert_eq!(world.update(&freed.object, &freed.object.clone().image(2)).strategy(), "25%/0");
        assert_eq!(world.lookups(&[]).update(&stored, &app(replicas as i64)).strategy(), "25%/25%");
    }
}

#[wasm_bindgen_test(unsupported = test)]
fn old_pods_keep_serving_while_new_ones_cannot_run() {
    let stored = gpus(2).stored(&gpu(2));
    assert_eq!(gpus(2).update(&stored, &stored.clone().needs(GPU, "80")).says("[keep-serving]").strategy(), "25%/0");
    assert_eq!(gpus(1).node(0, cordoned()).update(&gpu(1), &gpu(1).image(2)).strategy(), "25%/0");

    let held = gpus(2).update(&stored, &mistyped(&stored, "gup")).admitted().rolling_out();
    let again = gpus(2).update(&held, &mistyped(&held, "pgu"));
    assert_eq!(again.says("only 0 of 2 new pods").strategy(), "25%/0");
    assert_eq!(gpus(2).update(&again.object, &gpu(2).image(2)).strategy(), "Recreate");

    // Nothing is proven where no node advertises what the old pods run on.
    assert_eq!(nodes(2).update(&stored, &stored.clone().image(2)).strategy(), "Recreate");
    assert_eq!(gpus(2).update(&stored, &stored.clone().needs("nvidia.com/gpumem", "4000")).strategy(), "Recreate");

    // The blocker of the pods that still run outlasts the bad update.
    let stored = nodes(3).stored(&app(3).one_per(HOSTNAME));
    let held = nodes(3).update(&stored, &mistyped(&app(3), "x")).admitted().rolling_out();
    assert_eq!(nodes(3).update(&held, &app(3)).strategy(), "0/1");
}

#[wasm_bindgen_test(unsupported = test)]
fn a_rescue_is_kept() {
    let stuck = nodes(3).stored(&app(3)).rolling_out();
    let rescue = json!({"spec": {"strategy": {"rollingUpdate": {"maxUnavailable": 2}}}});
    assert_eq!(nodes(3).patch(&stuck, rescue.clone()).says("[strategy-rescue]").strategy(), "25%/2");
    assert!(nodes(3).set(json!({"mode": "validate"})).patch(&stuck, rescue.clone()).is_untouched());
    assert_eq!(nodes(3).patch(&merged(stuck, json!({"status": null})), rescue).strategy(), "25%/0");
}

#[wasm_bindgen_test(unsupported = test)]
fn the_pods_that_run_say_whether_a_paused_or_unfinished_rollout_can_surge() {
    let manifest = app(1).host_port();
    let stored = nodes(1).shipped().stored(&manifest).ready();
    assert_eq!(stored["spec"]["strategy"], rolling(0, 1));
    for stored in [stored.clone().spec(json!({"paused": true})), stored.rolling_out()] {
        for (count, strategy) in [(1, "0/1"), (2, "25%/0")] {
            let world = nodes(count).shipped().running(&manifest, 0..1);
            assert_eq!(world.update(&stored, &stored.clone().image(2)).strategy(), strategy, "{count} nodes");
        }
    }
}

#[wasm_bindgen_test(unsupported = test)]
fn what_is_stored_leaves_a_manifest_that_names_only_max_unavailable_valid() {
    let only_zero = json!({"rollingUpdate": {"maxUnavailable": 0}});
    let strategy =
        |world: World, manifest: Value| world.defaults().create(&manifest.strategy(only_zero.clone())).strategy();
    assert_eq!(strategy(nodes(3), app(3).host_port()), "1/1");
    assert_eq!(strategy(gpus(3), gpu(3)), "1/1");
    assert_eq!(strategy(nodes(9).with([quota("pods", "3", "0")]), app(3)), "0/1", "no other finishes");

    let applied = |fields: Value| {
        let manager = json!({"manager": "flux", "operation": "Apply", "fieldsV1": {"f:spec": {"f:strategy": fields}}});
        merged(gpu(1), json!({"metadata": {"managedFields": [manager]}}))
    };
    assert_eq!(strategy(gpus(1), applied(json!({"f:rollingUpdate": {}}))), "1/1");
    assert_eq!(strategy(gpus(1), applied(json!({"f:rollingUpdate": {}, "f:type": {}}))), "Recreate");
}

#[wasm_bindgen_test(unsupported = test)]
fn an_edit_that_is_tightened_to_the_authors_earlier_strategy_is_stable() {
    let manifest = app(2).host_port().strategy(rolling(1, 0));
    let stored = nodes(2).defaults().stored(&manifest).ready();
    let world = || nodes(3).defaults().running(&manifest, 0..2);
    let first = world().update(&stored, &stored.clone().strategy(rolling(1, "25%")));
    assert_eq!(first.strategy(), "1/0");
    assert!(world().update(&stored, &first.object).is_untouched());
    assert!(world().set(json!({"mode": "validate"})).update(&stored, &first.object).accepted);
}
