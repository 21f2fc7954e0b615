//! The Pod, PersistentVolumeClaim and ResourceQuota lookups, and autoscaled clusters.

use crate::support::*;

fn seen(count: usize) -> World {
    nodes(count).lookups(&ALL_LOOKUPS).crowded()
}

#[wasm_bindgen_test(unsupported = test)]
#[rustfmt::skip]
fn other_pods_take_room() {
    let big = app(3).needs("cpu", "5");
    let on_spare = |like: &Value| seen(4).with([other_pod(like, 3)]);
    let port = |patch: Value| app(3).container(json!({"ports": [merged(json!({"hostPort": 8080}), patch)]}));
    let elsewhere = |pod: Value| merged(pod, json!({"metadata": {"namespace": "elsewhere"}}));
    let rack = json!({"metadata": {"labels": {"rack": "r"}}});
    let near_other = json!({"affinity": {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [
        {"topologyKey": HOSTNAME, "labelSelector": {"matchLabels": {"app": "other"}}},
    ]}}});
    let same_labels = merged(own_pod(&big, 3), json!({"metadata": {"ownerReferences": [{"kind": "ReplicaSet", "name": "app-canary-1", "controller": true}]}}));
    check_strategies([
        ("an empty spare", seen(4), big.clone(), "25%/0", ""),
        ("a busy spare", on_spare(&big), big.clone(), "0/1", "free 2 cpu on one node"),
        ("an unscheduled pod", seen(4).with([merged(other_pod(&big, 3), json!({"spec": {"nodeName": null}}))]), big.clone(), "25%/25%", "Pending pod could take the room"),
        ("another controller's pod with the same labels", seen(4).with([same_labels]), big.clone(), "0/1", ""),
        ("the same port", on_spare(&port(json!({}))), port(json!({})), "0/1", "taken on 4 of 4"),
        ("another protocol", on_spare(&port(json!({"protocol": "UDP"}))), port(json!({})), "25%/0", ""),
        ("another address", on_spare(&port(json!({"hostIP": "10.0.0.1"}))), port(json!({"hostIP": "10.0.0.2"})), "25%/0", ""),
        ("one address against all", on_spare(&port(json!({"hostIP": "10.0.0.1"}))), port(json!({})), "0/1", ""),
        ("their anti-affinity", on_spare(&app(1).one_per(HOSTNAME)), big.clone(), "0/1", "1 node ruled out by affinity"),
        ("it stops at their namespace", seen(4).with([elsewhere(other_pod(&app(1).one_per(HOSTNAME), 3))]), big.clone(), "25%/0", ""),
        ("by a key of their own", seen(5).node(3, rack.clone()).node(4, rack).with([other_pod(&app(1).one_per("rack"), 3)]), big, "0/1", "2 nodes ruled out"),
        ("affinity holds the pod to one node", on_spare(&app(1)), app(1).needs("cpu", "5").pod(near_other), "25%/25%", "3 nodes ruled out"),
    ]);
}

#[wasm_bindgen_test(unsupported = test)]
fn old_pods_count_where_they_run() {
    let old = app(4).needs("cpu", "4");
    let running = |on: [usize; 4]| seen(3).with(on.map(|node| own_pod(&old, node)));
    let next = old.clone().image(2);
    assert_eq!(running([0, 0, 1, 1]).update(&old, &next).strategy(), "25%/0");
    assert_eq!(running([0, 0, 1, 1]).node(1, cordoned()).update(&old, &next).strategy(), "25%/25%");
    // One at a time finishes only if the controller happens to start with the node that is not cordoned.
    let crowded = running([0, 0, 1, 1]).node(1, cordoned()).node(2, tainted("infra"));
    let reply = crowded.update(&old, &next.needs("cpu", "2"));
    assert_eq!(reply.says("which old pods stop first").says("set maxUnavailable: 3").strategy(), "25%/25%");

    let one = app(1).needs("cpu", "5");
    let terminating = merged(own_pod(&one, 1), json!({"metadata": {"deletionTimestamp": "x"}}));
    let world = seen(2).with([own_pod(&one, 0), terminating]);
    assert_eq!(world.update(&one, &one.clone().image(2)).strategy(), "25%/0");
}

#[wasm_bindgen_test(unsupported = test)]
#[rustfmt::skip]
fn volumes_are_shared_as_their_claims_allow() {
    let with = |mode: &str| seen(3).with([claim(mode)]);
    let pinned = || seen(3).with([merged(claim("ReadWriteOnce"), json!({"metadata": {"annotations": {"volume.kubernetes.io/selected-node": "n1"}}}))]);
    let foreign = merged(claim("ReadWriteMany"), json!({"metadata": {"namespace": "elsewhere"}}));
    check_strategies([
        ("ReadWriteOnce", with("ReadWriteOnce"), app(1).claim(), "Recreate", "[volume-recreate]"),
        ("ReadWriteOncePod", with("ReadWriteOncePod"), app(1).claim(), "Recreate", ""),
        ("a cloud disk", nodes(3), app(1).pod(json!({"volumes": [{"name": "d", "awsElasticBlockStore": {}}]})), "Recreate", ""),
        ("ReadWriteMany", with("ReadWriteMany"), app(3).claim(), "25%/0", ""),
        ("ReadOnlyMany", with("ReadOnlyMany"), app(1).claim(), "25%/0", ""),
        ("an ephemeral claim is each pod's own", nodes(3), app(1).pod(json!({"volumes": [{"name": "d", "ephemeral": {}}]})), "25%/0", ""),
        ("a claim of another namespace", seen(3).with([foreign]), app(1).claim(), "25%/25%", "create that PersistentVolumeClaim"),
        ("two on ReadWriteOncePod", with("ReadWriteOncePod"), app(2).claim(), "25%/25%", "serves one pod, not 2"),
        ("two on ReadWriteOnce, anywhere", with("ReadWriteOnce"), app(2).claim(), "25%/25%", "[surge-unknown]"),
        ("pinned, with room", pinned(), app(2).claim().needs("cpu", "2"), "25%/0", ""),
        ("pinned, without", pinned(), app(2).claim().needs("cpu", "3"), "0/1", "2 nodes out of reach"),
    ]);
}

#[wasm_bindgen_test(unsupported = test)]
#[rustfmt::skip]
fn quotas_limit_the_surge() {
    let under = |entry, hard, used| seen(9).with([quota(entry, hard, used)]);
    let scoped = |spec: Value| seen(9).with([merged(quota("pods", "3", "0"), json!({"spec": spec}))]);
    let class = json!({"scopeSelector": {"matchExpressions": [{"scopeName": "PriorityClass", "operator": "In", "values": ["high"]}]}});
    let sized = app(3).container(json!({"resources": {"requests": {"cpu": "500m"}, "limits": {"cpu": "1"}}}));
    check_strategies([
        ("full", under("pods", "3", "0"), app(3), "0/1", "raise the quota's pods to 4"),
        ("full of others", under("count/pods", "10", "7"), app(3), "0/1", "allows 10 count/pods, 10 will be in use"),
        ("the default would back off for minutes", under("pods", "4", "0"), app(4), "0/1", ""),
        ("one to spare", under("pods", "4", "0"), app(3), "25%/0", ""),
        ("fewer to spare than maxSurge", under("pods", "9", "0"), app(8), "1/0", "a quota allows only 1 extra pod"),
        ("requests", under("requests.cpu", "1900m", "0"), sized.clone(), "0/1", "a pod needs 500m"),
        ("requests by their short name", under("cpu", "2", "0"), sized.clone(), "25%/0", ""),
        ("limits", under("limits.cpu", "3", "0"), sized.clone(), "0/1", ""),
        ("other objects", under("services", "0", "0"), app(3), "25%/0", ""),
        ("in scope", scoped(json!({"scopes": ["BestEffort"]})), app(3), "0/1", ""),
        ("out of scope", scoped(json!({"scopes": ["BestEffort"]})), sized, "25%/0", ""),
        ("its priority class", scoped(class.clone()), app(3).pod(json!({"priorityClassName": "high"})), "0/1", ""),
        ("another class", scoped(class), app(3), "25%/0", ""),
    ]);
}

#[wasm_bindgen_test(unsupported = test)]
fn a_live_workload_is_not_counted_twice() {
    let object = app(3).needs("cpu", "5");
    let live = merged(object.clone(), json!({"metadata": {"uid": "1"}, "status": {"replicas": 3}}));
    let world = || seen(4).with((0..3).map(|node| own_pod(&object, node))).with([quota("pods", "4", "3")]);
    assert_eq!(world().user("").create(&live).strategy(), "25%/0");
    assert_eq!(world().lookups(&["ResourceQuota"]).user("").create(&live).strategy(), "25%/0");
    assert_eq!(world().update(&object, &object.clone().image(2)).strategy(), "25%/0");
    // A backup's status says nothing of this cluster, so those three are someone else's.
    let restored = merged(object.clone(), json!({"status": {"replicas": 3}}));
    world().lookups(&["ResourceQuota"]).create(&restored).says("only 1 of 3 pods fit");
}

#[wasm_bindgen_test(unsupported = test)]
#[rustfmt::skip]
fn autoscalers_add_nodes_up_to_a_point() {
    let elastic = |count| nodes(count).set(json!({"cluster": {"elastic": true}}));
    let pool = |count, pool: Value| nodes(count).set(json!({"cluster": {"autoscaledPools": [pool]}}));
    let up_to = |count, most: i64| pool(count, json!({"allocatable": {"cpu": 8}, "maxNodes": most}));
    let special = json!({"labels": {"pool": "x"}, "taints": [{"key": "x", "effect": "NoSchedule"}], "maxNodes": 5});
    let on_special = |tolerations: Value| app(3).pod(json!({"nodeSelector": {"pool": "x"}, "tolerations": tolerations}));
    let apart = |replicas| app(replicas).one_per(HOSTNAME);
    check_strategies([
        ("elastic, from nothing", elastic(0), apart(50), "25%/0", ""),
        ("elastic adds no zones", elastic(4), app(2).one_per(ZONE), "0/1", ""),
        ("nor helps a pod that names its node", elastic(2), app(1).host_port().pod(json!({"nodeSelector": {HOSTNAME: "n0"}})), "0/1", ""),
        ("a pool at zero", up_to(0, 4), apart(3), "25%/0", ""),
        ("a pool that can grow", up_to(3, 4), apart(3), "25%/0", ""),
        ("a pool at its maximum", up_to(3, 3), apart(3), "0/1", ""),
        ("a pool that will be", up_to(1, 3), apart(3), "0/1", ""),
        ("past a pool's maximum", up_to(1, 3), app(4), "rejected", "bound of 3"),
        ("a pool of small nodes", up_to(0, 9), app(1).needs("cpu", "9"), "rejected", ""),
        ("a tolerated pool", pool(2, special.clone()), on_special(json!([{"operator": "Exists"}])), "25%/0", ""),
        ("an untolerated one", pool(2, special), on_special(json!([])), "rejected", ""),
    ]);
    assert_eq!(elastic(3).create(&apart(3)).listed(), [""; 0]);
}
