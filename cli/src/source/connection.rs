//! How to reach a cluster, as kubectl would.

use std::path::PathBuf;

use super::input::Deployment;
use crate::shell::word;

pub struct Connection {
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
}

impl Connection {
    /// The start of a kubectl command for this cluster.
    pub fn kubectl(&self, namespace: Option<&str>) -> String {
        line("kubectl", &self.flags("--context", namespace))
    }

    /// That of one that patches the Deployment.
    pub fn patch(&self, Deployment { namespace, name, .. }: &Deployment) -> String {
        format!("{} patch {}", self.kubectl(Some(namespace)), word(&format!("deployment/{name}")))
    }

    pub fn helm(&self, namespace: &str) -> String {
        line("helm", &self.helm_flags(namespace))
    }

    pub fn helm_flags(&self, namespace: &str) -> Vec<String> {
        self.flags("--kube-context", Some(namespace))
    }

    fn flags(&self, context_flag: &str, namespace: Option<&str>) -> Vec<String> {
        let file = self.kubeconfig.as_ref().map(|path| path.to_string_lossy());
        let flags = [("--kubeconfig", file.as_deref()), (context_flag, self.context.as_deref()), ("-n", namespace)];
        flags.into_iter().filter_map(|(flag, value)| Some([flag.into(), value?.into()])).flatten().collect()
    }
}

fn line(program: &str, flags: &[String]) -> String {
    flags.iter().fold(program.into(), |line, it| format!("{line} {}", word(it)))
}
