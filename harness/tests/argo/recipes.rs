//! The cures for drift, each as the page prints it.

use harness::{
    objects::{merged, rolling},
    project,
};
use serde_json::{Value, json};

use crate::{
    app::App,
    blocked, highly_available, inference, recipe,
    stage::{EXEMPTING, KEEPING, STAGE},
    with_new_image, with_spec,
};

/// `auto` gives 3 for the 1 in Git.
fn derived() -> Value {
    merged(highly_available(1), json!({"metadata": {"annotations": {"rollout-guard/replicas": "auto"}}}))
}

/// [`blocked`] with a strategy that finishes, and is not the policy's.
fn unblocked() -> Value {
    with_spec(&blocked(), json!({"strategy": rolling(0, 2)}))
}

#[test]
#[ignore = "make argo-tests"]
fn the_fix_in_git_ends_the_drift() {
    let app = App::start("fixed", &blocked(), json!({}));
    assert_eq!(app.compare(), "OutOfSync");
    let page = project::read(&project::path("docs/gitops.md")).unwrap();
    let line = page.lines().find_map(|line| line.strip_prefix("rollout-guard fix k8s/ ")).unwrap();
    let mut fix = STAGE.plane.command(&project::sibling("rollout-guard").unwrap());
    fix.arg("fix").arg(&app.repository).args(line.split_whitespace()).current_dir(project::path(""));
    let output = fix.output().unwrap();
    assert!(output.status.success(), "{output:?}");
    app.commit_files();
    assert_eq!((app.compare().as_str(), app.strategy(), app.revisions()), ("Synced", rolling(0, 1), 1));
    app.deliver(&with_new_image(&project::object(&app.repository.join("app.yaml")).unwrap()));
    app.check_calm();
}

#[test]
#[ignore = "make argo-tests"]
fn keep_leaves_a_strategy_that_would_stick_but_not_one_that_looks_like_the_default() {
    let app = App::start(KEEPING, &blocked(), json!({}));
    app.check_calm();
    assert_eq!(app.strategy(), rolling(1, 0));
    app.deliver(&with_new_image(&with_spec(&blocked(), json!({"strategy": rolling("25%", "25%")}))));
    app.check_drifts();
}

#[test]
#[ignore = "make argo-tests"]
fn the_server_side_diff_sees_no_drift_and_still_applies_a_committed_strategy() {
    let app = App::start("server-side", &blocked(), recipe("ServerSideDiff"));
    app.check_calm();
    app.deliver(&with_new_image(&blocked()));
    app.check_calm();
    assert_eq!((app.strategy(), app.revisions()), (rolling(0, 1), 2));
    app.deliver(&with_new_image(&unblocked()));
    assert_eq!(app.strategy(), rolling(0, 2));

    let app = App::start("server-side-count", &derived(), recipe("ServerSideDiff"));
    app.check_calm();
    assert_eq!(app.stored()["spec"]["replicas"], 3);
}

#[test]
#[ignore = "make argo-tests"]
fn the_server_side_diff_does_nothing_as_an_annotation_of_the_deployment() {
    let misplaced = merged(blocked(), json!({"metadata": recipe("ServerSideDiff")["metadata"]}));
    App::start("misplaced", &misplaced, json!({})).check_drifts();
}

#[test]
#[ignore = "make argo-tests"]
fn an_ignored_strategy_is_no_drift_but_a_committed_one_waits_for_another_change() {
    let app = App::start("ignoring", &blocked(), recipe("ignoreDifferences"));
    app.check_calm();
    app.commit(&unblocked());
    app.check_calm();
    assert_eq!(app.strategy(), rolling(0, 1));
    app.deliver(&with_new_image(&unblocked()));
    assert_eq!(app.strategy(), rolling(0, 2));
}

#[test]
#[ignore = "make argo-tests"]
fn with_respect_ignore_differences_a_committed_strategy_is_never_applied() {
    let respect = json!({"spec": {"syncPolicy": {"syncOptions": ["RespectIgnoreDifferences=true"]}}});
    let app = App::start("respecting", &blocked(), merged(recipe("ignoreDifferences"), respect));
    app.deliver(&with_new_image(&unblocked()));
    app.check_calm();
    assert_eq!(app.strategy(), rolling(0, 1));
}

#[test]
#[ignore = "make argo-tests"]
fn an_ignored_count_is_no_drift() {
    App::start("counted", &derived(), json!({})).check_drifts();
    let app = App::start("ignoring-count", &derived(), recipe("ignoreDifferences"));
    app.check_calm();
    app.deliver(&with_new_image(&derived()));
    app.check_calm();
    assert_eq!(app.stored()["spec"]["replicas"], 3);
}

#[test]
#[ignore = "make argo-tests"]
fn an_exempt_owners_deployment_is_left_as_it_is() {
    let api = &STAGE.plane.api;
    api.create(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": EXEMPTING}})).unwrap();
    for (kind, strategy) in [("InferenceService", "RollingUpdate"), ("Other", "Recreate")] {
        let owner = json!({"apiVersion": "example.com/v1", "kind": kind, "name": "a", "uid": "1", "controller": true});
        let owned = merged(inference(), json!({"metadata": {"ownerReferences": [owner]}}));
        let path = format!("/apis/apps/v1/namespaces/{EXEMPTING}/deployments?dryRun=All");
        assert_eq!(api.send("POST", &path, Some(&owned)).unwrap()["spec"]["strategy"]["type"], strategy);
    }
}
