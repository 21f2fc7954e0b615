//! Tools that write the same thing again and again.

use crate::support::*;

const WRITES: [&str; 3] = ["apply -f -", "apply --server-side --force-conflicts -f -", "replace -f -"];

#[test]
fn repeating_a_write_makes_no_new_replica_set() {
    let stage = shared_stage();
    for write in WRITES {
        let bench = stage.guarded(4, json!({}));
        let manifest = with_strategy(&bench.app(3), rolling(1, 1));
        bench.kubectl_with(&write.replace("replace", "create"), &manifest);
        let spec = bench.stored()["spec"].take();
        assert_eq!(spec["strategy"], rolling(1, 0));
        for _ in 0..2 {
            bench.kubectl_with(write, &manifest);
            bench.kubectl("label --overwrite deployment/app team=a");
            assert_eq!((bench.revisions(), &bench.stored()["spec"]), (1, &spec), "{write}");
        }
        bench.kubectl("scale deployment/app --replicas=4");
        assert_eq!(bench.revisions(), 1);
    }
}

#[test]
fn installing_the_policy_restarts_nothing_and_a_rollback_reuses_its_replica_set() {
    let stage = shared_stage();
    let bench = stage.bench(&[], 4, json!({}));
    bench.start(&bench.app(4));
    let original = bench.stored()["spec"].take();
    bench.0.install("every").unwrap();
    for write in WRITES {
        bench.kubectl_with(write, &bench.app(4));
    }
    bench.kubectl("label deployment/app team=a");
    assert_eq!((bench.revisions(), &bench.stored()["spec"]), (1, &original));

    assert!(bench.kubectl("rollout restart deployment/app").contains("[spread-added]"));
    assert_eq!((bench.finish(), bench.revisions()), (4, 2));
    bench.kubectl("rollout undo deployment/app");
    assert_eq!((bench.revisions(), &bench.stored()["spec"]["template"]), (2, &original["template"]));
    bench.kubectl("rollout undo deployment/app");
    assert_eq!((bench.finish(), bench.revisions()), (4, 2));
    bench.set_image(2);
    assert_eq!(
        (
            bench.revisions(),
            bench.stored()["spec"]["template"]["spec"]["topologySpreadConstraints"].as_array().unwrap().len()
        ),
        (3, 2)
    );
}

#[test]
fn an_operator_that_keeps_writing_its_own_spec_causes_no_new_generation() {
    let stage = shared_stage();
    let bench = stage.guarded(3, json!({}));
    let wanted = with_strategy(&bench.app(3), rolling(1, 1));
    bench.0.create(&wanted).unwrap();
    bench.finish();
    let generation = bench.stored()["metadata"]["generation"].take();
    for _ in 0..10 {
        let mut object = bench.stored();
        object["spec"] = wanted["spec"].clone();
        let drop = json!({"metadata": {"resourceVersion": null, "annotations": {"rollout-guard/applied": null}}});
        let written = stage.plane.api.send("PUT", &bench.0.path(), Some(&merged(object, drop))).unwrap();
        assert_eq!(written["metadata"]["generation"], generation);
    }
    assert_eq!(bench.revisions(), 1);
}

#[test]
fn a_dry_run_shows_the_change_and_a_foreground_delete_ends() {
    let stage = shared_stage();
    let bench = stage.guarded(2, json!({}));
    assert!(bench.kubectl_with("apply --dry-run=server -o yaml -f -", &bench.app(2)).contains("maxUnavailable: 0"));
    assert!(bench.0.stored().is_err());
    bench.start(&bench.app(2));
    bench.kubectl(&format!("delete node {}", bench.0.node_name(1)));
    bench.kubectl("delete deployment/app --cascade=foreground --timeout=90s");
    assert!(bench.0.stored().is_err() && bench.list("/api/v1", "pods").is_empty());
}

#[test]
fn server_side_applying_recreate_over_a_defaulted_strategy_succeeds() {
    let stage = shared_stage();
    let accepted = [stage.bench(&[], 1, json!({})), stage.guarded(1, json!({}))].map(|bench| {
        bench.kubectl_with("apply --server-side -f -", &bench.app(1));
        bench.finish();
        let output = bench.try_kubectl("apply --server-side -f -", &with_strategy(&bench.app(1), recreate()));
        (output.status.success(), bench.strategy() == recreate(), bench.revisions())
    });
    assert_eq!(accepted, [(false, false, 1), (true, true, 1)]);
}

#[test]
fn a_manifest_that_names_only_max_unavailable_can_be_applied_over_stop_first() {
    let stage = shared_stage();
    for write in ["apply -f -", "apply --server-side -f -"] {
        let bench = stage.guarded(3, json!({}));
        let manifest = with_pod(&bench.app(3), anti_affinity(HOSTNAME, false));
        let manifest = with_strategy(&manifest, json!({"rollingUpdate": {"maxUnavailable": 0}}));
        for _ in 0..3 {
            bench.kubectl_with(write, &manifest);
            assert_eq!((bench.revisions(), bench.strategy()), (1, rolling(1, 1)), "{write}");
        }
        bench.0.add_nodes(3, &[json!({})]).unwrap();
        bench.kubectl_with(write, &with_pod(&manifest, json!({"terminationGracePeriodSeconds": 5})));
        assert_eq!((bench.finish(), bench.strategy()), (3, rolling("25%", 0)), "{write}");
    }
}

#[test]
fn a_server_side_diff_shows_no_drift_and_keep_leaves_what_git_names() {
    let stage = shared_stage();
    for (policy, stored) in [("every", rolling(1, 0)), ("keep", rolling(1, 1))] {
        let bench = stage.bench(&[policy], 3, json!({}));
        let manifest = with_strategy(&bench.app(3), rolling(1, 1));
        bench.kubectl_with("apply --server-side -f -", &manifest);
        bench.finish();
        assert_eq!(bench.strategy(), stored);
        let dry_run = bench.try_kubectl("apply --server-side --dry-run=server -o json -f -", &manifest);
        let [predicted, live] = [serde_json::from_slice(&dry_run.stdout).unwrap(), bench.stored()];
        assert_eq!(
            (&predicted["spec"], &predicted["metadata"]["annotations"]),
            (&live["spec"], &live["metadata"]["annotations"])
        );
    }
}

#[test]
fn helm_upgrades_and_rolls_back_with_no_extra_replica_set() {
    let stage = shared_stage();
    let bench = stage.guarded(3, json!({}));
    let manifest = with_strategy(&bench.app(3), rolling(1, 1)).to_string().replace("app:1", "app:{{ .Values.tag }}");
    let chart = harness::chart::with_template(&manifest).unwrap();
    let upgrade = |tag: u8| format!("upgrade --install app {} --set tag={tag}", chart.path().display());
    for (words, revisions) in [(upgrade(1), 1), (upgrade(1), 1), (upgrade(2), 2), ("rollback app 1".into(), 2)] {
        let output = bench.0.run("helm", &words.split(' ').collect::<Vec<_>>(), "").unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        assert_eq!((bench.revisions(), bench.strategy()), (revisions, rolling(1, 0)), "helm {words}");
    }
}
