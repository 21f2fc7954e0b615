//! Commands for people to paste.

use crate::{arguments::Connection, terminal::plain};

/// `text` as one word of a POSIX shell, on one line.
pub fn word(text: &str) -> String {
    let is_bare = !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "_-./:@,".contains(c));
    if is_bare { text.into() } else { format!("'{}'", plain(text).replace('\'', r"'\''")) }
}

/// `text` as a comment. At its prompt zsh has none by default, so nothing in it may quote, expand or start a command.
pub fn comment(text: &str) -> String {
    let inert = |c: char| match c {
        '\'' | '"' | '`' => '’',
        ';' => ',',
        _ if c.is_alphanumeric() || " _-./:@,%".contains(c) => c,
        _ => '?',
    };
    format!("# {}", text.chars().map(inert).collect::<String>())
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
