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
    assert!(refusal(api.send("DELETE", &pod, None)).contains("that is not Ready"));
    let whole_set = format!("{}?dryRun=All", set.trim_end_matches("/status"));
    let other_image = with_pod(&json!({}), json!({"containers": [{"name": "app", "image": "other"}]}));
    for (path, patch, words) in [
        (&whole_set, other_image, "only the strategy"),
        (&whole_set, replicas(1), "may only raise"),
        (&whole_set, replicas(3), "not past that of the Deployment"),
        (&whole_set, annotated("deployment.kubernetes.io/desired-replicas", "9".into()), "that steers"),
        (&format!("{pod}/status"), json!({"status": {"phase": "Failed"}}), "only the strategy"),
        (&format!("{pod}/status"), json!({"metadata": {"labels": {"app": "other"}}}), "that steers"),
        (&format!("{pod}/status"), json!({"status": {"nominatedNodeName": "other"}}), "that has none"),
    ] {
        let said = refusal(api.patch(path, &patch));
        assert!(said.contains(words), "{patch}: {said}");
    }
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

#[test]
fn its_account_can_create_no_pod_that_runs() {
    let stage = shared_stage();
    let bench = Bench::new(&stage.plane, &[], 1, json!({}));
    let api = Api::from_kubeconfig(&stage.plane.controller_kubeconfig().unwrap()).unwrap();
    let variable = |optional: bool| {
        let source =
            json!({"configMapKeyRef": {"name": "rollout-guard-never-starts", "key": "none", "optional": optional}});
        json!([{"name": "V", "valueFrom": source}])
    };
    let probe = json!({"name": "app", "image": "app:1", "command": ["/dev/null/never-starts"], "env": variable(false)});
    let create = |container: Value, spec: Value| {
        let metadata = json!({"name": "probe", "annotations": {"rollout-guard/probe-of": "app"}});
        let spec = merged(json!({"containers": [merged(probe.clone(), container)]}), spec);
        let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec});
        api.send("POST", &format!("/api/v1/namespaces/{}/pods?dryRun=All", bench.0.name), Some(&pod))
    };
    create(json!({}), json!({})).unwrap();
    for (container, spec) in [
        (json!({"command": ["sh"]}), json!({})),
        (json!({"command": null}), json!({})),
        (json!({"env": null}), json!({})),
        (json!({"env": variable(true)}), json!({})),
        (json!({}), json!({"initContainers": [{"name": "init", "image": "app:1"}]})),
        (json!({}), json!({"volumes": [{"name": "root", "hostPath": {"path": "/"}}]})),
        (json!({}), json!({"hostNetwork": true})),
    ] {
        let refusal = create(container.clone(), spec.clone()).unwrap_err().to_string();
        assert!(refusal.contains("only a probe pod"), "{container} {spec}: {refusal}");
    }
}
