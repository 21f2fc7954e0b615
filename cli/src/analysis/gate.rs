//! `--fail-on`.

use clap::ValueEnum;
use rollout_guard_core::{Outcome, Rule};

use super::{
    entry::{Issue, Subject},
    severity::{Severity, Trouble},
};

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Gate {
    /// The next rollout cannot finish
    Stuck,
    /// It finishes, with no pod Ready at some point
    Outage,
    /// It finishes, with fewer pods Ready at some point, or none
    Dip,
    /// It may or may not finish
    Unknown,
    /// The policy would reject the Deployment
    Reject,
    /// The policy would change it
    Change,
    /// The policy would warn
    Warn,
    /// There is advice, which no other value fails on
    Advice,
    /// Anything of critical severity
    Critical,
    /// Anything of high severity or worse
    High,
    /// Anything of medium severity or worse
    Medium,
    /// Anything of low severity or worse
    Low,
}

impl Gate {
    /// Without `--fail-on`.
    pub const USUAL: [Self; 2] = [Self::Reject, Self::Change];

    pub fn stops(self, issue: &Issue) -> bool {
        match (self, &issue.subject) {
            // The rule goes by the template alone. Where a Service is known to send requests, the advice stands in its place.
            (_, Subject::Finding(it)) if it.rule == Some(Rule::Shutdown) => false,
            (_, Subject::Finding(it)) if it.outcome == Outcome::Advised => self == Self::Advice,
            (Self::Critical, _) => issue.severity >= Severity::Critical,
            (Self::High, _) => issue.severity >= Severity::High,
            (Self::Medium, _) => issue.severity >= Severity::Medium,
            (Self::Low, _) => issue.severity >= Severity::Low,
            (_, Subject::Rollout(trouble)) => matches!(
                (self, trouble),
                (Self::Stuck, Trouble::Stuck)
                    | (Self::Outage | Self::Dip, Trouble::Outage)
                    | (Self::Dip, Trouble::Dip)
                    | (Self::Unknown, Trouble::Unknown)
            ),
            (_, Subject::Finding(finding)) => matches!(
                (self, finding.outcome),
                (Self::Reject, Outcome::Rejected) | (Self::Change, Outcome::Changed) | (Self::Warn, Outcome::Warned)
            ),
        }
    }
}
