//! Which of a Deployment's earlier revisions worked. A ReplicaSet keeps no record of that once its pods have gone.

use anyhow::Result;
use k8s_openapi::api::{apps::v1::ReplicaSet, core::v1::Event};
use rollout_guard_diagnosis::{
    Rollout, container_fault,
    objects::{DeploymentExt, ObjectExt, PodExt, ReplicaSetExt, count, items, seconds, text},
};

use crate::source::{events::last_seen, rollouts::Source};

pub const ONLY_ONE: &str = "nothing shows that it worked, but every other has failed";

/// A kubelet repeats a warning at least every five minutes.
const QUIET: i64 = 360;
/// A Deployment's status follows the scale-down of a ReplicaSet within this many seconds.
const LAG: i64 = 10;

/// A later one is the better to go back to.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Record {
    Failed,
    Unknown,
    Worked,
}

pub struct Revision<'r> {
    pub set: &'r ReplicaSet,
    pub number: u64,
    pub record: Record,
    /// Its pods that are Ready now.
    pub ready: i64,
}

/// The earlier revisions, the latest first.
pub fn judge<'r>(rollout: &'r Rollout, source: &Source) -> Result<Vec<Revision<'r>>> {
    let mut revisions = Vec::new();
    for set in &rollout.old_sets {
        let Some(number) = set.revision() else { continue };
        let pods = || rollout.old_pods.iter().filter(|pod| pod.is_of(set));
        let ready = match rollout.sees_pods {
            true => pods().filter(|pod| pod.is_ready()).count() as i64,
            false => count(set.status.as_ref().and_then(|status| status.ready_replicas)),
        };
        let record = match ready {
            1.. => Record::Worked,
            _ if pods().any(|pod| container_fault(pod).is_some()) => Record::Failed,
            _ => by_events(&source.events_of_pods(set)?, set),
        };
        revisions.push(Revision { set, number, record, ready });
    }
    let may_have_served =
        |revision: &&mut Revision| revision.record != Record::Failed && stopped_at_the_outage(revision.set, rollout);
    if let [only] = &mut Vec::from_iter(revisions.iter_mut().filter(may_have_served))[..] {
        only.record = Record::Worked;
    }
    for revision in &mut revisions {
        if revision.record == Record::Unknown && was_rolled_back(revision.number, rollout) {
            revision.record = Record::Failed;
        }
    }
    revisions.sort_by_key(|revision| std::cmp::Reverse(revision.number));
    Ok(revisions)
}

/// The revision with the most Ready pods, or else the last that worked, or else the only one that has not failed.
pub fn best<'r>(revisions: &'r [Revision<'r>]) -> Option<&'r Revision<'r>> {
    let best = revisions.iter().max_by_key(|revision| (revision.record, revision.ready, revision.number))?;
    let left = revisions.iter().filter(|revision| revision.record != Record::Failed).count();
    (best.record == Record::Worked || left == 1).then_some(best)
}

/// The fewest Ready pods on the way back to a revision that has `ready`. Those stay, whatever the strategy. Of the
/// others, that cannot be told.
pub fn cost(rollout: &Rollout, ready: i64) -> Option<i64> {
    (ready > 0 || rollout.pods().ready == 0).then_some(ready.min(rollout.replicas()))
}

/// Whether the Deployment was available until this ReplicaSet was scaled down.
fn stopped_at_the_outage(set: &ReplicaSet, rollout: &Rollout) -> bool {
    let unavailable = rollout.deployment.condition("Available").filter(|condition| condition.status == "False");
    let outage = unavailable.and_then(|condition| seconds(&condition.last_transition_time));
    let writes = items(&set.metadata.managed_fields).iter().filter(|entry| entry.subresource.is_none());
    let scaled = writes.filter_map(|entry| seconds(&entry.time)).max();
    outage
        .zip(scaled)
        .is_some_and(|(outage, scaled)| set.created() < Some(outage) && (outage - LAG..=outage).contains(&scaled))
}

/// A ReplicaSet worked if one of its pods did. `pods` holds the Events of each.
fn by_events(pods: &[Vec<Event>], set: &ReplicaSet) -> Record {
    let spec = set.template().and_then(|template| template.spec.as_ref());
    let has_gates = spec.is_some_and(|spec| !items(&spec.readiness_gates).is_empty());
    let records = Vec::from_iter(pods.iter().map(|events| of_pod(events, has_gates)));
    [Record::Worked, Record::Failed].into_iter().find(|record| records.contains(record)).unwrap_or(Record::Unknown)
}

/// A pod worked if it was stopped after running quietly for a while, and failed if its container could not run.
fn of_pod(events: &[Event], has_readiness_gates: bool) -> Record {
    let with = |reasons: &'static [&str]| events.iter().filter(move |event| reasons.contains(&text(&event.reason)));
    // Neither an init container that hangs nor a readiness gate gives a warning, so their silence shows nothing.
    let would_have_warned = |stop: &&Event| {
        !has_readiness_gates && !text(&stop.involved_object.field_path).starts_with("spec.initContainers")
    };
    let is_quiet_before = |stop: i64| {
        !with(&["Started", "Unhealthy", "Failed", "BackOff"]).any(|event| {
            let began_before = seconds(&event.first_timestamp).unwrap_or(0) < stop;
            (began_before || text(&event.reason) == "Started") && last_seen(event) >= stop - QUIET
        })
    };
    let last_start = with(&["Started"]).map(last_seen).max();
    if with(&["Killing"]).filter(would_have_warned).map(last_seen).any(is_quiet_before) {
        Record::Worked
    } else if with(&["Failed", "BackOff"]).any(|event| Some(last_seen(event)) >= last_start) {
        Record::Failed
    } else {
        Record::Unknown
    }
}

/// Whether the revision after `number` was a return to an earlier template.
fn was_rolled_back(number: u64, rollout: &Rollout) -> bool {
    rollout.old_sets.iter().chain(&rollout.new_set).any(|set| {
        let earlier = set.annotation("deployment.kubernetes.io/revision-history").unwrap_or_default().split(',');
        let numbers = earlier.filter_map(|text| text.parse::<u64>().ok()).chain(set.revision());
        numbers.skip(1).any(|reused| reused.checked_sub(1) == Some(number))
    })
}
