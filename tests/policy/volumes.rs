//! What a pod's volumes leave of the room: where they reach, what a quota allows, and what no lookup shows.

use crate::support::*;

fn four() -> World {
    nodes(4).shipped()
}

/// The claim `data`, bound to a volume with this spec.
fn bound(mode: &str, spec: Value) -> [Value; 2] {
    let claim = merged(claim(mode), json!({"spec": {"volumeName": "disk"}, "status": {"phase": "Bound"}}));
    [object("PersistentVolume", "disk", json!({"spec": spec})), claim]
}

fn with_scratch(object: Value) -> Value {
    let spec = json!({"storageClassName": "fast", "resources": {"requests": {"storage": "1Gi"}}});
    object.pod(json!({"volumes": [{"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": spec}}}]}))
}

fn attached(names: &[&str]) -> Value {
    let volumes: Vec<Value> = names.iter().map(|name| json!({"name": format!("kubernetes.io/csi/{name}")})).collect();
    json!({"status": {"volumesAttached": volumes}})
}

#[wasm_bindgen_test(unsupported = test)]
fn a_volume_keeps_the_pod_to_the_nodes_that_reach_it() {
    let world = |key: &str, value: &str, mode| {
        let terms = json!([{"matchExpressions": [{"key": key, "operator": "In", "values": [value]}]}]);
        four().crowded().with(bound(mode, json!({"nodeAffinity": {"required": {"nodeSelectorTerms": terms}}})))
    };
    let big = |replicas| app(replicas).claim().needs("cpu", "5");
    let zonal = world(ZONE, "a", "ReadWriteMany");
    assert_eq!(zonal.create(&big(2)).says("2 nodes out of reach").strategy(), "0/1");
    let past_the_bound = zonal.create(&big(3));
    assert!(past_the_bound.text().contains("eligible; 2 nodes out of reach"), "{}", past_the_bound.text());
    assert_eq!(zonal.create(&big(1)).strategy(), "25%/0");
    assert_eq!(world(HOSTNAME, "n1", "ReadWriteOnce").create(&big(1)).says("[waits-for-room]").strategy(), "25%/25%");
}

#[wasm_bindgen_test(unsupported = test)]
fn a_quota_counts_the_claims_that_each_pod_brings() {
    let old = with_scratch(app(2)).strategy(rolling(1, 0));
    for (entry, amount, strategy) in [
        ("persistentvolumeclaims", "2", "0/1"),
        ("count/persistentvolumeclaims", "2", "0/1"),
        ("requests.storage", "2Gi", "0/1"),
        ("fast.storageclass.storage.k8s.io/requests.storage", "2Gi", "0/1"),
        ("slow.storageclass.storage.k8s.io/persistentvolumeclaims", "2", "1/0"),
    ] {
        let world = four().with([quota(entry, amount, amount)]);
        assert_eq!(world.running(&old, 0..2).roll(&old).strategy(), strategy, "{entry}");
    }
}

#[wasm_bindgen_test(unsupported = test)]
fn a_volume_that_is_yet_to_be_made_proves_no_room() {
    let pending = merged(claim("ReadWriteMany"), json!({"status": {"phase": "Pending"}}));
    for (world, object, name) in
        [(four(), with_scratch(app(4)), "scratch"), (four().with([pending]), app(4).claim(), "data")]
    {
        let reply = world.create(&object);
        assert_eq!(reply.says(&format!("nothing shows where volume {name} can be made")).strategy(), "25%/25%");
        assert!(reply.spread().starts_with("soft hostname"), "{name}");
    }
    let reply = four().with(bound("ReadWriteMany", json!({}))).create(&app(4).claim());
    assert_eq!((&*reply.strategy(), &*reply.spread()), ("25%/0", "hard hostname, soft zone"));
}

#[wasm_bindgen_test(unsupported = test)]
#[rustfmt::skip]
fn a_node_with_other_disks_of_the_driver_proves_no_room() {
    const GOOGLES: &str = "pd.csi.storage.gke.io^projects/UNSPECIFIED/zones/a/disks/";
    let spare_has = |names: &[&str], spec: Value| nodes(5).shipped().with(bound("ReadOnlyMany", spec)).node(4, attached(names));
    let csi = || json!({"csi": {"driver": "disks.example.com", "volumeHandle": "models"}});
    let built_in = || json!({"gcePersistentDisk": {"pdName": "models", "readOnly": true}});
    let (other, own) = ("disks.example.com^old-models", "disks.example.com^models");
    let limited = |count: Value| {
        let driver = json!({"name": "disks.example.com", "allocatable": {"count": count}});
        spare_has(&[other], csi()).with([object("CSINode", "n4", json!({"spec": {"drivers": [driver]}}))])
    };
    let big = || app(4).claim().needs("cpu", "5");
    let inline = big().pod(json!({"volumes": [merged(built_in(), json!({"name": "data"}))]}));
    check_strategies([
        ("it has none", spare_has(&[], csi()), big(), "25%/0", ""),
        ("another", spare_has(&[other], csi()), big(), "25%/25%", "as many disks attached as it can take"),
        ("and its CSINode allows no more", limited(json!(1)), big(), "25%/25%", "disks attached"),
        ("or one more", limited(json!(2)), big(), "25%/0", ""),
        ("or any number", limited(Value::Null), big(), "25%/0", ""),
        ("that is no reason to loosen", spare_has(&[other], csi()), big().strategy(rolling(1, 0)), "1/0", ""),
        ("the pod's own too", spare_has(&[other, own], csi()), big(), "25%/0", ""),
        ("another driver's", spare_has(&["files.example.com^logs"], csi()), big(), "25%/0", ""),
        ("a built-in disk", spare_has(&[&format!("{GOOGLES}logs")], built_in()), big(), "25%/25%", "disks attached"),
        ("which it has", spare_has(&[&format!("{GOOGLES}logs"), &format!("{GOOGLES}models")], built_in()), big(), "25%/0", ""),
        ("an inline one", spare_has(&[&format!("{GOOGLES}logs")], json!({})), inline, "25%/25%", "disks attached"),
    ]);
}

#[wasm_bindgen_test(unsupported = test)]
fn a_node_that_an_autoscaler_adds_has_no_disks_yet() {
    let member = json!({"metadata": {"labels": {"karpenter.sh/nodepool": "general"}}});
    let disk = bound("ReadOnlyMany", json!({"csi": {"driver": "disks.example.com", "volumeHandle": "models"}}));
    let world = four().each(member).each(attached(&["disks.example.com^logs"])).with(disk);
    assert_eq!(world.create(&app(4).claim()).strategy(), "25%/25%");
    assert_eq!(world.with([object("NodePool", "general", json!({}))]).create(&app(4).claim()).strategy(), "25%/0");
}

#[wasm_bindgen_test(unsupported = test)]
fn adaptive_stops_no_pod_for_an_unmade_volume_where_a_device_is_free() {
    let strategy = |count| gpus(count).shipped().adaptive().create(&with_scratch(gpu(1))).strategy();
    assert_eq!((&*strategy(2), &*strategy(1)), ("25%/25%", "Recreate"));
}

#[wasm_bindgen_test(unsupported = test)]
fn no_pod_is_stopped_for_more_replicas_than_can_mount_the_volume() {
    let world = four().with(bound("ReadWriteOncePod", json!({})));
    let stored = world.stored(&app(1).claim()).ready();
    let reply = world.update(&stored, &app(2).claim().image(2));
    assert_eq!(reply.says("[pods-do-not-fit] only 1 of 2 pods fit").strategy(), "25%/25%");
    assert!(!world.update(&stored, &app(1).claim().image(2)).text().contains("pods-do-not-fit"));
}
