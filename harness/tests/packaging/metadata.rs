use harness::{host::Module, project};
use packager::release::PLACEHOLDER_REGISTRY;
use rollout_guard_core::{ADMISSION_POLICY, KINDS};
use serde_json::{Value, json};

use crate::{VERSION, file, text};

#[test]
fn the_module_carries_the_metadata_with_the_crates_version_and_lookups() {
    let module = Module::load(&project::module().unwrap()).unwrap();
    assert_eq!(module.call("protocol_version", b"", None, None).unwrap(), br#""v1""#);
    let embedded = module.metadata.unwrap();
    let metadata = file("metadata.yml");
    assert_eq!((&embedded["protocolVersion"], &embedded["rules"]), (&json!("v1"), &metadata["rules"]));
    assert_eq!(embedded["annotations"]["io.kubewarden.policy.version"], VERSION);
    let lookups = &file("settings.schema.json")["properties"]["cluster"]["properties"]["lookups"]["items"]["enum"];
    assert_eq!(KINDS.iter().map(|it| it.name).collect::<Value>(), *lookups);
    let kinds = KINDS
        .iter()
        .chain([&ADMISSION_POLICY])
        .map(|it| (it.api_version, it.name))
        .chain([("rbac.authorization.k8s.io/v1", "ClusterRole"), ("coordination.k8s.io/v1", "Lease")]);
    let grants: Value = kinds.map(|(version, kind)| json!({"apiVersion": version, "kind": kind})).collect();
    assert_eq!(metadata["contextAwareResources"], grants);
}

#[test]
fn the_artifact_hub_listing_and_the_install_manifest_follow_the_metadata() {
    let (metadata, listing, policy) =
        (file("metadata.yml"), file("artifacthub-pkg.yml"), file("deploy/base/policy.yaml"));
    let annotation = |name: &str| metadata["annotations"][format!("io.{name}")].as_str().unwrap();
    for (key, name) in [
        ("version", "kubewarden.policy.version"),
        ("name", "kubewarden.policy.title"),
        ("description", "kubewarden.policy.description"),
        ("license", "kubewarden.policy.license"),
        ("displayName", "artifacthub.displayName"),
    ] {
        assert_eq!(listing[key], annotation(name));
    }
    assert_eq!(listing["keywords"], annotation("artifacthub.keywords").split(", ").collect::<Value>());
    assert_eq!(listing["containersImages"][0]["image"], format!("{PLACEHOLDER_REGISTRY}/rollout-guard:v{VERSION}"));
    let nested = |key: &str| listing["annotations"][format!("kubewarden/{key}")].as_str().unwrap();
    for key in ["rules", "contextAwareResources"] {
        assert_eq!(project::documents(nested(key)).unwrap()[0], metadata[key]);
    }
    assert_eq!(nested("questions-ui"), text("questions-ui.yml"));
    assert_eq!(policy["spec"]["rules"], metadata["rules"]);
    assert!(policy["spec"]["module"].as_str().unwrap().ends_with(&format!("/rollout-guard:v{VERSION}")));
    let image = file("deploy/controller/deployment.yaml")["spec"]["template"]["spec"]["containers"][0]["image"].take();
    assert_eq!(image, format!("{PLACEHOLDER_REGISTRY}/rollout-guard-controller:v{VERSION}"));
    let chart = file("charts/rollout-guard/Chart.yaml");
    assert_eq!((&chart["version"], &chart["appVersion"]), (&json!(VERSION), &json!(format!("v{VERSION}"))));
}

#[test]
fn the_manual_has_each_finding_code_and_no_other() {
    let manual = text("docs/findings.md");
    let mut documented: Vec<&str> =
        manual.lines().filter_map(|line| line.strip_prefix("| `")?.split('`').next()).collect();
    let mut codes = Vec::from_iter(rollout_guard_core::Code::ALL.iter().map(|it| it.name()));
    documented.sort_unstable();
    codes.sort_unstable();
    assert_eq!(documented, codes);
}

#[test]
fn the_usage_that_kwctl_inspect_prints_is_the_page_of_settings() {
    let embedded = Module::load(&project::module().unwrap()).unwrap().metadata.unwrap();
    assert_eq!(embedded["annotations"]["io.kubewarden.policy.usage"], text("docs/settings.md"));
}
