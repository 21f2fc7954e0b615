//! The tools that people deploy with.

use std::fs;

use harness::plane::Sandbox;
use serde_json::Value;
use tempfile::TempDir;

use crate::{paste, run};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tool {
    ClientSide,
    ServerSide,
    Helm,
    /// As Helm 3 does.
    HelmClientSide,
}

pub struct Deployer<'d> {
    pub sandbox: &'d Sandbox<'d>,
    pub tool: Tool,
    /// A chart, whose one template is the manifests.
    pub chart: TempDir,
}

/// Runs `test` for each tool at once.
pub fn with_each_tool(test: impl Fn(Tool) + Sync) {
    std::thread::scope(|scope| {
        for tool in [Tool::ClientSide, Tool::ServerSide, Tool::Helm, Tool::HelmClientSide] {
            let test = &test;
            std::thread::Builder::new().name(format!("{tool:?}")).spawn_scoped(scope, move || test(tool)).unwrap();
        }
    });
}

impl<'d> Deployer<'d> {
    pub fn new(sandbox: &'d Sandbox, tool: Tool) -> Self {
        let chart = tempfile::tempdir().unwrap();
        fs::create_dir(chart.path().join("templates")).unwrap();
        fs::write(chart.path().join("Chart.yaml"), "{apiVersion: v2, name: shop, version: 1.0.0}").unwrap();
        Self { sandbox, tool, chart }
    }

    pub fn file(&self) -> String {
        self.chart.path().join("templates/all.yaml").display().to_string()
    }

    pub fn write(&self, manifests: &[&Value]) {
        let documents = manifests.iter().map(|it| format!("---\n{}", yaml_serde::to_string(it).unwrap()));
        fs::write(self.file(), documents.collect::<String>()).unwrap();
    }

    /// The command that deploys what was written last.
    pub fn command(&self) -> String {
        let (namespace, chart) = (&self.sandbox.name, self.chart.path().display());
        match self.tool {
            Tool::ClientSide => format!("kubectl -n {namespace} apply -f {}", self.file()),
            Tool::ServerSide => format!("kubectl -n {namespace} apply -f {} --server-side", self.file()),
            Tool::Helm => format!("helm -n {namespace} upgrade --install shop {chart}"),
            Tool::HelmClientSide => format!("helm -n {namespace} upgrade --install shop {chart} --server-side=false"),
        }
    }

    #[track_caller]
    pub fn deploy(&self, manifests: &[&Value]) {
        self.write(manifests);
        paste(self.sandbox.plane, &self.command());
    }

    /// The exit code and the words of a `rollout-guard` command, in the sandbox's namespace.
    pub fn guard(&self, words: &str) -> (i32, String) {
        run(self.sandbox.plane, &format!("rollout-guard {words} -n {}", self.sandbox.name))
    }
}
