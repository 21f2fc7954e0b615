//! What Argo CD's default diff makes of the shipped settings.

use harness::objects::{ZONE, deployment, merged, rolling};
use serde_json::{Value, json};

use crate::{app::App, blocked, highly_available, inference, stage::CLAMPING, web, with_new_image, with_spec};

/// Synced as created and after a new image, with one ReplicaSet for each. Gives the stored spec.
#[track_caller]
fn stays_synced(name: &str, manifest: &Value) -> Value {
    stays_synced_with(name, manifest, json!({}))
}

#[track_caller]
fn stays_synced_with(name: &str, manifest: &Value, options: Value) -> Value {
    let app = App::start(name, manifest, options);
    app.check_calm();
    app.deliver(&with_new_image(manifest));
    app.check_calm();
    assert_eq!(app.revisions(), 2);
    app.stored()["spec"].take()
}

fn constraints(spec: &Value) -> usize {
    spec["template"]["spec"]["topologySpreadConstraints"].as_array().map_or(0, Vec::len)
}

#[test]
#[ignore = "make argo-tests"]
fn an_app_that_names_no_strategy_is_changed_and_stays_synced() {
    assert_eq!(stays_synced("web", &web(4))["strategy"], rolling("25%", 0));
    assert_eq!(stays_synced("inference", &inference())["strategy"], json!({"type": "Recreate"}));
}

#[test]
#[ignore = "make argo-tests"]
fn so_it_does_with_server_side_apply() {
    let options = json!({"spec": {"syncPolicy": {"syncOptions": ["ServerSideApply=true"]}}});
    let spec = stays_synced_with("applied", &highly_available(3), options.clone());
    assert!(spec["strategy"] == rolling("25%", 0) && constraints(&spec) >= 1, "{spec}");
    assert_eq!(stays_synced_with("applied-inference", &inference(), options)["strategy"], json!({"type": "Recreate"}));
}

#[test]
#[ignore = "make argo-tests"]
fn a_strategy_in_git_that_finishes_is_left_alone() {
    let manifest = with_spec(&web(4), json!({"strategy": rolling(1, 1)}));
    assert_eq!(stays_synced("chosen", &manifest)["strategy"], rolling(1, 1));
}

#[test]
#[ignore = "make argo-tests"]
fn an_added_spread_is_no_drift_even_beside_the_authors_own() {
    assert!(constraints(&stays_synced("spread", &highly_available(3))) >= 1);
    let own = json!({
        "topologyKey": ZONE,
        "maxSkew": 1,
        "whenUnsatisfiable": "ScheduleAnyway",
        "labelSelector": {"matchLabels": {"app": "app"}},
    });
    let manifest = with_spec(&highly_available(3), json!({"template": {"spec": {"topologySpreadConstraints": [own]}}}));
    assert_eq!(constraints(&stays_synced("own-spread", &manifest)), 2);
}

#[test]
#[ignore = "make argo-tests"]
fn a_derived_count_is_no_drift_where_git_names_none() {
    let auto = json!({"metadata": {"annotations": {"rollout-guard/replicas": "auto"}}, "spec": {"replicas": null}});
    assert_eq!(stays_synced("auto", &merged(highly_available(1), auto))["replicas"], 3);
}

#[test]
#[ignore = "make argo-tests"]
fn a_value_in_git_that_the_policy_replaces_drifts_and_restarts_nothing() {
    let defaults = with_spec(&web(4), json!({"strategy": rolling("25%", "25%")}));
    let typed = with_spec(&inference(), json!({"strategy": {"type": "RollingUpdate"}}));
    let cases = [("blocked", blocked()), ("defaults", defaults), ("typed", typed), (CLAMPING, highly_available(5))];
    for app in cases.map(|(name, manifest)| App::start(name, &manifest, json!({}))) {
        app.check_drifts();
        assert_eq!(app.revisions(), 1);
    }
}

#[test]
#[ignore = "make argo-tests"]
fn the_shutdown_delay_is_no_drift_and_a_grace_period_in_git_is_left_alone() {
    let serving = |pod: Value| deployment(2, pod, json!({"readinessProbe": {"tcpSocket": {"port": 80}}}));
    let shutdown = |spec: Value| {
        let pod = &spec["template"]["spec"];
        json!([pod["containers"][0]["lifecycle"]["preStop"]["sleep"]["seconds"], pod["terminationGracePeriodSeconds"]])
    };
    for (name, options) in [("client", json!([])), ("server", json!(["ServerSideApply=true"]))] {
        let options = json!({"spec": {"syncPolicy": {"syncOptions": options}}});
        let delayed = stays_synced_with(&format!("delayed-{name}"), &serving(json!({})), options.clone());
        assert_eq!(shutdown(delayed), json!([5, 35]), "{name}");
        let named = serving(json!({"terminationGracePeriodSeconds": 30}));
        assert_eq!(shutdown(stays_synced_with(&format!("named-{name}"), &named, options)), json!([null, 30]), "{name}");
    }
}
