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
    let unguarded = merged(blocked(), json!({"metadata": {"annotations": {"rollout-guard/skip": "all"}}}));
    let app = App::start("rescued", &unguarded, json!({}));
    app.commit(&with_new_image(&unguarded));
    let pending = "kubectl -n rescued get pods -o 'jsonpath={..reason}'";
    assert!(eventually(PATIENCE, || shell(pending, 0) == b"Unschedulable"));

    let explain = format!("'{}' explain -n rescued app -o json", project::sibling("rollout-guard").unwrap().display());
    let way = serde_json::from_slice::<Value>(&shell(&explain, 1)).unwrap()["deployments"][0]["wayOut"].take();
    let paste = |part: &str| way[part].as_array().unwrap().iter().for_each(|it| drop(shell(it.as_str().unwrap(), 0)));
    paste("commands");
    shell("kubectl -n rescued rollout status deployment/app --timeout=60s", 0);
    // Self-heal takes about 2 s.
    assert!(!eventually(PATIENCE / 8, || app.strategy() != rolling(1, 1)), "{way:#}");
    paste("afterwards");
    assert!(eventually(PATIENCE, || app.strategy() == rolling(1, 0)), "{way:#}");
}
