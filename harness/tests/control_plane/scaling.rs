//! The replica bound and `auto`.

use crate::support::*;

#[test]
fn a_scale_past_the_bound_is_rejected_an_autoscalers_passes_and_a_scale_down_always_passes() {
    let stage = shared_stage();
    let bench = stage.guarded(5, json!({}));
    bench.start(&bench.app(3));
    let refused = bench.try_kubectl("scale deployment/app --replicas=10", &Value::Null);
    assert!(!refused.status.success());
    assert!(String::from_utf8_lossy(&refused.stderr).contains("10 replicas exceed the bound of 5"));

    let autoscaler = "--as=system:serviceaccount:kube-system:horizontal-pod-autoscaler --as-group=system:masters";
    assert!(bench.kubectl(&format!("scale deployment/app --replicas=10 {autoscaler}")).contains("[replicas-exceeded]"));
    bench.finish();
    assert_eq!(bench.stored()["status"]["readyReplicas"], 10);
    assert_eq!(bench.nodes_in_use().len(), 5);
    bench.kubectl("scale deployment/app --replicas=5");
    bench.finish();

    bench.kubectl(&format!("delete nodes {}", [2, 3, 4].map(|node| bench.0.node_name(node)).join(" ")));
    bench.0.settle_nodes().unwrap();
    bench.kubectl("scale deployment/app --replicas=4");
    bench.finish();
    assert!(!bench.try_kubectl("scale deployment/app --replicas=5", &Value::Null).status.success());
}

#[test]
fn auto_gives_three_on_three_control_plane_nodes_and_yields_to_explicit_counts() {
    const ROLE: &str = "node-role.kubernetes.io/control-plane";
    let stage = shared_stage();
    let node = json!({"metadata": {"labels": {ROLE: ""}}, "spec": {"taints": [{"key": ROLE, "effect": "NoSchedule"}]}});
    let bench = stage.bench(&["control-plane"], 3, node);
    bench.0.add_nodes(3, &[json!({}), json!({})]).unwrap();
    let pod = json!({"nodeSelector": {ROLE: ""}, "tolerations": [{"key": ROLE, "operator": "Exists"}]});
    let auto =
        merged(with_pod(&bench.app(1), pod), json!({"metadata": {"annotations": {"rollout-guard/replicas": "auto"}}}));
    let with = |replicas: Option<i64>| merged(auto.clone(), json!({"spec": {"replicas": replicas}}));
    for (replicas, nodes) in [(None, 3), (Some(0), 0), (Some(2), 2), (None, 3)] {
        bench.start(&with(replicas));
        assert_eq!(bench.nodes_in_use().len(), nodes, "{replicas:?}");
    }
    let (spec, pods) = (bench.stored()["spec"].take(), bench.list("/api/v1", "pods"));
    bench.start(&with(Some(3)));
    assert_eq!((bench.stored()["spec"].take(), bench.list("/api/v1", "pods"), bench.revisions()), (spec, pods, 1));

    bench.kubectl("scale deployment/app --replicas=1");
    bench.kubectl("label deployment/app a=b");
    assert_eq!(bench.stored()["spec"]["replicas"], 1);
}
