//! What a rollout would do without the policy.

use super::Snapshot;
use crate::{
    cluster::{Kind, Lookups},
    finding::{counted, shown},
    planner::{self, facts::Facts, outlook::Outlook},
    scheduling::volumes::Sharing,
    settings::Settings,
    workload::Workload,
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
    let kinds = cluster.kinds_among(&Kind::ALL);
    let subject = planner::subject(workload, None, &[], None, workload.replicas);
    let existing = workload.status.replicas.unwrap_or(0).into();
    let facts = Facts::new(settings, workload, subject, Lookups::new(cluster, &kinds), existing);
    let outlook = Outlook::of(&facts, workload.replicas);
    let room = &outlook.room;
    let blocker = || room.blocker.as_ref().map(|blocker| blocker.clauses().join("; ")).unwrap_or_default();
    let new = &facts.subject.new;
    let sure = if room.exact && !new.has_custom_scheduler() { Forecast::Stuck } else { Forecast::Unknown };

    if outlook.fit_today < replicas {
        return sure(format!("only {} of {} fit; {}", outlook.fit_today, counted(replicas, "pod"), blocker()));
    }
    if unavailable < room.needed {
        return match unavailable < room.opening && !new.has_custom_scheduler() {
            true => Forecast::Stuck(blocker()),
            false => Forecast::Unknown(format!("it depends on which old pods stop first; {}", blocker())),
        };
    }
    if !outlook.finishes(strategy) {
        let allowed = counted(outlook.surge_limit, "extra pod");
        return Forecast::Stuck(format!("a quota allows {allowed}, and each refusal of the rest doubles the wait"));
    }
    let holds = match (facts.sharing(), outlook.doubt) {
        _ if strategy.never_surges() => None,
        (Sharing::OneNode { volume, .. }, _) if replicas == 1 => {
            Some(format!("ReadWriteOnce volume {}", shown(volume)))
        }
        _ if unavailable > 0 => None,
        (_, Some(doubt)) => Some(doubt.holds),
        _ => new.has_uncounted_device().then(|| "a device that nodes do not count".into()),
    };
    holds.map_or(finishes, |holds| Forecast::Unknown(format!("it needs room for an extra pod, and holds {holds}")))
}
