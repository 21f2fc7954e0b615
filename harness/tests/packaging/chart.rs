//! The Helm chart, rendered by the real Helm without a cluster.

use std::{fs, process::Command};

use harness::{host::Module, objects::merged, project};
use serde_json::{Value, json};

use crate::{
    file, items,
    manifests::{check_settings, rights_of},
};

const CHART: &str = "charts/rollout-guard";

/// The objects, or Helm's error. Unless `values` names a module, it is the one of `deploy`.
fn render(values: Value) -> Result<Vec<Value>, String> {
    let folder = tempfile::tempdir().unwrap();
    let mut given = json!({"module": file("deploy/base/policy.yaml")["spec"]["module"]});
    given.as_object_mut().unwrap().extend(values.as_object().unwrap().clone());
    fs::write(folder.path().join("values.json"), given.to_string()).unwrap();
    let mut helm = Command::new(project::tool("helm").unwrap());
    helm.args(["template", "rollout-guard", "--namespace=default", "--values=values.json"]).arg(project::path(CHART));
    let output = helm.current_dir(folder.path()).env("HOME", folder.path()).env_remove("KUBECONFIG").output().unwrap();
    match output.status.success() {
        true => Ok(project::documents(str::from_utf8(&output.stdout).unwrap()).unwrap()),
        false => Err(String::from_utf8_lossy(&output.stderr).into()),
    }
}

fn find<'o>(objects: &'o [Value], kind: &str, name: &str) -> &'o Value {
    objects.iter().find(|it| it["kind"] == kind && it["metadata"]["name"] == name).expect(name)
}

fn settings<'o>(objects: &'o [Value], name: &str) -> &'o Value {
    &find(objects, "ClusterAdmissionPolicy", name)["spec"]["settings"]
}

/// In one order, without Helm's labels, and with a role's rules as a set.
fn comparable(objects: Vec<Value>) -> Vec<Value> {
    let plain = |object: Value| {
        let rights = object.get("rules").map(|_| rights_of(&object));
        merged(object, json!({"metadata": {"labels": null}, "rules": rights}))
    };
    let mut objects: Vec<Value> = objects.into_iter().map(plain).collect();
    objects.sort_by_key(|it| format!("{} {}", it["kind"], it["metadata"]["name"]));
    objects
}

#[test]
fn the_chart_makes_what_each_kustomize_profile_makes() {
    for (values, folders) in [
        (json!({}), &["deploy"][..]),
        (json!({"profile": "warn"}), &["deploy/warn"]),
        (json!({"profile": "capacity"}), &["deploy/capacity"]),
        (json!({"audit": {"enabled": true}}), &["deploy", "deploy/audit"]),
        (json!({"controller": {"enabled": false}}), &["deploy/base"]),
    ] {
        let kustomized = folders.iter().flat_map(|folder| project::kustomized(folder).unwrap()).collect();
        assert_eq!(comparable(render(values).unwrap()), comparable(kustomized), "{folders:?}");
    }
}

#[test]
fn one_edit_each_gives_every_kustomize_profile_another_module_image_and_account() {
    let folder = tempfile::tempdir().unwrap();
    assert!(Command::new("cp").arg("-R").arg(project::path("deploy")).arg(folder.path()).status().unwrap().success());
    let edit = |name: &str, from: &str, to: &str| {
        let file = folder.path().join("deploy/base").join(name);
        fs::write(&file, project::read(&file).unwrap().replacen(from, to, 1)).unwrap();
    };
    let module = "registry://mirror.example.com/rollout-guard:v9";
    let image = format!("registry.example.com/policies/rollout-guard-controller:v{}", env!("CARGO_PKG_VERSION"));
    edit("../controller/deployment.yaml", &image, "mirror.example.com/rollout-guard-controller:v9");
    edit("policy.yaml", file("deploy/base/policy.yaml")["spec"]["module"].as_str().unwrap(), module);
    edit("rbac.yaml", "name: policy-server\n    namespace: kubewarden", "name: warden\n    namespace: cattle");
    let account = json!({"namespace": "cattle", "serviceAccount": "warden"});
    for (profile, name) in [("default", "deploy"), ("warn", "deploy/warn"), ("capacity", "deploy/capacity")] {
        let build = |name: &str| project::kustomized(folder.path().join(name).to_str().unwrap()).unwrap();
        // The twin of deploy/audit follows the default profile.
        let has_twin = profile == "default";
        let kustomized = [build(name), if has_twin { build("deploy/audit") } else { Vec::new() }].concat();
        let values =
            json!({"module": module, "kubewarden": account, "profile": profile, "audit": {"enabled": has_twin}});
        assert_eq!(comparable(render(values).unwrap()), comparable(kustomized), "{name}");
    }
}

#[test]
fn the_values_schema_holds_the_settings_schema() {
    let (mut expected, chart) = (file("settings.schema.json"), file(&format!("{CHART}/values.schema.json")));
    let own = expected.as_object_mut().unwrap();
    own.remove("$schema");
    let definitions = own.remove("$defs").unwrap();
    assert!(chart["properties"]["settings"] == expected && chart["$defs"] == definitions, "run scripts/chart-schema");
}

#[test]
fn a_bad_value_is_refused_by_name_before_it_can_stop_the_policy_server() {
    for (values, words) in [
        (json!({"module": ""}), "--set module="),
        (json!({"module": "example.com/guard:v1"}), "module"),
        (json!({"profile": "strict"}), "profile"),
        (json!({"namespace": "kubewarden"}), "namespace"),
        (json!({"kubewarden": {"serviceAccount": "system:serviceaccount:a:b"}}), "serviceAccount"),
        (json!({"timeoutEvalSeconds": 30}), "timeoutEvalSeconds"),
        (json!({"settings": {"spraed": {}}}), "spraed"),
        (json!({"settings": {"surge": {"mode": "on"}}}), "surge"),
        (json!({"settings": {"cluster": {"lookups": ["Secret"]}}}), "lookups"),
        (json!({"settings": {"cluster": {"role": "other"}}}), "leave that setting out"),
        (json!({"settings": {"controller": {"lease": "default/guard"}}}), "leave that setting out"),
    ] {
        let error = render(values.clone()).expect_err(&values.to_string());
        assert!(error.contains(words), "{values}: {error}");
    }
}

#[test]
fn settings_are_passed_on_as_they_are_and_the_twin_follows_them() {
    let team = json!({"matchLabels": {"team": "shop"}});
    let given = json!({
        "allowOverrides": false,
        "gpu": {"mode": "mutate"},
        "surge": {"mode": false},
        "spread": {"mode": "warn", "selector": team},
        "replicas": {"selector": {}, "maxPerNode": 2_000_000},
        "cluster": {"maxNodesForPods": 0, "onUnavailable": "warn"},
    });
    let objects = render(json!({"profile": "capacity", "settings": given, "audit": {"enabled": true}})).unwrap();
    let expected = merged(project::shipped_settings().unwrap(), given);
    assert_eq!(
        *settings(&objects, "rollout-guard"),
        merged(expected.clone(), json!({"controller": {"lease": "kubewarden/rollout-guard"}}))
    );
    let strict = json!({
        "mode": "validate",
        "gpu": {"mode": "validate"},
        "spread": {"mode": "validate"},
        "cluster": {"onUnavailable": "reject", "role": "rollout-guard-audit"},
    });
    assert_eq!(*settings(&objects, "rollout-guard-audit"), merged(expected, strict));
    let module = Module::load(&project::module().unwrap()).unwrap();
    ["rollout-guard", "rollout-guard-audit"].iter().for_each(|it| check_settings(&module, it, settings(&objects, it)));
}

#[test]
fn fewer_lookups_get_fewer_grants_and_rights() {
    for (lookups, kinds, rights) in [
        (json!([]), &["ClusterRole"][..], &[][..]),
        (
            json!(["Deployment"]),
            &["Deployment", "ValidatingAdmissionPolicy", "ClusterRole"],
            &[
                "get admissionregistration.k8s.io/validatingadmissionpolicies rollout-guard-controller",
                "get apps/deployments ",
            ],
        ),
    ] {
        let objects =
            render(json!({"settings": {"cluster": {"lookups": lookups}}, "controller": {"enabled": false}})).unwrap();
        let grants = &find(&objects, "ClusterAdmissionPolicy", "rollout-guard")["spec"]["contextAwareResources"];
        assert_eq!(items(grants).map(|it| &it["kind"]).collect::<Vec<_>>(), kinds);
        let given = rights_of(find(&objects, "ClusterRole", "rollout-guard"));
        assert_eq!(given.iter().filter(|it| !it.contains("authorization.k8s.io")).collect::<Vec<_>>(), rights);
    }
}

#[test]
fn monitoring_is_an_option_and_the_controller_needs_an_image() {
    let all = json!({"podMonitor": true, "alerts": true, "dashboard": true, "labels": {"release": "metrics"}});
    let objects = render(json!({"monitoring": all})).unwrap();
    let [monitor, rule, dashboard] =
        ["PodMonitor", "PrometheusRule", "ConfigMap"].map(|it| find(&objects, it, "rollout-guard"));
    assert_eq!(
        monitor["spec"]["selector"],
        find(&objects, "Deployment", "rollout-guard-controller")["spec"]["selector"]
    );
    assert_eq!(
        (&rule["spec"], &rule["metadata"]["labels"]["release"]),
        (&file(&format!("{CHART}/data/alerts.yaml")), &json!("metrics"))
    );
    assert_eq!(dashboard["data"]["rollout-guard.json"], crate::text(&format!("{CHART}/data/dashboard.json")));
    let objects = render(json!({"monitoring": all, "module": "https://example.com/policy.wasm"})).unwrap();
    assert!(objects.len() == 3 && settings(&objects, "rollout-guard").get("controller").is_none(), "{objects:?}");
}

#[test]
fn the_controllers_kustomize_manifests_are_those_that_the_chart_gives() {
    let folder = tempfile::tempdir().unwrap();
    let mut script = Command::new(project::path("scripts/render-controller"));
    assert!(script.arg(folder.path()).env_remove("KUBECONFIG").status().unwrap().success());
    for name in ["deployment.yaml", "limits.yaml", "moves.yaml", "rbac.yaml"] {
        let rendered = project::read(&folder.path().join(name)).unwrap();
        assert!(rendered == crate::text(&format!("deploy/controller/{name}")), "run scripts/render-controller");
    }
}

#[test]
fn the_controller_may_not_change_a_label_that_the_settings_select_by() {
    let by_tier = json!({"matchExpressions": [{"key": "example.com/tier", "operator": "Exists"}]});
    let selectors = json!({"mode": "warn", "spread": {"selector": {"matchLabels": {"team": "shop"}}}, "surge": {"selector": by_tier}});
    let objects = render(json!({"settings": selectors})).unwrap();
    let validations = &find(&objects, "ValidatingAdmissionPolicy", "rollout-guard-controller")["spec"]["validations"];
    let names_both =
        |rule: &Value| rule["expression"].as_str().unwrap().contains(r#"|| key in ["example.com/tier","team"]"#);
    assert!(items(validations).any(names_both), "{validations}");
}
