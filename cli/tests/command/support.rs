use std::{
    fs,
    io::Write,
    os::unix::fs::PermissionsExt,
    path::PathBuf,
    process::{Command, Output, Stdio},
};

pub use serde_json::{Value, json};
use tempfile::TempDir;

pub const WEB: &str = include_str!("../../../examples/demo/web-service.yaml");
pub const GPU: &str = include_str!("../../../examples/demo/gpu-service.yaml");
pub const APART: &str = include_str!("../../../examples/demo/anti-affinity.yaml");
pub const TOO_MANY: &str = include_str!("../../../examples/demo/too-many-replicas.yaml");
pub const CLUSTER: &str = include_str!("../../../examples/demo/cluster.yaml");

/// For tests of the editing itself: every rule makes its change, with no cluster to prove it.
const BLIND: &str =
    "{explicitStrategy: replace, gpu: {strategy: Recreate}, spread: {selector: {}}, cluster: {lookups: []}}";

/// A working folder that has the demo's `cluster.yaml`, and the settings `.blind`.
pub struct Folder(TempDir);

pub struct Run {
    pub code: i32,
    pub out: String,
    pub errors: String,
}

pub fn folder() -> Folder {
    Folder(TempDir::new().unwrap()).with("cluster.yaml", CLUSTER).with(".blind", BLIND)
}

impl Folder {
    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn with(self, name: &str, content: impl AsRef<[u8]>) -> Self {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
        self
    }

    /// A shell script that stands in for a program. The command finds no others.
    pub fn with_program(self, name: &str, script: &str) -> Self {
        let folder = self.with(&format!(".bin/{name}"), format!("#!/bin/sh\n{script}\n"));
        fs::set_permissions(folder.path(&format!(".bin/{name}")), fs::Permissions::from_mode(0o755)).unwrap();
        folder
    }

    pub fn text(&self, name: &str) -> String {
        String::from_utf8(self.read(name)).unwrap()
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    pub fn run(&self, words: &str) -> Run {
        self.pipe("", words)
    }

    pub fn pipe(&self, input: &str, words: &str) -> Run {
        let mut command = Command::new(env!("CARGO_BIN_EXE_rollout-guard"));
        command.args(words.split_whitespace()).current_dir(self.0.path()).env("KUBECONFIG", self.path("no-kubeconfig"));
        command.env("PATH", self.path(".bin"));
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        // It may refuse its arguments without reading.
        let _ = child.stdin.take().unwrap().write_all(input.as_bytes());
        child.wait_with_output().unwrap().into()
    }
}

impl From<Output> for Run {
    fn from(output: Output) -> Self {
        let [out, errors] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Self { code: output.status.code().unwrap(), out, errors }
    }
}

impl Run {
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap_or_else(|_| panic!("no JSON: {}", self.errors))
    }

    /// For each Deployment of a JSON report, the values at `pointers`, with spaces between.
    #[track_caller]
    pub fn each(&self, pointers: &[&str]) -> Vec<String> {
        let word = |value: Option<&Value>| value.map_or("-".into(), |it| it.to_string().replace('"', ""));
        let line = |entry: &Value| pointers.iter().map(|at| word(entry.pointer(at))).collect::<Vec<_>>().join(" ");
        self.json()["deployments"].as_array().unwrap().iter().map(line).collect()
    }

    #[track_caller]
    pub fn says(&self, words: &str) {
        assert!(self.errors.contains(words), "no {words:?} in: {}", self.errors);
    }

    #[track_caller]
    pub fn fails_with(&self, words: &str) {
        assert!(self.code == 2 && self.errors.contains(words), "{}, and no {words:?} in: {}", self.code, self.errors);
    }
}

/// `WEB` with another count.
pub fn web(replicas: u32) -> String {
    WEB.replace("replicas: 4", &format!("replicas: {replicas}"))
}

/// `manifest` with one more line under `spec`.
pub fn with_spec(manifest: &str, line: &str) -> String {
    manifest.replacen("  selector:", &format!("  {line}\n  selector:"), 1)
}

pub fn quota(pods: u32) -> String {
    format!("apiVersion: v1\nkind: ResourceQuota\nmetadata: {{name: q}}\nspec: {{hard: {{pods: {pods}}}}}\n")
}

pub fn parse(yaml: &str) -> Value {
    yaml_serde::from_str(yaml).unwrap()
}

pub fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(bytes).collect()
}
