//! A Helm release's history, as the user's own `helm` tells it.

use std::process::Command;

use k8s_openapi::api::core::v1::PodTemplateSpec;
use rollout_guard_core::Quantity;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{connection::Connection, input::Source, repository};

/// No more of the latest revisions are looked at.
const MOST_REVISIONS: &str = "--max=20";

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Release<'r> {
    pub namespace: &'r str,
    pub name: &'r str,
}

#[derive(Deserialize)]
pub struct Revision {
    #[serde(rename = "revision")]
    pub number: u64,
    status: String,
    description: String,
}

impl Revision {
    /// Without `--wait`, Helm says so of any that it could apply.
    pub fn has_succeeded(&self) -> bool {
        matches!(&*self.status, "deployed" | "superseded") && !self.description.contains("failed")
    }

    pub fn is_rollback(&self) -> bool {
        self.description.starts_with("Rollback")
    }
}

impl Release<'_> {
    /// The oldest first. An error says why there is none.
    pub fn history(self, connection: &Connection) -> Result<Vec<Revision>, String> {
        let printed = self.ask(connection, &["history", "--output=json", MOST_REVISIONS])?;
        serde_json::from_str(&printed.text).map_err(|error| format!("helm printed no history: {error}"))
    }

    /// As one revision rendered them.
    pub fn objects(self, connection: &Connection, revision: u64) -> Result<Vec<Value>, String> {
        let printed = self.ask(connection, &["get", "manifest", &format!("--revision={revision}")])?;
        printed.objects().map_err(|problem| problem.to_string())
    }

    fn ask(self, connection: &Connection, words: &[&str]) -> Result<Source, String> {
        let mut command = Command::new("helm");
        command.args(connection.helm_flags(self.namespace)).args(words).arg(self.name);
        repository::run(&mut command).unwrap_or_else(|| Err("there is no helm on PATH".into()))
    }
}

/// Which of the stored `templates` was made of a rendered Deployment: it has all of that template, and the least besides.
pub fn made_of<'t, T>(rendered: &Value, templates: impl Iterator<Item = (T, &'t PodTemplateSpec)>) -> Option<T> {
    let stored = templates.map(|(owner, template)| (owner, json!(template)));
    let matching = stored.filter(|(_, template)| holds(template, &rendered["spec"]["template"]));
    matching.min_by_key(|(_, template)| size(template)).map(|(owner, _)| owner)
}

/// The API server adds defaults, drops what is empty, and rewrites quantities.
fn holds(stored: &Value, written: &Value) -> bool {
    let quantity = |it: &Value| Quantity::parse(it.to_string().trim_matches('"'));
    match written {
        Value::Object(members) => members.iter().all(|(key, it)| holds(&stored[key], it)),
        Value::Array(items) => items.iter().enumerate().all(|(at, it)| holds(&stored[at], it)),
        _ if written.is_null() || stored == written => true,
        _ if stored.is_null() || *written == "" => *written == "" || *written == false || *written == 0,
        _ => quantity(written).is_some() && quantity(written) == quantity(stored),
    }
}

fn size(value: &Value) -> usize {
    match value {
        Value::Object(members) => members.values().map(size).sum(),
        Value::Array(items) => items.iter().map(size).sum(),
        _ => 1,
    }
}
