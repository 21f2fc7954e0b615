//! Who gets the room that a correction frees, and whose room the controller waits for.

use harness::plane::kubelets::UNATTENDED;

use crate::*;

/// A Deployment of that name whose new pods never start, so that its rollout stays under way.
fn slow_neighbour(bench: &Bench, name: &str, cpus: u8) {
    let manifest = bench.0.deployment(1, json!({}), json!({"resources": {"requests": {"cpu": cpus}}}));
    let manifest: Value =
        manifest.to_string().replace(r#""app":"app""#, &format!(r#""app":"{name}""#)).parse().unwrap();
    let manifest = merged(manifest, json!({"metadata": {"name": name}}));
    bench.apply(&manifest);
    bench.kubectl(&format!("rollout status deployment/{name}"));
    bench.apply(&merged(manifest, json!({"spec": {"template": {"metadata": {"annotations": {UNATTENDED: ""}}}}})));
    let placed = || {
        bench
            .list("/api/v1", "pods")
            .into_iter()
            .filter(|pod| pod["metadata"]["labels"]["app"] == name && pod["spec"]["nodeName"].is_string())
    };
    assert!(eventually(PATIENT, || placed().count() == 2));
}

#[test]
fn it_waits_only_for_a_rollout_that_will_free_enough() {
    let stage = shared_stage();
    let [unrelated, too_small] = [0, 1].map(|cpus| {
        let bench = watched(&stage.plane, 3);
        bench.start(&bench.large_app(3));
        slow_neighbour(&bench, "slow", cpus);
        bench.set_image(2);
        bench
    });
    for bench in [&unrelated, &too_small] {
        assert!(bench.event("Corrected").contains("maxUnavailable: 1"));
        assert!(!bench.events("RolloutWaiting").concat().contains("holds the room"));
    }

    let holder = watched(&stage.plane, 4);
    holder.start(&holder.large_app(2));
    slow_neighbour(&holder, "slow", 5);
    holder.set_image(2);
    assert!(holder.event("RolloutWaiting").ends_with("/slow holds the room"));
    assert_eq!(holder.events("Corrected"), [""; 0]);
}

#[test]
fn the_freed_room_goes_to_the_new_pod_and_not_to_one_that_arrives_later() {
    // A pod that goes in another test would make the scheduler clear the nomination, perhaps at the last moment.
    let (plane, _server) = conformance::stage().unwrap();
    let (_controller, _other_pool) = (start_controller(&plane).leading().unwrap(), watched(&plane, 1));
    let bench = Bench::new(&plane, &[WATCHED], 1, with_gpu());
    let slow_to_stop = json!({"lifecycle": {"preStop": {"sleep": {"seconds": 15}}}, "resources": {"limits": {GPU: 1}}});
    bench.start(&bench.0.deployment(1, json!({}), slow_to_stop));
    bench.set_image(2);
    bench.event("Corrected");
    // Each node that comes or goes makes the scheduler try the new pod in vain, which lengthens its back-off.
    (0..4).for_each(|_| drop(bench.0.hasten_sweep()));
    let pod = bench.gpu_app(1)["spec"]["template"]["spec"].take();
    bench.0.create(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "rival"}, "spec": pod})).unwrap();

    let is_held = |pod: &Value| pod["status"]["nominatedNodeName"] == bench.0.node_name(0);
    assert!(eventually(PATIENT, || bench.list("/api/v1", "pods").iter().any(is_held)));
    bench.finish();
    assert_eq!(bench.kubectl("get pod rival -o jsonpath={.spec.nodeName}"), "");
}
