//! DRA devices.

use crate::{autoscalers::growing_group, support::*};

const DRIVER: &str = "gpu.example.com";

fn dra(replicas: i64) -> Value {
    app(replicas).pod(json!({"resourceClaims": [{"name": "gpu", "resourceClaimTemplateName": "one"}]}))
}

fn slice(node: usize, spec: Value) -> Value {
    let (name, devices) = (format!("n{node}"), json!([{"name": "d0", "attributes": {"type": {"string": "gpu"}}}]));
    let pool = json!({"name": name, "generation": 1, "resourceSliceCount": 1});
    let spec = merged(json!({"driver": DRIVER, "nodeName": name, "pool": pool, "devices": devices}), spec);
    object("ResourceSlice", &name, json!({"spec": spec}))
}

fn allocated(node: usize, rest: Value) -> Value {
    let result = merged(json!({"driver": DRIVER, "pool": format!("n{node}"), "device": "d0"}), rest);
    object("ResourceClaim", &format!("c{node}"), json!({"status": {"allocation": {"devices": {"results": [result]}}}}))
}

fn rule(selector: Value, effect: &str) -> Value {
    object(
        "DeviceTaintRule",
        "out",
        json!({"spec": {"deviceSelector": selector, "taint": {"key": "x", "effect": effect}}}),
    )
}

fn class_behind(resource: &str) -> Value {
    object("DeviceClass", "any", json!({"spec": {"extendedResourceName": resource}}))
}

/// Two replicas hold the devices of the first two of three nodes.
fn world(request: Value, expression: &str) -> World {
    let request = merged(json!({"exactly": {"deviceClassName": "gpu"}}), request);
    let template =
        object("ResourceClaimTemplate", "one", json!({"spec": {"spec": {"devices": {"requests": [request]}}}}));
    let class = object("DeviceClass", "gpu", json!({"spec": {"selectors": [{"cel": {"expression": expression}}]}}));
    let held = (0..2).flat_map(|node| [slice(node, json!({})), allocated(node, json!({}))]);
    nodes(3).shipped().adaptive().with([template, class]).with(held).running(&dra(2), 0..2)
}

#[wasm_bindgen_test(unsupported = test)]
#[rustfmt::skip]
fn adaptive_surges_where_a_device_is_known_to_be_free() {
    let vendors = "device.driver == 'gpu.example.com' && device.attributes['gpu.example.com'].type == 'gpu'";
    let spare = |spec: Value| world(json!({}), vendors).with([slice(2, spec)]);
    let asking = |request: Value| world(request, vendors).with([slice(2, json!({}))]);
    for (name, world, strategy, words) in [
        ("a free device", spare(json!({})), "25%/0", ""),
        ("past a quota of devices", spare(json!({})).with([quota("gpu.deviceclass.resource.k8s.io/devices", "2", "2")]), "0/1", "quota team"),
        ("another class's quota", spare(json!({})).with([quota("nic.deviceclass.resource.k8s.io/devices", "2", "2")]), "25%/0", ""),
        ("past a quota of claims", spare(json!({})).with([quota("count/resourceclaims.resource.k8s.io", "2", "2")]), "0/1", "quota team"),
        ("none", world(json!({}), vendors), "0/1", "needs 1 DRA device"),
        ("taken", spare(json!({})).with([allocated(2, json!({}))]), "0/1", ""),
        ("only watched", spare(json!({})).with([allocated(2, json!({"adminAccess": true}))]), "25%/0", ""),
        ("another driver's", spare(json!({"driver": "nic.example.com"})), "0/1", ""),
        ("of another type", spare(json!({"devices": [{"name": "d0", "attributes": {"type": {"string": "mig"}}}]})), "0/1", ""),
        ("in a pool that is not all there", spare(json!({"pool": {"resourceSliceCount": 2}})), "0/1", ""),
        ("of an older generation", spare(json!({})).with([slice(2, json!({"pool": {"generation": 2}, "devices": []}))]), "0/1", ""),
        ("tainted", spare(json!({"devices": [{"name": "d0", "attributes": {"type": {"string": "gpu"}}, "taints": [{}]}]})), "25%/25%", "cannot be counted"),
        ("tainted by a rule", spare(json!({})).with([rule(json!({"pool": "n2"}), "NoSchedule")]), "25%/25%", "tainted"),
        ("by one for all devices", spare(json!({})).with([rule(json!({}), "NoExecute")]), "25%/25%", "tainted"),
        ("by one that only informs", spare(json!({})).with([rule(json!({}), "None")]), "25%/0", ""),
        ("by another driver's", spare(json!({})).with([rule(json!({"driver": "nic.example.com"}), "NoSchedule")]), "25%/0", ""),
        ("by one with no selector", spare(json!({})).with([rule(Value::Null, "NoSchedule")]), "25%/0", ""),
        ("a class with other CEL", world(json!({}), "device.capacity['x'].y > 1").with([slice(2, json!({}))]), "25%/25%", "too complex"),
        ("all of a node's", asking(json!({"exactly": {"allocationMode": "All"}})), "25%/25%", "cannot be counted"),
        ("alternatives", asking(json!({"exactly": null, "firstAvailable": []})), "25%/25%", "alternatives"),
    ] {
        let reply = world.roll(&dra(2));
        assert_eq!(reply.strategy(), strategy, "{name}: {}", reply.text());
        assert!(reply.text().contains(words), "{name}: {}", reply.text());
    }
}

#[wasm_bindgen_test(unsupported = test)]
fn a_device_that_nodes_list_asks_nothing_about_dra() {
    let reply = gpus(2).shipped().adaptive().running(&gpu(2), 0..2).roll(&gpu(2));
    assert_eq!(reply.strategy(), "0/1");
    assert!(reply.calls.iter().all(|(_, query)| query["api_version"] != "resource.k8s.io/v1"));
}

#[wasm_bindgen_test(unsupported = test)]
fn dra_may_supply_a_device_that_no_node_lists() {
    let nic = app(4).needs("example.com/nic", "1");
    assert!(!nodes(3).shipped().create(&nic).says("bound of 0").accepted);
    let reply = nodes(3).shipped().with([slice(0, json!({})), class_behind("example.com/nic")]).create(&nic);
    assert_eq!(reply.says("DRA supplies them").strategy(), "25%/25%");
}

#[wasm_bindgen_test(unsupported = test)]
fn a_device_that_dra_has_free_beside_a_device_plugin_stops_no_pod() {
    let mixed = |class: &str| {
        let world = nodes(2).node(0, allocatable(GPU, "1")).defaults().running(&gpu(1), [0]);
        world.with([slice(1, json!({})), class_behind(class)])
    };
    let surging = gpu(1).strategy(rolling(1, 0));
    assert_eq!(mixed(GPU).roll(&surging).strategy(), "1/0");
    assert_eq!(mixed(GPU).roll(&gpu(1)).strategy(), "25%/25%");
    assert_eq!(
        mixed(GPU).with([allocated(1, json!({}))]).roll(&gpu(1)).says("DRA supplies them").strategy(),
        "25%/25%"
    );
    assert_eq!(mixed("example.com/nic").roll(&surging).strategy(), "Recreate");
}

#[wasm_bindgen_test(unsupported = test)]
fn of_the_autoscalers_only_karpenter_is_not_counted_on_for_a_pod_that_claims_a_device() {
    let member = |label: &str| {
        world(json!({}), "device.driver == 'gpu.example.com'").each(json!({"metadata": {"labels": {label: "web"}}}))
    };
    let reply = member("karpenter.sh/nodepool").with([object("NodePool", "web", json!({}))]).roll(&dra(2));
    assert_eq!(reply.says("may or may not add a node").strategy(), "25%/25%");
    assert_eq!(member("eks.amazonaws.com/nodegroup").with([growing_group()]).roll(&dra(2)).strategy(), "25%/0");
}
