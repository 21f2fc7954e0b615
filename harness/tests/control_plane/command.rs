//! The `rollout-guard` command against a live cluster.

use std::fs;

use harness::{
    plane::{Plane, credentials::STRANGER},
    project,
};

use crate::support::*;

/// The exit code, the report and standard error.
fn check(plane: &Plane, words: &str) -> (Option<i32>, Value, String) {
    let mut command = plane.command(&project::sibling("rollout-guard").unwrap());
    let output = command.args(["check", "--format=json"]).args(words.split(' ')).output().unwrap();
    (
        output.status.code(),
        serde_json::from_slice(&output.stdout).unwrap_or_default(),
        String::from_utf8(output.stderr).unwrap(),
    )
}

#[test]
fn a_live_audit_foretells_the_rollout_and_agrees_with_a_saved_cluster() {
    let stage = shared_stage();
    for (nodes, outcome, change) in [(1, "stuck", "gpu-recreate"), (2, "finishes", "surge-first")] {
        let bench = stage.bench(&[], nodes, with_gpu());
        bench.start(&bench.gpu_app(1));
        let (code, live, _) = check(&stage.plane, &format!("--live --context test --namespace {}", bench.0.name));
        let [entry] = &live["deployments"].as_array().unwrap()[..] else { panic!("{live}") };
        assert_eq!(
            (code, &entry["rollout"]["outcome"], &entry["findings"][0]["code"]),
            (Some(1), &json!(outcome), &json!(change))
        );

        let folder = tempfile::tempdir().unwrap();
        let save = |name: &str, words: &str| {
            fs::write(folder.path().join(name), bench.try_kubectl(words, &Value::Null).stdout).unwrap();
            folder.path().join(name).display().to_string()
        };
        for format in ["yaml", "json"] {
            let (app, cluster) = (
                save("app", "get deployments -o yaml"),
                save("cluster", &format!("get nodes,pods,pvc,resourcequota -A -o {format}")),
            );
            let (_, saved, errors) = check(&stage.plane, &format!("{app} --cluster {cluster}"));
            assert_eq!(saved["deployments"][0]["rollout"], entry["rollout"], "{errors}");
        }
        bench.set_image(2);
        assert_eq!(if outcome == "stuck" { bench.stall() } else { bench.finish() }, 1);
    }
}

#[test]
fn long_lists_are_paged_and_missing_rights_are_named() {
    let mut plane = Plane::start().unwrap();
    (0..520).for_each(|index| drop(plane.api.create(&node(&format!("n{index}"))).unwrap()));
    let metadata = json!({"namespace": "default", "labels": {"rollout-guard/highly-available": "true"}});
    plane.api.create(&merged(deployment(521, json!({}), json!({})), json!({"metadata": metadata}))).unwrap();
    let (code, report, progress) = check(&plane, "--live");
    assert_eq!((code, &*progress), (Some(1), "settings: the defaults\nlisting nodes: 500 read, 20 to go\n"));
    assert!(report.to_string().contains("521 replicas exceed the bound of 520"), "{report}");
    assert!(check(&plane, "--live --context absent").2.contains("absent"));

    plane.kubeconfig = plane.credentials.kubeconfig(&plane.url, STRANGER).unwrap();
    let (code, _, error) = check(&plane, "--live");
    assert!(code == Some(2) && error.contains("cannot list nodes") && error.contains("forbidden"), "{error}");
    plane
        .grant(STRANGER, json!([{"apiGroups": ["", "apps"], "resources": ["nodes", "deployments"], "verbs": ["list"]}]))
        .unwrap();
    assert!(eventually(PATIENT, || check(&plane, "--live").0 == Some(1)));
    assert!(check(&plane, "--live").2.contains("you may not list pods"));
}

#[test]
fn yaml_is_read_as_kubectl_reads_it() {
    let stage = shared_stage();
    let bench = stage.bench(&[], 1, json!({}));
    let folder = tempfile::tempdir().unwrap();
    let manifest = |spec: &str| {
        format!(
            "apiVersion: apps/v1\nkind: Deployment\nmetadata: {{name: app}}\nspec:\n  template: {{spec: {{}}}}\n{spec}\n"
        )
    };
    for spec in [
        "  replicas: 2\n  replicas: 3",
        "  <<: {replicas: 2}\n  replicas: 3",
        "  replicas: 2\n  <<: {replicas: 3}",
        "  <<: [{replicas: 2}, {replicas: 3}]",
        "  replicas: 010",
        "  replicas: 0x1_0",
        "  replicas: 3.0",
        "  replicas: 1e1",
    ] {
        let file = folder.path().join("app.yaml");
        fs::write(&file, manifest(spec)).unwrap();
        let kubectl = bench.kubectl(&format!("label --local -f {} a=b -o jsonpath={{.spec.replicas}}", file.display()));
        let (_, report, errors) = check(&stage.plane, file.to_str().unwrap());
        assert_eq!(report["deployments"][0]["rollout"]["replicas"].to_string(), kubectl, "{spec} {errors}");
    }
}

#[test]
fn a_chart_is_forecast_at_its_autoscalers_count_and_advised_by_what_the_cluster_has() {
    let stage = shared_stage();
    let [a, b] = ["a", "b"].map(|zone| json!({"metadata": {"labels": {ZONE: zone}}}));
    let bench = stage.bench(&[], 1, a);
    bench.0.add_nodes(1, &[b]).unwrap();
    let app = merged(with_pod(&bench.app(1), anti_affinity(ZONE, false)), json!({"spec": {"replicas": null}}));
    let scaler = merged(autoscaler(2, 4), json!({"metadata": {"namespace": bench.0.name}}));
    bench.start(&app);
    bench.0.create(&scaler).unwrap();
    bench.kubectl("create service clusterip app --tcp=80");
    bench.kubectl("create poddisruptionbudget app --selector=app=app --min-available=2");
    bench.0.wait_for_autoscaler(2).unwrap();

    let chart = harness::chart::with_template(&format!("{app}\n---\n{scaler}")).unwrap();
    let (code, report, errors) =
        check(&stage.plane, &format!("{} --render --live --fail-on stuck", chart.path().display()));
    assert_eq!(code, Some(1), "{report} {errors}");
    let findings = report["deployments"][0]["findings"].as_array().unwrap().iter();
    let advice: Vec<_> = findings.filter(|it| it["action"] == "advise").map(|it| &it["code"]).collect();
    assert_eq!(advice, ["no-readiness-probe", "no-prestop-delay", "budget-blocks-drain"]);
    bench.set_image(2);
    assert_eq!(bench.stall(), 2);
}
