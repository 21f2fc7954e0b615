//! The one place where modes turn findings into a patch, a rejection or warnings.

use crate::{
    finding::{Code, Demand, Finding},
    json::Edit,
    planner::{Plan, Step},
    settings::{Mode, Rule},
};

/// What came of a finding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// The object is edited.
    Changed,
    /// The write is refused.
    Rejected,
    /// The author is told, and nothing else happens.
    Warned,
}

pub struct Verdict {
    pub findings: Vec<(Option<Rule>, Outcome, Finding)>,
    pub edits: Vec<Edit>,
}

impl Verdict {
    pub fn of(plan: Plan) -> Self {
        let mut verdict = Self { findings: Vec::new(), edits: Vec::new() };
        let missed =
            plan.missed.into_iter().map(|(mode, it)| Step { rule: None, mode, findings: vec![it], edits: Vec::new() });
        for Step { rule, mode, findings, edits } in plan.steps.into_iter().chain(missed) {
            for finding in findings {
                let outcome = match (finding.demand, mode) {
                    (Demand::Change | Demand::GentleChange, Mode::Mutate) => Outcome::Changed,
                    (Demand::Change | Demand::Refusal, Mode::Mutate | Mode::Validate) if !plan.never_reject => {
                        Outcome::Rejected
                    }
                    _ => Outcome::Warned,
                };
                verdict.findings.push((rule, outcome, finding));
            }
            if mode == Mode::Mutate {
                verdict.edits.extend(edits);
            }
        }
        if verdict.is_rejected() {
            // These only keep what is stored, which a rejection does anyway. They ask nothing of the author.
            verdict.findings.retain(|(_, outcome, it)| {
                *outcome != Outcome::Changed
                    || !matches!(it.code, Code::StrategyKept | Code::SpreadKept | Code::RecordUpdated)
            });
        }
        verdict
    }

    pub fn is_rejected(&self) -> bool {
        self.findings.iter().any(|(_, outcome, _)| *outcome == Outcome::Rejected)
    }
}
