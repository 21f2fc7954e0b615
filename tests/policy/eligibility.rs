//! Which nodes count, as the scheduler has it. A single node is eligible if one replica is admitted.

use crate::support::*;

fn labelled() -> World {
    nodes(1).node(0, json!({"metadata": {"labels": {"disk": "ssd", "cores": "8"}}}))
}

#[wasm_bindgen_test(unsupported = test)]
#[rustfmt::skip]
fn selectors_and_every_affinity_operator() {
    let terms = |terms: Value| json!({"affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}}});
    let one = |key: &str, operator: &str, values: &[&str]| json!({"key": key, "operator": operator, "values": values});
    let expression = |key, operator, values| terms(json!([{"matchExpressions": [one(key, operator, values)]}]));
    let field = |operator, values| terms(json!([{"matchFields": [one("metadata.name", operator, values)]}]));
    let (yes, no) = (one("disk", "Exists", &[]), one("disk", "DoesNotExist", &[]));
    for (pod, eligible) in [
        (json!({"nodeSelector": {"disk": "ssd"}}), true),
        (json!({"nodeSelector": {"disk": "ssd", "absent": ""}}), false),
        (json!({"nodeName": "n0"}), true),
        (json!({"nodeName": "n1"}), false),
        (expression("disk", "In", &["nvme", "ssd", "hdd"]), true),
        (expression("absent", "In", &[""]), false),
        (expression("disk", "NotIn", &["ssd"]), false),
        (expression("absent", "NotIn", &["ssd"]), true),
        (expression("absent", "NotIn", &[]), false),
        (expression("absent", "Exists", &[]), false),
        (expression("absent", "DoesNotExist", &[]), true),
        (expression("cores", "Gt", &["7"]), true),
        (expression("cores", "Gt", &["8"]), false),
        (expression("cores", "Lt", &["10"]), true),
        (expression("disk", "Lt", &["10"]), false),
        (expression("disk", "Like", &["ssd"]), false),
        (field("In", &["n0"]), true),
        (field("NotIn", &["n0"]), false),
        (field("In", &["n0", "n1"]), false),
        (terms(json!([{"matchExpressions": [no]}, {"matchExpressions": [yes]}])), true),
        (terms(json!([{"matchExpressions": [no, yes]}])), false),
        (terms(json!([{}])), false),
        (terms(json!([])), false),
    ] {
        assert_eq!(labelled().create(&app(1).pod(pod.clone())).accepted, eligible, "{pod}");
    }
}

#[wasm_bindgen_test(unsupported = test)]
fn taints_and_tolerations() {
    for (toleration, eligible) in [
        (json!({"key": "other", "operator": "Exists"}), false),
        (json!({"key": "infra", "operator": "Exists"}), true),
        (json!({"operator": "Exists"}), true),
        (json!({"key": "infra", "value": "5"}), true),
        (json!({"key": "infra", "operator": "Equal", "value": "6"}), false),
        (json!({"key": "infra", "operator": "Exists", "effect": "NoExecute"}), false),
        (json!({"key": "infra", "operator": "Gt", "value": "4"}), true),
        (json!({"key": "infra", "operator": "Lt", "value": "4"}), false),
        (json!({"key": "infra", "operator": "Maybe"}), false),
    ] {
        let reply = nodes(1).node(0, tainted("infra")).create(&app(1).pod(json!({"tolerations": [toleration]})));
        assert_eq!(reply.accepted, eligible, "{toleration}");
    }
    let with_effect = |effect| nodes(1).node(0, json!({"spec": {"taints": [{"key": "infra", "effect": effect}]}}));
    assert!(with_effect("PreferNoSchedule").create(&app(1)).accepted);
    let named = app(1).pod(json!({"nodeName": "n0"}));
    assert!(with_effect("NoSchedule").create(&named).accepted);
    assert!(!with_effect("NoExecute").create(&named).accepted);
}

#[wasm_bindgen_test(unsupported = test)]
fn nodes_out_for_now_count_towards_the_bound_but_offer_no_room() {
    let not_ready = json!({"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}});
    for state in
        [cordoned(), json!({"spec": {"unschedulable": true}}), not_ready, tainted("node.kubernetes.io/disk-pressure")]
    {
        assert!(nodes(3).node(2, state.clone()).create(&app(3)).accepted, "{state}");
        let reply = nodes(3).node(2, state.clone()).create(&app(2).host_port());
        assert_eq!(reply.says("[waits-for-room]").strategy(), "25%/25%", "{state}");
    }
}

#[wasm_bindgen_test(unsupported = test)]
#[rustfmt::skip]
fn effective_requests() {
    let plain = |cpu: &str| json!({"resources": {"requests": {"cpu": cpu}}});
    let sidecar = |cpu: &str| merged(plain(cpu), json!({"restartPolicy": "Always"}));
    let both = |request: &str| json!({"resources": {"requests": {"cpu": request}, "limits": {"cpu": "9"}}});
    for (pod, millicores) in [
        (json!({"containers": [plain("1"), plain("0.5")]}), 1500),
        (json!({"containers": [{"resources": {"limits": {"cpu": 2}}}]}), 2000),
        (json!({"containers": [both("0"), both("250m")]}), 250),
        (json!({"containers": [plain("1")], "initContainers": [plain("3"), plain("2")]}), 3000),
        (json!({"containers": [plain("2")], "initContainers": [sidecar("1")]}), 3000),
        (json!({"containers": [plain("1")], "initContainers": [sidecar("1"), plain("3")]}), 4000),
        (json!({"containers": [plain("1")], "initContainers": [plain("3"), sidecar("1")]}), 3000),
        (json!({"containers": [plain("1")], "resources": {"requests": {"cpu": "4"}}}), 4000),
        (json!({"containers": [plain("1")], "resources": {"limits": {"cpu": "4"}}}), 1000),
        (json!({"containers": [{}], "resources": {"limits": {"cpu": "4"}}}), 4000),
        (json!({"containers": [plain("1")], "overhead": {"cpu": "1e-1"}}), 1100),
    ] {
        let fits = |has: i64| nodes(1).each_has("cpu", &format!("{has}m")).create(&app(1).pod(pod.clone())).accepted;
        assert!(fits(millicores) && !fits(millicores - 1), "{pod}");
    }
}
