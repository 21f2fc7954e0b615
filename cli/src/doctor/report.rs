//! The checks' results. This is the JSON too, to which later releases only add.

use std::io::{self, Write};

use anyhow::Result;
use serde::Serialize;
use serde_json::json;

use crate::{
    arguments::PlainFormat,
    terminal::{self, counted, plain},
};

#[derive(Serialize)]
pub struct Check {
    /// `None` where there is none.
    policy: Option<String>,
    code: &'static str,
    result: Outcome,
    found: String,
    fix: Option<String>,
    /// It makes the fix.
    command: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Outcome {
    Passed,
    Warned,
    Failed,
    Unchecked,
}

impl Check {
    pub fn passed(code: &'static str, found: impl Into<String>) -> Self {
        Self { policy: None, code, result: Outcome::Passed, found: found.into(), fix: None, command: None }
    }

    pub fn warned(code: &'static str, found: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { result: Outcome::Warned, fix: Some(fix.into()), ..Self::passed(code, found) }
    }

    pub fn failed(code: &'static str, found: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { result: Outcome::Failed, ..Self::warned(code, found, fix) }
    }

    pub fn unchecked(code: &'static str, why: impl Into<String>) -> Self {
        Self { result: Outcome::Unchecked, ..Self::warned(code, why, "run doctor as a user who may do that") }
    }

    pub fn by(self, command: String) -> Self {
        Self { command: Some(command), ..self }
    }
}

#[derive(Default)]
pub struct Report(Vec<Check>);

impl Report {
    pub fn add(&mut self, policy: Option<&str>, checks: Vec<Check>) {
        self.0.extend(checks.into_iter().map(|check| Check { policy: policy.map(String::from), ..check }));
    }

    fn count(&self, result: Outcome) -> usize {
        self.0.iter().filter(|check| check.result == result).count()
    }

    pub fn is_healthy(&self) -> bool {
        self.count(Outcome::Failed) + self.count(Outcome::Unchecked) == 0
    }

    pub fn print(&self, format: PlainFormat) -> Result<()> {
        terminal::print(|out| match format {
            PlainFormat::Text => self.write(out),
            PlainFormat::Json => {
                writeln!(out, "{:#}", json!({"version": 1, "healthy": self.is_healthy(), "checks": self.0}))
            }
        })
    }

    fn write(&self, out: &mut impl Write) -> io::Result<()> {
        for checks in self.0.chunk_by(|a, b| a.policy == b.policy) {
            if let Some(policy) = checks.first().and_then(|it| it.policy.as_ref()) {
                writeln!(out, "ClusterAdmissionPolicy {}", plain(policy))?;
            }
            for Check { code, result, found, fix, command, .. } in checks {
                let label = match result {
                    Outcome::Passed => "ok",
                    Outcome::Warned => "warning",
                    Outcome::Failed => "FAILED",
                    Outcome::Unchecked => "UNKNOWN",
                };
                writeln!(out, "  {label:7}  {code:10}  {}", plain(found))?;
                for line in fix.iter().map(|fix| format!("fix: {fix}")).chain(command.clone()) {
                    writeln!(out, "{:23}{}", "", plain(&line))?;
                }
            }
            writeln!(out)?;
        }
        let [failed, unchecked, warned] =
            [Outcome::Failed, Outcome::Unchecked, Outcome::Warned].map(|it| self.count(it));
        let (all, warnings) = (counted(self.0.len(), "check"), counted(warned, "warning"));
        writeln!(out, "{all}: {failed} failed, {unchecked} unknown, {warnings}.")?;
        if self.0.iter().any(|it| it.command.is_some()) {
            writeln!(out, "If Helm or Git holds the policy, make each fix there too.")?;
        }
        Ok(())
    }
}
