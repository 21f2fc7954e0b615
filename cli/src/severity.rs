//! How much a forecast or a finding matters.

use clap::ValueEnum;
use rollout_guard::offline::{Finding, Forecast, Outcome};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Info,
    Low,
    Medium,
    High,
    Critical,
}

/// What is wrong with a forecast.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Trouble {
    Unknown,
    Dip,
    Outage,
    Stuck,
}

impl Severity {
    pub fn name(self) -> &'static str {
        match self {
            Self::Info => "info",
            Self::Low => "low",
            Self::Medium => "medium",
            Self::High => "high",
            Self::Critical => "critical",
        }
    }

    pub fn of_forecast(forecast: &Forecast) -> Self {
        match Trouble::of(forecast) {
            None => Self::Info,
            Some(Trouble::Unknown) => Self::Low,
            Some(Trouble::Dip) => Self::Medium,
            Some(Trouble::Outage) => Self::High,
            Some(Trouble::Stuck) => Self::Critical,
        }
    }

    /// `forecast` and `replicas` are those of the finding's Deployment.
    pub fn of_finding(finding: &Finding, forecast: &Forecast, replicas: i64) -> Self {
        let trouble = Trouble::of(forecast);
        let may_stall = matches!(trouble, Some(Trouble::Stuck | Trouble::Unknown));
        match finding.code {
            // Whatever the reason, the write would fail.
            _ if finding.outcome == Outcome::Rejected => Self::High,
            "replicas-exceeded" | "no-eligible-node" | "limit-exceeded" | "strategy-leftover" => Self::High,
            _ if replicas == 0 => Self::Info,
            "surge-first" if trouble.is_none() => Self::Info,
            "spread-added" | "spread-soft" | "spread-misses" | "empty-selector" if replicas == 1 => Self::Info,
            "gpu-recreate" | "stop-first" | "volume-recreate" | "keep-serving" | "recreate-waits" if may_stall => {
                Self::High
            }
            "needs-recreate" | "pods-do-not-fit" | "gpu-shortage" | "spread-strands" => Self::High,
            "surge-first" | "gpu-downtime" | "replicas-clamped" => Self::Medium,
            "spread-added" | "replicas-auto" => Self::Low,
            _ if finding.outcome == Outcome::Changed => Self::Medium,
            _ => Self::Low,
        }
    }
}

impl Trouble {
    pub const ALL: [Self; 4] = [Self::Stuck, Self::Outage, Self::Dip, Self::Unknown];

    pub fn of(forecast: &Forecast) -> Option<Self> {
        match forecast {
            Forecast::Finishes { fewest_ready, replicas } if fewest_ready >= replicas => None,
            Forecast::Finishes { fewest_ready: ..=0, .. } => Some(Self::Outage),
            Forecast::Finishes { .. } => Some(Self::Dip),
            Forecast::Stuck(_) => Some(Self::Stuck),
            Forecast::Unknown(_) => Some(Self::Unknown),
        }
    }

    /// What it goes by in `--ignore`, a baseline and SARIF, beside the findings' codes.
    pub fn code(self) -> &'static str {
        match self {
            Self::Stuck => "rollout-stuck",
            Self::Outage => "rollout-outage",
            Self::Dip => "rollout-dip",
            Self::Unknown => "rollout-unknown",
        }
    }
}
