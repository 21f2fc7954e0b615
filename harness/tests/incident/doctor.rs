//! `doctor` on the chart, as the real Helm installs it beside a stand-in for Rancher's Kubewarden.

use harness::{
    kubewarden::{Kubewarden, POLICIES, RANCHER_NAMESPACE},
    objects::{deployment, merged, node},
    plane::{Plane, credentials::RANCHER_POLICY_SERVER, process::eventually},
    project,
};
use rollout_guard_core::{KINDS, STOCK_ACCOUNT};
use serde_json::{Value, json};

use crate::{
    paste, run,
    stage::{PATIENT, shell},
};

const ROLE: &str = "/apis/rbac.authorization.k8s.io/v1/clusterroles/rollout-guard";

fn plane() -> Plane {
    project::require(&["helm"]).unwrap();
    let plane = Plane::start().unwrap();
    ["a", "b", "c"].iter().for_each(|name| drop(plane.api.create(&node(name)).unwrap()));
    plane
}

fn checks(plane: &Plane, options: &str) -> Vec<Value> {
    let output = shell(plane, &format!("rollout-guard doctor --format json {options}")).unwrap();
    let report: Value = serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"));
    assert_eq!(output.status.code(), Some((report["healthy"] != true).into()));
    report["checks"].as_array().unwrap().clone()
}

/// The checks of that code that did not pass.
fn faults(plane: &Plane, code: &str) -> Vec<Value> {
    checks(plane, "").into_iter().filter(|it| it["code"] == code && it["result"] != "passed").collect()
}

/// Waits until the one fault of that code says `words`, and gives it.
#[track_caller]
fn fault(plane: &Plane, code: &str, words: &str) -> Value {
    let mut found = Vec::new();
    let is_it = eventually(PATIENT, || {
        found = faults(plane, code);
        matches!(&found[..], [it] if it["found"].as_str().unwrap().contains(words))
    });
    assert!(is_it, "no {words:?} in {found:#?}");
    found.remove(0)
}

/// Pastes the fault's fix. If that did not work, the next [`fault`] of its code finds two.
#[track_caller]
fn mend(plane: &Plane, code: &str, words: &str) {
    let fault = fault(plane, code, words);
    assert_eq!(fault["result"], "failed");
    paste(plane, fault["command"].as_str().unwrap());
}

#[track_caller]
fn becomes_healthy(plane: &Plane) {
    let is_healthy = eventually(PATIENT, || checks(plane, "").iter().all(|it| it["result"] == "passed"));
    assert!(is_healthy, "{}", run(plane, "rollout-guard doctor").1);
}

fn patch_policy(plane: &Plane, spec: Value) {
    plane.api.patch(&format!("{POLICIES}/rollout-guard"), &json!({"spec": spec})).unwrap();
}

/// Takes one verb on one resource out of the role.
fn revoke(plane: &Plane, plural: &str, verb: &str) {
    let mut rules = Vec::new();
    for rule in plane.api.get(ROLE).unwrap()["rules"].as_array().unwrap() {
        for resource in rule["resources"].as_array().unwrap() {
            let verbs = rule["verbs"].as_array().unwrap().iter().filter(|it| resource != plural || *it != verb);
            let verbs: Vec<_> = verbs.collect();
            rules.extend(verbs.first().map(|_| merged(rule.clone(), json!({"resources": [resource], "verbs": verbs}))));
        }
    }
    plane.api.patch(ROLE, &json!({"rules": rules})).unwrap();
}

#[test]
fn it_passes_on_the_chart_and_gives_the_fix_for_each_right_that_is_taken_away() {
    let plane = plane();
    Kubewarden::install(&plane, RANCHER_NAMESPACE).unwrap().install_chart(&[]).unwrap();
    // That server has stopped, and its webhook is left to fail open.
    fault(&plane, "dry-run", "passed with no word from the policy");
    let mut kubewarden = Kubewarden { plane: &plane, namespace: RANCHER_NAMESPACE, server: None };
    kubewarden.reconcile().unwrap();
    becomes_healthy(&plane);
    let said = paste(&plane, "rollout-guard doctor");
    assert!(said.contains(RANCHER_POLICY_SERVER) && said.contains("the policy changed a Deployment"), "{said}");
    assert!(said.ends_with("9 checks: 0 failed, 0 unknown, 0 warnings.\n"), "{said}");

    let rights = KINDS.iter().flat_map(|it| it.verbs.iter().map(move |verb| (it.plural, *verb)));
    // Kubewarden's own role allows these two as well.
    let rights = rights.filter(|right| !matches!(right, ("pods" | "namespaces", "get")));
    for (plural, verb) in rights.chain([("clusterroles", "get")]) {
        revoke(&plane, plural, verb);
        mend(&plane, "rbac", &format!("{RANCHER_POLICY_SERVER} lacks {verb} on {plural}"));
    }
    paste(&plane, "kubectl delete clusterrolebinding rollout-guard");
    fault(&plane, "dry-run", "[lookup-unavailable]");
    mend(&plane, "rbac", &format!("{RANCHER_POLICY_SERVER} lacks get, list, watch on nodes"));
    becomes_healthy(&plane);
}

#[test]
fn it_gives_the_fix_for_each_grant_and_for_settings_that_do_not_suit() {
    let plane = plane();
    fault(&plane, "installed", "the cluster has no Kubewarden");
    let mut kubewarden = Kubewarden::install(&plane, RANCHER_NAMESPACE).unwrap();
    fault(&plane, "installed", "no ClusterAdmissionPolicy");
    kubewarden.install_chart(&[]).unwrap();

    for kind in KINDS.iter().map(|it| it.name).chain(["ClusterRole"]) {
        let mut grants =
            plane.api.get(&format!("{POLICIES}/rollout-guard")).unwrap()["spec"]["contextAwareResources"].take();
        grants.as_array_mut().unwrap().retain(|it| it["kind"] != kind);
        patch_policy(&plane, json!({"contextAwareResources": grants}));
        mend(&plane, "grants", &format!("contextAwareResources lacks {kind}"));
    }
    becomes_healthy(&plane);

    let app = merged(deployment(4, json!({}), json!({})), json!({"metadata": {"namespace": "default"}}));
    plane.api.create(&app).unwrap();
    // Its four replicas on three nodes are rejected only where the rule selects it.
    assert!(run(&plane, "rollout-guard check --live -n default").1.contains("reject 0"));
    patch_policy(&plane, json!({"settings": {"replicas": {"selector": {}}}}));
    let said = run(&plane, "rollout-guard check --live -n default --installed").1;
    assert!(said.contains("settings: ClusterAdmissionPolicy rollout-guard") && said.contains("reject 1"), "{said}");
    assert!(
        paste(&plane, "rollout-guard explain app --installed")
            .ends_with("Settings: ClusterAdmissionPolicy rollout-guard.\n")
    );

    patch_policy(&plane, json!({"mutating": false}));
    mend(&plane, "settings", "spec.mutating is not true");
    patch_policy(&plane, json!({"settings": {"mode": "mutation"}}));
    fault(&plane, "settings", "mode");
    patch_policy(&plane, json!({"settings": null}));
    kubewarden.reconcile().unwrap();
    becomes_healthy(&plane);
    let cluster = json!({"lookups": ["Node", "Deployment"], "serviceAccount": STOCK_ACCOUNT});
    patch_policy(&plane, json!({"settings": {"cluster": cluster}}));
    mend(&plane, "rbac", "cluster.serviceAccount is system:serviceaccount:kubewarden:policy-server");
    revoke(&plane, "nodes", "watch");
    mend(&plane, "rbac", &format!("{RANCHER_POLICY_SERVER} lacks watch on nodes"));
    kubewarden.reconcile().unwrap();
    becomes_healthy(&plane);

    // The shortest timeout that Kubewarden allows suits about 2,000 nodes.
    patch_policy(&plane, json!({"timeoutSeconds": 2, "timeoutEvalSeconds": 2}));
    assert!(faults(&plane, "timeout").is_empty());
    (3..2004).for_each(|index| drop(plane.api.create(&node(&format!("n{index}"))).unwrap()));
    mend(&plane, "timeout", "2 s for 2004 nodes");
    assert!(faults(&plane, "timeout").is_empty());

    let elsewhere = checks(&plane, "-n kube-system");
    assert!(elsewhere.iter().any(|it| it["code"] == "dry-run" && it["result"] == "failed"), "{elsewhere:#?}");
    paste(&plane, "kubectl -n kube-system create configmap cluster-autoscaler-status");
    assert_eq!(fault(&plane, "autoscaler", "the cluster has cluster-autoscaler")["result"], "warned");
    let status = json!({"status": {"policyStatus": "pending"}});
    plane.api.patch(&format!("{POLICIES}/rollout-guard/status"), &status).unwrap();
    fault(&plane, "active", "its status is pending");
    paste(&plane, "kubectl delete policyserver default");
    fault(&plane, "server", "there is no PolicyServer default");
}
