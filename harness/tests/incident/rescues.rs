//! The commands that `explain` prints, pasted.

use harness::{
    crd::definition,
    objects::{HOSTNAME, anti_affinity, merged, rolling},
    plane::{Sandbox, process::eventually},
};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{
    apply, finish, paste, run, sandbox, shared_stage,
    stage::{BLIND, PATIENT, STILL, Stage, commands},
    strategy, stuck,
    trial::{self, Conditions, Kind},
    with_image, with_spec,
};

#[track_caller]
fn follow(sandbox: &Sandbox, explanation: &Value) -> String {
    commands(explanation).iter().map(|line| paste(sandbox.plane, line)).collect()
}

#[test]
fn a_sample_of_generated_rollouts_is_freed_or_has_its_cause_named() {
    let stage = shared_stage();
    // Beside other tests the clock shows the machine's load. `make rescues` holds each to a minute.
    let conditions = Conditions { parallel: 15, age: None, limit: PATIENT * 5 };
    let trials = trial::run_all(&stage, &Vec::from_iter(0..15), conditions, |_, _| {}).unwrap();
    trials.iter().for_each(|trial| assert!(trial.miss.is_none(), "{trial}"));
    let count = |kind| trials.iter().filter(|it| it.kind == kind).count();
    assert!(count(Kind::Room) >= 5 && count(Kind::Fault) == 3, "{} were stuck for room", count(Kind::Room));
}

#[test]
fn on_a_quiet_cluster_a_rollout_that_drops_its_anti_affinity_is_freed_by_running_explain_again() {
    // On the shared stage, other tests' pods and nodes make the scheduler try again.
    let stage = Stage::start().unwrap();
    let conditions = Conditions { parallel: 1, age: None, limit: PATIENT * 5 };
    for trial in trial::run_all(&stage, &[9, 24], conditions, |_, _| {}).unwrap() {
        assert!(trial.kind == Kind::Room && trial.miss.is_none(), "{trial}");
        assert!(trial.pastes > 1 || !stage.plane.version().unwrap().starts_with("v1.34."), "{trial}");
    }
}

/// A chart of `manifest`, whose image's tag is a value.
fn chart(manifest: &Value) -> TempDir {
    harness::chart::with_template(&with_image(manifest, "app:{{ .Values.tag }}").to_string()).unwrap()
}

fn upgrade(sandbox: &Sandbox, chart: &TempDir, tag: &str) -> String {
    format!("helm -n {} upgrade --install app {} --set tag={tag}", sandbox.name, chart.path().display())
}

#[test]
fn a_helm_upgrade_that_the_policy_got_stuck_at_a_quota_is_freed_and_helm_goes_on_working() {
    let stage = shared_stage();
    let sandbox = sandbox(&stage, &[BLIND], 4);
    sandbox.set_quota("pods", "3").unwrap();
    let chart = chart(&with_spec(&sandbox.deployment(3, json!({}), json!({})), json!({"strategy": rolling(1, 1)})));
    paste(&stage.plane, &upgrade(&sandbox, &chart, "1"));
    finish(&sandbox);
    for next in [
        upgrade(&sandbox, &chart, "2"),
        upgrade(&sandbox, &chart, "3"),
        format!("helm -n {} rollback app 1", sandbox.name),
    ] {
        paste(&stage.plane, &next);
        let explanation = stuck(&sandbox);
        assert_eq!((strategy(&sandbox), &explanation["cause"]["code"]), (rolling(1, 0), &json!("quota")), "{next}");
        assert_eq!(explanation["managedBy"], json!(["Helm release app"]));
        assert!(
            explanation["policy"][0].as_str().unwrap().starts_with("set maxSurge: 1, maxUnavailable: 0 in place of")
        );
        assert!(follow(&sandbox, &explanation).contains("[strategy-rescue]"));
        assert_eq!((finish(&sandbox), &explanation["wayOut"]["fewestReady"]), (2, &json!(2)));
    }
}

#[test]
fn a_patch_alone_leaves_helm_a_conflict_and_a_bad_image_is_rolled_back_through_helm() {
    let stage = shared_stage();
    let sandbox = sandbox(&stage, &[], 3);
    let chart = chart(&with_spec(&sandbox.deployment(2, json!({}), json!({})), json!({"strategy": rolling(1, 0)})));
    paste(&stage.plane, &upgrade(&sandbox, &chart, "1"));
    finish(&sandbox);
    paste(&stage.plane, &upgrade(&sandbox, &chart, "absent"));
    let explanation = stuck(&sandbox);
    assert_eq!(commands(&explanation), [format!("helm -n {} rollback app 1", sandbox.name)]);
    follow(&sandbox, &explanation);
    assert_eq!(finish(&sandbox), 2);

    // Not even Helm's own name as the field manager avoids it.
    let patch = json!({"spec": {"strategy": rolling(1, 1)}});
    paste(&stage.plane, &format!("kubectl -n {} patch deploy/app --field-manager=helm -p '{patch}'", sandbox.name));
    let (code, said) = run(&stage.plane, &upgrade(&sandbox, &chart, "2"));
    assert!(code == 1 && said.contains("conflict"), "{said}");
}

#[test]
fn the_authors_own_value_written_back_by_hand_is_a_rescue_and_a_self_heal_does_not_undo_one() {
    let stage = shared_stage();
    // What Git names, and the rescue.
    for (named, rescue) in [
        (rolling(1, 1), rolling(1, 1)),
        (rolling(1, 1), rolling(0, 1)),
        (rolling(1, 0), rolling(1, 1)),
        (json!({"rollingUpdate": {"maxUnavailable": 0}}), rolling(0, 1)),
    ] {
        for sync in
            ["--field-manager=argocd-controller", "--field-manager=argocd-controller --server-side --force-conflicts"]
        {
            let sandbox = sandbox(&stage, &[BLIND], 4);
            let manifest = with_spec(&sandbox.deployment(3, json!({}), json!({})), json!({"strategy": named}));
            apply(&sandbox, sync, &manifest);
            finish(&sandbox);
            // Its pods never become Ready, so the rollout lasts.
            let manifest = with_image(&manifest, "app:absent");
            apply(&sandbox, sync, &manifest);
            assert_eq!(strategy(&sandbox)["rollingUpdate"]["maxUnavailable"], 0);
            let patch = json!({"spec": {"strategy": rescue}});
            let said = paste(&stage.plane, &format!("kubectl -n {} patch deploy/app -p '{patch}'", sandbox.name));
            assert!(said.contains("[strategy-rescue]") && strategy(&sandbox) == rescue, "{named} {sync}: {said}");
            let said = apply(&sandbox, sync, &manifest);
            assert!(!said.contains("[strategy-rescue]") && strategy(&sandbox) == rescue, "{named} {sync}: {said}");
        }
    }
}

/// Brings the ReplicaSet that a quota refuses to its wait of 1,000 s, with no earlier try planned.
///
/// The wait is 5 ms after the first failure and doubles with each. The controller keeps only the earliest try that it
/// has planned, so the failures are added between two tries that are far apart, and then the second has to pass.
fn reach_longest_back_off(sandbox: &Sandbox) {
    const WAITS_20_S: usize = 13;
    const WAITS_1000_S: usize = 19;
    let (plane, name) = (sandbox.plane, &sandbox.name);
    let failures = || {
        let is_failure = |line: &&str| line.contains(&format!("\"{name}/app-")) && line.contains("exceeded quota");
        plane.log("kube-controller-manager").unwrap().lines().filter(is_failure).count()
    };
    let wait_for =
        |count| assert!(eventually(PATIENT * 2, || failures() >= count), "{} of {count} failures", failures());
    wait_for(WAITS_20_S);
    let path = format!("/apis/apps/v1/namespaces/{name}/replicasets");
    let sets = plane.api.list(&path).unwrap();
    let refused = sets.iter().find(|set| set["status"]["conditions"][0]["reason"] == "FailedCreate").unwrap();
    for count in failures() + 1..WAITS_1000_S {
        let mark = json!({"metadata": {"annotations": {"test/failures": count.to_string()}}});
        plane.api.patch(&format!("{path}/{}", harness::api::key(refused).1), &mark).unwrap();
        wait_for(count);
    }
    wait_for(WAITS_1000_S);
}

#[test]
fn a_replica_set_that_backs_off_at_a_full_quota_needs_more_than_a_patch() {
    let stage = shared_stage();
    let sandbox = sandbox(&stage, &[], 2);
    sandbox.set_quota("pods", "4").unwrap();
    let manifest = with_spec(&sandbox.deployment(4, json!({}), json!({})), json!({"strategy": rolling(1, 0)}));
    apply(&sandbox, "", &manifest);
    finish(&sandbox);
    apply(&sandbox, "", &with_image(&manifest, "app:2"));
    reach_longest_back_off(&sandbox);
    assert_eq!(stuck(&sandbox)["cause"]["code"], "quota");

    let patched = stage.plane.api.patch(&sandbox.path(), &json!({"spec": {"strategy": rolling(0, 1)}})).unwrap();
    assert!(!sandbox.wait(&patched, STILL).finished);
    let explanation = stuck(&sandbox);
    assert_eq!(
        (&explanation["cause"]["code"], &explanation["pods"]["new"]),
        (&json!("backing-off"), &json!(0)),
        "{explanation:#}"
    );
    let check = run(&stage.plane, &format!("rollout-guard check --live --all -n {}", sandbox.name)).1;
    assert!(check.contains("app") && !check.contains("maxUnavailable: 0"), "{check}");
    follow(&sandbox, &explanation);
    assert_eq!(finish(&sandbox), 3);
}

#[test]
fn argo_cd_and_flux_are_held_before_the_patch_and_released_afterwards() {
    let stage = shared_stage();
    let sandbox = sandbox(&stage, &[], 2);
    let (api, name) = (&stage.plane.api, &sandbox.name);
    // Stand-ins: only the names of these kinds are real, and no controller acts on them.
    let kinds = [
        ("argoproj.io", "Application"),
        ("argoproj.io", "ApplicationSet"),
        ("kustomize.toolkit.fluxcd.io", "Kustomization"),
    ];
    for (group, kind) in kinds {
        let plural = harness::api::plural(kind);
        api.create(&definition(group, "v1alpha1", kind, &plural, "Namespaced")).unwrap();
        paste(&stage.plane, &format!("kubectl wait --for=condition=Established crd/{plural}.{group}"));
        sandbox
            .create(&json!({"apiVersion": format!("{group}/v1alpha1"), "kind": kind, "metadata": {"name": "shop"}, "spec": {"a": 1}}))
            .unwrap();
    }
    let path = |(group, kind): (&str, &str)| {
        harness::api::collection(&format!("{group}/v1alpha1"), kind, Some(name)) + "/shop"
    };
    let set = api.patch(&path(kinds[1]), &json!({"spec": {"preservedFields": {"annotations": ["a"]}}})).unwrap();
    let owner = json!({"apiVersion": set["apiVersion"], "kind": set["kind"], "name": "shop", "uid": set["metadata"]["uid"], "controller": true});
    api.patch(&path(kinds[0]), &json!({"metadata": {"ownerReferences": [owner]}})).unwrap();
    let marks = json!({
        "annotations": {"argocd.argoproj.io/tracking-id": format!("{name}_shop:apps/Deployment:{name}/app")},
        "labels": {"kustomize.toolkit.fluxcd.io/name": "shop", "kustomize.toolkit.fluxcd.io/namespace": name},
    });
    let manifest = sandbox.deployment(2, anti_affinity(HOSTNAME, false), json!({}));
    let manifest = merged(manifest, json!({"metadata": marks, "spec": {"strategy": rolling(1, 0)}}));
    apply(&sandbox, "", &manifest);
    finish(&sandbox);
    apply(&sandbox, "", &with_image(&manifest, "app:2"));
    let explanation = stuck(&sandbox);
    let are_held = || {
        let [app, _, flux] = kinds.map(|it| api.get(&path(it)).unwrap());
        [app["metadata"]["annotations"]["argocd.argoproj.io/skip-reconcile"] == "true", flux["spec"]["suspend"] == true]
    };
    assert!(commands(&explanation).last().unwrap().contains("maxUnavailable"));
    follow(&sandbox, &explanation);
    assert_eq!((finish(&sandbox), are_held()), (1, [true; 2]));
    let [_, set, flux] = kinds.map(|it| api.get(&path(it)).unwrap());
    assert_eq!(set["spec"]["preservedFields"]["annotations"], json!(["a", "argocd.argoproj.io/skip-reconcile"]));
    let mut managers = flux["metadata"]["managedFields"].as_array().unwrap().iter();
    assert_eq!(
        managers.find(|it| it["fieldsV1"].to_string().contains("f:suspend")).unwrap()["manager"],
        "flux-client-side-apply"
    );
    for line in explanation["wayOut"]["afterwards"].as_array().unwrap() {
        paste(&stage.plane, line.as_str().unwrap());
    }
    assert_eq!(are_held(), [false; 2]);
}
