//! What users stored with the first release still opens. That release wrote `test_data/version-1`; never edit it.

use std::{fs, process::Command};

use harness::{
    host::{Fixed, Module, Policy, Replay, patched},
    objects::{create_request, merged},
    project,
};
use rollout_guard::{
    FINDING_CODES, Host, InvalidSettings, Settings,
    offline::{self, BadField, Edit, Finding, Fix, Forecast, Manifest, Outcome, Snapshot},
};
use serde_json::{Value, json};

fn path(name: &str) -> std::path::PathBuf {
    project::path("test_data/version-1").join(name)
}

fn module() -> Module {
    Module::load(&project::module().unwrap()).unwrap()
}

#[test]
fn settings_with_every_key_are_valid_and_every_finding_code_remains() {
    module().check_settings(&project::object(&path("settings.json")).unwrap()).unwrap();
    assert_eq!(Settings::from_json("{}").unwrap().lookups().collect::<Vec<_>>(), ["Node", "Deployment"]);
    for code in project::read(&path("codes.txt")).unwrap().lines() {
        assert!(FINDING_CODES.contains(&code), "{code}");
    }
}

#[test]
fn saved_replays_meet_the_calls_that_they_hold_and_give_their_result() {
    let module = module();
    let folders: Vec<_> = fs::read_dir(path("replays")).unwrap().map(|entry| entry.unwrap().path()).collect();
    assert_eq!(folders.len(), 12);
    for folder in folders {
        let file = |name| project::object(&folder.join(name)).unwrap();
        let (request, saved) = (file("request.json"), file("result.json"));
        let replay = Replay::load(&folder.join("replay.yml")).unwrap();
        let response = Policy::new(&module, file("settings.json"), replay).admit(&request);
        let strategy = patched(&request["object"], &response).unwrap()["spec"]["strategy"].take();
        assert_eq!((&response["allowed"], &strategy), (&saved["allowed"], &saved["strategy"]), "{folder:?}");
        let codes = response["auditAnnotations"].as_object().unwrap();
        assert!(!codes.contains_key("lookup-unavailable"), "{folder:?}: {response}");
        assert!(saved["codes"].as_array().unwrap().iter().all(|code| codes.contains_key(code.as_str().unwrap())));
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
    let words = "check manifests.json --settings replays/all-big/settings.json --cluster cluster.json --format json";
    let output = command.args(words.split(' ')).current_dir(path("")).output().unwrap();
    let (now, then) = (serde_json::from_slice(&output.stdout).unwrap(), project::object(&path("check.json")).unwrap());
    assert!(output.status.code() == Some(1) && holds(&now, &then, ""), "{now:#}");
    assert!(!holds(&merged(now, json!({"summary": {"stuck": null}})), &then, ""));
}

/// Every public item, with its types spelled out, and every enum matched in full.
#[test]
fn the_rust_api_compiles_and_answers() {
    struct Offline;
    impl Host for Offline {
        fn call(&self, _: &str, _: &[u8]) -> Result<Vec<u8>, String> {
            Err("no cluster".into())
        }
    }
    fn shareable<T: Send + Sync>(it: T) -> T {
        it
    }
    let _: Vec<u8> = rollout_guard::validate(b"{}", &Offline);
    assert_eq!(rollout_guard::validate_settings(b"{}")[..13], *br#"{"valid":true"#);
    let error: InvalidSettings = Settings::from_json("[]").unwrap_err();
    let _: &dyn std::error::Error = &error;
    let settings: Settings = shareable(Settings::from_json("{}").unwrap()).clone();

    let kinds: Vec<(&'static str, &'static str)> = Snapshot::kinds().collect();
    assert!(kinds.contains(&("Node", "nodes")) && kinds.contains(&("ResourceQuota", "resourcequotas")));
    let mut node = merged(harness::objects::node("a"), json!({"spec": {"podCIDR": "x"}}));
    Snapshot::prune("Node", &mut node);
    let node = node.to_string();
    let mut snapshot = shareable(Snapshot::default());
    let added: Result<(), (usize, BadField)> = snapshot.add("Node", [&*node].into_iter());
    assert!(added.is_ok() && !node.contains("podCIDR"));

    let Err(BadField { path, message, .. }) = Manifest::read("{}", "default") else { panic!() };
    assert!(message.contains(&path));
    let json = harness::objects::deployment(1, json!({}), json!({})).to_string();
    let manifest = Manifest::read(&json, "default").unwrap();
    assert!(manifest.is_selected_by("{}"));
    let Finding { code, rule, outcome, problem, fix, rests_on_cluster, .. } =
        manifest.review(&settings, &snapshot).remove(0);
    let _: (&'static str, Option<&'static str>, String, String, bool) = (code, rule, problem, fix, rests_on_cluster);
    match outcome {
        Outcome::Changed => {}
        Outcome::Rejected | Outcome::Warned => panic!("{outcome:?}"),
    }
    let Fix { edits, findings, .. } = manifest.fix(&settings, &snapshot, &offline::rules().collect::<Vec<_>>());
    let Edit { path, value, .. } = edits[0].clone();
    let _: (&'static [&'static str], Option<Value>, Vec<Finding>) = (path, value, findings);
    assert_eq!(edits.iter().map(Edit::restarts_pods).collect::<Vec<_>>(), [false, true]);
    match manifest.forecast(&settings, &snapshot) {
        Forecast::Finishes { fewest_ready, replicas } => assert_eq!((fewest_ready, replicas), (1_i64, 1_i64)),
        Forecast::Stuck(reason) | Forecast::Unknown(reason) => panic!("{}", String::as_str(&reason)),
    }
}
