//! The real scheduler's attach limits. The test writes what the attach controller would into each node's status.

use std::thread;

use crate::support::*;

const DRIVER: &str = "disks.example.com";

/// Makes a disk that many nodes may read, and returns a pod's spec that mounts it.
fn add_disk(bench: &Bench, name: &str) -> Value {
    let (handle, modes, size) = (format!("{}-{name}", bench.0.name), ["ReadOnlyMany"], json!({"storage": "1Gi"}));
    let spec = json!({"accessModes": modes, "capacity": size, "csi": {"driver": DRIVER, "volumeHandle": handle}});
    let spec = merged(spec, json!({"claimRef": {"namespace": bench.0.name, "name": name}}));
    let volume = json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": handle}, "spec": spec});
    bench.0.plane.api.create(&volume).unwrap();
    let spec = json!({"accessModes": modes, "volumeName": handle, "resources": {"requests": size}});
    let claim = json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": name}, "spec": spec});
    bench.0.create(&claim).unwrap();
    let is_bound = |claim: &Value| claim["status"]["phase"] == "Bound";
    assert!(eventually(PATIENT, || bench.list("/api/v1", "persistentvolumeclaims").iter().all(is_bound)));
    json!({"volumes": [{"name": name, "persistentVolumeClaim": {"claimName": name}}]})
}

/// Five nodes take one disk each, and four replicas fill four of them. The last may hold another pod's disk.
fn roll_out<'s>(stage: &'s Stage, policies: &[&str], strategy: Value, spare_is_taken: bool) -> Bench<'s> {
    let bench = stage.bench(policies, 5, json!({}));
    let (api, spare) = (&stage.plane.api, bench.0.node_name(4));
    for name in (0..5).map(|index| bench.0.node_name(index)) {
        let spec = json!({"drivers": [{"name": DRIVER, "nodeID": name, "allocatable": {"count": 1}}]});
        let limit =
            json!({"apiVersion": "storage.k8s.io/v1", "kind": "CSINode", "metadata": {"name": name}, "spec": spec});
        api.create(&limit).unwrap();
    }
    if spare_is_taken {
        let spec = json!({"nodeName": spare, "containers": [{"name": "other", "image": "other"}]});
        let spec = merged(add_disk(&bench, "logs"), spec);
        bench
            .0
            .create(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "other"}, "spec": spec}))
            .unwrap();
        let attached = json!([{"name": format!("kubernetes.io/csi/{DRIVER}^{}-logs", bench.0.name), "devicePath": ""}]);
        api.patch(&format!("/api/v1/nodes/{spare}/status"), &json!({"status": {"volumesAttached": attached}})).unwrap();
    }
    let app = bench.0.deployment(4, add_disk(&bench, "models"), json!({"resources": {"requests": {"cpu": 5}}}));
    bench.0.settle_nodes().unwrap();
    bench.start(&with_strategy(&app, strategy));
    bench.set_image(2);
    bench
}

#[test]
fn a_node_at_its_attach_limit_is_no_room_to_surge() {
    let stage = shared_stage();
    let cases: [(&[&str], _, _); 3] =
        [(&[], rolling("25%", 0), true), (&["deploy"], Value::Null, true), (&["deploy"], Value::Null, false)];
    // Side by side, as each waits long for its claims.
    let [blind, taken, free] = thread::scope(|scope| {
        let stage = &*stage;
        let start = |(policies, strategy, is_taken)| scope.spawn(move || roll_out(stage, policies, strategy, is_taken));
        cases.map(start).map(|started| started.join().unwrap())
    });
    assert_eq!(blind.stall(), 4);
    assert_eq!((taken.finish(), taken.strategy()), (3, rolling("25%", "25%")));
    assert_eq!((free.finish(), free.strategy()), (4, rolling("25%", 0)));
}
