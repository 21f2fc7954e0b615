//! What it changes, and what it leaves alone.

use harness::plane::{
    controller::{self, Controller, WATCHED},
    kubelets::UNATTENDED,
};

use crate::*;

#[test]
fn a_correction_stands_through_each_kind_of_apply_and_the_next_rollout_is_planned_anew() {
    let stage = shared_stage();
    let bench = watched(&stage.plane, 3);
    let manifest = with_strategy(&bench.large_app(3), rolling(2, 0));
    bench.kubectl_with("apply --server-side -f -", &manifest);
    bench.finish();
    // No kubelet starts these pods, so the rollout stays under way.
    let slow = merged(manifest.clone(), json!({"spec": {"template": {"metadata": {"annotations": {UNATTENDED: ""}}}}}));
    bench.kubectl_with("apply --server-side -f -", &slow);
    let said = bench.event("Corrected");
    assert!(said.starts_with("set maxSurge: 0, maxUnavailable: 1 because a new pod has no room"), "{said}");
    assert!(said.contains("a pod needs 5 cpu") && said.ends_with("[no-room]"), "{said}");
    let managers = || bench.stored()["metadata"]["managedFields"].to_string();
    assert!(eventually(PATIENT, || !managers().contains(r#""manager":"rollout-guard""#)));
    for write in [
        "apply --server-side",
        "apply --server-side --force-conflicts --field-manager=argocd-controller",
        "apply",
        "replace",
    ] {
        bench.kubectl_with(&format!("{write} -f -"), &slow);
        assert_eq!(bench.strategy(), rolling(0, 1), "{write}");
    }
    bench.0.add_nodes(3, &[json!({}), json!({})]).unwrap();
    bench.kubectl_with("replace -f -", &manifest);
    assert_eq!((bench.strategy(), bench.events("Corrected").len()), (rolling(2, 0), 1));
}

#[test]
fn it_goes_no_further_than_it_must() {
    let stage = shared_stage();
    // The author's strategy is enough.
    let bench = watched(&stage.plane, 4);
    bench.start(&bench.large_app(4));
    bench.set_image(2);
    assert_eq!((bench.finish(), bench.strategy()), (3, rolling("25%", "25%")));
    // A quota has room for one extra pod of two, so none needs to stop.
    let bench = watched(&stage.plane, 1);
    bench.start(&bench.app(8));
    bench.kubectl("create quota pods --hard=pods=9");
    assert!(eventually(PATIENT, || bench.list("/api/v1", "resourcequotas")[0]["status"]["used"]["pods"] == "8"));
    bench.set_image(2);
    assert_eq!(bench.finish(), 8);
}

#[test]
fn it_waits_for_a_node_that_is_joining_and_for_a_neighbour_that_is_stopping() {
    let stage = shared_stage();
    let [joined, vacated] = [(); 2].map(|()| watched(&stage.plane, 2));
    [&joined, &vacated].iter().for_each(|it| it.start(&it.large_app(2)));
    let ready = |status: &str| json!({"status": {"conditions": [{"type": "Ready", "status": status}]}});
    let taints = json!({"spec": {"taints": [{"key": "node.kubernetes.io/not-ready", "effect": "NoSchedule"}]}});
    joined.0.add_nodes(2, &[merged(ready("False"), taints)]).unwrap();
    vacated.0.add_nodes(2, &[json!({})]).unwrap();
    let pod = vacated.large_app(1)["spec"]["template"]["spec"].take();
    let pod = merged(pod, json!({"nodeName": vacated.0.node_name(2)}));
    vacated
        .0
        .create(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "neighbour"}, "spec": pod}))
        .unwrap();
    vacated.kubectl("delete pod neighbour --wait=false");
    for bench in [&joined, &vacated] {
        bench.set_image(2);
    }
    assert!(joined.event("RolloutWaiting").ends_with("is joining"));
    assert_eq!(vacated.stall(), 2);
    stage.plane.api.patch(&format!("/api/v1/nodes/{}/status", joined.0.node_name(2)), &ready("True")).unwrap();
    joined.0.taint(2, "node.kubernetes.io/not-ready", false).unwrap();
    vacated.kubectl("delete pod neighbour --force");
    for bench in [&joined, &vacated] {
        assert_eq!((bench.finish(), bench.events("Corrected")), (2, vec![]));
    }
}

#[test]
fn no_pod_stops_for_one_that_could_not_run_with_room() {
    let stage = shared_stage();
    let claim = json!({"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "mistyped"}}]});
    let benches = [claim, json!({"priorityClassName": "mistyped"})].map(|pod| {
        let bench = Bench::new(&stage.plane, &[], 4, json!({}));
        bench.start(&with_strategy(&bench.large_app(4), rolling(1, 0)));
        bench.kubectl(&format!("label namespace {} {WATCHED}=alone", bench.0.name));
        let note = json!({"author": rolling(1, 1)["rollingUpdate"], "set": rolling(1, 0)["rollingUpdate"], "reason": "surge"});
        let record = json!({"metadata": {"annotations": {"rollout-guard/applied": json!({"version": 1, "strategy": note}).to_string()}}});
        stage.plane.api.patch(&bench.0.path(), &with_pod(&record, pod)).unwrap();
        bench
    });
    for bench in &benches {
        bench.event("RolloutStuck");
        assert_eq!((bench.0.wait(&bench.stored(), STILL).fewest_ready, bench.strategy()), (4, rolling(1, 0)));
    }
}

#[test]
fn a_replica_set_that_has_been_refused_for_long_tries_again_at_once() {
    let stage = shared_stage();
    let bench = Bench::new(&stage.plane, &[], 1, json!({}));
    bench.start(&bench.app(2));
    bench.kubectl("create quota pods --hard=pods=2");
    assert!(eventually(PATIENT, || bench.list("/api/v1", "resourcequotas")[0]["status"]["used"]["pods"] == "2"));
    bench.set_image(2);
    // Each write costs it a failure, which doubles its wait.
    (0..20).for_each(|it| drop(bench.kubectl(&format!("annotate replicasets --all --overwrite poke={it}"))));
    bench.0.install(WATCHED).unwrap();
    bench.kubectl("annotate deployment/app rollout-guard/allow-downtime=true");
    assert_eq!(bench.finish(), 1);
}

#[test]
fn the_schedulers_back_off_of_five_minutes_does_not_hold_a_rollout_up() {
    // A node that comes or goes in another test would end that back-off too.
    let (plane, _server) = harness::conformance::stage().unwrap();
    let (_controller, bench) = (start_controller(&plane).leading().unwrap(), watched(&plane, 2));
    bench.start(&with_pod(&bench.app(2), anti_affinity(HOSTNAME, false)));
    bench.kubectl_with("replace -f -", &bench.app(2));
    assert_eq!(bench.finish(), 1);
}

#[test]
fn what_is_paused_skipped_rescued_uncovered_or_only_warned_of_stays_as_it_is() {
    let stage = shared_stage();
    let warn = merged(controller::settings(PATIENCE).unwrap(), json!({"mode": "warn"}));
    let reporter = Controller::start(&stage.plane, "reported", &warn).unwrap();
    let annotated =
        |key: &str, value: Value| json!({"metadata": {"annotations": {format!("rollout-guard/{key}"): value}}});
    let both = |surge: u8| json!({"maxSurge": surge, "maxUnavailable": 0});
    let rescue = json!({"version": 1, "strategy": {"author": both(2), "set": both(2), "reason": "rescue"}}).to_string();
    let cases = [
        (WATCHED, json!({"spec": {"paused": true}})),
        (WATCHED, annotated("skip", "surge".into())),
        (WATCHED, annotated("applied", rescue.into())),
        ("uncovered", json!({})),
        ("reported", json!({})),
    ];
    let benches = cases.map(|(label, patch)| {
        let bench = Bench::new(&stage.plane, &[], 2, json!({}));
        bench.start(&with_strategy(&bench.large_app(2), rolling(2, 0)));
        bench.set_image(2);
        assert!(eventually(PATIENT, || bench.stored()["status"]["updatedReplicas"] == 2));
        stage.plane.api.patch(&bench.0.path(), &patch).unwrap();
        bench.kubectl(&format!("label namespace {} {label}=alone", bench.0.name));
        bench.kubectl("annotate deployment/app looked=again");
        bench
    });
    let said = benches[4].event("CorrectionWithheld");
    assert!(said.starts_with("would set maxSurge: 0, maxUnavailable: 1 because"), "{said}");
    assert!(reporter.shows(r#"rollout_guard_controller_role{role="reporter"} 1"#));
    assert_eq!(benches[0].stall(), 2);
    for (at, bench) in benches.iter().enumerate() {
        assert_eq!(
            (bench.strategy(), bench.events("RolloutStuck").len()),
            (rolling(2, 0), [0, 0, 1, 0, 1][at]),
            "{at}"
        );
    }
}

#[test]
fn an_operator_that_undoes_a_correction_gets_an_event_and_no_write_loop() {
    let stage = shared_stage();
    // It acts at admission, so that no old pod stops in between.
    let bench = Bench::new(&stage.plane, &["stubborn"], 2, json!({}));
    let _operator = harness::plane::webhooks::Webhooks::stubborn(&stage.plane, rolling(1, 0)).unwrap();
    assert!(eventually(PATIENT, || bench
        .kubectl_with("apply --dry-run=server -o yaml -f -", &bench.app(1))
        .contains("maxSurge: 1")));
    bench.kubectl(&format!("label namespace {} {WATCHED}=alone", bench.0.name));
    bench.start(&bench.large_app(2));
    bench.set_image(2);
    assert!(bench.event("CorrectionUndone").contains("only after a growing wait"));
    assert_eq!(bench.stall(), 2);
    let writes = stage
        .controller
        .log()
        .lines()
        .filter(|it| it.contains(&format!("\"{}\"", bench.0.name)) && it.contains("\"Corrected\""))
        .count();
    assert!(writes <= 2 && bench.stored()["metadata"]["generation"].as_i64() <= Some(4), "{writes}");
}

#[test]
fn auto_follows_the_nodes_but_not_a_cordon_nor_a_count_of_ones_own() {
    let stage = shared_stage();
    let [bench, own] = [(); 2].map(|()| watched(&stage.plane, 1));
    for it in [&bench, &own] {
        it.start(&merged(it.app(1), json!({"metadata": {"annotations": {"rollout-guard/replicas": "auto"}}})));
    }
    let count = |it: &Bench| it.stored()["spec"]["replicas"].take();
    own.0.add_nodes(1, &[json!({})]).unwrap();
    own.kubectl("scale deployment/app --replicas=2");
    own.0.add_nodes(2, &[json!({})]).unwrap();
    bench.0.add_nodes(1, &[json!({}), json!({})]).unwrap();
    assert_eq!(
        bench.event("Corrected"),
        "scale to 3 replicas because rollout-guard/replicas is auto, and the eligible nodes changed"
    );
    bench.finish();
    bench.0.cordon(1, true).unwrap();
    let dead = json!({"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}});
    stage.plane.api.patch(&format!("/api/v1/nodes/{}/status", bench.0.node_name(2)), &dead).unwrap();
    bench.0.taint(2, "node.kubernetes.io/unreachable", true).unwrap();
    assert!(!eventually(std::time::Duration::from_secs(PATIENCE * 7), || count(&bench) != 3));
    bench.kubectl(&format!("delete node {}", bench.0.node_name(2)));
    assert!(eventually(PATIENT, || count(&bench) == 1), "{}", stage.controller.log());
    assert_eq!(count(&own), 2);
}
