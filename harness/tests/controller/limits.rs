//! What the controller's account can write.

use std::sync::atomic::{AtomicU32, Ordering};

use axum::{Json, Router, routing::post};
use harness::{
    api::Api,
    plane::webhooks::{Webhooks, allow},
};

use crate::*;

#[test]
fn its_account_can_change_no_image_and_stop_no_pod() {
    let stage = shared_stage();
    let (bench, api) = (
        Bench::new(&stage.plane, &[], 1, json!({})),
        Api::from_kubeconfig(&stage.plane.controller_kubeconfig().unwrap()).unwrap(),
    );
    bench.start(&bench.app(2));
    let (deployment, place) = (format!("{}?dryRun=All", bench.0.path()), &bench.0.name);
    let name = |group, plural| bench.list(group, plural)[0]["metadata"]["name"].as_str().unwrap().to_owned();
    let set = format!("/apis/apps/v1/namespaces/{place}/replicasets/{}/status", name("/apis/apps/v1", "replicasets"));
    let pod = format!("/api/v1/namespaces/{place}/pods/{}", name("/api/v1", "pods"));
    let annotated = |key: &str, value: Value| json!({"metadata": {"annotations": {key: value}}});
    let replicas = |count: u8| json!({"spec": {"replicas": count}});
    let refusal = |result: anyhow::Result<Value>| result.map_or_else(|error| error.to_string(), |_| String::new());
    for (path, patch, words) in [
        (
            &deployment,
            with_pod(&json!({}), json!({"containers": [{"name": "app", "image": "other"}]})),
            "only the strategy",
        ),
        (&deployment, json!({"spec": {"paused": true}}), "only the strategy"),
        (&deployment, labelled(json!({})), "that steers"),
        (&deployment, json!({"metadata": {"labels": {"kueue.x-k8s.io/queue-name": "a"}}}), "that steers"),
        (&deployment, json!({"spec": {"template": annotated("example.com/stamp", "1".into())}}), "only the strategy"),
        (&deployment, annotated("rollout-guard/allow-downtime", "true".into()), "that steers"),
        (&deployment, annotated("meta.helm.sh/release-name", "other".into()), "that steers"),
        (&set, annotated("example.com/stamp", "1".into()), "that steers"),
        (&deployment, json!({"metadata": {"finalizers": ["example.com/hold"]}}), "only the strategy"),
        (&deployment, annotated("rollout-guard/replicas", "auto".into()), "that steers"),
        (&deployment, annotated("deployment.kubernetes.io/revision", Value::Null), "that steers"),
        (&deployment, replicas(1), "a count that is auto"),
        (&set, json!({"status": {"availableReplicas": 1}}), "only the strategy"),
    ] {
        let said = refusal(api.patch(path, &patch));
        assert!(said.contains(words), "{patch}: {said}");
    }
    assert!(refusal(api.send("DELETE", &pod, None)).contains("that has no node"));
    assert!(refusal(api.get("/api/v1/secrets")).contains("forbidden"));
    api.patch(&deployment, &with_strategy(&annotated("rollout-guard/applied", "{}".into()), rolling(0, 1))).unwrap();
    api.patch(&set, &json!({"status": {"conditions": [{"type": "ReplicaFailure", "status": "True"}]}})).unwrap();
    bench.kubectl("scale deployment/app --replicas=4");
    bench.kubectl(r#"annotate deployment/app rollout-guard/applied={"count":{"kept":4,"manifest":2},"version":1}"#);
    api.patch(&deployment, &replicas(2)).unwrap();
    assert!(refusal(api.patch(&deployment, &replicas(1))).contains("kept for an autoscaler"));
    bench.kubectl("annotate deployment/app rollout-guard/replicas=auto");
    api.patch(&deployment, &replicas(1)).unwrap();
    assert!(refusal(api.patch(&deployment, &replicas(0))).contains("never to 0"));
}

#[test]
fn a_correction_passes_where_a_webhook_stamps_every_write() {
    static WRITES: AtomicU32 = AtomicU32::new(0);
    let stamp = async |Json(review): Json<Value>| {
        let count = WRITES.fetch_add(1, Ordering::Relaxed).to_string();
        let annotations = json!({"example.com/stamp": count, "kubernetes.io/change-cause": count});
        let stamps = json!({"metadata": {"annotations": annotations, "labels": {"stamp": count}}});
        let object = merged(review["request"]["object"].clone(), stamps);
        allow(review, &object)
    };
    let stage = shared_stage();
    let routes = Router::new().route("/deployments", post(stamp));
    let _webhook = Webhooks::start(&stage.plane, "zz-stamp", routes, &[("stamp", "deployments", json!({}))]).unwrap();
    let bench = Bench::new(&stage.plane, &[WATCHED, "stamp"], 4, json!({}));
    bench.start(&bench.large_app(4));
    assert!(eventually(PATIENT, || bench
        .kubectl("label deployment/app a=b --dry-run=server -o json")
        .contains("example.com/stamp")));

    bench.set_image(2);
    assert_eq!(bench.finish(), 3);
    bench.event("Corrected");
    assert_eq!(bench.events("CorrectionFailed"), [""; 0]);
    assert!(bench.stored()["metadata"]["labels"]["stamp"].is_string());
}
