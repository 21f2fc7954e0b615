//! `deploy/`, `examples/` and the examples in the manual.

use std::{fs, process::Command};

use harness::{
    host::{Fixed, Module, Policy, patched},
    objects::{create_request, merged, node},
    project,
};
use rollout_guard::Settings;
use serde_json::{Value, json};

use crate::{file, items, text};

fn check_settings(module: &Module, origin: &str, settings: &Value) {
    module.check_settings(settings).unwrap_or_else(|error| panic!("{origin}: {error}"));
    jsonschema::validate(&file("settings.schema.json"), settings).unwrap_or_else(|error| panic!("{origin}: {error}"));
}

fn files_in(folder: &str) -> impl Iterator<Item = String> {
    let files = fs::read_dir(project::path(folder)).unwrap().map(Result::unwrap).filter(|entry| entry.path().is_file());
    files.map(move |entry| format!("{folder}/{}", entry.file_name().display()))
}

#[test]
fn the_module_and_the_schema_accept_the_settings_of_every_example() {
    let module = Module::load(&project::module().unwrap()).unwrap();
    let keys = file("settings.schema.json")["properties"].take();
    let mut examples: Vec<(String, String)> = files_in("examples").map(|name| (text(&name), name)).collect();
    for name in files_in("docs").chain(["README.md".into()]) {
        examples.extend(
            text(&name)
                .split("```yaml\n")
                .skip(1)
                .map(|block| (block.split("```").next().unwrap().into(), name.clone())),
        );
    }
    let mut checked = 0;
    for (yaml, name) in examples {
        for document in project::documents(&yaml).unwrap_or_else(|error| panic!("{name}: {error}")) {
            let is_bare = document.as_object().is_some_and(|it| it.keys().any(|key| keys.get(key).is_some()));
            if let Some(settings) = document.pointer("/spec/settings").or(is_bare.then_some(&document)) {
                check_settings(&module, &name, settings);
                checked += 1;
            }
        }
    }
    assert!(checked >= 7, "only {checked} were found");
}

#[test]
fn each_profile_builds_with_valid_settings_and_just_the_grants_and_rights_it_needs() {
    if !project::has_tools(&["kubectl"]) {
        return;
    }
    let module = Module::load(&project::module().unwrap()).unwrap();
    for (folder, mode) in
        [("deploy", "mutate"), ("deploy/warn", "warn"), ("deploy/audit", "validate"), ("deploy/capacity", "mutate")]
    {
        let output = Command::new(project::tool("kubectl").unwrap())
            .arg("kustomize")
            .arg(project::path(folder))
            .output()
            .unwrap();
        let objects = project::documents(&String::from_utf8(output.stdout).unwrap()).unwrap();
        let of_kind = |kind: &'static str| objects.iter().filter(move |object| object["kind"] == kind);
        let spec = &of_kind("ClusterAdmissionPolicy").next().expect(folder)["spec"];
        check_settings(&module, folder, &spec["settings"]);
        assert_eq!(
            (&spec["settings"]["mode"], spec["mutating"] == false, spec["mode"] == "monitor"),
            (&json!(mode), mode == "validate", mode == "validate")
        );

        let lookups: Vec<&str> = Settings::from_json(&spec["settings"].to_string()).unwrap().lookups().collect();
        assert_eq!(
            items(&spec["contextAwareResources"]).map(|it| it["kind"].as_str().unwrap()).collect::<Vec<_>>(),
            lookups
        );
        let bound = of_kind("ClusterRole")
            .filter(|role| of_kind("ClusterRoleBinding").any(|it| it["roleRef"]["name"] == role["metadata"]["name"]));
        let rights = bound.flat_map(|role| items(&role["rules"])).flat_map(|rule| items(&rule["resources"]));
        let needed: Vec<Value> = lookups.iter().map(|kind| format!("{}s", kind.to_lowercase()).into()).collect();
        assert!(rights.filter(|it| *it != "subjectaccessreviews").eq(&needed), "{folder}");
    }
}

#[test]
fn the_control_plane_example_does_what_it_says() {
    const ROLE: &str = "node-role.kubernetes.io/control-plane";
    let module = Module::load(&project::module().unwrap()).unwrap();
    let request = create_request(&file("examples/control-plane-component.yaml"));
    let leader = |index| merged(node(&format!("c{index}")), json!({"metadata": {"labels": {ROLE: ""}}}));
    for count in [1, 3] {
        let nodes = (0..count).map(leader).chain([node("w1"), node("w2")]).collect();
        let response = Policy::new(&module, file("examples/control-plane-ha.yaml"), Fixed(nodes)).admit(&request);
        let spec = patched(&request["object"], &response).unwrap()["spec"].take();
        assert_eq!(spec["replicas"].as_i64().unwrap_or(1), count);
        assert_eq!(spec["template"]["spec"]["topologySpreadConstraints"][0]["nodeTaintsPolicy"], "Ignore");
    }
}
