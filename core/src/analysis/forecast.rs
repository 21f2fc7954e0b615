//! What a rollout would do without the policy.

use super::Manifest;
use crate::{
    api::{KINDS, QUOTA, Quota},
    capacity::{
        estimate::{Progress, Stall},
        limits::quota,
    },
    cluster::Snapshot,
    facts::{Depth, Facts, Lookups, Question, Stage},
    finding::{counted, shown},
    known::Missing,
    planner,
    settings::Settings,
    workload::strategy::Strategy,
};

const REPLICA_SETS: &str = "count/replicasets.apps";

/// What the next rollout would do: that to a manifest from the cluster's Deployment, or else one to another image.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Forecast {
    /// Nothing known is in its way.
    Finishes {
        /// The fewest Ready pods along the way.
        fewest_ready: i64,
        /// The replica count, or the higher one that runs now and that the manifest resets.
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
        let (applied, stored) = (self.as_applied(cluster), self.stored(cluster));
        let this = applied.as_ref().unwrap_or(self);
        if let Some(why) = self.refusal_of_replica_set(cluster) {
            return Forecast::Stuck(why);
        }
        let live = stored.as_ref().unwrap_or(&self.0);
        let (running, forecast) = (live.running(false), this.forecast_of_room(settings, cluster));
        // The controller counts them against the strategy, and new pods may do no better.
        let are_too_few = running.unavailable > Some(this.pace().unavailable) && this.0.replicas > 0;
        match forecast {
            Forecast::Finishes { .. } if are_too_few => Forecast::Unknown(format!(
                "it has only {} of {} Ready now, and no Ready one stops until it has more",
                running.ready,
                counted(live.replicas, "pod")
            )),
            Forecast::Finishes { fewest_ready, replicas } => {
                let running = self.resets_count(cluster).map(|(running, _)| running.into());
                Forecast::Finishes { fewest_ready, replicas: running.unwrap_or(replicas) }
            }
            forecast => forecast,
        }
    }

    /// Each new template needs a ReplicaSet, and old ones are deleted only after a rollout has finished.
    fn refusal_of_replica_set(&self, cluster: &Snapshot) -> Option<String> {
        self.around::<Quota>(cluster, QUOTA, |it| it.contains(REPLICA_SETS)).find_map(|quota| {
            let hard = quota::limits(&quota).get(REPLICA_SETS)?.of(REPLICA_SETS);
            let used = quota.status.used.get(REPLICA_SETS).map_or(0, |it| it.of(REPLICA_SETS));
            (used >= hard).then(|| {
                format!(
                    "quota {} allows {hard} {REPLICA_SETS} and {used} are in use, so no strategy can help; delete \
                     old ReplicaSets, or have an administrator raise it",
                    shown(&quota.metadata.name)
                )
            })
        })
    }

    /// At the count and with the strategy that it has itself.
    pub(super) fn forecast_of_room(&self, settings: &Settings, cluster: &Snapshot) -> Forecast {
        let (new, replicas, pace) = (&self.0, self.0.replicas, self.pace());
        let finishes =
            Forecast::Finishes { fewest_ready: i64::from(replicas) - pace.unavailable, replicas: replicas.into() };
        if let Some(finding) = planner::over_limit(new) {
            return Forecast::Unknown(finding.problem);
        } else if replicas == 0 {
            return finishes;
        }
        let (fetch, stored) = (cluster.fetch(&KINDS, usize::MAX), self.stored(cluster));
        let (old, stage) = (stored.as_ref(), Stage::Ahead(stored.as_ref().or(Some(new))));
        let question =
            Question { new, old, stage, ours: &[], candidate: None, most_replicas: replicas, needs_device: true };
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
