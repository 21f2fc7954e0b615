//! Which of a Deployment's earlier revisions worked. A ReplicaSet keeps no record of that once its pods have gone.

use anyhow::Result;
use serde_json::Value;

use super::faults;
use crate::source::{
    object::{condition, created, items, latest_time, text, time},
    rollout::{Rollout, is_of, is_ready, revision},
    rollouts::Source,
};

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
    pub set: &'r Value,
    pub number: u64,
    pub record: Record,
    /// Its pods that are Ready now.
    pub ready: i64,
}

/// The earlier revisions, the latest first.
pub fn judge<'r>(rollout: &'r Rollout, source: &Source) -> Result<Vec<Revision<'r>>> {
    let mut revisions = Vec::new();
    for (set, number) in rollout.old_sets.iter().filter_map(|set| Some((set, revision(set)?))) {
        let pods = || rollout.old_pods.iter().filter(|pod| is_of(pod, set));
        let ready = match rollout.sees_pods {
            true => pods().filter(|pod| is_ready(pod)).count() as i64,
            false => set["status"]["readyReplicas"].as_i64().unwrap_or(0),
        };
        let record = match ready {
            1.. => Record::Worked,
            _ if pods().any(|pod| faults::of_pod(pod).is_some()) => Record::Failed,
            _ => by_events(&source.events_of_pods(set)?, set),
        };
        revisions.push(Revision { set, number, record, ready });
    }
    let may_have_served = |it: &&mut Revision| it.record != Record::Failed && stopped_at_the_outage(it.set, rollout);
    if let [only] = &mut Vec::from_iter(revisions.iter_mut().filter(may_have_served))[..] {
        only.record = Record::Worked;
    }
    let was_left = |it: &&mut Revision| it.record == Record::Unknown && was_rolled_back(it.number, rollout);
    revisions.iter_mut().filter(was_left).for_each(|it| it.record = Record::Failed);
    revisions.sort_by_key(|it| std::cmp::Reverse(it.number));
    Ok(revisions)
}

/// The one with the most Ready pods, or else the last that worked, or else the only one that has not failed.
pub fn best<'r>(revisions: &'r [Revision<'r>]) -> Option<&'r Revision<'r>> {
    let best = revisions.iter().max_by_key(|it| (it.record, it.ready, it.number))?;
    let left = revisions.iter().filter(|it| it.record != Record::Failed).count();
    (best.record == Record::Worked || left == 1).then_some(best)
}

/// The fewest Ready pods on the way back to a revision that has `ready`. Those stay, whatever the strategy. Of the
/// others, that cannot be told.
pub fn cost(rollout: &Rollout, ready: i64) -> Option<i64> {
    (ready > 0 || rollout.pods().ready == 0).then_some(ready.min(rollout.replicas()))
}

/// The Deployment was available until this ReplicaSet was scaled down.
fn stopped_at_the_outage(set: &Value, rollout: &Rollout) -> bool {
    let available = condition(&rollout.deployment, "Available");
    let outage = time(&available["lastTransitionTime"]).filter(|_| available["status"] == "False");
    let writes = items(&set["metadata"]["managedFields"]).iter().filter(|it| it["subresource"].is_null());
    let scaled = writes.filter_map(|it| time(&it["time"])).max();
    outage
        .zip(scaled)
        .is_some_and(|(outage, scaled)| created(set) < Some(outage) && (outage - LAG..=outage).contains(&scaled))
}

/// A pod worked if it was stopped after running quietly for a while, and failed if its container could not run.
fn by_events(pods: &[Vec<Value>], set: &Value) -> Record {
    // Neither an init container that hangs nor a readiness gate gives a warning.
    let has_gates = !items(&set["spec"]["template"]["spec"]["readinessGates"]).is_empty();
    let shows_it =
        |it: &&Value| !has_gates && !text(&it["involvedObject"]["fieldPath"]).starts_with("spec.initContainers");
    let of_pod = |events: &Vec<Value>| {
        let with = |reasons: &'static [&str]| events.iter().filter(move |it| reasons.contains(&text(&it["reason"])));
        let troubles = || with(&["Started", "Unhealthy", "Failed", "BackOff"]);
        let is_quiet_before = |stop: i64| {
            let began = |it: &Value| time(&it["firstTimestamp"]).unwrap_or(0);
            !troubles().any(|it| (began(it) < stop || it["reason"] == "Started") && latest_time(it) >= stop - QUIET)
        };
        let last_start = with(&["Started"]).map(latest_time).max();
        if with(&["Killing"]).filter(shows_it).map(latest_time).any(is_quiet_before) {
            Record::Worked
        } else if with(&["Failed", "BackOff"]).any(|it| Some(latest_time(it)) >= last_start) {
            Record::Failed
        } else {
            Record::Unknown
        }
    };
    let records = Vec::from_iter(pods.iter().map(of_pod));
    [Record::Worked, Record::Failed].into_iter().find(|it| records.contains(it)).unwrap_or(Record::Unknown)
}

/// Whether the revision after it was a return to an earlier template.
fn was_rolled_back(number: u64, rollout: &Rollout) -> bool {
    rollout.old_sets.iter().chain(&rollout.new_set).any(|set| {
        let earlier = text(&set["metadata"]["annotations"]["deployment.kubernetes.io/revision-history"]).split(',');
        let numbers: Vec<u64> = earlier.filter_map(|it| it.parse().ok()).chain(revision(set)).collect();
        numbers.iter().skip(1).any(|it| it.checked_sub(1) == Some(number))
    })
}
