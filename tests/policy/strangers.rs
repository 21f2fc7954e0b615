//! A sign of a system that the planner does not model withdraws the proofs that it could spoil.

use crate::support::*;

fn roomy() -> World {
    nodes(5).shipped()
}

fn annotated(replicas: i64, name: &str, value: &str) -> Value {
    app(replicas).spec(json!({"template": {"metadata": {"annotations": {name: value}}}}))
}

#[wasm_bindgen_test(unsupported = test)]
#[rustfmt::skip]
fn a_queue_a_gate_or_an_unseen_quota_leaves_the_room_unknown() {
    let queued = json!({"metadata": {"labels": {"kueue.x-k8s.io/queue-name": "team"}}});
    let openshift = namespace(json!({"annotations": {"openshift.io/sa.scc.uid-range": "1000/10"}}));
    check_strategies([
        ("none", roomy(), app(4), "25%/0", ""),
        ("Kueue", roomy(), merged(app(4), queued.clone()), "25%/25%", "Kueue's queue"),
        ("on the template", roomy(), app(4).spec(json!({"template": queued})), "25%/25%", "Kueue's queue"),
        ("with no queue named", roomy(), merged(app(4), json!({"metadata": {"labels": {"kueue.x-k8s.io/managed": "true"}}})), "25%/25%", "Kueue's queue"),
        ("a gate", roomy(), app(4).pod(json!({"schedulingGates": [{"name": "x"}]})), "25%/25%", "scheduling gate"),
        ("a group", roomy(), app(4).pod(json!({"schedulingGroup": {"podGroupName": "x"}})), "25%/25%", "scheduling group"),
        ("OpenShift", roomy().with([openshift]), app(4), "25%/25%", "ClusterResourceQuota"),
    ]);
    assert!(roomy().create(&app(4).labelled()).spread().contains("hard"));
    assert!(!roomy().create(&merged(app(4).labelled(), queued)).spread().contains("hard"));
}

#[wasm_bindgen_test(unsupported = test)]
fn a_pinned_address_is_exclusive_whichever_cni_pins_it() {
    for (name, value, strategy) in [
        ("ovn.kubernetes.io/ip_pool", "10.16.0.15,10.16.0.16;10.16.0.17,10.16.0.18", "25%/25%"),
        ("cni.projectcalico.org/ipAddrs", r#"["192.168.0.1"]"#, "25%/25%"),
        ("cni.projectcalico.org/ipAddrsNoIpam", r#"["fd00::12"]"#, "25%/25%"),
        ("k8s.v1.cni.cncf.io/networks", r#"[{"name": "macvlan", "ips": ["10.1.1.11/24"]}]"#, "25%/25%"),
        ("k8s.v1.cni.cncf.io/networks", "macvlan", "25%/0"),
        ("cni.projectcalico.org/ipv4pools", r#"["10.0.0.0/16"]"#, "25%/0"),
        ("traffic.sidecar.istio.io/excludeOutboundIPRanges", "169.254.169.254/32", "25%/0"),
        ("example.com/description", "talks to 10.0.0.1", "25%/0"),
    ] {
        let reply = roomy().create(&annotated(4, name, value));
        assert_eq!(reply.strategy(), strategy, "{name}: {}", reply.text());
        assert_eq!(reply.text().contains("the addresses of"), strategy == "25%/25%", "{name}");
    }
}

#[wasm_bindgen_test(unsupported = test)]
#[rustfmt::skip]
fn a_node_group_proves_room_only_if_its_autoscaler_is_sure_to_act() {
    let group = || crate::autoscalers::growing_group();
    let eks = |status: Value| nodes(1).each(json!({"metadata": {"labels": {"eks.amazonaws.com/nodegroup": "web"}}})).shipped().with([status]);
    let elsewhere = || eks(merged(group(), json!({"metadata": {"namespace": "autoscaling"}})));
    let at = |stamp: &str| eks(merged(group(), json!({"data": {"status": format!("{stamp}\n{}", group()["data"]["status"].as_str().unwrap())}})));
    let written = json!({"metadata": {"managedFields": [{"time": "2025-01-01T00:00:00Z"}, {"time": "2026-03-02T09:00:10Z"}]}});
    let big = || merged(app(1).needs("cpu", "5"), written.clone());
    let ranked = |value: i64| eks(group()).with([object("PriorityClass", "low", json!({"value": value, "globalDefault": true}))]);
    let waiting = |pod: Value| eks(group()).with([merged(other_pod(&pod, 0), json!({"spec": {"nodeName": null}}))]);
    check_strategies([
        ("at a limit on the whole cluster, so a pod waits", waiting(app(1).needs("cpu", "4")), big(), "25%/25%", ""),
        ("a pod waits for another pool", waiting(mistyped(&app(1), "other")), big(), "25%/0", ""),
        ("in another namespace", elsewhere(), big(), "25%/25%", ""),
        ("a fresh status", at("time: 2026-03-02 08:59:58.54 +0000 UTC"), big(), "25%/0", ""),
        ("in another time zone", at("time: 2026-03-02 03:29:58.54 -0530 XYZ"), big(), "25%/0", ""),
        ("an old one", at("time: 2026-03-02 08:50:00.54 +0000 UTC"), big(), "25%/25%", ""),
        ("before 1.30", at("Cluster-autoscaler status at 2026-03-01 09:00:00.5 +0000 UTC:"), big(), "25%/25%", ""),
        ("at the priority cutoff", ranked(-10), big(), "25%/0", ""),
        ("below it", ranked(-11), big(), "25%/25%", ""),
    ]);
    let clamping = elsewhere().set(json!({"replicas": {"onExcess": "clamp"}}));
    assert_eq!(clamping.create(&app(4).labelled()).replicas(), Some(4));
}

#[wasm_bindgen_test(unsupported = test)]
fn a_pool_that_gke_may_make_turns_a_rejection_into_a_warning() {
    let gke = |pool: &str| nodes(2).each(json!({"metadata": {"labels": {"cloud.google.com/gke-nodepool": pool}}}));
    let of_class = app(2).pod(json!({"nodeSelector": {"cloud.google.com/compute-class": "fast"}}));
    for (world, object, is_admitted) in [
        (nodes(2), of_class, true),
        (gke("default-pool"), mistyped(&app(2), "batch"), true),
        (gke("nap-e2-standard-4-1a2b"), app(5), true),
        (gke("default-pool"), app(5), false),
        (nodes(2), mistyped(&app(2), "batch"), false),
    ] {
        let reply = world.shipped().create(&object.labelled());
        assert_eq!(reply.says("exceed the bound").accepted, is_admitted, "{}", reply.text());
    }
}

#[wasm_bindgen_test(unsupported = test)]
fn gkes_horizontal_autoscaler_is_not_rejected_as_a_person() {
    let world = |user| {
        nodes(2).defaults().with([merged(app(2).labelled(), json!({"metadata": {"namespace": "default"}}))]).user(user)
    };
    assert_eq!(world("system:vpa-recommender").scale(2, 5).replicas(), Some(5));
    assert_eq!(world("developer").scale(2, 5).replicas(), None);
}

#[wasm_bindgen_test(unsupported = test)]
fn a_resize_reserves_the_larger_size_unless_it_is_infeasible() {
    let strategy = |reason: &str| {
        let held = json!({"name": "app", "resources": {"requests": {"cpu": "1"}}});
        let condition = json!({"type": "PodResizePending", "status": "True", "reason": reason});
        let status = json!({"status": {"conditions": [condition], "containerStatuses": [held]}});
        let old = app(1)
            .container(json!({"resources": {"requests": {"cpu": "5"}}}))
            .annotated("rollout-guard/allow-downtime", "true");
        nodes(2).defaults().running(&old, [0]).with([merged(other_pod(&old, 1), status)]).roll(&old).strategy()
    };
    assert_eq!((&*strategy("Infeasible"), &*strategy("Deferred")), ("25%/0", "0/1"));

    let old = app(1).needs("cpu", "5").annotated("rollout-guard/allow-downtime", "true");
    let sized = |cpu: &str| json!({"resources": {"requests": {"cpu": cpu}}});
    let shrinking = merged(other_pod(&app(1), 1), json!({"spec": sized("1"), "status": sized("5")}));
    assert_eq!(nodes(2).defaults().running(&old, [0]).with([shrinking]).roll(&old).strategy(), "0/1");
}

#[wasm_bindgen_test(unsupported = test)]
fn a_template_with_no_replicas_gets_a_soft_spread() {
    let spread = roomy().create(&app(0).labelled()).spread();
    assert!(spread.contains("soft") && !spread.contains("hard"), "{spread}");
}

#[wasm_bindgen_test(unsupported = test)]
fn devices_of_volcano_and_of_a_device_class_are_accelerators() {
    for name in ["volcano.sh/gpu-number", "volcano.sh/gpu-memory", "deviceclass.resource.kubernetes.io/gpu.example.com"]
    {
        assert_eq!(nodes(1).each_has(name, "1").create(&app(1).needs(name, "1")).strategy(), "Recreate", "{name}");
    }
}
