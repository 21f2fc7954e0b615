//! When the controller stops the last pod, and when it lets a rollout wait.

use axum::{Json, Router, routing::post};
use harness::plane::{
    controller::LEASE,
    kubelets::VOLUME_NODE,
    webhooks::{Webhooks, allow},
};

use crate::*;

const HOW_TO_ALLOW: &str = "annotate rollout-guard/allow-downtime=true";

#[test]
fn the_last_pod_waits_for_cpu_until_downtime_is_allowed() {
    let stage = shared_stage();
    let bench = watched(&stage.plane, 1);
    bench.start(&bench.large_app(1));
    bench.set_image(2);
    for said in [bench.event("RolloutStuck"), bench.command("explain"), bench.command("wait")] {
        assert!(said.contains("that would be downtime") && said.contains(HOW_TO_ALLOW), "{said}");
    }
    assert_eq!(bench.stall(), 1);

    bench.kubectl("annotate deployment/app rollout-guard/allow-downtime=true");
    assert_eq!(bench.finish(), 0);
    assert!(bench.event("Corrected").contains("(downtime until a new pod is Ready)"));
}

#[test]
fn one_replica_on_the_only_device_gets_recreate_and_the_event_says_downtime() {
    let stage = shared_stage();
    let bench = Bench::new(&stage.plane, &[WATCHED], 1, with_gpu());
    bench.start(&bench.gpu_app(1));
    bench.set_image(2);
    assert_eq!((bench.finish(), bench.strategy()), (0, recreate()));
    assert!(bench.event("Corrected").starts_with("set strategy Recreate (downtime"));
    let report = bench
        .0
        .plane
        .command(&harness::project::sibling("rollout-guard").unwrap())
        .args(["check", "--live", "--all", "-n", &bench.0.name])
        .output()
        .unwrap();
    let report = String::from_utf8_lossy(&report.stdout);
    assert!(
        report.contains("under the strategy that rollout-guard set") && !report.contains("author chose"),
        "{report}"
    );
}

#[test]
fn only_our_own_tightening_is_taken_back_while_a_node_is_cordoned() {
    let stage = shared_stage();
    let [three, four] = [3, 4].map(|replicas| {
        let bench = watched(&stage.plane, replicas + 1);
        bench.0.cordon(replicas, true).unwrap();
        bench.start(&bench.large_app(replicas as i64));
        bench.set_image(2);
        bench
    });
    assert_eq!((four.finish(), four.strategy()), (3, rolling("25%", "25%")));
    three.expect_event("RolloutWaiting", "a node's return may bring room");
    assert_eq!(three.stall(), 3);
    three.0.cordon(3, false).unwrap();
    assert_eq!((three.finish(), three.events("Corrected")), (3, vec![]));
}

#[test]
fn a_pod_that_must_admit_its_own_replacement_is_never_stopped() {
    let stage = shared_stage();
    let bench = Bench::new(&stage.plane, &[WATCHED], 1, with_gpu());
    bench.start(&bench.gpu_app(1));
    let spec = json!({"selector": {"app": "app"}, "ports": [{"port": 443}]});
    bench
        .0
        .create(&json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "hook"}, "spec": spec}))
        .unwrap();
    // No pod here can answer, so a match condition, which rollout-guard does not read, lets each request pass.
    let webhook = json!({
        "name": "own.rollout-guard.test",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "clientConfig": {"service": {"namespace": bench.0.name, "name": "hook"}},
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"], "operations": ["CREATE"]}],
        "matchConditions": [{"name": "never", "expression": "false"}],
    });
    let (version, kind) = ("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration");
    let configuration =
        json!({"apiVersion": version, "kind": kind, "metadata": {"name": bench.0.name}, "webhooks": [webhook]});
    stage.plane.api.create(&configuration).unwrap();
    bench.kubectl("annotate deployment/app rollout-guard/allow-downtime=true");

    bench.set_image(2);
    bench.expect_event("RolloutStuck", "serve webhook own.rollout-guard.test");
    assert_eq!(bench.stall(), 1);
    let said = bench.command("explain");
    assert!(said.contains("serve webhook own.rollout-guard.test") && !said.contains("maxUnavailable\":1"), "{said}");

    let excluded =
        json!({"objectSelector": {"matchExpressions": [{"key": "app", "operator": "NotIn", "values": ["app"]}]}});
    bench.apply(&merged(configuration, json!({"webhooks": [merged(webhook, excluded)]})));
    assert_eq!(bench.finish(), 0);
}

#[test]
fn a_volume_on_another_node_stops_the_pod_unless_a_worker_holds_it() {
    let stage = shared_stage();
    let [alone, shared] = [false, true].map(|has_worker| {
        let bench = watched(&stage.plane, 1);
        let spec = json!({"accessModes": ["ReadWriteOnce"], "storageClassName": ""});
        let (size, name) = (json!({"storage": "1Gi"}), &bench.0.name);
        let volume = merged(spec.clone(), json!({"capacity": size, "csi": {"driver": "disks.test", "volumeHandle": name}}));
        stage.plane.api.create(&json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name}, "spec": volume})).unwrap();
        let claim = merged(spec, json!({"resources": {"requests": size}, "volumeName": name}));
        bench.0.create(&json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data"}, "spec": claim})).unwrap();
        let mounts = json!({"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]});
        let manifest = with_pod(&bench.large_app(1), mounts.clone());
        bench.start(&manifest);
        if has_worker {
            let pod = with_pod(&bench.app(1), mounts)["spec"]["template"]["spec"].take();
            let pod = merged(pod, json!({"nodeName": bench.0.node_name(0)}));
            bench.0.create(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "worker"}, "spec": pod})).unwrap();
        }
        bench.0.add_nodes(1, &[json!({})]).unwrap();
        let attached = json!({"annotations": {VOLUME_NODE: bench.0.node_name(0)}});
        bench.apply(&merged(manifest, json!({"spec": {"template": {"metadata": attached}}})));
        // This Event stands in for the attach-detach controller's.
        let waiting = || bench.list("/api/v1", "pods").into_iter().find(|pod| pod["spec"]["nodeName"] == bench.0.node_name(1));
        assert!(eventually(PATIENT, || waiting().is_some()));
        let pod = waiting().unwrap()["metadata"]["name"].take();
        bench.0.create(&json!({
            "apiVersion": "v1", "kind": "Event", "metadata": {"name": "attach"}, "type": "Warning", "reason": "FailedAttachVolume",
            "involvedObject": {"kind": "Pod", "namespace": name, "name": pod},
            "message": format!("Multi-Attach error for volume \"{name}\" Volume is already used by pod(s) app"),
        })).unwrap();
        bench
    });
    assert!(alone.event("Corrected").starts_with("set strategy Recreate (downtime"));
    shared.expect_event("RolloutStuck", "pod worker mounts the volume too");
    assert_eq!((shared.0.wait(&shared.stored(), STILL).fewest_ready, shared.events("Corrected")), (1, vec![]));
}

#[test]
fn a_rollout_that_had_stalled_before_the_install_is_only_reported() {
    let (plane, _server) = conformance::stage().unwrap();
    let stalled = |nodes, replicas| {
        let bench = Bench::new(&plane, &[], nodes, with_gpu());
        bench.start(&bench.gpu_app(replicas));
        bench.set_image(2);
        bench
    };
    let benches = [stalled(1, 1), stalled(3, 3)];
    let covered_later = stalled(1, 1);
    assert_eq!(covered_later.stall(), 1);
    benches.iter().for_each(|bench| bench.0.install(WATCHED).unwrap());
    let first = start_controller(&plane).leading().unwrap();
    covered_later.0.install(WATCHED).unwrap();
    for bench in &benches {
        assert!(bench.event("CorrectionWithheld").contains("had stalled before"));
    }
    drop(first);
    let _second = start_controller(&plane).leading().unwrap();
    assert_eq!(covered_later.stall(), 1);
    assert_eq!(benches.each_ref().map(|bench| bench.events("Corrected").len()), [0, 0]);

    benches[0].set_image(3);
    assert_eq!(benches[0].finish(), 0);
}

#[test]
fn none_of_200_single_replicas_in_a_full_pool_goes_down() {
    let (plane, _server) = conformance::stage().unwrap();
    let (controller, bench) = (start_controller(&plane).leading().unwrap(), watched(&plane, 25));
    let release = |image: &str| {
        let app = bench.0.deployment(1, json!({}), json!({"image": image, "resources": {"requests": {"cpu": 1}}}));
        let named =
            |number| app.to_string().replace(r#""app":"app""#, &format!(r#""app":"app-{number}""#)).parse().unwrap();
        let items =
            (0..200).map(|number| merged(named(number), json!({"metadata": {"name": format!("app-{number}")}})));
        bench.kubectl_with(
            "apply --server-side -f -",
            &json!({"apiVersion": "v1", "kind": "List", "items": Vec::from_iter(items)}),
        );
    };
    let activity = || plane.kubelets.with(&bench.0.name, |activity| activity.clone());
    release("app:1");
    assert!(eventually(PATIENT * 3, || activity().ready() == 200));
    bench.0.start_watching();
    release("app:2");
    assert!(eventually(PATIENT * 3, || bench.events("RolloutStuck").len() >= 200), "{}", controller.log());
    assert!(!eventually(STILL, || activity().fewest_ready < 200));
    assert_eq!(bench.events("Corrected"), [""; 0]);
}

#[test]
fn the_policys_lease_lapses_while_corrections_are_refused() {
    // A webhook that changes the template on each write would make a correction start a rollout, which is refused.
    let restart = async |Json(review): Json<Value>| {
        let request = &review["request"];
        let stamp = json!({"spec": {"template": {"metadata": {"annotations": {"stamp": request["uid"]}}}}});
        let is_controllers = request["userInfo"]["username"].as_str().unwrap().ends_with("rollout-guard-controller");
        let object = merged(request["object"].clone(), if is_controllers { stamp } else { json!({}) });
        allow(review, &object)
    };
    let (plane, _server) = conformance::stage().unwrap();
    let routes = Router::new().route("/deployments", post(restart));
    let _webhook = Webhooks::start(&plane, "zz-restart", routes, &[("restart", "deployments", json!({}))]).unwrap();
    let controller = start_controller(&plane).leading().unwrap();
    let (refused, other) = (Bench::new(&plane, &[WATCHED, "restart"], 4, json!({})), watched(&plane, 3));
    let is_held = || plane.api.get(LEASE).is_ok_and(|lease| lease["spec"]["holderIdentity"].is_string());
    refused.start(&refused.large_app(4));
    other.start(&other.large_app(3));
    assert!(is_held());

    refused.set_image(2);
    refused.event("CorrectionFailed");
    assert!(eventually(PATIENT, || !is_held()) && controller.leads(), "{}", controller.log());
    let by_proof = || other.kubectl("set image deployment/app app=app:2 --dry-run=server").contains("[stop-first]");
    assert!(eventually(PATIENT, by_proof));

    refused.kubectl(&format!("label namespace {} restart-", refused.0.name));
    assert!(eventually(PATIENT, is_held));
    assert_eq!(refused.finish(), 3);
}
