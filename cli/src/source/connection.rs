//! How to reach a cluster, as kubectl would.

use std::path::PathBuf;

use crate::shell::word;

pub struct Connection {
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
}

impl Connection {
    /// The start of a kubectl command for this cluster.
    pub fn kubectl(&self, namespace: Option<&str>) -> String {
        self.command("kubectl", "--context", namespace)
    }

    pub fn helm(&self, namespace: &str) -> String {
        self.command("helm", "--kube-context", Some(namespace))
    }

    fn command(&self, program: &str, context_flag: &str, namespace: Option<&str>) -> String {
        let file = self.kubeconfig.as_ref().map(|path| path.to_string_lossy());
        let flags = [("--kubeconfig", file.as_deref()), (context_flag, self.context.as_deref()), ("-n", namespace)];
        let flags = flags.into_iter().filter_map(|(flag, value)| Some(format!(" {flag} {}", word(value?))));
        program.to_owned() + &flags.collect::<String>()
    }
}
