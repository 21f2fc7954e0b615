//! The checks' results. This is the JSON too, to which later releases only add.

use serde::Serialize;

#[derive(Serialize)]
pub struct Check {
    /// `None` where there is none.
    pub policy: Option<String>,
    pub code: &'static str,
    pub result: Outcome,
    pub found: String,
    pub fix: Option<String>,
    /// It makes the fix.
    pub command: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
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
pub struct Report(pub Vec<Check>);

impl Report {
    pub fn add(&mut self, policy: Option<&str>, checks: Vec<Check>) {
        self.0.extend(checks.into_iter().map(|check| Check { policy: policy.map(String::from), ..check }));
    }

    pub fn count(&self, result: Outcome) -> usize {
        self.0.iter().filter(|check| check.result == result).count()
    }

    pub fn is_healthy(&self) -> bool {
        self.count(Outcome::Failed) + self.count(Outcome::Unchecked) == 0
    }
}
