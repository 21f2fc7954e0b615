//! Several writes, with the cluster changing between them.

use std::collections::BTreeSet;

use harness::plane::{Plane, kubelets::ABSENT_IMAGE, webhooks::Webhooks};

use crate::support::*;

fn with_port(bench: &Bench, replicas: i64) -> Value {
    bench.0.deployment(replicas, json!({}), json!({"ports": [{"containerPort": 80, "hostPort": 80}]}))
}

fn with_image(manifest: &Value, image: &str) -> Value {
    manifest.to_string().replace("app:1", image).parse().unwrap()
}

fn pods(bench: &Bench) -> BTreeSet<String> {
    let pods = bench.list("/api/v1", "pods").into_iter().filter(|it| it["metadata"]["deletionTimestamp"].is_null());
    pods.map(|it| it["metadata"]["name"].to_string()).collect()
}

/// The policy reads from watches, which trail the API server.
#[track_caller]
fn wait_until_a_dry_run_says(bench: &Bench, words: &str) {
    let dry_run = || bench.kubectl("set image deployment/app app=app:9 --dry-run=server -o yaml");
    assert!(eventually(PATIENT, || dry_run().contains(words)), "no {words} in {}", dry_run());
}

#[test]
fn a_rollback_in_an_incident_restarts_no_pod() {
    let stage = shared_stage();
    for (drops_label, fills_a_node, back) in [
        (false, false, "rollout undo deployment/app"),
        (false, true, "apply -f -"),
        (true, false, "rollout undo deployment/app"),
        (true, true, "replace -f -"),
    ] {
        let bench = stage.bench(&["capacity"], 3, json!({}));
        let plain = bench.0.deployment(3, json!({}), json!({"resources": {"requests": {"cpu": 3}}}));
        let manifest = labelled(plain.clone());
        assert!(eventually(PATIENT, || bench
            .kubectl_with("apply --dry-run=server -f -", &manifest)
            .contains("a hard spread")));
        bench.start(&manifest);
        let serving = pods(&bench);
        bench.apply(&with_image(if drops_label { &plain } else { &manifest }, ABSENT_IMAGE));
        assert!(eventually(PATIENT, || bench.stored()["status"]["replicas"] == 4));
        if fills_a_node {
            let tenant = json!({"name": "tenant", "image": "tenant", "resources": {"requests": {"cpu": 2}}});
            let spec = json!({"nodeName": bench.0.node_name(2), "containers": [tenant]});
            let node = format!("/api/v1/nodes/{}/status", bench.0.node_name(2));
            stage.plane.api.patch(&node, &json!({"status": {"allocatable": {"cpu": "4"}}})).unwrap();
            bench
                .0
                .create(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "tenant"}, "spec": spec}))
                .unwrap();
        } else {
            bench.0.cordon(2, true).unwrap();
        }
        if fills_a_node && !drops_label {
            wait_until_a_dry_run_says(&bench, "a soft spread");
        }
        bench.kubectl_with(back, &if back.ends_with('-') { manifest } else { Value::Null });
        assert_eq!((bench.finish(), bench.revisions()), (3, 2), "{back}");
        assert!(pods(&bench).is_superset(&serving), "{back}");
    }
}

#[test]
fn stop_first_goes_once_the_pods_that_run_leave_room_whatever_came_between() {
    let stage = shared_stage();
    let bench = stage.bench(&["capacity"], 1, json!({}));
    bench.start(&with_port(&bench, 1));
    wait_until_a_dry_run_says(&bench, "maxSurge: 0");
    bench.set_image(2);
    assert_eq!((bench.finish(), bench.strategy()), (0, rolling(0, 1)));
    bench.0.add_nodes(1, &[json!({})]).unwrap();
    bench.kubectl("rollout pause deployment/app");
    wait_until_a_dry_run_says(&bench, "maxUnavailable: 0");
    bench.set_image(3);
    bench.kubectl("rollout resume deployment/app");
    assert_eq!(bench.finish(), 1);

    let bench = stage.bench(&["capacity"], 3, json!({}));
    bench.start(&with_port(&bench, 3));
    bench.set_image(2);
    assert_eq!((bench.finish(), bench.strategy()), (2, rolling(0, 1)));
    bench.kubectl("scale deployment/app --replicas=1");
    bench.finish();
    bench.apply(&with_pod(&with_port(&bench, 1), json!({"nodeSelector": {"typo": "x"}})));
    assert_eq!(bench.stall(), 1);
    bench.apply(&with_image(&with_port(&bench, 1), "app:3"));
    assert_eq!(bench.finish(), 1);
}

#[test]
fn pods_that_wait_for_another_pool_do_not_take_stop_first_away() {
    // So many Pending pods would slow the other tests' scheduler.
    let stage = Stage::start(Plane::start().unwrap()).unwrap();
    let bench = stage.bench(&["capacity"], 3, json!({}));
    bench.start(&bench.0.deployment(3, json!({}), json!({"resources": {"requests": {"cpu": 5}}})));
    let other = json!({"name": "other", "image": "other", "resources": {"requests": {"cpu": 1}}});
    for number in 0..257 {
        let metadata = json!({"name": format!("other-{number}"), "namespace": "default"});
        let spec = json!({"nodeSelector": {"pool": "absent"}, "containers": [other]});
        stage
            .plane
            .api
            .create(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}))
            .unwrap();
    }
    bench.set_image(2);
    assert_eq!((bench.finish(), bench.strategy()), (2, rolling(0, 1)));
}

#[test]
fn a_manifest_that_names_only_max_unavailable_applies_with_and_without_the_policy() {
    let stage = shared_stage();
    let cases = ["apply -f -", "apply --server-side -f -"].into_iter().flat_map(|write| [(write, 3), (write, 1)]);
    for (write, replicas) in cases {
        let bench = stage.bench(&["capacity"], replicas, with_gpu());
        let manifest = with_strategy(&bench.gpu_app(replicas as i64), json!({"rollingUpdate": {"maxUnavailable": 0}}));
        bench.kubectl_with(write, &manifest);
        bench.finish();
        for _ in 0..2 {
            bench.kubectl_with(write, &with_image(&manifest, "app:2"));
        }
        assert_eq!((bench.finish(), bench.revisions()), (replicas - 1, 2), "{write}");
        // To the API server, that is the same as a policy server that is down.
        bench.kubectl(&format!("label namespace {} capacity-", bench.0.name));
        let scaled_down = merged(with_image(&manifest, "app:2"), json!({"spec": {"replicas": 1}}));
        let is_unguarded = || {
            bench.kubectl_with(write, &scaled_down);
            bench.strategy()["rollingUpdate"]["maxUnavailable"] == 0
        };
        assert!(eventually(PATIENT, is_unguarded), "{write}");
    }
}

#[test]
fn a_manifest_that_a_later_webhook_rewrites_restarts_no_pod_when_it_is_written_again() {
    let stage = shared_stage();
    let _mirror = Webhooks::mirror(&stage.plane).unwrap();
    let bench = stage.bench(&["mirror"], 3, json!({}));
    let manifest = labelled(bench.app(3));
    let is_rewritten = || bench.kubectl_with("apply --dry-run=server -o yaml -f -", &manifest).contains("mirror.");
    assert!(eventually(PATIENT, is_rewritten));
    bench.start(&manifest);
    bench.0.install("deploy").unwrap();
    for write in ["apply -f -", "replace -f -", "apply --server-side --force-conflicts -f -"] {
        bench.kubectl_with(write, &manifest);
        assert_eq!(bench.revisions(), 1, "{write}");
    }
    assert!(bench.apply(&with_image(&manifest, "app:2")).contains("[spread-added]"));
}
