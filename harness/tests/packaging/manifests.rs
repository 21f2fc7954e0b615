//! `deploy/`, `examples/` and the examples in the manual.

use std::{collections::BTreeSet, fs};

use harness::{
    host::{Fixed, Module, Policy, patched},
    objects::{create_request, merged, node},
    project,
};
use rollout_guard_core::{ADMISSION_POLICY, KINDS};
use serde_json::{Value, json};

use crate::{file, items, text};

pub fn check_settings(module: &Module, origin: &str, settings: &Value) {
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
    let module = Module::load(&project::module().unwrap()).unwrap();
    for (folder, mode) in
        [("deploy", "mutate"), ("deploy/warn", "warn"), ("deploy/audit", "validate"), ("deploy/capacity", "mutate")]
    {
        let objects = project::kustomized(folder).unwrap();
        let of_kind = |kind: &'static str| objects.iter().filter(move |object| object["kind"] == kind);
        let spec = &of_kind("ClusterAdmissionPolicy").next().expect(folder)["spec"];
        check_settings(&module, folder, &spec["settings"]);
        assert_eq!(
            (
                spec["settings"]["mode"].as_str().unwrap_or("mutate"),
                spec["mutating"] == false,
                spec["mode"] == "monitor"
            ),
            (mode, mode == "validate", mode == "validate")
        );

        let stated = merged(
            spec["settings"].clone(),
            json!({"mode": null, "controller": {"lease": null}, "cluster": {"role": null, "onUnavailable": null}}),
        );
        assert_eq!(stated, json!({"cluster": {}, "controller": {}}), "{folder} must leave the rest to the defaults");
        let grants = file("metadata.yml")["contextAwareResources"].take();
        let needed = items(&grants).filter(|it| it["kind"] != "Lease" || spec["settings"]["controller"].is_object());
        assert!(items(&spec["contextAwareResources"]).eq(needed), "{folder}");
        let (role, binding) = (of_kind("ClusterRole").next().unwrap(), of_kind("ClusterRoleBinding").next().unwrap());
        let name = spec["settings"]["cluster"]["role"].as_str().unwrap();
        assert_eq!([&role["metadata"]["name"], &binding["roleRef"]["name"]], [name; 2], "{folder}");
        assert_eq!(rights_of(role), needed_rights(name), "{folder}");
    }
}

/// Each as its verb, group, resource and the one name that it is for.
pub fn rights_of(role: &Value) -> BTreeSet<String> {
    let mut rights = BTreeSet::new();
    for rule in items(&role["rules"]) {
        let words = |key: &str| items(&rule[key]).map(|it| it.as_str().unwrap()).collect::<Vec<_>>();
        let (group, name) = (words("apiGroups").join("+"), words("resourceNames").join("+"));
        for resource in words("resources") {
            rights.extend(words("verbs").iter().map(|verb| format!("{verb} {group}/{resource} {name}")));
        }
    }
    rights
}

fn needed_rights(role: &str) -> BTreeSet<String> {
    let mut rights = BTreeSet::from([format!("get rbac.authorization.k8s.io/clusterroles {role}")]);
    for it in KINDS.iter().chain([&ADMISSION_POLICY]) {
        let (group, name) = (it.api_version.split_once('/').map_or("", |(group, _)| group), it.only_name.unwrap_or(""));
        rights.extend(it.verbs.iter().map(|verb| format!("{verb} {group}/{} {name}", it.plural)));
    }
    rights
}

#[test]
fn the_example_for_every_deployment_and_the_changelog_give_the_same_settings() {
    let changelog = text("CHANGELOG.md");
    let block = changelog.split("```yaml\n").nth(1).unwrap().split("```").next().unwrap();
    assert_eq!(project::documents(block).unwrap(), [file("examples/every-deployment.yaml")]);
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

#[test]
fn the_controller_may_watch_each_kind_that_the_planner_reads() {
    let role = project::objects(&project::path("deploy/controller/rbac.yaml")).unwrap();
    let rights = rights_of(role.iter().find(|it| it["kind"] == "ClusterRole").unwrap());
    for (it, verb) in KINDS.iter().flat_map(|it| [(it, "list"), (it, "watch")]) {
        assert!(
            rights.contains(&format!("{verb} {}/{} {}", it.group(), it.plural, it.only_name.unwrap_or(""))),
            "{it:?}"
        );
    }
}
