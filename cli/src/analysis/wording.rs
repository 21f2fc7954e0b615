//! Findings and forecasts as sentences.

use rollout_guard_core::{Finding, Forecast, Outcome};

/// A finding as one sentence.
pub fn sentence(finding: &Finding) -> String {
    let (problem, fix) = (finding.clauses().join("; "), finding.advice());
    match finding.outcome {
        Outcome::Changed => format!("{fix} because {problem}"),
        _ if fix.is_empty() => problem,
        _ => format!("{problem}; fix: {fix}"),
    }
}

pub fn forecast_sentence(forecast: &Forecast) -> String {
    match forecast {
        Forecast::Finishes { fewest_ready, replicas } if fewest_ready >= replicas => {
            format!("the next rollout will keep {replicas} of {replicas} pods Ready")
        }
        Forecast::Finishes { fewest_ready, replicas } => {
            format!("the next rollout will drop to {fewest_ready} of {replicas} pods Ready")
        }
        Forecast::Stuck(why) => format!("the next rollout will get stuck: {why}"),
        Forecast::Unknown(why) => format!("the next rollout may get stuck: {why}"),
    }
}
