//! The controller's image for several architectures, in a real registry. Bare ELF headers stand in for the programs.

use std::{fs, path::Path, process::Command};

use anyhow::Result;
use harness::{
    plane::process::run,
    project,
    registry::{self, Registry},
};
use serde_json::{Value, json};

use crate::{VERSION, items};

const AMD64: u8 = 0x3e;
const ARM64: u8 = 0xb7;
const S390X_IN_BIG_ENDIAN: u8 = 0x16;

/// The type of a program's only segment.
#[derive(Clone, Copy)]
enum Segment {
    Code = 1,
    NameOfLoader = 3,
}

/// Writes a 64-bit ELF header and one program header, and gives the file's path.
fn program(folder: &Path, machine: u8, segment: Segment) -> String {
    let is_big_endian = machine == S390X_IN_BIG_ENDIAN;
    let mut bytes = [0; 120];
    bytes[..6].copy_from_slice(&[0x7f, b'E', b'L', b'F', 2, if is_big_endian { 2 } else { 1 }]);
    // These are the machine, the place of the program headers, their count, and the type of the first.
    for (offset, width, value) in [(18, 2, machine), (32, 8, 64), (56, 2, 1), (64, 4, segment as u8)] {
        bytes[if is_big_endian { offset + width - 1 } else { offset }] = value;
    }
    let file = folder.join(format!("program-{machine}-{}", segment as u8));
    fs::write(&file, bytes).unwrap();
    file.display().to_string()
}

fn push_image(registry: &Registry, programs: &[&str]) -> Result<String> {
    let mut push = Command::new(project::path("scripts/push-image"));
    run(push.args(programs).arg(format!("{}/controller:1", registry.address)).env("INSECURE", "1"))
}

fn published_chart_values(registry: &Registry) -> Value {
    let mut helm = Command::new(project::tool("helm").unwrap());
    helm.args(["show", "values", "--plain-http", "--version", VERSION]);
    let output = helm.arg(format!("oci://{}/policies/charts/rollout-guard", registry.address)).output().unwrap();
    project::documents(str::from_utf8(&output.stdout).unwrap()).unwrap().pop().unwrap()
}

#[test]
fn two_static_programs_make_one_image_for_both_architectures_and_the_chart_allows_both() {
    let (registry, folder) = (Registry::start().unwrap(), tempfile::tempdir().unwrap());
    let programs = [AMD64, ARM64].map(|machine| program(folder.path(), machine, Segment::Code));
    let said = registry.make_push_with(&[format!("CONTROLLER={}", programs.join(" "))]).unwrap();
    assert!(said.contains("architectures: amd64 arm64\n") && !said.contains("kubernetes.io/arch"), "{said}");
    assert_eq!(published_chart_values(&registry)["controller"]["nodeSelector"], json!({"kubernetes.io/os": "linux"}));

    let repository = format!("{}/policies/rollout-guard-controller", registry.address);
    let index = registry::manifest(&format!("{repository}:v{VERSION}")).unwrap();
    let architectures = items(&index["manifests"]).map(|entry| entry["platform"]["architecture"].clone());
    assert_eq!(architectures.collect::<Value>(), json!(["amd64", "arm64"]));
    for (entry, program) in items(&index["manifests"]).zip(programs) {
        let image = format!("{repository}:{}", entry["digest"].as_str().unwrap());
        let config = registry::blob(&image, &registry::manifest(&image).unwrap()["config"]).unwrap();
        let config: Value = serde_json::from_slice(&config).unwrap();
        assert_eq!(config["architecture"], entry["platform"]["architecture"]);

        let root = tempfile::tempdir().unwrap();
        let layer = folder.path().join("layer.tar.gz");
        fs::write(&layer, registry::pull(&image).unwrap()).unwrap();
        let files = run(Command::new("tar").arg("-xvf").arg(layer).current_dir(&root)).unwrap();
        assert_eq!(files, "./\n./LICENSE\n./rollout-guard\n");
        assert_eq!(fs::read(root.path().join("rollout-guard")).unwrap(), fs::read(program).unwrap());
    }
}

#[test]
fn only_a_program_that_is_not_static_gets_a_warning_about_this_machines_library() {
    let (registry, folder) = (Registry::start().unwrap(), tempfile::tempdir().unwrap());
    let said = push_image(&registry, &["/bin/bash"]).unwrap();
    assert!(said.contains("warning: /bin/bash is not static"), "{said}");
    let said = push_image(&registry, &[&program(folder.path(), ARM64, Segment::Code)]).unwrap();
    assert!(said.contains("architectures: arm64\n") && !said.contains("warning"), "{said}");
}

#[test]
fn programs_that_would_make_a_broken_image_are_refused_and_nothing_is_pushed() {
    let (registry, folder) = (Registry::start().unwrap(), tempfile::tempdir().unwrap());
    let working = program(folder.path(), AMD64, Segment::Code);
    for (second, reason) in [
        (working.clone(), "two of the programs are for amd64"),
        (program(folder.path(), ARM64, Segment::NameOfLoader), "this machine lacks its libraries"),
        (program(folder.path(), S390X_IN_BIG_ENDIAN, Segment::NameOfLoader), "this machine lacks its libraries"),
        (project::path("LICENSE").display().to_string(), "is not a Linux program"),
    ] {
        let refusal = push_image(&registry, &[&working, &second]).unwrap_err().to_string();
        assert!(refusal.contains(reason), "{refusal}");
    }
    assert!(registry::manifest(&format!("{}/controller:1", registry.address)).is_err());
}

#[test]
fn by_default_make_push_publishes_static_builds_for_amd64_and_arm64() {
    let mut make = Command::new("make");
    make.args(["push", "--dry-run", "REGISTRY=127.0.0.1:1/policies", "TARGET_DIR=target"]);
    let commands = run(make.current_dir(project::path(""))).unwrap();
    assert!(commands.contains("scripts/build-static"), "{commands}");
    let programs = "CONTROLLER='target/static/amd64/rollout-guard target/static/arm64/rollout-guard'";
    assert!(commands.contains(programs), "{commands}");
}
