//! The ways to deploy a manifest.

use crate::support::*;

/// Each holds the words or the flag that it runs with.
#[derive(Clone, Copy, Debug)]
pub enum Client {
    Kubectl(&'static str),
    Helm(&'static str),
}

pub const APPLY: Client = Client::Kubectl("apply -f -");
pub const SERVER_SIDE: Client = Client::Kubectl("apply --server-side --force-conflicts -f -");
pub const HELM: Client = Client::Helm("--force-conflicts");

impl Client {
    /// Gives what it printed.
    pub fn write(self, bench: &Bench, manifest: &Value) -> String {
        match self {
            Self::Kubectl(words) if bench.0.stored().is_err() => {
                bench.kubectl_with(&words.replace("replace", "create"), manifest)
            }
            Self::Kubectl(words) => bench.kubectl_with(words, manifest),
            Self::Helm(flag) => {
                let chart = harness::chart::with_template(&manifest.to_string()).unwrap();
                let words = ["upgrade", "--install", "app", chart.path().to_str().unwrap(), flag];
                let output = bench.0.run("helm", &words, "").unwrap();
                let said = String::from_utf8(output.stderr).unwrap();
                assert!(output.status.success(), "{said}");
                said
            }
        }
    }
}
