//! The twin's verdicts as the audit scanner reads them: allowed is a pass, whatever the warnings say.

use std::{thread, time::Duration};

use harness::{
    kubewarden::{Kubewarden, NAMESPACE, POLICIES},
    objects::{deployment, merged},
    plane::process::eventually,
};
use serde_json::{Value, json};

use crate::{dry_run, highly_available, kubectl, plane};

const TWIN: &str = "rollout-guard-audit";

/// `pass`, or `fail` or `error` with the message.
fn report(kubewarden: &Kubewarden, object: &Value) -> String {
    let response = kubewarden.audit(TWIN, object).unwrap();
    match (response["allowed"] == true, &response["status"]) {
        (true, _) => "pass".into(),
        (false, status) => format!("{}: {}", if status["code"] == 500 { "error" } else { "fail" }, status["message"]),
    }
}

#[test]
fn the_twin_lists_what_would_change_blocks_nothing_and_fails_when_it_cannot_look() {
    let plane = plane(&[]);
    let mut kubewarden = Kubewarden::install(&plane, NAMESPACE).unwrap();
    let earlier = json!({"metadata": {"name": "earlier", "namespace": "default"}});
    let earlier = plane.api.create(&merged(deployment(4, json!({}), json!({})), earlier)).unwrap();
    kubewarden.install_chart(&["--set=audit.enabled=true"]).unwrap();
    let guarded = plane.api.create(&highly_available(3)).unwrap();

    // The scanner's first batch after a restart.
    kubewarden.reconcile().unwrap();
    thread::scope(|scope| {
        for _ in 0..50 {
            scope.spawn(|| assert_eq!(report(&kubewarden, &guarded), "pass"));
            scope.spawn(|| {
                let report = report(&kubewarden, &earlier);
                assert!(report.starts_with("fail") && report.contains("[surge-first]"), "{report}");
            });
        }
    });

    // The twin shares the account with the first policy, but proves its rights by its own role.
    kubectl(&plane, &format!("delete clusterrolebinding {TWIN}"));
    assert!(eventually(Duration::from_secs(30), || report(&kubewarden, &guarded) != "pass"));
    for object in [&guarded, &earlier] {
        let report = report(&kubewarden, object);
        assert!(report.starts_with("fail") && report.contains("[lookup-unavailable]"), "{report}");
    }
    dry_run(&plane, &merged(highly_available(3), json!({"metadata": {"name": "later"}}))).unwrap();

    // What the twin's setting prevents.
    let lenient = json!({"spec": {"settings": {"cluster": {"onUnavailable": "warn"}}}});
    plane.api.patch(&format!("{POLICIES}/{TWIN}"), &lenient).unwrap();
    kubewarden.reconcile().unwrap();
    assert_eq!(report(&kubewarden, &earlier), "pass");
}
