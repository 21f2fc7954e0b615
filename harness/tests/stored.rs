//! What users stored with the first release still opens. That release wrote `test_data/stored/0.1`; never edit it.

use std::process::Command;

use harness::{
    host::{Fixed, Module, Policy, patched},
    objects::{create_request, merged},
    project,
};
use rollout_guard_core::Code;
use serde_json::{Value, json};

fn path(name: &str) -> std::path::PathBuf {
    project::path("test_data/stored/0.1").join(name)
}

fn module() -> Module {
    Module::load(&project::module().unwrap()).unwrap()
}

#[test]
fn settings_with_every_key_are_valid_and_every_finding_code_remains() {
    module().check_settings(&project::object(&path("settings.json")).unwrap()).unwrap();
    for code in project::read(&path("codes.txt")).unwrap().lines() {
        assert!(Code::ALL.iter().any(|it| it.name() == code), "{code}");
    }
}

#[test]
fn stored_records_stay_as_they_are_and_give_the_authors_values_back() {
    let policy = Policy::new(&module(), json!({}), Fixed(project::objects(&path("cluster.json")).unwrap()));
    for stored in project::objects(&path("stored.json")).unwrap() {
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
        assert_eq!(update(merged(stored.clone(), replace)), stored);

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

#[test]
fn the_commands_json_only_grows() {
    let mut command = Command::new(project::sibling("rollout-guard").unwrap());
    let words = "check manifests.json --settings check-settings.json --cluster cluster.json --format json";
    let output = command.args(words.split(' ')).current_dir(path("")).output().unwrap();
    let (now, then) = (serde_json::from_slice(&output.stdout).unwrap(), project::object(&path("check.json")).unwrap());
    assert!(output.status.code() == Some(1) && holds(&now, &then, ""), "{now:#}");
    assert!(!holds(&merged(now, json!({"summary": {"stuck": null}})), &then, ""));
}
