//! One GPU replica with a pod that does not go away, under `deploy` and under a blind `Recreate`.

use std::thread;

use harness::plane::UNATTENDED;

use crate::support::*;

/// Takes the one running pod out of the kubelets' hands, and gives it.
fn abandon_pod(bench: &Bench) -> Value {
    let pod = bench.list("/api/v1", "pods").into_iter().find(|pod| pod["status"]["phase"] == "Running").unwrap();
    bench.0.plane.api.patch(&path(&pod), &json!({"metadata": {"annotations": {UNATTENDED: ""}}})).unwrap()
}

fn path(pod: &Value) -> String {
    let (namespace, name) = harness::api::key(pod);
    format!("/api/v1/namespaces/{namespace}/pods/{name}")
}

fn ready_images(bench: &Bench) -> Vec<Value> {
    let is_ready = |pod: &Value| pod["status"]["phase"] == "Running" && pod["metadata"]["deletionTimestamp"].is_null();
    let pods = bench.list("/api/v1", "pods").into_iter().filter(is_ready);
    pods.map(|mut pod| pod["spec"]["containers"][0]["image"].take()).collect()
}

/// [`Bench::finish`] would wait for the pod that lingers.
#[track_caller]
fn check_serves(bench: &Bench, image: &str) {
    assert!(eventually(PATIENT, || ready_images(bench) == [image]), "{}", bench.kubectl("get pods -o yaml"));
    bench.kubectl("rollout status deployment/app --timeout=60s");
}

#[track_caller]
fn check_stays_down(bench: &Bench) {
    assert!(eventually(PATIENT, || ready_images(bench).is_empty()));
    assert!(!eventually(STILL, || !ready_images(bench).is_empty()), "a pod started");
}

/// Once the policy server's watch has brought it the pod, as the warning with `words` shows.
#[track_caller]
fn check_stops_first(bench: &Bench, words: &str) {
    eventually(PATIENT, || bench.kubectl("set image deployment/app app=app:2 --dry-run=server").contains(words));
    let said = bench.set_image(2);
    assert!(said.contains("[stop-first]") && said.contains(words), "{said}");
    assert_eq!(bench.strategy(), rolling(0, 1));
    check_serves(bench, "app:2");
}

#[test]
fn a_terminating_pod_on_a_dead_node_stops_recreate_but_not_the_policys_stop_first() {
    let stage = shared_stage();
    let [blind, guarded] = [stage.bench(&[], 1, with_gpu()), stage.bench(&["deploy"], 1, with_gpu())];
    for (bench, strategy) in [(&blind, recreate()), (&guarded, Value::Null)] {
        bench.start(&with_strategy(&bench.gpu_app(1), strategy));
        assert_eq!(bench.strategy(), recreate());
        let pod = abandon_pod(bench);
        // What the node controller does about a kubelet that has gone silent.
        let silent = json!({"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}});
        stage.plane.api.patch(&format!("/api/v1/nodes/{}/status", bench.0.node_name(0)), &silent).unwrap();
        bench.0.taint(0, "node.kubernetes.io/unreachable", true).unwrap();
        bench.0.add_nodes(1, &[with_gpu()]).unwrap();
        stage.plane.api.send("DELETE", &path(&pod), None).unwrap();
        check_serves(bench, "app:1");
    }
    blind.set_image(2);
    // The dead node may come back with its GPU, so the only pod stops only with its author's leave.
    let waits = || guarded.kubectl("set image deployment/app app=app:2 --dry-run=server").contains("[waits-for-room]");
    assert!(eventually(PATIENT, waits));
    guarded.kubectl("annotate deployment/app rollout-guard/allow-downtime=true");
    check_stops_first(&guarded, "pod on a dead node");
    check_stays_down(&blind);
}

#[test]
fn a_leftover_failed_pod_stalls_recreate_until_the_next_write_but_not_the_policys_stop_first() {
    let stage = shared_stage();
    let [tidy, blind, guarded] = [&[][..], &[], &["deploy"]].map(|policies| stage.bench(policies, 1, with_gpu()));
    for (bench, strategy) in [(&tidy, recreate()), (&blind, recreate()), (&guarded, Value::Null)] {
        bench.start(&with_strategy(&bench.gpu_app(1), strategy));
    }
    for bench in [&blind, &guarded] {
        let evicted = json!({"status": {"phase": "Failed", "reason": "Evicted", "conditions": null}});
        stage.plane.api.patch(&format!("{}/status", path(&abandon_pod(bench))), &evicted).unwrap();
        check_serves(bench, "app:1");
    }
    check_stops_first(&guarded, "a Failed or Completed pod");

    // A real pod takes longer to stop than the controller takes to fall idle, even on a busy machine.
    let stopping = [&tidy, &blind].map(|bench| {
        let pod = abandon_pod(bench);
        bench.set_image(2);
        let is_scaled_down = |it: Value| {
            it["status"]["observedGeneration"] == it["metadata"]["generation"] && it["status"]["replicas"].is_null()
        };
        assert!(eventually(PATIENT, || is_scaled_down(bench.stored())));
        pod
    });
    thread::sleep(STILL);
    for pod in stopping {
        stage.plane.api.send("DELETE", &format!("{}?gracePeriodSeconds=0", path(&pod)), None).unwrap();
    }
    check_serves(&tidy, "app:2");
    check_stays_down(&blind);
    blind.kubectl("label deployment/app woken=yes");
    check_serves(&blind, "app:2");
}
