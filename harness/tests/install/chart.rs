//! A newcomer's `make push` and `helm install`.

use harness::{
    kubewarden::{Kubewarden, NAMESPACE, RANCHER_NAMESPACE},
    registry::{self, Registry},
};
use serde_json::json;

use crate::{check_enforces, dry_run, highly_available, kubectl, plane, succeeded, traces};

#[test]
fn the_command_that_make_push_prints_installs_beside_ranchers_kubewarden_and_uninstalling_leaves_nothing() {
    let plane = plane(registry::PROGRAMS);
    let mut kubewarden = Kubewarden::install(&plane, RANCHER_NAMESPACE).unwrap();
    let registry = Registry::start().unwrap();
    let said = registry.make_push().unwrap();
    let command = said.lines().last().unwrap();
    let shell = |command: &str| plane.command("sh".as_ref()).args(["-c", command]).output().unwrap();

    assert!(succeeded(shell(command)).contains(&format!("as policy-server in the namespace {RANCHER_NAMESPACE}")));
    kubewarden.reconcile().unwrap();
    kubectl(&plane, "wait --for=condition=PolicyActive clusteradmissionpolicy/rollout-guard --timeout=5s");
    check_enforces(&plane);

    let upgrade = command.replacen(" install ", " upgrade ", 1);
    succeeded(shell(&format!("{upgrade} --reset-then-reuse-values --set profile=warn --set audit.enabled=true")));
    kubewarden.reconcile().unwrap();
    assert_eq!(
        dry_run(&plane, &highly_available(4)).unwrap()["spec"]["strategy"]["rollingUpdate"]["maxUnavailable"],
        "25%"
    );
    assert!(
        kubectl(&plane, "create deployment probe --image=probe --replicas=4 --dry-run=server")
            .contains("[surge-first]")
    );
    // Two each of policies, roles, bindings, webhooks and Helm's revisions, and what the controller runs with.
    let of_controller = if crate::has_controller() && cfg!(target_os = "linux") { 10 } else { 0 };
    assert_eq!(traces(&plane).len(), 10 + of_controller, "{:?}", traces(&plane));

    succeeded(kubewarden.helm(&["uninstall", "rollout-guard"]).unwrap());
    kubewarden.reconcile().unwrap();
    assert_eq!(traces(&plane), [""; 0]);
}

#[test]
fn the_chart_finds_the_policy_servers_own_account_and_never_guesses() {
    let plane = plane(&[]);
    let mut kubewarden = Kubewarden::install(&plane, NAMESPACE).unwrap();
    let mut refusal = |options: &[&str]| kubewarden.install_chart(options).unwrap_err().to_string();
    assert!(refusal(&["--set=kubewarden.policyServer=other"]).contains("there is no Deployment policy-server-other"));

    kubectl(&plane, &format!("create namespace {RANCHER_NAMESPACE}"));
    kubectl(&plane, &format!("create deployment policy-server-default --image=x --namespace={RANCHER_NAMESPACE}"));
    assert!(refusal(&[]).contains("choose with --set kubewarden.namespace"));
    assert_eq!(traces(&plane), [""; 0]);

    kubectl(&plane, "create serviceaccount warden --namespace=kubewarden");
    kubectl(&plane, "set serviceaccount deployment/policy-server-default warden --namespace=kubewarden");
    let server = format!("{}/default", harness::kubewarden::SERVERS);
    plane.api.patch(&server, &json!({"spec": {"serviceAccountName": "warden"}})).unwrap();
    kubewarden.install_chart(&["--set=kubewarden.namespace=kubewarden"]).unwrap();
    check_enforces(&plane);
}
