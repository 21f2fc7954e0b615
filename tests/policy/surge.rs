use crate::support::*;

#[wasm_bindgen_test(unsupported = test)]
#[rustfmt::skip]
fn ordinary_workloads_surge_and_authors_choices_stand() {
    let leftover = app(1).strategy(merged(rolling(1, 1), recreate()));
    check_strategies([
        ("the default", nodes(8), app(8), "25%/0", "2 of 8 Ready"),
        ("maxSurge stays", nodes(8), app(8).strategy(rolling(3, "50%")), "3/0", ""),
        ("a zero percentage is zero", nodes(8), app(8).strategy(rolling(1, "0%")), "1/0%", ""),
        ("with no lookups", nodes(0).lookups(&[]), app(8), "25%/0", ""),
        ("with no replicas and no nodes", nodes(0), app(0), "25%/0", ""),
        ("the author's Recreate", nodes(8), app(8).strategy(recreate()), "Recreate", ""),
        ("the author's maxSurge 0", nodes(8), app(8).strategy(rolling("0%", 2)), "0%/2", ""),
        ("a leftover beside Recreate", nodes(1), leftover, "Recreate", "[strategy-leftover]"),
    ]);
}

#[wasm_bindgen_test(unsupported = test)]
#[rustfmt::skip]
fn surge_is_never_forced_into_a_deadlock() {
    let host_network = app(3).pod(json!({"hostNetwork": true})).container(json!({"ports": [{"containerPort": 53, "protocol": "UDP"}]}));
    let init_port = |policy: Value| app(3).pod(json!({"initContainers": [{"restartPolicy": policy, "ports": [{"hostPort": 80}]}]}));
    let of_others = app(3).one_per(HOSTNAME).spec(json!({"template": {"metadata": {"labels": {"app": "other"}}}}));
    let with_tainted = || nodes(4).node(3, tainted("infra"));
    check_strategies([
        ("anti-affinity, 3 on 3", nodes(3), app(3).one_per(HOSTNAME), "0/1", "3 usable for 3 replicas"),
        ("4 on 4 finishes as it is", nodes(4), app(4).one_per(HOSTNAME), "25%/25%", "[surge-blocked]"),
        ("4 on 4 with the author's zero", nodes(4), app(4).one_per(HOSTNAME).strategy(rolling(1, 0)), "0/1", ""),
        ("a spare node", nodes(4), app(3).one_per(HOSTNAME), "25%/0", ""),
        ("a cordoned spare", nodes(4).node(3, cordoned()), app(3).one_per(HOSTNAME), "25%/25%", "1 node cordoned"),
        ("one of the three is cordoned", nodes(3).node(2, cordoned()), app(3).one_per(HOSTNAME), "25%/25%", "until a node is back"),
        ("by zone, with many nodes", nodes(9), app(2).one_per(ZONE), "0/1", "one pod per topology.kubernetes.io/zone"),
        ("by a key that no node has", nodes(3), app(3).one_per("rack"), "25%/0", ""),
        ("scoped by revision", nodes(3), app(3).pod(anti_affinity(HOSTNAME, true)), "25%/0", ""),
        ("against other pods", nodes(3), of_others, "25%/0", ""),
        ("a host port", nodes(3), app(3).host_port(), "0/1", "host port 8080/TCP is taken on 3 of 3"),
        ("a host port and a spare node", nodes(4), app(3).host_port(), "25%/0", ""),
        ("hostNetwork", nodes(3), host_network, "0/1", "53/UDP"),
        ("a sidecar's port", nodes(3), init_port(json!("Always")), "0/1", ""),
        ("an init container's port", nodes(3), init_port(Value::Null), "25%/0", ""),
        ("node size", nodes(3), app(3).needs("cpu", "5"), "0/1", "needs 5 cpu, and its own pods leave at most 3 on any of 3 usable nodes"),
        ("pod slots", nodes(2).each_has("pods", "1"), app(2), "0/1", "pod slots"),
        ("a spread over all revisions", with_tainted(), app(3).hard_spread(HOSTNAME, json!({})), "0/1", "matchLabelKeys"),
        ("the same, per revision", with_tainted(), app(3).hard_spread(HOSTNAME, json!({"matchLabelKeys": ["pod-template-hash"]})), "25%/0", ""),
        ("the same, honouring taints", with_tainted(), app(3).hard_spread(HOSTNAME, json!({"nodeTaintsPolicy": "Honor"})), "25%/0", ""),
        ("a lone domain never holds itself back", nodes(7).each_has("pods", "1"), app(3).pod(json!({"nodeSelector": {ZONE: "a"}})).hard_spread(ZONE, json!({"matchLabelKeys": ["pod-template-hash"]})), "25%/0", ""),
        ("too few domains", nodes(2), app(2).hard_spread(HOSTNAME, json!({"minDomains": 3})), "0/1", "minDomains 3"),
    ]);
}

#[wasm_bindgen_test(unsupported = test)]
#[rustfmt::skip]
fn what_cannot_be_seen_is_left_alone_and_the_lookup_is_named() {
    let blind = || nodes(9).lookups(&[]);
    check_strategies([
        ("anti-affinity", blind(), app(4).one_per(HOSTNAME), "25%/25%", "add Node to cluster.lookups"),
        ("a host port", blind(), app(4).host_port(), "25%/25%", "add Node"),
        ("a spread", blind(), app(4).hard_spread(ZONE, json!({})), "25%/25%", "add Node"),
        ("a failed lookup", nodes(9).failing("timeout"), app(4).host_port(), "25%/25%", "make the Node lookup available"),
        ("a claim", nodes(9), app(4).claim(), "25%/25%", "add PersistentVolumeClaim"),
        ("a scarce device", nodes(9).each_has("rdma/hca", "4"), app(4).needs("rdma/hca", "1"), "25%/25%", "add Pod"),
        ("a plentiful one", blind(), app(4).needs("devices.kubevirt.io/kvm", "1"), "25%/0", ""),
        ("a custom scheduler", nodes(9), app(4).host_port().pod(json!({"schedulerName": "volcano"})), "25%/25%", "not modelled"),
    ]);
}

#[wasm_bindgen_test(unsupported = test)]
fn an_outage_beyond_one_pod_is_the_authors_call() {
    // The new pods shun the old ones' zone, and there is only one zone.
    let world = nodes(3).node(1, json!({"metadata": {"labels": {ZONE: "a"}}}));
    let old = world.stored(&app(3));
    let mut new = old.clone().one_per(ZONE);
    let term = "/spec/template/spec/affinity/podAntiAffinity/requiredDuringSchedulingIgnoredDuringExecution/0";
    new.pointer_mut(term).unwrap()["mismatchLabelKeys"] = json!(["pod-template-hash"]);
    let reply = world.update(&old, &new);
    assert_eq!(reply.says("[needs-recreate] no new pod fits until 3 old pods have stopped").strategy(), "25%/0");
}
