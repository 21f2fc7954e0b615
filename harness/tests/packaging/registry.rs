//! `make push`, to a real registry on loopback.

use std::{fs, process::Command};

use harness::{
    api,
    host::{Fixed, Module, Policy, patched},
    objects::create_request,
    plane::process::{Process, free_port},
    project,
};
use serde_json::{Value, json};

use crate::file;

#[test]
fn a_pushed_module_comes_back_whole_and_works() {
    if !project::has_tools(&["docker-registry", "oras"]) {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let address = format!("127.0.0.1:{}", free_port().unwrap());
    let config = json!({"version": "0.1", "http": {"addr": address}, "storage": {"filesystem": {"rootdirectory": folder.path()}}});
    fs::write(folder.path().join("config.yml"), config.to_string()).unwrap();
    let registry = Process::start(&project::tool("docker-registry").unwrap(), folder.path().join("log"), |command| {
        command.arg("serve").arg(folder.path().join("config.yml"));
    });
    let agent = api::agent(None).unwrap();
    let get = |path: &str| {
        agent
            .get(format!("http://{address}/v2/{path}"))
            .header("Accept", "application/vnd.oci.image.manifest.v1+json")
            .call()?
            .body_mut()
            .read_to_vec()
    };
    registry.as_ref().unwrap().wait_until(|| get("").is_ok()).unwrap();

    // Other tests are using the module and the programs, so nothing may be rebuilt.
    let mut make = Command::new("make");
    make.args(["push", "--old-file=programs", "--old-file=annotated-policy.wasm", "INSECURE=1"])
        .arg(format!("REGISTRY={address}/policies"));
    let output = make.current_dir(project::path("")).output().unwrap();
    let tag = format!("v{}", env!("CARGO_PKG_VERSION"));
    let said = String::from_utf8_lossy(&output.stdout);
    assert!(
        said.contains(&format!("to: registry://{address}/policies/rollout-guard:{tag}")),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );

    let manifest: Value =
        serde_json::from_slice(&get(&format!("policies/rollout-guard/manifests/{tag}")).unwrap()).unwrap();
    let [layer] = &manifest["layers"].as_array().unwrap()[..] else { panic!("{manifest}") };
    assert_eq!(manifest["config"]["mediaType"], "application/vnd.wasm.config.v1+json");
    assert_eq!(layer["mediaType"], "application/vnd.wasm.content.layer.v1+wasm");
    assert!(manifest["annotations"].get("io.kubewarden.policy.usage").is_none());
    for (name, value) in file("metadata.yml")["annotations"].as_object().unwrap() {
        assert_eq!(manifest["annotations"][name], *value);
    }

    let pulled = get(&format!("policies/rollout-guard/blobs/{}", layer["digest"].as_str().unwrap())).unwrap();
    assert!(pulled == fs::read(project::module().unwrap()).unwrap());
    let request = create_request(&file("examples/demo/gpu-service.yaml"));
    let response = Policy::new(&Module::from_bytes(&pulled).unwrap(), json!({}), Fixed(Vec::new())).admit(&request);
    assert_eq!(patched(&request["object"], &response).unwrap()["spec"]["strategy"], json!({"type": "Recreate"}));
}
