//! A rescue under self-heal.

use harness::{objects::merged, plane::process::eventually, project};
use serde_json::{Value, json};

use crate::{PATIENCE, app::App, blocked, rolling, stage::STAGE, with_new_image};

/// Runs a line in a shell that has kubectl, and gives its standard output.
#[track_caller]
fn shell(line: &str, code: i32) -> Vec<u8> {
    let tools = project::tool("kubectl").unwrap().with_file_name("");
    let script = format!("PATH='{}':$PATH; {line}", tools.display());
    let output = STAGE.plane.command("sh".as_ref()).args(["-c", &script]).output().unwrap();
    assert_eq!(output.status.code(), Some(code), "{line}: {output:?}");
    output.stdout
}

#[test]
#[ignore = "make argo-tests"]
fn what_explain_prints_holds_self_heal_off_until_it_is_released() {
    rescue("rescued", |_| {});
}

#[test]
#[ignore = "make argo-tests"]
fn so_it_does_under_an_application_set_that_would_strip_the_annotation() {
    rescue("generated", |app| {
        let (api, path) = (&STAGE.plane.api, "/apis/argoproj.io/v1alpha1/namespaces/argocd/applications/generated");
        let template = json!({"metadata": {"name": app.sandbox.name}, "spec": api.get(path).unwrap()["spec"]});
        let spec = json!({"generators": [{"list": {"elements": [{"a": "b"}]}}], "template": template});
        let metadata = json!({"name": "generator", "namespace": "argocd"});
        api.create(&json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "ApplicationSet", "metadata": metadata, "spec": spec})).unwrap();
        let metadata = || api.get(path).unwrap()["metadata"].take();
        assert!(eventually(PATIENCE, || metadata()["ownerReferences"].is_array()));
        let skip = "argocd.argoproj.io/skip-reconcile";
        api.patch(path, &json!({"metadata": {"annotations": {skip: "true"}}})).unwrap();
        assert!(eventually(PATIENCE, || metadata()["annotations"][skip].is_null()));
    });
}

fn rescue(name: &str, prepare: impl Fn(&App)) {
    let unguarded = merged(blocked(), json!({"metadata": {"annotations": {"rollout-guard/skip": "all"}}}));
    let app = App::start(name, &unguarded, json!({}));
    prepare(&app);
    app.commit(&with_new_image(&unguarded));
    let pending = &format!("kubectl -n {name} get pods -o 'jsonpath={{..reason}}'");
    assert!(eventually(PATIENCE, || shell(pending, 0) == b"Unschedulable"));

    let explain = format!("'{}' explain -n {name} app -o json", project::sibling("rollout-guard").unwrap().display());
    let way = serde_json::from_slice::<Value>(&shell(&explain, 1)).unwrap()["deployments"][0]["wayOut"].take();
    let paste = |part: &str| way[part].as_array().unwrap().iter().for_each(|it| drop(shell(it.as_str().unwrap(), 0)));
    paste("commands");
    shell(&format!("kubectl -n {name} rollout status deployment/app --timeout=60s"), 0);
    // Self-heal takes about 2 s.
    assert!(!eventually(PATIENCE / 8, || app.strategy() != rolling(1, 1)), "{way:#}");
    paste("afterwards");
    assert!(eventually(PATIENCE, || app.strategy() == rolling(1, 0)), "{way:#}");
}
