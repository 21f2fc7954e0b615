//! A working rollout changes only on proof.

use crate::support::*;

fn terminating(pod: Value) -> Value {
    merged(pod, json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}}))
}

#[wasm_bindgen_test(unsupported = test)]
fn recreate_is_not_chosen_while_a_pod_would_not_go_away() {
    let old = gpu(1);
    let world = || gpus(2).shipped().running(&old, [0]);
    let failed = merged(own_pod(&old, 1), json!({"status": {"phase": "Failed"}}));
    let held = merged(terminating(own_pod(&old, 1)), json!({"metadata": {"finalizers": ["x"]}}));
    for (world, strategy, words) in [
        (world(), "Recreate", ""),
        (world().node(1, dead()), "Recreate", ""),
        (world().with([terminating(own_pod(&old, 1))]), "Recreate", ""),
        (world().node(1, dead()).with([terminating(own_pod(&old, 1))]), "0/1", "a pod on a dead node"),
        (world().with([failed]), "0/1", "Failed"),
        (world().with([held]), "0/1", "finalizer"),
        (gpus(2).node(1, dead()), "0/1", "any pod on the dead node"),
    ] {
        assert_eq!(world.roll(&old).says(words).strategy(), strategy);
    }
    let authors = old.clone().strategy(recreate());
    let reply = world().node(1, dead()).with([terminating(own_pod(&old, 1))]).roll(&authors);
    assert_eq!(reply.says("[recreate-waits]").strategy(), "Recreate");

    let disk = app(1).claim();
    let world = nodes(3).shipped().node(1, dead()).with([claim("ReadWriteOnce"), terminating(own_pod(&disk, 1))]);
    assert_eq!(world.running(&disk, [0]).roll(&disk).strategy(), "0/1", "a volume's Recreate waits just the same");
}

#[wasm_bindgen_test(unsupported = test)]
#[rustfmt::skip]
fn a_max_unavailable_that_covers_every_replica_is_kept() {
    check_strategies([
        ("a leader lock", nodes(3), app(1).strategy(rolling(1, 1)), "1/1", ""),
        ("as a percentage", nodes(3), app(3).strategy(rolling("25%", "100%")), "25%/100%", ""),
        ("more than all", nodes(3), app(2).strategy(rolling(1, 5)), "1/5", ""),
        ("one short", nodes(3), app(3).strategy(rolling(1, 2)), "1/0", ""),
    ]);
}

#[wasm_bindgen_test(unsupported = test)]
#[rustfmt::skip]
fn unblock_replaces_an_authors_value_only_where_it_sticks() {
    let world = |count| nodes(count).shipped();
    check_strategies([
        ("it works", world(9), app(4).strategy(rolling(1, 1)), "1/1", "explicitStrategy is unblock"),
        ("it sticks", world(3), app(3).one_per(HOSTNAME).strategy(rolling(1, 0)), "0/1", ""),
        ("it may stick", world(3).failing("timeout"), app(3).one_per(HOSTNAME).strategy(rolling(1, 0)), "1/0", ""),
        ("the default is no one's choice", world(9), app(4), "25%/0", ""),
        ("a GPU that sticks", world(1).each_has(GPU, "1"), gpu(1).strategy(rolling(1, 0)), "Recreate", ""),
        ("a GPU with a spare", world(2).each_has(GPU, "1"), gpu(1).strategy(rolling(1, 0)), "1/0", ""),
    ]);
}

#[wasm_bindgen_test(unsupported = test)]
fn no_pod_is_stopped_for_a_rollout_that_cannot_finish_until_a_node_is_back() {
    let old = app(3).pod(json!({"hostNetwork": true})).container(json!({"ports": [{"containerPort": 53}]}));
    let stored = merged(old.clone().ready(), json!({"status": {"availableReplicas": 2}}));
    for world in [nodes(3), nodes(3).shipped().running(&old, 0..3)] {
        let reply = world.node(2, dead()).update(&stored, &old.clone().image(2));
        assert_eq!(reply.says("only 2 of 3 pods fit until a node is back").strategy(), "25%/25%");
    }
    let drained = nodes(3).defaults().node(2, cordoned()).running(&old, 0..2);
    let allowed = old.clone().image(2).annotated("rollout-guard/allow-downtime", "true");
    assert_eq!(drained.update(&stored, &allowed).strategy(), "25%/25%");
}

#[wasm_bindgen_test(unsupported = test)]
fn what_runs_beats_the_model() {
    let old = gpu(3);
    let admitted =
        old.clone().pod(json!({"tolerations": [{"key": GPU, "operator": "Exists", "effect": "NoSchedule"}]}));
    let unexplained = old.clone().pod(json!({"tolerations": [{"key": "webhook", "operator": "Exists"}]}));
    for (taint, pods) in [(GPU, &admitted), ("webhook", &unexplained)] {
        let world = || gpus(3).each(tainted(taint)).running(pods, 0..3);
        for world in [world(), world().lookups(&ALL_LOOKUPS), world().shipped()] {
            let reply = world.update(&old.clone().ready(), &mistyped(&old, "typo"));
            assert_eq!(reply.says("[keep-serving]").strategy(), "25%/0", "{taint} {}", world.settings);
            assert_eq!(world.roll(&old).strategy(), "Recreate", "{taint} {}", world.settings);
            assert_eq!(world.adaptive().roll(&old).strategy(), "0/1", "{taint}");
        }
    }
}

#[wasm_bindgen_test(unsupported = test)]
fn a_volume_does_not_cancel_the_proof_that_new_pods_cannot_run() {
    let old = app(1).claim();
    for mode in ["ReadWriteOnce", "ReadWriteOncePod"] {
        let world = || nodes(3).with([claim(mode)]).running(&old, [0]);
        for world in [world(), world().lookups(&ALL_LOOKUPS), world().shipped()] {
            assert_eq!(world.update(&old.clone().ready(), &mistyped(&old, "typo")).strategy(), "25%/0", "{mode}");
        }
    }
}

#[wasm_bindgen_test(unsupported = test)]
fn read_only_many_is_shareable_only_where_it_is_only_read() {
    let both = merged(claim(""), json!({"spec": {"accessModes": ["ReadWriteOnce", "ReadOnlyMany"]}}));
    let mounted =
        |read_only: bool| app(2).claim().container(json!({"volumeMounts": [{"name": "data", "readOnly": read_only}]}));
    let world = nodes(3).shipped().with([both]);
    assert_eq!(world.create(&mounted(false)).spread(), "");
    assert_eq!(world.create(&mounted(true)).spread(), "hard hostname, soft zone");
}

#[wasm_bindgen_test(unsupported = test)]
fn waking_from_zero_gets_a_pod_whoever_asks() {
    for user in ["system:serviceaccount:keda:keda-operator", AUTOSCALER, "developer"] {
        for (count, asked, replicas) in [(0, 1, 1), (0, 4, 1), (3, 5, 3)] {
            let world = nodes(count).user(user);
            let replicas = if user == "developer" { replicas } else { asked };
            assert_eq!(world.update(&app(0), &app(asked)).replicas(), Some(replicas), "{user}");
            assert_eq!(world.with([app(0)]).scale(0, asked).replicas(), Some(replicas), "{user}");
        }
    }
    let blind = nodes(3).set(json!({"cluster": {"onUnavailable": "reject"}})).with([app(0)]).failing("timeout");
    assert!(blind.scale(0, 1).accepted && !blind.scale(1, 2).accepted);
    let keda = nodes(2).user("system:serviceaccount:scaling:keda-operator").with([app(1)]);
    assert_eq!(keda.scale(1, 9).replicas(), Some(9));
}

#[wasm_bindgen_test(unsupported = test)]
fn an_operator_is_not_fought_over_a_value_that_comes_to_zero() {
    let owned = |replicas| {
        let owner = json!({"kind": "Prometheus", "name": "main", "controller": true});
        merged(app(replicas), json!({"metadata": {"ownerReferences": [owner]}}))
    };
    let world = nodes(9).set(json!({"spread": {"mode": "off"}}));
    assert!(world.create(&owned(2)).is_untouched());
    assert!(world.roll(&owned(2)).is_untouched());
    assert_eq!(world.create(&owned(4)).strategy(), "25%/0");
    // An earlier release had set 0.
    let stored = merged(world.stored(&app(2)), json!({"metadata": owned(2)["metadata"]}));
    assert_eq!(world.update(&stored, &owned(2)).strategy(), "25%/25%");
}

#[wasm_bindgen_test(unsupported = test)]
fn a_scale_up_past_what_fits_is_warned_of_as_a_create_is() {
    let apart = |replicas| app(replicas).one_per(HOSTNAME);
    let world = nodes(3).set(json!({"replicas": {"mode": "off"}}));
    world.create(&apart(5)).says("only 3 of 5 pods fit");
    assert!(world.update(&apart(3), &apart(5)).says("only 3 of 5 pods fit").is_untouched());
    assert!(world.with([apart(3)]).scale(3, 5).says("only 3 of 5 pods fit").is_untouched());
}

#[wasm_bindgen_test(unsupported = test)]
fn the_policys_own_constraints_never_take_a_template_past_the_limit() {
    let soft = |index| json!({"topologyKey": format!("k{index}"), "maxSkew": 1, "whenUnsatisfiable": "ScheduleAnyway"});
    for count in [14, 15, 16] {
        let object = app(3).pod(json!({"topologySpreadConstraints": (0..count).map(soft).collect::<Vec<_>>()}));
        let stored = nodes(3).stored(&object);
        assert_eq!(stored.pointer(SPREADS).unwrap().as_array().unwrap().len(), (count + 1).min(16));
        assert!(nodes(3).roll(&stored).accepted);
    }
}

#[wasm_bindgen_test(unsupported = test)]
fn admitting_the_output_again_keeps_what_the_author_wrote() {
    let world = nodes(9);
    let stored = world.stored(&app(4));
    let first = world.update(&stored, &app(4).image(2).strategy(rolling("25%", 1))).admitted();
    assert!(
        first.pointer(RECORD).unwrap().as_str().unwrap().contains(r#""author":{"maxSurge":"25%","maxUnavailable":1}"#)
    );
    assert!(world.update(&stored, &first).is_untouched());
}

#[wasm_bindgen_test(unsupported = test)]
#[rustfmt::skip]
fn what_only_the_program_knows_is_unknown() {
    let host_path = |read_only: bool| app(4).pod(json!({"volumes": [{"name": "db", "hostPath": {"path": "/db"}}]}))
        .container(json!({"volumeMounts": [{"name": "db", "readOnly": read_only}]}));
    let world = || nodes(9).shipped().with([object("RuntimeClass", "nvidia", json!({}))]);
    check_strategies([
        ("a writable hostPath", world(), host_path(false), "25%/25%", "writable hostPath db"),
        ("one that is only read", world(), host_path(true), "25%/0", ""),
        ("hostNetwork with no port", world(), app(4).pod(json!({"hostNetwork": true})), "25%/25%", "declares no port"),
        ("a GPU runtime with no request", world(), app(4).pod(json!({"runtimeClassName": "nvidia"})), "25%/25%", "runtime class nvidia"),
    ]);
}

#[wasm_bindgen_test(unsupported = test)]
fn a_tightening_that_did_not_check_says_so() {
    nodes(9).create(&app(4)).says("it did not check for room").says("add Pod and ResourceQuota to cluster.lookups");
    assert!(!nodes(9).shipped().create(&app(4)).text().contains("did not check"));
}

#[wasm_bindgen_test(unsupported = test)]
fn so_do_old_pods_that_a_scale_up_has_no_room_for() {
    let old = app(3).one_per(HOSTNAME);
    for world in [nodes(3), nodes(3).shipped().running(&old, 0..3)] {
        assert_eq!(world.crowded().update(&old.clone().ready(), &app(4)).strategy(), "0/2");
    }
}

#[wasm_bindgen_test(unsupported = test)]
fn no_pod_is_stopped_for_a_rollout_that_must_wait_for_a_cordoned_node() {
    for (manifest, world) in [(app(3).host_port(), nodes(3)), (gpu(3), gpus(3)), (gpu(3), gpus(3).adaptive())] {
        let world = world.shipped();
        let stored = world.stored(&manifest).ready();
        let world = world.running(&manifest, 0..3).node(2, cordoned());
        let reply = world.update(&stored, &stored.clone().image(2));
        assert_eq!(reply.says("waits for a node").strategy(), "25%/25%");
    }
}

#[wasm_bindgen_test(unsupported = test)]
fn a_full_quota_does_not_hide_that_a_pod_on_an_absent_node_has_nowhere_to_go() {
    for manifest in [app(3), gpu(3)] {
        let manifest = manifest.needs("cpu", "5");
        let world = || {
            let world = gpus(6).shipped().adaptive().with([quota("pods", "3", "3")]).running(&manifest, 3..6);
            world.with((0..3).map(|node| other_pod(&manifest, node)))
        };
        assert_eq!(world().roll(&manifest).strategy(), "0/1");
        for absent in [cordoned(), tainted("karpenter.sh/unregistered")] {
            assert_eq!(world().node(5, absent).roll(&manifest).says("waits for a node").strategy(), "25%/25%");
        }
    }
}
