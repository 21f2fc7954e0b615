//! The steps of CHANGELOG.md for a cluster that has release 0.1.

use harness::{
    kubewarden::{Kubewarden, NAMESPACE},
    project,
};

use crate::{apply_profile, check_enforces, for_this_version, kubectl, plane, succeeded, traces};

const FIRST_RELEASE: &str = "apply -f harness/tests/install/first-release.yaml";
const REMOVE_OLD_ROLE: &str = "delete clusterrole,clusterrolebinding rollout-guard-capacity --ignore-not-found";
const TAKE_OVER: [&str; 2] = ["--take-ownership", "--force-conflicts"];

#[test]
fn kustomize_and_helm_each_take_over_from_the_first_release_and_leave_nothing() {
    let plane = plane(&[]);
    let mut kubewarden = Kubewarden::install(&plane, NAMESPACE).unwrap();
    let manual = project::read(&project::path("CHANGELOG.md")).unwrap();
    assert!(manual.contains(REMOVE_OLD_ROLE) && manual.contains(&TAKE_OVER.join(" ")));

    kubectl(&plane, FIRST_RELEASE);
    apply_profile(&plane, "deploy/capacity");
    kubectl(&plane, REMOVE_OLD_ROLE);
    kubewarden.reconcile().unwrap();
    check_enforces(&plane);
    kubectl(&plane, &format!("delete -k {}", for_this_version("deploy")));
    kubewarden.reconcile().unwrap();
    assert_eq!(traces(&plane), [""; 0]);

    kubectl(&plane, FIRST_RELEASE);
    kubewarden.install_chart(&[&TAKE_OVER[..], &["--set=profile=capacity"]].concat()).unwrap();
    kubectl(&plane, REMOVE_OLD_ROLE);
    check_enforces(&plane);
    succeeded(kubewarden.helm(&["uninstall", "rollout-guard"]).unwrap());
    kubewarden.reconcile().unwrap();
    assert_eq!(traces(&plane), [""; 0]);
}
