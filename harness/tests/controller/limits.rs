//! What the controller's account can write.

use harness::api::Api;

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
        (&deployment, json!({"metadata": {"labels": {"a": "b"}}}), "only the strategy"),
        (&deployment, json!({"metadata": {"finalizers": ["example.com/hold"]}}), "only the strategy"),
        (&deployment, annotated("rollout-guard/replicas", "auto".into()), "only the strategy"),
        (&deployment, annotated("deployment.kubernetes.io/revision", Value::Null), "only the strategy"),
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
    bench.kubectl("annotate deployment/app rollout-guard/replicas=auto");
    api.patch(&deployment, &replicas(1)).unwrap();
    assert!(refusal(api.patch(&deployment, &replicas(0))).contains("never to 0"));
}
