//! An install whose RBAC is missing or wrong. A forbidden list would never return.

use std::time::Duration;

use harness::{
    kubewarden::{Kubewarden, NAMESPACE, RANCHER_NAMESPACE},
    plane::{Plane, process::eventually},
    project,
};
use serde_json::json;

use crate::{apply_profile, check_enforces, kubectl, plane, succeeded};

const ROLE: &str = "/apis/rbac.authorization.k8s.io/v1/clusterroles/rollout-guard";
const PROBE: &str = "create deployment probe --image=probe --replicas=4 --dry-run=server -o json";

/// The API server waits only for the profile's `timeoutSeconds`, so a warning is proof of an answer within that.
#[track_caller]
fn check_warns_and_leaves_the_strategy(plane: &Plane, words: &[&str]) {
    let said = kubectl(plane, PROBE);
    assert!(said.contains("[lookup-unavailable]") && said.contains(r#""maxUnavailable": "25%""#), "{said}");
    assert!(words.iter().all(|words| said.contains(words)), "{said}");
}

/// Pastes the one command that the warnings name.
#[track_caller]
fn follow_the_warning(plane: &Plane) {
    let said = kubectl(plane, PROBE);
    let commands =
        Vec::from_iter(said.lines().filter_map(|line| Some(line.split_once("an administrator can run ")?.1)));
    let [command] = commands[..] else { panic!("{said}") };
    let folders =
        [project::sibling("rollout-guard"), project::tool("kubectl")].map(|it| it.unwrap().with_file_name(""));
    let mut shell = plane.command("/bin/sh".as_ref());
    shell.env("PATH", std::env::join_paths(folders).unwrap()).current_dir(project::path(""));
    succeeded(shell.args(["-c", command]).output().unwrap());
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
    apply_profile(&plane, "deploy/base");
    kubewarden.reconcile().unwrap();
    check_warns_and_leaves_the_strategy(&plane, &["cannot read ClusterRole rollout-guard", "kubectl auth reconcile"]);

    follow_the_warning(&plane);
    check_recovers(&plane);
}

#[test]
fn a_role_without_watch_is_named_and_no_list_that_would_freeze_is_trusted() {
    let plane = plane(&[]);
    let mut kubewarden = Kubewarden::install(&plane, NAMESPACE).unwrap();
    apply_profile(&plane, "deploy");
    let mut rules = plane.api.get(ROLE).unwrap()["rules"].take();
    for rule in rules.as_array_mut().unwrap() {
        rule["verbs"].as_array_mut().unwrap().retain(|verb| verb != "watch");
    }
    plane.api.patch(ROLE, &json!({"rules": rules})).unwrap();
    kubewarden.reconcile().unwrap();
    check_warns_and_leaves_the_strategy(&plane, &["ClusterRole rollout-guard lacks watch", "rollout-guard grant |"]);

    follow_the_warning(&plane);
    check_recovers(&plane);
}

#[test]
fn a_scaffolded_manifest_under_the_stock_role_answers_and_names_the_command_that_makes_it_work() {
    for namespace in [NAMESPACE, RANCHER_NAMESPACE] {
        let plane = plane(&[]);
        let mut kubewarden = Kubewarden::install(&plane, namespace).unwrap();
        let metadata = project::object(&project::path("metadata.yml")).unwrap();
        // All that `kwctl scaffold manifest --allow-context-aware` writes, and the time that a cold start needs.
        let spec = json!({
            "module": format!("file://{}", project::module().unwrap().display()),
            "settings": {},
            "rules": metadata["rules"],
            "mutating": true,
            "contextAwareResources": metadata["contextAwareResources"],
            "timeoutEvalSeconds": 9,
        });
        let (version, name) = ("policies.kubewarden.io/v1", json!({"name": "rollout-guard"}));
        plane
            .api
            .create(&json!({"apiVersion": version, "kind": "ClusterAdmissionPolicy", "metadata": name, "spec": spec}))
            .unwrap();
        kubewarden.reconcile().unwrap();
        check_warns_and_leaves_the_strategy(&plane, &[]);
        follow_the_warning(&plane);
        check_recovers(&plane);
    }
}
