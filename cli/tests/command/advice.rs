//! What `check` says beyond the policy's own findings.

use crate::support::*;

const PROBE: &str = "readinessProbe: {tcpSocket: {port: 80}}";
const PRE_STOP: &str = "lifecycle: {preStop: {sleep: {seconds: 5}}}";
const SERVICE: &str =
    "{apiVersion: v1, kind: Service, metadata: {name: s}, spec: {selector: {app: web}, ports: [{port: 80}]}}";

fn plain(replicas: u32) -> String {
    web(replicas).replace("rollout-guard/highly-available", "tier")
}

fn bare() -> String {
    plain(1).replace("  replicas: 1\n", "")
}

fn with_container(lines: &[&str]) -> String {
    lines.iter().fold(plain(2), |all, line| format!("{all}          {line}\n"))
}

fn autoscaler(least: u32, most: u32) -> String {
    let spec =
        format!("{{scaleTargetRef: {{kind: Deployment, name: web}}, minReplicas: {least}, maxReplicas: {most}}}");
    format!("{{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {{name: h}}, spec: {spec}}}")
}

fn budget(limit: &str) -> String {
    let spec = format!("{{{limit}, selector: {{matchLabels: {{app: web}}}}}}");
    format!("{{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {{name: b}}, spec: {spec}}}")
}

/// The first Deployment's.
fn advice_in(run: &Run) -> String {
    let findings = run.json()["deployments"][0]["findings"].take();
    let advice = findings.as_array().unwrap().iter().filter(|it| it["action"] == "advise");
    advice.map(|it| it["code"].as_str().unwrap()).collect::<Vec<_>>().join(" ")
}

fn check(documents: &[&str], words: &str) -> Run {
    folder().pipe(&documents.join("\n---\n"), &format!("check - {words}"))
}

fn advice(documents: &[&str]) -> String {
    advice_in(&check(documents, "--cluster cluster.yaml --format json"))
}

#[test]
fn a_deployment_behind_a_service_needs_a_probe_and_a_delay() {
    let both = "no-readiness-probe no-prestop-delay";
    let pod = |line: &str| format!("{}      {line}\n", plain(2));
    for (manifest, expected) in [
        (plain(2), both),
        (with_container(&["livenessProbe: {tcpSocket: {port: 80}}"]), both),
        (with_container(&[PROBE]), "no-prestop-delay"),
        (with_container(&[&PROBE.replace("readiness", "startup")]), "no-prestop-delay"),
        (pod("readinessGates: [{conditionType: example.com/ready}]"), "no-prestop-delay"),
        (with_container(&[PRE_STOP]), "no-readiness-probe"),
        (pod("terminationGracePeriodSeconds: 300"), "no-readiness-probe"),
        (with_container(&[PROBE, PRE_STOP]), ""),
        (with_spec(&plain(2), "strategy: {type: Recreate}"), ""),
        (plain(0), ""),
    ] {
        assert_eq!(advice(&[&manifest, SERVICE]), expected, "{manifest}");
    }
    for (from, to) in [
        ("app: web", "app: web, track: canary"),
        ("selector: {app: web}, ", ""),
        ("port: 80", "port: 80, name: http-metrics"),
        ("name: s", "name: web-metrics"),
        ("name: s", "name: s, namespace: other"),
        ("ports:", "publishNotReadyAddresses: true, ports:"),
        ("apiVersion: v1", "apiVersion: serving.knative.dev/v1"),
    ] {
        assert_eq!(advice(&[&plain(2), &SERVICE.replace(from, to)]), "", "{to}");
    }
}

#[test]
fn a_probe_that_cannot_pass_in_time_or_at_all_is_named() {
    let (late, named) = ("readinessProbe: {initialDelaySeconds: 900}", "readinessProbe: {httpGet: {port: http}}");
    let with_container = |lines: &[&str]| with_container(&[lines, &[PRE_STOP]].concat());
    for (manifest, expected) in [
        (with_container(&[late]), "probe-past-deadline"),
        (with_spec(&with_container(&[late]), "progressDeadlineSeconds: 1500"), ""),
        (with_container(&["startupProbe: {periodSeconds: 50, failureThreshold: 30}"]), "probe-past-deadline"),
        (with_container(&["startupProbe: {failureThreshold: 60}"]), ""),
        (with_container(&[&late.replace("readiness", "liveness")]), ""),
        (with_container(&[named, "ports: [{containerPort: 80, name: web}]"]), "probe-port-unknown"),
        (with_container(&["livenessProbe: {tcpSocket: {port: http}}"]), "probe-port-unknown"),
        (with_container(&[named, "ports: [{containerPort: 80, name: http}]"]), ""),
    ] {
        assert_eq!(advice(&[&manifest]), expected, "{manifest}");
    }
}

#[test]
fn a_budget_that_allows_no_eviction_is_named() {
    for (replicas, limit, blocks) in [
        (2, "minAvailable: 2", true),
        (3, "minAvailable: 2", false),
        (4, "minAvailable: 80%", true),
        (5, "minAvailable: 80%", false),
        (3, "maxUnavailable: 0", true),
        (3, "maxUnavailable: 1%", false),
        (1, "maxUnavailable: 1", false),
    ] {
        assert_eq!(advice(&[&plain(replicas), &budget(limit)]) == "budget-blocks-drain", blocks, "{replicas}, {limit}");
    }
    let two = budget("minAvailable: 2");
    assert_eq!(advice(&[&bare(), &two, &autoscaler(2, 9)]), "budget-blocks-drain");
    assert_eq!(advice(&[&bare(), &two, &autoscaler(3, 9)]), "");
    assert_eq!(advice(&[&plain(2), &two, &plain(1).replace("\n  name: web", "\n  name: canary")]), "");
    assert_eq!(advice(&[&plain(2), &two, &plain(1).replace("kind: Deployment", "kind: StatefulSet")]), "");
    assert_eq!(advice(&[&plain(2), &two.replace("app: web", "app: other")]), "");
}

#[test]
fn replicas_beside_an_autoscaler_are_named_and_fix_takes_them_out() {
    let keda = "{apiVersion: keda.sh/v1alpha1, kind: ScaledObject, metadata: {name: k}, \
                spec: {scaleTargetRef: {name: web}, maxReplicaCount: 9}}";
    for scaler in [&autoscaler(2, 9), keda] {
        assert_eq!(advice(&[&plain(2), scaler]), "replicas-beside-autoscaler");
        assert_eq!(advice(&[&bare(), scaler]) + &advice(&[&plain(0), scaler]), "");
        let folder = folder().with("in/web.yaml", plain(2)).with("in/scaler.yaml", scaler);
        for words in ["--ignore replicas-beside-autoscaler", "--only spread"] {
            folder.run(&format!("fix in --write {words}"));
            assert_eq!(folder.text("in/web.yaml"), plain(2));
        }
        assert!(!folder.run("check in --format markdown").out.contains("replicas: null"));
        folder.run("fix in --write").says("kubectl apply set-last-applied");
        assert_eq!(folder.text("in/web.yaml"), bare());
    }
    let paused = keda.replace("name: k", "name: k, annotations: {autoscaling.keda.sh/paused: 'true'}");
    let blind =
        autoscaler(2, 9).replace("spec:", "status: {conditions: [{type: ScalingActive, status: 'False'}]}, spec:");
    for scaler in [autoscaler(2, 2), paused, blind] {
        assert_eq!(advice(&[&plain(2), &scaler]), "", "{scaler}");
    }
}

#[test]
fn replicas_stay_where_the_autoscaler_may_not_be_applied() {
    let deletion =
        "{patch: '{$patch: delete, apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: h}}'}";
    let overlay = |patches: &str| format!("{{resources: [../base], patches: [{patches}]}}");
    let base = |listed: &str| folder().with("in/base/kustomization.yaml", format!("resources: [{listed}]"));
    let both = || base("web.yaml, h.yaml").with("in/base/h.yaml", autoscaler(2, 9));
    for (folder, expected) in [
        (both().with("in/prod/kustomization.yaml", overlay("")), bare()),
        (both().with("in/prod/kustomization.yaml", overlay(deletion)), plain(3)),
        (base("web.yaml").with("in/base/h.yaml", autoscaler(2, 9)), plain(3)),
        (folder().with("in/prod/h.yaml", autoscaler(2, 9)), plain(3)),
    ] {
        let folder = folder.with("in/base/web.yaml", plain(3));
        let run = folder.run("fix in --write");
        assert_eq!((run.code, folder.text("in/base/web.yaml")), (0, expected), "{}", run.errors);
    }
}

#[test]
fn fix_writes_no_recreate_for_one_gpu_replica_that_may_become_several() {
    for (most, words) in [(1, "type: Recreate"), (8, "maxSurge: 0")] {
        let input = format!("{GPU}---\n{}", autoscaler(1, most).replace("name: web", "name: inference"));
        let fixed = folder().pipe(&input, "fix --cluster cluster.yaml").out;
        assert!(fixed.contains(words) && fixed.contains("type: Recreate") == (most == 1), "{fixed}");
    }
}

#[test]
fn a_stored_deployment_is_told_of_its_replicas_only_if_its_manifest_has_them() {
    let stored = |spec: &str| {
        let applied =
            format!("annotations: {{kubectl.kubernetes.io/last-applied-configuration: '{{\"spec\": {spec}}}'}}");
        plain(5).replace("\n  name: web", &format!("\n  name: web\n  {applied}")) + "status: {replicas: 5}\n"
    };
    assert_eq!(advice(&[&stored("{\"replicas\": 2}"), &autoscaler(2, 9)]), "replicas-beside-autoscaler");
    assert_eq!(advice(&[&stored("{}"), &autoscaler(2, 9)]), "");
}

#[test]
fn the_rollout_is_forecast_over_the_autoscalers_range() {
    let apart = APART.replace("cache", "web").replace("  replicas: 4\n", "");
    let zonal = apart.replace("kubernetes.io/hostname", "topology.kubernetes.io/zone");
    let gate = "--cluster cluster.yaml --fail-on stuck";
    assert_eq!([1, 2].map(|least| check(&[&zonal, &autoscaler(least, 2)], gate).code), [0, 1]);
    assert!(check(&[&zonal, &autoscaler(2, 2)], gate).out.contains("[stop-first]"));

    let said = check(&[&apart, &autoscaler(2, 50)], gate).out;
    let words = ["2 of 2 pods Ready", "HPA h scales up to 50, and a rollout of 4 replicas sticks", "maximum to 3"];
    assert!(words.iter().all(|it| said.contains(it)), "{said}");
    assert_eq!(advice(&[&apart, &autoscaler(2, 3)]), "");
    assert!(check(&[&apart, &autoscaler(2, 4)], gate).out.contains("for 4 replicas; fix: set maxUnavailable: 1"));
    assert_eq!(check(&[&with_spec(&apart, "replicas: 6"), &autoscaler(2, 3)], gate).code, 0);

    let busy = autoscaler(2, 9).replace("name: h}", "name: h, namespace: default}, status: {currentReplicas: 4}");
    let folder = folder().with("web.yaml", apart).with("busy.yaml", busy);
    assert_eq!(folder.run("check web.yaml --fail-on stuck --cluster cluster.yaml busy.yaml").code, 1);
}

#[test]
fn only_its_own_gate_fails_on_advice() {
    let documents = [&*with_container(&["readinessProbe: {httpGet: {port: http}}"]), SERVICE];
    for (words, code) in [("", 0), ("--fail-on warn,high,medium,low", 0), ("--fail-on advice", 1)] {
        assert_eq!(check(&documents, words).code, code, "{words}");
    }
    assert_eq!(check(&documents, "--fail-on advice --ignore probe-port-unknown,no-prestop-delay").code, 0);
}

#[test]
fn what_stands_nearer_to_a_namesake_is_for_that_one() {
    let other = [&*plain(2), SERVICE, &autoscaler(2, 9), &budget("maxUnavailable: 0")].join("\n---\n");
    let folder = folder().with("in/a/web.yaml", plain(2)).with("in/b/all.yaml", other);
    assert_eq!(advice_in(&folder.run("check in --format json")), "");
    let folder = folder.with("in/b/all.yaml", SERVICE);
    assert_eq!(advice_in(&folder.run("check in --format json")), "no-readiness-probe no-prestop-delay");
}

#[test]
fn a_plan_that_takes_more_waves_says_how_many() {
    let said = |replicas| check(&[&plain(replicas)], "--cluster cluster.yaml --all").out;
    assert!(said(40).contains("; 4 waves, not 2\n"), "{}", said(40));
    assert!(said(3).contains("set maxUnavailable: 0") && !said(3).contains("waves"), "{}", said(3));
}

#[test]
fn two_budgets_on_the_same_pods_let_no_eviction_pass() {
    let (one, other) = (budget("maxUnavailable: 1"), budget("minAvailable: 1").replace("name: b", "name: c"));
    let said = check(&[&plain(3), &one, &other], "").out;
    assert!(said.contains("[budget-blocks-drain] PodDisruptionBudgets b and c both select its pods"), "{said}");
    assert_eq!(advice(&[&plain(3), &one, &other.replace("app: web", "app: other")]), "");
}

#[test]
fn a_second_replica_is_advised_only_where_it_could_have_the_volume() {
    let manifest = format!("{}      volumes: [{{name: data, persistentVolumeClaim: {{claimName: data}}}}]\n", plain(1));
    for (mode, is_advised) in [("ReadWriteMany", true), ("ReadWriteOnce", false), ("ReadWriteOncePod", false)] {
        let claim = format!(
            "{{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {{name: data}}, spec: {{accessModes: [{mode}]}}}}"
        );
        let said = check(&[&manifest, &claim, &budget("minAvailable: 1")], "").out;
        assert!(said.contains("[budget-blocks-drain]") && said.contains("run 2 replicas") == is_advised, "{said}");
    }
}

#[test]
fn one_replica_that_stops_first_for_no_visible_reason_gets_advice() {
    let with =
        |manifest: &str, fields: &str| with_spec(manifest, &format!("strategy: {{rollingUpdate: {{{fields}}}}}"));
    let manifest = with(&plain(1), "maxUnavailable: 1");
    assert_eq!(advice(&[&manifest]), "only-pod-stops-first");
    assert!(!check(&[&manifest], "").out.contains("author chose"));
    let exclusive = format!("{}          resources: {{limits: {{nvidia.com/gpu: 1}}}}\n", plain(1));
    for manifest in [
        with(&plain(2), "maxUnavailable: 1"),
        with(&plain(1), "maxSurge: 0, maxUnavailable: 1"),
        with(&exclusive, "maxUnavailable: 1"),
    ] {
        assert_eq!(advice(&[&manifest]), "", "{manifest}");
    }
}

#[test]
fn keda_that_is_paused_at_another_count_is_reset_too() {
    let paused_at = |count: u32| {
        let metadata = format!("{{name: k, annotations: {{autoscaling.keda.sh/paused-replicas: '{count}'}}}}");
        format!(
            "{{apiVersion: keda.sh/v1alpha1, kind: ScaledObject, metadata: {metadata}, spec: {{scaleTargetRef: {{name: web}}}}}}"
        )
    };
    let said = check(&[&plain(3), &paused_at(0)], "").out;
    assert!(
        said.contains("[replicas-beside-autoscaler] each deploy starts 3 pods, though KEDA is paused at 0"),
        "{said}"
    );
    assert_eq!([1, 3].map(|count| advice(&[&plain(3), &paused_at(count)])), ["replicas-beside-autoscaler", ""]);
}
