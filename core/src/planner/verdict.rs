//! The one place where modes turn findings into a patch, a rejection or warnings.

use super::{Plan, Step, plan::Missed};
use crate::{
    finding::{Code, Demand, Finding, Outcome},
    json::Edit,
    settings::Mode,
};

/// What is to become of one write.
#[derive(Default)]
pub struct Verdict {
    /// In the order of the rules.
    pub findings: Vec<Finding>,
    /// To be made unless the write is rejected.
    pub edits: Vec<Edit>,
}

impl Verdict {
    pub(super) fn of(plan: Plan) -> Self {
        let mut verdict = Self::default();
        let missed = plan.missed.into_iter().map(Missed::step);
        for Step { rule, mode, findings, edits } in plan.steps.into_iter().chain(missed) {
            for finding in findings {
                let outcome = match (finding.demand, mode) {
                    (Demand::Change | Demand::GentleChange, Mode::Mutate) => Outcome::Changed,
                    (Demand::Change | Demand::Refusal, Mode::Mutate | Mode::Validate) if !plan.never_reject => {
                        Outcome::Rejected
                    }
                    _ => Outcome::Warned,
                };
                verdict.findings.push(Finding { rule, outcome, ..finding });
            }
            if mode == Mode::Mutate {
                verdict.edits.extend(edits);
            }
        }
        if verdict.is_rejected() {
            // These only keep what is stored, which a rejection does anyway. They ask nothing of the author.
            verdict.findings.retain(|it| {
                it.outcome != Outcome::Changed
                    || !matches!(it.code, Code::StrategyKept | Code::SpreadKept | Code::DelayKept | Code::RecordUpdated)
            });
        }
        verdict
    }

    /// Whether the write is refused.
    pub fn is_rejected(&self) -> bool {
        self.findings.iter().any(|it| it.outcome == Outcome::Rejected)
    }
}
