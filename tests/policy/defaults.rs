//! What `{}` does.

use crate::support::*;

#[wasm_bindgen_test(unsupported = test)]
fn spread_and_replicas_are_for_those_that_ask() {
    let world = nodes(3).defaults();
    let plain = world.create(&app(7));
    assert_eq!((&*plain.strategy(), &*plain.spread(), plain.replicas()), ("25%/0", "", Some(7)));
    assert_eq!(world.create(&app(3).labelled()).spread(), "hard hostname, soft zone");
    assert!(!world.create(&app(7).labelled()).accepted);

    let auto = app(1).annotated("rollout-guard/replicas", "auto");
    let reply = world.create(&auto);
    assert_eq!((reply.replicas(), &*reply.spread()), (Some(3), ""));
    let select = |selector: Value| {
        nodes(3).defaults().set(json!({"spread": {"selector": selector}, "replicas": {"selector": selector}}))
    };
    assert_eq!(select(json!({"matchLabels": {"team": "shop"}})).create(&auto).replicas(), Some(1));
    assert_eq!(select(json!({})).create(&app(3)).spread(), "hard hostname, soft zone");
    assert!(!select(json!({})).create(&app(7)).accepted);
}

#[wasm_bindgen_test(unsupported = test)]
#[rustfmt::skip]
fn room_is_looked_for_unless_the_lookups_say_otherwise() {
    let (big, full) = (app(4).needs("cpu", "3"), || nodes(4).with((0..4).map(|node| other_pod(&app(1).needs("cpu", "3"), node))));
    check_strategies([
        ("full nodes", full().defaults(), big.clone(), "25%/25%", "the most free"),
        ("a full quota", nodes(4).defaults().with([quota("pods", "4", "0")]), app(4), "0/1", "quota team"),
        ("the author's value works", nodes(4).defaults(), app(4).strategy(rolling(1, 1)), "1/1", ""),
        ("past the pod limit", nodes(251).defaults(), app(4), "25%/25%", "past 250 nodes"),
        ("only nodes", full().defaults().lookups(&["Node"]), big.clone(), "25%/0", "did not check"),
        ("none", full().defaults().lookups(&[]), big, "25%/0", "did not check"),
    ]);
}

#[wasm_bindgen_test(unsupported = test)]
#[rustfmt::skip]
fn a_gpu_pod_is_stopped_first_only_where_no_other_device_is_to_be_had() {
    let world = |count| gpus(count).defaults();
    let host_path = |object: Value| object.pod(json!({"volumes": [{"name": "db", "hostPath": {}}]})).container(json!({"volumeMounts": [{"name": "db"}]}));
    let volcano = |object: Value| object.pod(json!({"schedulerName": "volcano"}));
    let pool_at_zero = object("NodePool", "gpu", json!({}));
    check_strategies([
        ("one on the only device", world(1), gpu(1), "Recreate", "an extra pod lacks nvidia.com/gpu"),
        ("three on three", world(3), gpu(3), "0/1", ""),
        ("a spare", world(2), gpu(1), "25%/0", ""),
        ("a spare, and a doubt about something else", world(2), host_path(gpu(1)), "25%/25%", "hostPath"),
        ("that doubt, and no spare", world(1), host_path(gpu(1)), "Recreate", ""),
        ("a spare under another scheduler", world(4), volcano(gpu(3)), "25%/25%", ""),
        ("none under another scheduler", world(3), volcano(gpu(3)), "0/1", "an extra pod lacks nvidia.com/gpu"),
        ("a node may be added", world(1).with([pool_at_zero]), gpu(1), "25%/25%", "autoscaler"),
        ("every lookup fails", world(2).failing("timeout"), gpu(1), "25%/25%", "[lookup-unavailable]"),
        ("no lookup is granted", world(2).failing("Policy has not been granted access to Kubernetes v1/Node"), gpu(1), "Recreate", "no free nvidia.com/gpu is known"),
        ("no lookup is listed", world(2).lookups(&[]), gpu(1), "Recreate", "no free nvidia.com/gpu is known"),
        ("a spare, and a volume for one node", world(2).with([claim("ReadWriteOnce")]), gpu(1).claim(), "Recreate", "[volume-recreate]"),
        ("asked for", world(4), gpu(3).annotated("rollout-guard/gpu-strategy", "Recreate"), "Recreate", "asked for"),
    ]);
}

#[wasm_bindgen_test(unsupported = test)]
fn an_autoscaler_is_clamped_only_on_request() {
    for (settings, from, replicas) in
        [(json!({}), 3, 15), (json!({}), 0, 15), (json!({"replicas": {"onExcess": "clamp"}}), 3, 6)]
    {
        let world = nodes(6).defaults().set(settings).user(AUTOSCALER).with([app(from).labelled()]);
        assert_eq!(world.scale(from, 15).replicas(), Some(replicas));
        assert_eq!(world.update(&app(from).labelled(), &app(15).labelled()).replicas(), Some(replicas));
    }
    let scaled = app(15).labelled();
    assert_eq!(nodes(6).defaults().running(&scaled, (0..15).map(|pod| pod % 6)).roll(&scaled).replicas(), Some(15));
}

#[wasm_bindgen_test(unsupported = test)]
fn what_wider_settings_changed_stays_until_the_next_rollout() {
    let model = || gpus(4).with([claim("ReadWriteMany")]);
    for manifest in [app(4), gpu(3), gpu(3).claim()] {
        let (stored, world) = (model().stored(&manifest).ready(), model().defaults().running(&manifest, 0..3));
        assert!(world.update(&stored, &stored).is_untouched());
        assert_eq!(world.update(&stored, &manifest).admitted()["spec"], stored["spec"]);
        let next = world.update(&stored, &stored.clone().image(2));
        assert_eq!((&*next.strategy(), &*next.spread()), ("25%/0", ""));
    }
}

#[wasm_bindgen_test(unsupported = test)]
fn how_the_lookups_are_spelt_does_not_change_the_answer() {
    let (apart, spellings) = (app(3).one_per(HOSTNAME), [&every_kind()[..], &ALL_LOOKUPS, &["Node", "Pod"]]);
    let elsewhere =
        merged(other_pod(&mistyped(&app(1).needs("cpu", "8"), "other"), 0), json!({"spec": {"nodeName": null}}));
    let failed = merged(own_pod(&gpu(1), 0), json!({"status": {"phase": "Failed"}}));
    for kinds in spellings {
        let stored = nodes(3).defaults().lookups(kinds).stored(&apart);
        let world = nodes(3).defaults().lookups(kinds).running(&apart, 0..3).with([elsewhere.clone()]);
        assert_eq!(world.roll(&stored).strategy(), "0/1", "a pod that waits for another pool, {kinds:?}");
        let world = gpus(1).defaults().lookups(kinds).running(&gpu(1), [0]).with([failed.clone()]);
        assert_eq!(world.roll(&gpu(1)).strategy(), "0/1", "a Failed pod, {kinds:?}");
    }
}

#[wasm_bindgen_test(unsupported = test)]
fn a_pod_limit_of_zero_is_a_limit_like_any_other() {
    let pool = json!({"metadata": {"labels": {"karpenter.sh/nodepool": "general"}}});
    for most in [0, 1] {
        let world = nodes(4).each(pool.clone()).defaults().set(json!({"cluster": {"maxNodesForPods": most}}));
        let reply = world.with([object("NodePool", "general", json!({}))]).create(&app(4).needs("cpu", "7"));
        assert_eq!((&*reply.strategy(), reply.listed().contains(&"Pod")), ("25%/0", false), "{most}");
    }
}
