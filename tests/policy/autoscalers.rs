//! Nodes that Karpenter, cluster-autoscaler and Fargate can add.

use crate::support::*;

fn karpenter(count: usize, pool: Value) -> World {
    let used = json!({"spec": {"limits": {"cpu": 100}}, "status": {"resources": {"cpu": count * 8}}});
    let member =
        json!({"metadata": {"labels": {"karpenter.sh/nodepool": "general"}}, "status": {"capacity": {"cpu": "8"}}});
    nodes(count).each(member).shipped().with([object("NodePool", "general", merged(used, pool))])
}

fn status(text: String) -> Value {
    let rest = json!({"metadata": {"namespace": "kube-system"}, "data": {"status": text}});
    object("ConfigMap", "cluster-autoscaler-status", rest)
}

const GROUP: &str = "eks-web-0a1b2c3d-0000-1111-2222-333344445555";

fn yaml(name: &str, most: i64, scale_up: &str) -> Value {
    status(format!(
        "clusterWide:\n  health:\n    status: Healthy\nnodeGroups:\n- name: {name}\n  health:\n    status: Healthy\n    \
         cloudProviderTarget: 1\n    minSize: 1\n    maxSize: {most}\n  scaleUp:\n    status: {scale_up}\n"
    ))
}

pub fn growing_group() -> Value {
    yaml(GROUP, 9, "NoActivity")
}

fn in_group() -> Value {
    json!({"metadata": {"labels": {"eks.amazonaws.com/nodegroup": "web"}}})
}

fn fargate() -> Value {
    let label = json!({"metadata": {"labels": {"eks.amazonaws.com/compute-type": "fargate"}}});
    merged(label, tainted("eks.amazonaws.com/compute-type"))
}

fn daemon(like: &Value) -> Value {
    let owner = json!({"kind": "DaemonSet", "name": "agent", "controller": true});
    merged(other_pod(like, 0), json!({"metadata": {"ownerReferences": [owner]}}))
}

/// Its strategy shows whether room is disproven, since its only pod may be stopped for that.
fn big() -> Value {
    app(1).needs("cpu", "5").annotated("rollout-guard/allow-downtime", "true")
}

#[wasm_bindgen_test(unsupported = test)]
#[rustfmt::skip]
fn a_karpenter_pool_is_room_while_it_can_grow_for_the_pod() {
    let template = |spec: Value| json!({"spec": {"template": {"spec": spec}}});
    let taints = json!([{"key": "x", "effect": "NoSchedule"}]);
    let in_zone = |zone: &str| template(json!({"requirements": [{"key": ZONE, "operator": "In", "values": [zone]}]}));
    let zonal = big().pod(json!({"nodeSelector": {ZONE: "a"}}));
    let managed = big().pod(json!({"nodeSelector": in_group()["metadata"]["labels"]}));
    check_strategies([
        ("it can grow", karpenter(1, json!({})), big(), "25%/0", ""),
        ("it has no limit", karpenter(1, json!({"spec": {"limits": null}})), big(), "25%/0", ""),
        ("at its limit", karpenter(1, json!({"spec": {"limits": {"cpu": 8}}})), big(), "0/1", ""),
        ("a smaller node may fit the limit", karpenter(1, json!({"spec": {"limits": {"cpu": 14}}})), big(), "25%/25%", ""),
        ("not known to be ready", karpenter(1, json!({"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}})), big(), "25%/25%", ""),
        ("static", karpenter(1, json!({"spec": {"replicas": 1}})), big(), "0/1", ""),
        ("tainted", karpenter(1, template(json!({"taints": taints}))), big(), "0/1", ""),
        ("only at the start", karpenter(1, template(json!({"startupTaints": taints}))), big(), "25%/0", ""),
        ("in the pod's zone", karpenter(1, in_zone("a")), zonal.clone(), "25%/0", ""),
        ("in another", karpenter(1, in_zone("b")), zonal, "0/1", ""),
        ("with no node to show its shape", karpenter(0, json!({})), app(4).needs("cpu", "5"), "25%/25%", "may or may not add a node"),
        ("past another limit", karpenter(1, json!({"spec": {"limits": {GPU: 0}}, "status": {"resources": {GPU: 1}}})), big(), "0/1", ""),
        ("its node is of a kind that it makes", karpenter(1, in_zone("a")), big(), "25%/0", ""),
        ("or no longer makes", karpenter(1, in_zone("b")), big(), "25%/25%", ""),
        ("the pod wants a managed node group", karpenter(0, json!({})).with([merged(node("n0"), in_group())]), managed, "0/1", ""),
        ("the settings win", karpenter(1, json!({})).set(json!({"cluster": {"autoscaledPools": [{"maxNodes": 1}]}})), big(), "0/1", ""),
    ]);
}

#[wasm_bindgen_test(unsupported = test)]
#[rustfmt::skip]
fn a_node_group_is_room_where_its_name_matches_a_node() {
    let eks = |status: Value| nodes(1).each(in_group()).shipped().with([status]);
    let in_two_zones = nodes(2).each(in_group()).shipped().with([yaml(GROUP, 3, "NoActivity")]);
    let mut stopped = yaml(GROUP, 3, "NoActivity");
    stopped["data"]["status"] = stopped["data"]["status"].as_str().unwrap().replacen("Healthy", "Unhealthy", 1).into();
    let named = |node: &str, status: Value| nodes(1).each(json!({"metadata": {"name": node}})).shipped().with([status]);
    let prose = status(format!(
        "Cluster-wide:\n  Health: Healthy\n\nNodeGroups:\n  Name:        {GROUP}\n  Health:      Healthy (ready=1 \
         cloudProviderTarget=1 (minSize=1, maxSize=3))\n  ScaleUp:     NoActivity (ready=1 cloudProviderTarget=1)\n"
    ));
    check_strategies([
        ("EKS", eks(yaml(GROUP, 3, "NoActivity")), big(), "25%/0", ""),
        ("before 1.30", eks(prose), big(), "25%/0", ""),
        ("AKS", named("aks-web-123-vmss000001", yaml("aks-web-123-vmss", 3, "NoActivity")), big(), "25%/0", ""),
        ("GKE", named("gke-c-web-1a2b-x9z8", yaml("https://x/instanceGroups/gke-c-web-1a2b-grp", 3, "NoActivity")), big(), "25%/0", ""),
        ("at its maximum", eks(yaml(GROUP, 1, "NoActivity")), big(), "0/1", ""),
        ("backing off", eks(yaml(GROUP, 3, "Backoff")), big(), "0/1", ""),
        ("the autoscaler has stopped", eks(stopped), big(), "0/1", ""),
        ("its last node is on the way", eks(yaml(GROUP, 1, "InProgress")), big(), "25%/25%", ""),
        ("the next node may be in the wrong zone", in_two_zones, big().pod(json!({"nodeSelector": {ZONE: "a"}})), "25%/25%", ""),
        ("a group that matches no node", eks(yaml("workers", 3, "NoActivity")), big(), "25%/25%", ""),
        ("the autoscaler is starting", eks(status("autoscalerStatus: Initializing\nclusterWide: {}".into())), big(), "25%/25%", ""),
        ("a status that cannot be read", eks(status("?".into())), big(), "25%/25%", ""),
    ]);
}

#[wasm_bindgen_test(unsupported = test)]
fn a_pool_that_can_grow_lifts_the_bound_and_is_not_made_to_buy_a_node_for_each_replica() {
    let at_zero = nodes(3).shipped().with([object("NodePool", "general", json!({}))]);
    for world in [
        karpenter(3, json!({})),
        karpenter(3, json!({})).crowded(),
        at_zero,
        nodes(3).set(json!({"cluster": {"elastic": true}})),
    ] {
        let reply = world.create(&app(12));
        assert!(reply.says("would add a node for each replica").spread().starts_with("soft hostname"));
    }
    assert_eq!(karpenter(3, json!({})).create(&app(3)).spread(), "hard hostname, soft zone");
    assert!(!karpenter(3, json!({"spec": {"limits": {"cpu": 24}}})).create(&app(12)).accepted);
    let unready = json!({"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}});
    assert!(karpenter(3, unready).create(&app(12)).says("[replicas-exceeded]").accepted);
    let unmatched = nodes(3).shipped().with([yaml("workers", 9, "NoActivity")]);
    assert!(unmatched.create(&app(12)).says("[replicas-exceeded]").accepted, "without proof it only warns");
}

#[wasm_bindgen_test(unsupported = test)]
fn nodes_that_are_made_for_each_pod_give_no_bound() {
    for world in [nodes(2).each(fargate()), nodes(2).each(fargate()).shipped()] {
        assert_eq!(world.create(&app(5)).replicas(), Some(5));
    }
}

#[wasm_bindgen_test(unsupported = test)]
fn fargate_is_room_only_for_a_pod_that_it_can_run() {
    let world = || nodes(2).each(fargate()).shipped();
    assert_eq!(world().create(&app(4).needs("cpu", "16")).strategy(), "25%/0");
    for pod in [app(4).needs("cpu", "17"), app(4).needs("memory", "200Gi"), app(4).host_port()] {
        assert!(!world().create(&pod).says("bound of 0").accepted);
    }
}

#[wasm_bindgen_test(unsupported = test)]
fn running_pods_show_whether_fargate_takes_the_workload() {
    let old = app(4).needs("cpu", "5");
    let world = || nodes(4).shipped().with([merged(node("fargate-ip-1"), fargate())]);
    let on_fargate = merged(own_pod(&old, 0), json!({"spec": {"nodeName": "fargate-ip-1"}}));
    assert_eq!(world().with([on_fargate]).roll(&old).strategy(), "25%/0");
    let old = old.strategy(rolling(1, 0));
    assert_eq!(world().running(&old, 0..4).roll(&old).strategy(), "0/1");
}

#[wasm_bindgen_test(unsupported = test)]
#[rustfmt::skip]
fn a_new_node_is_no_room_where_other_pods_keep_the_pod_off_it() {
    let cache = |like: Value| merged(like, json!({"metadata": {"labels": {"role": "cache"}}}));
    let group = |count, pod: Value| nodes(count).each(in_group()).shipped().with([growing_group(), cache(pod)]);
    let minding = |kind: &str, key: &str| {
        let term = json!({"topologyKey": key, "labelSelector": {"matchLabels": {"role": "cache"}}});
        big().pod(json!({"affinity": {kind: {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}}))
    };
    let (plain, everywhere) = (|| other_pod(&app(1), 0), daemon(&app(1)));
    let elsewhere = merged(node("far"), json!({"metadata": {"labels": {ZONE: "b"}}}));
    let far = merged(plain(), json!({"spec": {"nodeName": "far"}}));
    check_strategies([
        ("it must share a node with one", group(1, plain()), minding("podAffinity", HOSTNAME), "0/1", ""),
        ("which a DaemonSet may bring", group(1, everywhere), minding("podAffinity", HOSTNAME), "25%/25%", ""),
        ("or only the group's zone", group(1, plain()), minding("podAffinity", ZONE), "25%/0", ""),
        ("or another zone", group(1, far).with([elsewhere.clone()]), minding("podAffinity", ZONE), "0/1", ""),
        ("it must avoid the group's zone", group(1, plain()).with([elsewhere.clone()]), minding("podAntiAffinity", ZONE), "0/1", ""),
        ("or only a node of it", group(1, plain()).with([elsewhere]), minding("podAntiAffinity", HOSTNAME), "25%/0", ""),
    ]);
}

#[wasm_bindgen_test(unsupported = test)]
#[rustfmt::skip]
fn a_new_node_gets_the_daemon_sets_of_the_pool() {
    // The pod runs on a node of no pool, which holds one.
    let beside = |pod: Value| karpenter(1, json!({})).with([node("fixed"), pod]);
    let (wide, port) = (app(1).needs("cpu", "7"), app(1).host_port());
    let hungry = app(1).needs("cpu", "2");
    check_strategies([
        ("they leave too little", beside(daemon(&hungry)), wide.clone(), "25%/25%", ""),
        ("another pod does not come along", beside(other_pod(&hungry, 0)), wide, "25%/0", ""),
        ("one has the port", beside(daemon(&port)), port.clone(), "25%/25%", ""),
        ("another pod has it", beside(other_pod(&port, 0)), port, "25%/0", ""),
    ]);
}

#[wasm_bindgen_test(unsupported = test)]
fn the_taints_of_a_node_that_karpenter_is_starting_rule_nothing_out() {
    let labelled =
        |labels: Value| nodes(1).shipped().each(tainted("cni")).each(json!({"metadata": {"labels": labels}}));
    let starting = json!({"karpenter.sh/registered": "true"});
    let started = merged(starting.clone(), json!({"karpenter.sh/initialized": "true"}));
    assert_eq!(labelled(starting).create(&app(1)).strategy(), "25%/25%");
    assert_eq!(labelled(started).create(&app(1)).strategy(), "rejected");
}

#[wasm_bindgen_test(unsupported = test)]
fn a_cluster_without_karpenter_is_not_asked_for_it_while_there_is_room_and_never_warned() {
    let absent = |_: &str, query: &Value| {
        (query["kind"] == "NodePool").then(|| Err("Cannot find resource karpenter.sh/v1/NodePool".into()))
    };
    let reply = nodes(4).shipped().interfering(absent).create(&app(4));
    assert_eq!(reply.listed(), ["LimitRange", "PriorityClass", "Node", "ResourceQuota", "Pod"]);
    for sharing in [nodes(4).crowded(), nodes(4).set(json!({"replicas": {"mode": "off"}}))] {
        let reply = sharing.shipped().interfering(absent).create(&app(12));
        assert!(reply.spread().starts_with("hard") && !reply.listed().contains(&"NodePool"), "{:?}", reply.listed());
    }
    let reply = nodes(1).shipped().interfering(absent).create(&big());
    assert!(reply.strategy() == "0/1" && !reply.text().contains("NodePool"), "{}", reply.text());
}

#[wasm_bindgen_test(unsupported = test)]
fn an_autoscaler_that_is_not_granted_is_unknown_and_the_grant_is_named() {
    let denied = "Policy has not been granted access to Kubernetes karpenter.sh/v1/NodePool resources.";
    let world =
        karpenter(1, json!({})).interfering(|_, query| (query["kind"] == "NodePool").then(|| Err(denied.into())));
    assert_eq!(world.create(&big()).says("add karpenter.sh/v1/NodePool to").strategy(), "25%/25%");
}

#[wasm_bindgen_test(unsupported = test)]
fn a_pool_that_can_grow_settles_a_rollout_with_no_pod_listed() {
    let old = app(4).needs("cpu", "5");
    for most in [250, 2] {
        let world =
            karpenter(4, json!({})).set(json!({"cluster": {"maxNodesForPods": most}, "spread": {"mode": "off"}}));
        let reply = world.roll(&old);
        assert!(reply.strategy() == "25%/0" && !reply.listed().contains(&"Pod"), "{:?}", reply.listed());
    }
}
