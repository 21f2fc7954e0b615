//! What the controller's account can do to a pod in the name of a move.

use harness::api::{self, Api};
use rollout_guard_core::MOVE;

use crate::*;

#[test]
fn its_account_can_move_only_a_covered_deployments_pod_and_evict_only_a_replaced_one() {
    let stage = shared_stage();
    let account = Api::from_kubeconfig(&stage.plane.controller_kubeconfig().unwrap()).unwrap();
    let bench = Bench::new(&stage.plane, &[], 1, json!({}));
    bench.start(&bench.app(1));
    let (namespace, name) = api::key(&bench.list("/api/v1", "pods")[0]);
    let pod = format!("/api/v1/namespaces/{namespace}/pods/{name}");
    let uid = bench.0.stored().unwrap()["metadata"]["uid"].take();
    let owned_by = |name: &str, uid: &Value| {
        let owner =
            json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": name, "uid": uid, "controller": true});
        json!({"metadata": {"labels": {MOVE: "replacing", "pod-template-hash": null}, "ownerReferences": [owner]}})
    };
    let detach = owned_by("app", &uid);
    let answer = |result: anyhow::Result<Value>| result.map_or_else(|error| error.to_string(), |_| "allowed".into());
    let patch = |patch: &Value| answer(account.patch(&format!("{pod}?dryRun=All"), patch));
    let evict = |labels: Value| {
        let eviction =
            json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name, "labels": labels}});
        answer(account.send("POST", &format!("{pod}/eviction?dryRun=All"), Some(&eviction)))
    };
    // The API server's cache of parameters lags behind a write.
    let expect = |ask: &dyn Fn() -> String, words: &str| {
        assert!(eventually(PATIENT, || ask().contains(words)), "{words:?} is not in: {}", ask());
    };

    expect(&|| patch(&detach), "that the drain rule covers");
    bench.kubectl("label deployment/app rollout-guard/highly-available=true");
    expect(&|| patch(&detach), "allowed");
    let also = |more: Value| merged(detach.clone(), more);
    for (write, words) in [
        (also(json!({"metadata": {"labels": {MOVE: null}}})), "only as part of a move"),
        (also(json!({"metadata": {"labels": {"app": "other"}}})), "only a pod's mark"),
        (also(json!({"metadata": {"annotations": {"example.com/note": "1"}}})), "only a pod's mark"),
        (also(json!({"metadata": {"finalizers": ["example.com/hold"]}})), "only a pod's mark"),
        (also(json!({"spec": {"activeDeadlineSeconds": 1}})), "only a pod's mark"),
        (also(json!({"metadata": {"ownerReferences": null}})), "only between a ReplicaSet and"),
        (
            json!({"metadata": {"labels": {MOVE: "waiting", "pod-template-hash": null}}}),
            "only between a ReplicaSet and",
        ),
        (owned_by("other", &uid), "only between a ReplicaSet and"),
        (owned_by("app", &json!("0")), "the Deployment that exists"),
    ] {
        expect(&|| patch(&write), words);
    }
    expect(&|| evict(json!({})), "only as part of a move");
    expect(&|| evict(json!({MOVE: "replaced"})), "only a pod that has been replaced");
    bench.kubectl(&format!("label pod/{name} {MOVE}=replaced"));
    expect(&|| evict(json!({MOVE: "replaced"})), "allowed");
    bench.kubectl("annotate deployment/app rollout-guard/skip=spread,drain");
    expect(&|| patch(&detach), "that the drain rule covers");
    // Of two policies that deny a write, the API server names either.
    bench.kubectl("annotate deployment/app rollout-guard/skip-");

    // Only a pod that is terminating anyway may lose its owner.
    let release = json!({"metadata": {"ownerReferences": null}});
    expect(&|| patch(&release), "only between a ReplicaSet and");
    let unattended = json!({"metadata": {"labels": {MOVE: null}, "annotations": {harness::plane::UNATTENDED: ""}}});
    stage.plane.api.patch(&pod, &unattended).unwrap();
    expect(&|| patch(&release), "only as part of a move");
    stage.plane.api.send("DELETE", &pod, None).unwrap();
    expect(&|| patch(&release), "allowed");
    expect(&|| patch(&merged(release.clone(), json!({"spec": {"activeDeadlineSeconds": 1}}))), "only a pod's mark");
}
