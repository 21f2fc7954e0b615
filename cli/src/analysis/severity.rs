//! How much a forecast or a finding matters.

use clap::ValueEnum;
use rollout_guard_core::{Code, Finding, Forecast, Loss, Outcome};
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

/// What is wrong with a forecast. A later one is worse.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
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

    pub fn of_forecast(forecast: &Forecast, loss: Option<Loss>) -> Self {
        match Trouble::of(forecast) {
            None => Self::Info,
            Some(Trouble::Dip | Trouble::Outage) if loss != Some(Loss::Unasked) => Self::Info,
            Some(Trouble::Unknown) => Self::Low,
            Some(Trouble::Dip) => Self::Medium,
            Some(Trouble::Outage) => Self::High,
            Some(Trouble::Stuck) => Self::Critical,
        }
    }

    /// `forecast` and `replicas` are those of the finding's Deployment.
    pub fn of_finding(finding: &Finding, forecast: &Forecast, replicas: i32) -> Self {
        let trouble = Trouble::of(forecast);
        let may_stall = matches!(trouble, Some(Trouble::Stuck | Trouble::Unknown));
        let by_outcome = if finding.outcome == Outcome::Changed { Self::Medium } else { Self::Low };
        let of_code = match finding.code {
            // These do harm at any replica count.
            Code::ReplicasExceeded | Code::NoEligibleNode | Code::LimitExceeded | Code::StrategyLeftover => {
                return Self::High;
            }
            // One replica is often a choice, and `check` is never asked about an eviction.
            Code::DrainDowntime | Code::EvictionHeld => Self::Info,
            Code::SurgeFirst if trouble.is_none() => Self::Info,
            Code::SpreadAdded | Code::SpreadSoft | Code::SpreadMisses | Code::EmptySelector if replicas == 1 => {
                Self::Info
            }
            Code::GpuRecreate
            | Code::StopFirst
            | Code::VolumeRecreate
            | Code::KeepServing
            | Code::RecreateWaits
            | Code::WaitsForRoom
            | Code::VolumeHeld => {
                if may_stall {
                    Self::High
                } else {
                    by_outcome
                }
            }
            Code::NeedsRecreate
            | Code::PodsDoNotFit
            | Code::GpuShortage
            | Code::SpreadStrands
            | Code::ProbePortUnknown
            | Code::ProbePastDeadline => Self::High,
            Code::SurgeFirst
            | Code::GpuDowntime
            | Code::AutoscalerPastBound
            | Code::ReplicasClamped
            | Code::NoReadinessProbe
            | Code::ReplicasBesideAutoscaler
            | Code::AutoscalerRangeStuck
            | Code::RecreateNeedsPatch
            | Code::OnlyPodStopsFirst
            | Code::BudgetBlocksDrain => Self::Medium,
            Code::SpreadAdded | Code::ReplicasAuto => Self::Low,
            // These predict no stall.
            Code::Downtime
            | Code::SurgeBlocked
            | Code::SurgeUnknown
            | Code::StrategyKept
            | Code::StrategyRestored
            | Code::StrategyRescue
            | Code::SpreadSoft
            | Code::SpreadKept
            | Code::SpreadRemoved
            | Code::SpreadMisses
            | Code::EmptySelector
            | Code::DelayKept
            | Code::DelayRemoved
            | Code::ReplicasKept
            | Code::LookupUnavailable
            | Code::AnnotationIgnored
            | Code::RecordUpdated
            | Code::UnreadableObject
            | Code::InvalidSettings
            | Code::NoPreStopDelay
            | Code::ServiceSelectsVersion => by_outcome,
        };
        match finding.outcome {
            // Whatever the reason, the write would fail.
            Outcome::Rejected => Self::High,
            _ if replicas == 0 => Self::Info,
            _ => of_code,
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
