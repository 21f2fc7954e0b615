//! `kubectl apply -k deploy` with RBAC that is wrong. A forbidden list would never return.

use std::time::Duration;

use harness::{
    kubewarden::{Kubewarden, NAMESPACE, RANCHER_NAMESPACE},
    plane::{Plane, process::eventually},
};
use serde_json::json;

use crate::{apply_profile, check_enforces, kubectl, plane};

const ROLE: &str = "/apis/rbac.authorization.k8s.io/v1/clusterroles/rollout-guard";
const PROBE: &str = "create deployment probe --image=probe --replicas=4 --dry-run=server -o json";

/// The API server waits only for the profile's `timeoutSeconds`, so a warning is proof of an answer within that.
#[track_caller]
fn check_warns_and_leaves_the_strategy(plane: &Plane, words: &[&str]) {
    let said = kubectl(plane, PROBE);
    assert!(said.contains("[lookup-unavailable]") && said.contains(r#""maxUnavailable": "25%""#), "{said}");
    assert!(words.iter().all(|words| said.contains(words)), "{said}");
}

/// With no restart of the policy server.
#[track_caller]
fn check_recovers(plane: &Plane) {
    eventually(Duration::from_secs(60), || !kubectl(plane, PROBE).contains("[lookup-unavailable]"));
    check_enforces(plane);
}

#[test]
fn with_kubewarden_in_another_namespace_a_write_is_answered_and_the_warning_names_the_binding() {
    let plane = plane(&[]);
    let mut kubewarden = Kubewarden::install(&plane, RANCHER_NAMESPACE).unwrap();
    apply_profile(&plane, "deploy");
    kubewarden.reconcile().unwrap();
    check_warns_and_leaves_the_strategy(
        &plane,
        &["cannot read ClusterRole rollout-guard", "bind it to the server's own service account"],
    );

    kubectl(
        &plane,
        &format!("set subject clusterrolebinding rollout-guard --serviceaccount={RANCHER_NAMESPACE}:policy-server"),
    );
    check_recovers(&plane);
}

#[test]
fn a_role_without_watch_is_named_and_no_list_that_would_freeze_is_trusted() {
    let plane = plane(&[]);
    let mut kubewarden = Kubewarden::install(&plane, NAMESPACE).unwrap();
    apply_profile(&plane, "deploy");
    let shipped = plane.api.get(ROLE).unwrap()["rules"].take();
    let mut rules = shipped.clone();
    for rule in rules.as_array_mut().unwrap() {
        rule["verbs"].as_array_mut().unwrap().retain(|verb| verb != "watch");
    }
    plane.api.patch(ROLE, &json!({"rules": rules})).unwrap();
    kubewarden.reconcile().unwrap();
    check_warns_and_leaves_the_strategy(&plane, &["ClusterRole rollout-guard lacks watch", "list, watch on nodes"]);

    plane.api.patch(ROLE, &json!({"rules": shipped})).unwrap();
    check_recovers(&plane);
}
