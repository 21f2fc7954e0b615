//! Each cure, beside the fault that it cures.

use harness::plane::kubelets::ABSENT_IMAGE;

use crate::support::*;

#[test]
fn one_replica_on_one_gpu_deadlocks_without_the_policy_and_finishes_with_it() {
    let stage = shared_stage();
    let [without, with] = [stage.bench(&[], 1, with_gpu()), stage.guarded(1, with_gpu())];
    for bench in [&without, &with] {
        bench.start(&bench.gpu_app(1));
        bench.set_image(2);
    }
    without.stall();
    with.finish();
    assert_eq!(with.strategy(), recreate());
}

#[test]
fn eight_replicas_dip_to_six_without_the_policy_and_never_with_it() {
    let stage = shared_stage();
    let [without, with] = [stage.bench(&[], 8, json!({})), stage.guarded(8, json!({}))];
    // At first no new pod starts, or on a busy machine one could be Ready before the second old one has stopped.
    for bench in [&without, &with] {
        bench.start(&bench.app(8));
        bench.kubectl(&format!("set image deployment/app app={ABSENT_IMAGE}"));
    }
    let fewest = |bench: &Bench| stage.plane.kubelets.with(&bench.0.name, |activity| activity.fewest_ready);
    eventually(PATIENT, || fewest(&without) <= 6);
    with.set_image(2);
    assert_eq!((with.finish(), fewest(&without)), (8, 6));
}

#[test]
fn three_replicas_stay_on_three_nodes_though_the_scheduler_prefers_one() {
    let stage = shared_stage();
    let nodes_used = [stage.bench(&[], 3, json!({})), stage.guarded(3, json!({}))].map(|bench| {
        let favourite =
            json!({"matchExpressions": [{"key": HOSTNAME, "operator": "In", "values": [bench.0.node_name(0)]}]});
        let preference =
            json!({"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "preference": favourite}]});
        bench.start(&with_pod(&bench.app(3), json!({"affinity": {"nodeAffinity": preference}})));
        [2, 3, 4].map(|tag| {
            bench.set_image(tag);
            assert_eq!(bench.finish(), 3);
            bench.nodes_in_use().len()
        })
    });
    assert!(nodes_used[0].iter().all(|count| *count < 3), "{nodes_used:?}");
    assert_eq!(nodes_used[1], [3, 3, 3]);
}

#[test]
fn with_taints_ignored_a_pod_lost_from_a_cordoned_node_waits_for_it() {
    let stage = shared_stage();
    let [honor, ignore] = [stage.guarded(3, json!({})), stage.bench(&["ignore-taints"], 3, json!({}))];
    for bench in [&honor, &ignore] {
        bench.start(&bench.app(3));
        bench.0.cordon(2, true).unwrap();
        bench.kubectl(&format!("delete pods --field-selector spec.nodeName={}", bench.0.node_name(2)));
    }
    assert_eq!(ignore.stall(), 2);
    honor.finish();
    assert_eq!(honor.nodes_in_use().len(), 2);
    ignore.0.cordon(2, false).unwrap();
    ignore.finish();
    assert_eq!(ignore.nodes_in_use().len(), 3);
}

#[test]
fn anti_affinity_and_host_ports_at_four_on_four_finish_where_a_blind_surge_does_not() {
    let stage = shared_stage();
    let port = json!({"ports": [{"containerPort": 80, "hostPort": 80}]});
    for (pod, container) in [(anti_affinity(HOSTNAME, false), json!({})), (json!({}), port)] {
        let [blind, as_written, surging] =
            [stage.bench(&[], 4, json!({})), stage.guarded(4, json!({})), stage.guarded(4, json!({}))];
        for (bench, strategy) in [(&blind, rolling(1, 0)), (&as_written, Value::Null), (&surging, rolling(1, 0))] {
            bench.start(&with_strategy(&bench.0.deployment(4, pod.clone(), container.clone()), strategy));
            bench.set_image(2);
        }
        blind.stall();
        assert_eq!((as_written.finish(), surging.finish()), (3, 3));
    }
}

#[test]
fn the_update_that_replaces_anti_affinity_with_spread_finishes() {
    let stage = shared_stage();
    let [without, with] = [stage.bench(&[], 3, json!({})), stage.guarded(3, json!({}))];
    for bench in [&without, &with] {
        bench.start(&with_pod(&bench.app(3), anti_affinity(HOSTNAME, false)));
        bench.apply(&bench.app(3));
    }
    without.stall();
    assert_eq!((with.finish_with_sweeps(), with.nodes_in_use().len()), (2, 3));
    with.set_image(2);
    assert_eq!(with.finish(), 3, "the next rollout surges");
}

#[test]
fn removing_the_gpu_brings_surge_back() {
    let stage = shared_stage();
    let bench = stage.guarded(4, with_gpu());
    bench.start(&bench.gpu_app(4));
    assert!(bench.apply(&bench.app(4)).contains("[strategy-restored]"));
    assert_eq!((bench.finish(), bench.strategy()), (4, rolling("25%", 0)));
}

#[test]
fn a_mistyped_selector_on_a_gpu_service_takes_no_pod_down() {
    let stage = shared_stage();
    let [blind, with] = [stage.bench(&[], 2, with_gpu()), stage.guarded(2, with_gpu())];
    for (bench, strategy) in [(&blind, recreate()), (&with, Value::Null)] {
        let manifest = with_strategy(&bench.gpu_app(2), strategy);
        bench.start(&manifest);
        bench.apply(&with_pod(&manifest, json!({"nodeSelector": {"accelerator": "h10"}})));
    }
    assert_eq!((blind.stall(), with.stall()), (0, 2));
    with.apply(&with_pod(&with.gpu_app(2), json!({"nodeSelector": {"accelerator": "h1000"}})));
    assert_eq!(with.stall(), 2, "nor does a second mistake");
    with.apply(&with.gpu_app(2));
    with.set_image(2);
    with.finish();
}

#[test]
fn two_template_changes_made_while_paused_finish() {
    let stage = shared_stage();
    let _other_pool_for_the_sweeps = stage.bench(&[], 1, json!({}));
    for count in [3, 4] {
        let bench = stage.guarded(count, json!({}));
        let manifest = bench.app(count as i64);
        bench.start(&with_pod(&manifest, anti_affinity(HOSTNAME, false)));
        bench.kubectl("rollout pause deployment/app");
        bench.apply(&manifest);
        bench.set_image(2);
        bench.kubectl("rollout resume deployment/app");
        assert_eq!(bench.finish_with_sweeps(), count - 1);
    }
}

#[test]
fn a_strategy_edit_that_rescues_a_stuck_rollout_is_kept() {
    let stage = shared_stage();
    // The default lookups cannot see the pod that fills the spare node.
    let bench = stage.guarded(2, json!({}));
    let big = json!({"name": "big", "image": "big", "resources": {"limits": {"cpu": 5}}});
    let spec = json!({"nodeName": bench.0.node_name(1), "containers": [big]});
    bench.0.create(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "tenant"}, "spec": spec})).unwrap();
    bench.start(&bench.0.deployment(1, json!({}), json!({"resources": big["resources"]})));
    bench.set_image(2);
    bench.stall();
    bench.kubectl(r#"patch deployment app -p {"spec":{"strategy":{"rollingUpdate":{"maxUnavailable":1}}}}"#);
    bench.finish();
    assert_eq!(bench.strategy(), rolling("25%", 1));
}
