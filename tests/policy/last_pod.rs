//! When the last pod is stopped, and when a rollout is left to wait instead.

use crate::support::*;

const ALLOW: &str = "rollout-guard/allow-downtime";

fn job(like: &Value, node: usize) -> Value {
    merged(other_pod(like, node), json!({"spec": {"restartPolicy": "Never"}}))
}

fn cpus(replicas: i64, cpus: &str) -> Value {
    app(replicas).needs("cpu", cpus)
}

/// Checks the strategy of each update of the image, and one thing that it says.
#[track_caller]
fn check_updates<const N: usize>(cases: [(&str, World, Value, &str, &str); N]) {
    for (name, world, object, strategy, words) in cases {
        let replicas = object["spec"]["replicas"].as_u64().unwrap() as usize;
        let reply = world.running(&object, 0..replicas).roll(&object);
        assert_eq!(reply.strategy(), strategy, "{name}: {}", reply.text());
        assert!(reply.text().contains(words), "{name}: {words:?} is not in: {}", reply.text());
        let stops_the_last_pod = replicas == 1 && ["Recreate", "0/1"].contains(&strategy);
        let warns = reply.warnings.iter().any(|warning| warning.contains("[downtime]"));
        assert_eq!(warns, stops_the_last_pod, "{name}: {:?}", reply.warnings);
    }
}

fn cluster(count: usize) -> World {
    gpus(count).defaults()
}

#[wasm_bindgen_test(unsupported = test)]
#[rustfmt::skip]
fn the_last_pod_is_not_stopped_for_cpu_memory_slots_or_quota() {
    let how = "annotate rollout-guard/allow-downtime=true";
    check_updates([
        ("a Job holds the CPU", cluster(1).with([job(&cpus(1, "4"), 0)]), cpus(1, "3"), "25%/25%", how),
        ("another service does", cluster(1).with([other_pod(&cpus(1, "4"), 0)]), cpus(1, "3"), "25%/25%", how),
        ("the pod itself does", cluster(1), cpus(1, "5"), "25%/25%", "that would be downtime"),
        ("the spare node is cordoned", cluster(2).node(1, cordoned()), cpus(1, "5"), "25%/25%", how),
        ("the spare node reboots", cluster(2).node(1, dead()), cpus(1, "5"), "25%/25%", how),
        ("memory", cluster(1).each_has("memory", "8Gi"), app(1).needs("memory", "5Gi"), "25%/25%", how),
        ("pod slots", cluster(1).each_has("pods", "1"), app(1), "25%/25%", how),
        ("a quota", cluster(2).with([quota("pods", "1", "1")]), app(1), "25%/25%", how),
        ("a quota of devices", cluster(2).with([quota("requests.nvidia.com/gpu", "1", "1")]), gpu(1), "25%/25%", how),
        ("a free device on a full node", cluster(2).with([other_pod(&cpus(1, "7"), 1)]), gpu(1).needs("cpu", "2"), "25%/25%", how),
        ("the author wrote 0", cluster(1), cpus(1, "5").strategy(rolling(1, 0)), "1/0", how),
    ]);
}

#[wasm_bindgen_test(unsupported = test)]
#[rustfmt::skip]
fn the_last_pod_is_stopped_for_what_only_it_can_free() {
    check_updates([
        ("the only device", cluster(1), gpu(1), "Recreate", ""),
        ("the other is a service's", cluster(2).with([other_pod(&gpu(1), 1)]), gpu(1), "Recreate", ""),
        ("the other is on a node too small", cluster(2).node(1, allocatable("cpu", "1")), gpu(1).needs("cpu", "2"), "Recreate", ""),
        ("the other is a Job's", cluster(2).with([job(&gpu(1), 1)]), gpu(1), "25%/25%", "[waits-for-room]"),
        ("the other is on a cordoned node", cluster(2).node(1, cordoned()), gpu(1), "25%/25%", "[waits-for-room]"),
        ("a Pending pod would take it", cluster(1).with([merged(other_pod(&gpu(1), 0), json!({"spec": {"nodeName": null}}))]), gpu(1), "25%/25%", "Pending pod"),
        ("a host port", cluster(1), app(1).host_port(), "0/1", ""),
        ("a Job has that port elsewhere", cluster(2).with([job(&app(1).host_port(), 1)]), app(1).host_port(), "25%/25%", "[waits-for-room]"),
        ("its own anti-affinity", cluster(1), app(1).one_per(HOSTNAME), "0/1", ""),
        ("a volume for one pod", cluster(1).with([claim("ReadWriteOncePod")]), app(1).claim(), "Recreate", ""),
    ]);
}

#[wasm_bindgen_test(unsupported = test)]
#[rustfmt::skip]
fn the_author_or_the_administrator_can_allow_downtime() {
    let allowing = || cluster(1).set(json!({"allowDowntime": true}));
    check_updates([
        ("the annotation", cluster(1), cpus(1, "5").annotated(ALLOW, "true"), "0/1", ""),
        ("it does not wait for a Job", cluster(1).with([job(&cpus(1, "4"), 0)]), cpus(1, "3").annotated(ALLOW, "true"), "0/1", ""),
        ("it stops no pod that has room", cluster(2), cpus(1, "5").annotated(ALLOW, "true"), "25%/0", ""),
        ("the setting", allowing(), cpus(1, "5"), "0/1", ""),
        ("the annotation against the setting", allowing(), cpus(1, "5").annotated(ALLOW, "false"), "25%/25%", ""),
        ("another value", cluster(1), cpus(1, "5").annotated(ALLOW, "yes"), "25%/25%", "use true or false"),
        ("overrides are off", cluster(1).set(json!({"allowOverrides": false})), cpus(1, "5").annotated(ALLOW, "true"), "25%/25%", "set allowDowntime"),
    ]);
}

#[wasm_bindgen_test(unsupported = test)]
fn the_annotation_frees_a_rollout_that_waits() {
    let world = || cluster(1).running(&cpus(1, "5"), [0]);
    let waiting = world().roll(&cpus(1, "5")).admitted().rolling_out();
    let allowed = waiting.clone().annotated(ALLOW, "true");
    let reply = world().update(&waiting, &allowed);
    assert_eq!(reply.says("[downtime]").strategy(), "0/1");
    assert!(world().update(&waiting, &reply.object).is_untouched());
    assert!(world().set(json!({"mode": "validate"})).update(&waiting, &allowed).is_untouched());
}

#[wasm_bindgen_test(unsupported = test)]
fn the_annotation_stops_no_pod_for_new_ones_that_cannot_run_or_were_given_up() {
    let world = || cluster(8).running(&app(8), 0..8);
    let stored = world().stored(&app(8)).ready();
    let held = world().update(&stored, &mistyped(&stored, "typo")).admitted().rolling_out();
    let given_up: Value = held.to_string().replace("keep-serving", "given-up").parse().unwrap();
    assert_ne!(held, given_up);
    for stuck in [held, given_up] {
        assert!(world().update(&stuck, &stuck.clone().annotated(ALLOW, "true")).is_untouched(), "{stuck}");
    }
}

#[wasm_bindgen_test(unsupported = test)]
#[rustfmt::skip]
fn no_more_pods_stop_than_the_author_allows_while_room_may_come() {
    let (waits, small) = ("a Job's end or a node's return", || cpus(1, "1"));
    let unlisted = |world: World| world.set(json!({"cluster": {"maxNodesForPods": 1}}));
    check_updates([
        ("a Job has the spare node", cluster(4).with([job(&cpus(1, "4"), 3)]), cpus(3, "5"), "25%/25%", waits),
        ("a service has it", cluster(4).with([other_pod(&cpus(1, "4"), 3)]), cpus(3, "5"), "0/1", ""),
        ("the Job's end would not be enough", cluster(3).with([job(&small(), 0)]), cpus(3, "5"), "0/1", ""),
        ("the spare node is cordoned", cluster(4).node(3, cordoned()), cpus(3, "5"), "25%/25%", waits),
        ("a Job holds the quota", cluster(4).with([job(&small(), 3), quota("pods", "4", "4")]), app(3), "25%/25%", waits),
        ("the author surges past what it gives back", cluster(4).with([job(&small(), 3), quota("pods", "4", "4")]), app(3).strategy(rolling("100%", 0)), "100%/0", waits),
        ("a service holds it", cluster(4).with([other_pod(&small(), 3), quota("pods", "4", "4")]), app(3), "0/1", ""),
        ("who holds it is not known", unlisted(cluster(4)).with([quota("pods", "4", "4")]), app(3), "25%/25%", waits),
        ("its own pods fill it", unlisted(cluster(4)).with([quota("pods", "3", "3")]), app(3), "0/1", ""),
        ("downtime is allowed", cluster(4).node(3, cordoned()), cpus(3, "5").annotated(ALLOW, "true"), "0/1", ""),
    ]);
}

#[wasm_bindgen_test(unsupported = test)]
#[rustfmt::skip]
fn a_device_is_not_guessed_at_where_its_users_are_not_known() {
    let denied = |world: World| world.interfering(|_, query| (query["kind"] == "Pod").then(|| Err("Forbidden".into())));
    check_updates([
        ("too many nodes for their pods", cluster(251).each_has(GPU, "8"), gpu(1), "25%/25%", "not listed past 250 nodes"),
        ("the Pod lookup is denied", denied(cluster(2)), gpu(1), "25%/25%", "[lookup-unavailable]"),
        ("the nodes show the only device", denied(cluster(1)), gpu(1), "Recreate", ""),
    ]);
}

#[wasm_bindgen_test(unsupported = test)]
fn an_earlier_recreate_is_taken_back_without_proof_and_warned_of_with_it() {
    let stored = cluster(1).stored(&gpu(1));
    let again = cluster(1).running(&gpu(1), [0]).roll(&stored);
    assert_eq!(again.says("[downtime]").strategy(), "Recreate");
    assert_eq!(cluster(251).running(&gpu(1), [0]).roll(&stored).strategy(), "25%/25%");
}

#[wasm_bindgen_test(unsupported = test)]
#[rustfmt::skip]
fn a_read_write_once_claim_stops_the_pod_only_where_that_frees_it() {
    let with_claim = |count| cluster(count).with([claim("ReadWriteOnce")]);
    let disk = || app(1).claim();
    let term = json!({"topologyKey": HOSTNAME, "labelSelector": {"matchLabels": {"app": "app"}}});
    let near_itself = disk().pod(json!({"affinity": {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}}));
    let on_one_node = disk().pod(json!({"nodeSelector": {HOSTNAME: "n0"}}));
    let worker = |patch: Value| merged(merged(other_pod(&disk(), 0), json!({"metadata": {"name": "worker-1"}})), patch);
    check_updates([
        ("the new pod may land elsewhere", with_claim(2), disk(), "Recreate", ""),
        ("affinity to itself", with_claim(2), near_itself.clone(), "25%/25%", ""),
        ("the same with no Node lookup", with_claim(2).lookups(&["PersistentVolumeClaim"]), near_itself, "25%/25%", ""),
        ("a hostname selector", with_claim(2), on_one_node.clone(), "25%/25%", ""),
        ("the same over the author's 0", with_claim(2), on_one_node.strategy(rolling(1, 0)), "1/0", ""),
        ("one eligible node", with_claim(2).node(1, tainted("infra")), disk(), "25%/25%", ""),
        ("the other node is full", with_claim(2).with([other_pod(&cpus(1, "8"), 1)]), disk().needs("cpu", "1"), "25%/25%", ""),
        ("a worker mounts it too", with_claim(2).with([worker(json!({}))]), disk(), "25%/25%", "[volume-held] pod worker-1 mounts"),
        ("that worker has ended", with_claim(2).with([worker(json!({"status": {"phase": "Succeeded"}}))]), disk(), "Recreate", ""),
        ("it is of another namespace", with_claim(2).with([worker(json!({"metadata": {"namespace": "x"}}))]), disk(), "Recreate", ""),
        ("the pods are not known", with_claim(2).set(json!({"cluster": {"maxNodesForPods": 1}})), disk(), "25%/25%", "ReadWriteOnce"),
    ]);
}

#[wasm_bindgen_test(unsupported = test)]
fn an_absent_node_is_waited_for_even_if_the_rollout_then_needs_luck() {
    let zone = "topology.kubernetes.io/zone";
    let in_zones = |zones: &[&str]| {
        let label = |world: World, (node, name)| world.node(node, json!({"metadata": {"labels": {zone: name}}}));
        zones.iter().enumerate().fold(cluster(zones.len()), label)
    };
    let spread = || cpus(3, "5").hard_spread(zone, json!({"matchLabelKeys": ["pod-template-hash"]}));
    check_updates([
        (
            "the spare node is out",
            in_zones(&["a", "b", "c", "b"]).node(3, cordoned()),
            spread(),
            "25%/25%",
            "[waits-for-room]",
        ),
        ("it is back", in_zones(&["a", "b", "c", "b"]), spread(), "0/1", "[stop-first]"),
    ]);
}
