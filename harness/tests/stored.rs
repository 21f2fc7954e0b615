//! What users stored with a release still opens. Each release wrote its folder of `test_data/stored`; never edit one.

use std::process::Command;

use harness::{
    host::{Fixed, Module, Policy, patched},
    objects::{create_request, merged},
    project,
};
use rollout_guard_core::Code;
use serde_json::{Value, json};

fn path(name: &str) -> std::path::PathBuf {
    project::path("test_data/stored").join(name)
}

const RELEASES: [&str; 2] = ["0.1", "0.2"];

fn module() -> Module {
    Module::load(&project::module().unwrap()).unwrap()
}

#[test]
fn settings_with_every_key_are_valid_and_every_finding_code_remains() {
    for release in RELEASES.map(path) {
        module().check_settings(&project::object(&release.join("settings.json")).unwrap()).unwrap();
        for code in project::read(&release.join("codes.txt")).unwrap().lines() {
            assert!(Code::ALL.iter().any(|it| it.name() == code), "{code}");
        }
    }
}

#[test]
fn stored_records_stay_as_they_are_and_give_the_authors_values_back() {
    let policy = Policy::new(&module(), json!({}), Fixed(project::objects(&path("0.1/cluster.json")).unwrap()));
    for stored in RELEASES.iter().flat_map(|it| project::objects(&path(it).join("stored.json")).unwrap()) {
        let update = |new: Value| {
            let request = merged(create_request(&new), json!({"operation": "UPDATE", "oldObject": stored}));
            patched(&new, &policy.admit(&request)).unwrap()
        };
        let text = stored["metadata"]["annotations"]["rollout-guard/applied"].as_str().unwrap();
        let author = serde_json::from_str::<Value>(text).unwrap()["strategy"]["author"].take();
        let replace = json!({
            "metadata": {"annotations": {"rollout-guard/applied": null}},
            "spec": {
                "strategy": {"type": "RollingUpdate", "rollingUpdate": author},
                "template": {"spec": {"topologySpreadConstraints": null}},
            },
        });
        assert_eq!(update(stored.clone()), stored);
        assert_eq!(update(merged(stored.clone(), replace)), stored);
        let next = update(merged(stored.clone(), json!({"spec": {"template": {"spec": {"hostname": "changed"}}}})));
        assert!(next["spec"]["template"]["spec"].get("topologySpreadConstraints").is_none(), "it has no label: {text}");

        let skip = json!({
            "metadata": {"annotations": {"rollout-guard/skip": "all"}},
            "spec": {"template": {"spec": {"volumes": null, "hostname": "changed"}}},
        });
        let spec = update(merged(stored.clone(), skip))["spec"].take();
        assert_eq!(spec["strategy"]["rollingUpdate"], author, "{text}");
        assert!(spec["template"]["spec"].get("topologySpreadConstraints").is_none(), "{text}");
    }
}

/// Whether `now` holds all that `then` did. Only sentences may be reworded.
fn holds(now: &Value, then: &Value, key: &str) -> bool {
    match (now, then) {
        (Value::Object(now), Value::Object(then)) => {
            then.iter().all(|(key, value)| now.get(key).is_some_and(|now| holds(now, value, key)))
        }
        (Value::Array(now), Value::Array(then)) => then.iter().all(|item| now.iter().any(|it| holds(it, item, key))),
        (Value::String(_), Value::String(_)) if ["problem", "fix", "reason"].contains(&key) => true,
        _ => now == then,
    }
}

/// The exit code and the JSON of `check`, under the settings that give those releases' defaults back.
fn check(more_settings: Value, words: &str) -> (Option<i32>, Value) {
    let settings = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&settings, merged(project::every_deployment().unwrap(), more_settings).to_string()).unwrap();
    let mut command = Command::new(project::sibling("rollout-guard").unwrap());
    command
        .args("check manifests.json --cluster cluster.json --format json --settings".split(' '))
        .arg(settings.path());
    let output = command.args(words.split_whitespace()).current_dir(path("0.1")).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stderr), "");
    (output.status.code(), serde_json::from_slice(&output.stdout).unwrap())
}

#[test]
fn the_commands_json_only_grows() {
    let (code, now) = check(project::object(&path("0.1/check-settings.json")).unwrap(), "");
    let then = project::object(&path("0.1/check.json")).unwrap();
    assert!(code == Some(1) && holds(&now, &then, ""), "{now:#}");
    assert!(!holds(&merged(now, json!({"summary": {"stuck": null}})), &then, ""));
}

#[test]
fn a_baseline_still_covers_all_that_it_did_and_holds_nothing_unused() {
    let settings = json!({"cluster": {"lookups": null}});
    assert_eq!(check(settings.clone(), "--fail-on low").0, Some(1));
    assert_eq!(check(settings, "--fail-on low --baseline ../0.2/baseline.json").0, Some(0));
}
