//! `make push`, to a real registry on loopback.

use std::fs;

use harness::{
    host::{Fixed, Module, Policy, patched},
    objects::{GPU, create_request, merged, node},
    project,
    registry::{self, Registry},
};
use serde_json::json;

use crate::file;

#[test]
fn a_pushed_module_comes_back_whole_and_works() {
    project::require(registry::PROGRAMS).unwrap();
    let registry = Registry::start().unwrap();
    let said = registry.make_push().unwrap();
    let reference = format!("{}/policies/rollout-guard:v{}", registry.address, env!("CARGO_PKG_VERSION"));
    assert!(said.contains(&format!("to: registry://{reference}")), "{said}");

    let manifest = registry::manifest(&reference).unwrap();
    let [layer] = &manifest["layers"].as_array().unwrap()[..] else { panic!("{manifest}") };
    assert_eq!(manifest["config"]["mediaType"], "application/vnd.wasm.config.v1+json");
    assert_eq!(layer["mediaType"], "application/vnd.wasm.content.layer.v1+wasm");
    assert!(manifest["annotations"].get("io.kubewarden.policy.usage").is_none());
    for (name, value) in file("metadata.yml")["annotations"].as_object().unwrap() {
        assert_eq!(manifest["annotations"][name], *value);
    }

    let pulled = registry::pull(&reference).unwrap();
    assert!(pulled == fs::read(project::module().unwrap()).unwrap());
    let request = create_request(&file("examples/demo/gpu-service.yaml"));
    let only_gpu = merged(node("a"), json!({"status": {"allocatable": {GPU: "1"}}}));
    let response = Policy::new(&Module::from_bytes(&pulled).unwrap(), json!({}), Fixed(vec![only_gpu])).admit(&request);
    assert_eq!(patched(&request["object"], &response).unwrap()["spec"]["strategy"], json!({"type": "Recreate"}));
}
