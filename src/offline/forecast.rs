//! What a rollout would do without the policy.

use super::Snapshot;
use crate::{
    api::KINDS,
    capacity::{blocker::Blocker, outlook::Prospect},
    facts::{Facts, Lookups, Question},
    finding::counted,
    known::Missing,
    planner,
    settings::Settings,
    workload::{Workload, strategy::Strategy},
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

pub fn forecast(workload: &Workload, settings: &Settings, cluster: &Snapshot) -> Forecast {
    let (replicas, strategy) = (i64::from(workload.replicas), workload.strategy.resolved());
    let unavailable = strategy.unavailable(workload.replicas);
    let finishes = Forecast::Finishes { fewest_ready: replicas - unavailable, replicas };
    if let Some(finding) = planner::over_limit(workload) {
        return Forecast::Unknown(finding.problem);
    }
    if replicas == 0 {
        return finishes;
    }
    let kinds = cluster.kinds_among(&KINDS);
    let mut settings = settings.clone();
    settings.cluster.max_nodes_for_pods = None;
    let (new, most_replicas) = (workload, workload.replicas);
    let question =
        Question { new, old: None, live: Some(new), ours: &[], candidate: None, most_replicas, needs_device: true };
    let facts = Facts::new(question, &settings, Lookups::new(cluster, &kinds));
    let outlook = facts.outlook(workload.replicas);
    let most = &outlook.fit.at_most;
    let words = |blocker: Option<&Blocker>| blocker.map(|it| it.words().clauses().join("; ")).unwrap_or_default();
    if most.fit_today < replicas {
        return Forecast::Stuck(format!(
            "only {} of {} fit; {}",
            most.fit_today,
            counted(replicas, "pod"),
            words(most.blocker.as_ref())
        ));
    }
    if let Some(lingering) = (strategy == Strategy::Recreate).then(|| facts.lingering()).flatten() {
        return if lingering.is_seen() { Forecast::Stuck } else { Forecast::Unknown }(lingering.problem().into());
    }
    match outlook.prospect(strategy) {
        Prospect::Finishes => finishes,
        Prospect::Stuck(blocker) if unavailable < most.opening.min(most.needed) => Forecast::Stuck(words(blocker)),
        Prospect::Stuck(_) if strategy.surge(workload.replicas) > most.surge_limit => {
            let allowed = counted(most.surge_limit, "extra pod");
            Forecast::Stuck(format!("a quota allows {allowed}, and each refusal of the rest doubles the wait"))
        }
        Prospect::Stuck(_) | Prospect::Unknown(Missing::OrderOfRemoval(_)) => {
            Forecast::Unknown(format!("{}; {}", Missing::OrderOfRemoval(0).reason(), words(most.blocker.as_ref())))
        }
        Prospect::Unknown(missing) => Forecast::Unknown(format!("it may have no room, as {}", missing.reason())),
    }
}
