//! What a rollout would do without the policy.

use super::Manifest;
use crate::{
    api::KINDS,
    capacity::estimate::{Progress, Stall},
    cluster::Snapshot,
    facts::{Depth, Facts, Lookups, Question, Stage},
    finding::counted,
    known::Missing,
    planner,
    settings::Settings,
    workload::strategy::Strategy,
};

/// What the next rollout would do, if it changed only the image.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Forecast {
    /// Nothing known is in its way.
    Finishes {
        /// The fewest Ready pods along the way.
        fewest_ready: i64,
        /// The replica count.
        replicas: i64,
    },
    /// It cannot finish, for this reason.
    Stuck(String),
    /// It may or may not, for this reason.
    Unknown(String),
}

impl Manifest<'_> {
    /// What the next rollout would do without the policy, going by all that `cluster` holds.
    pub fn forecast(&self, settings: &Settings, cluster: &Snapshot) -> Forecast {
        self.scaled(cluster).as_ref().unwrap_or(self).forecast_as_written(settings, cluster)
    }

    pub(super) fn forecast_as_written(&self, settings: &Settings, cluster: &Snapshot) -> Forecast {
        let (new, replicas, pace) = (&self.0, self.0.replicas, self.pace());
        let finishes =
            Forecast::Finishes { fewest_ready: i64::from(replicas) - pace.unavailable, replicas: replicas.into() };
        if let Some(finding) = planner::over_limit(new) {
            return Forecast::Unknown(finding.problem);
        } else if replicas == 0 {
            return finishes;
        }
        let (fetch, stage) = (cluster.fetch(&KINDS, usize::MAX), Stage::Ahead(Some(new)));
        let question =
            Question { new, old: None, stage, ours: &[], candidate: None, most_replicas: replicas, needs_device: true };
        let facts = Facts::new(question, settings, Lookups::new(cluster, &fetch));
        let estimate = facts.estimate(replicas, Depth::Pods);
        let most = &estimate.fit.at_most;
        let blocker = || most.blocker.as_ref().map(|it| it.words().clauses().join("; ")).unwrap_or_default();
        match estimate.progress(pace) {
            Progress::Stuck(Stall::DoesNotFit | Stall::NodesUnavailable) => {
                Forecast::Stuck(format!("only {} of {} fit; {}", most.fit_today, counted(replicas, "pod"), blocker()))
            }
            _ if new.strategy.resolved() == Strategy::Recreate
                && let Some(lingering) = facts.lingering() =>
            {
                (if lingering.is_seen() { Forecast::Stuck } else { Forecast::Unknown })(lingering.problem().into())
            }
            Progress::Finishes => finishes,
            Progress::Stuck(Stall::NoRoom) => Forecast::Stuck(blocker()),
            Progress::Stuck(Stall::OverQuota) => {
                let allowed = counted(most.surge_limit, "extra pod");
                Forecast::Stuck(format!("a quota allows {allowed}, and each refusal of the rest doubles the wait"))
            }
            Progress::Unknown(luck @ Missing::OrderOfRemoval(_)) => {
                Forecast::Unknown(format!("{}; {}", luck.reason(), blocker()))
            }
            Progress::Unknown(missing) => Forecast::Unknown(format!("it may have no room, as {}", missing.reason())),
        }
    }
}
