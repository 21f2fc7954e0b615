//! The Deployments that need looking after, when each is due, and how they stand to each other.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    time::{Duration, Instant},
};

use parking_lot::{Condvar, Mutex};
use serde_json::Value;

use super::decision::Memory;
use crate::{
    analysis::explain::explanation::{Code, Room},
    source::{
        object::{name, namespace, number},
        rollout::{is_observed, is_rolled_out, replicas},
        write::our_entry,
    },
};

/// A Deployment is looked at once it has been still for this long, or has been changing for three times as long.
pub const SETTLE: Duration = Duration::from_secs(1);

/// A namespace and a name.
pub type Key = (String, String);

fn key(object: &Value) -> Key {
    (namespace(object).into(), name(object).into())
}

#[derive(Default)]
pub struct Board {
    entries: Mutex<HashMap<Key, Entry>>,
    has_work: Condvar,
}

struct Entry {
    json: String,
    is_auto: bool,
    due: Option<Instant>,
    /// The first change that no look has followed.
    stirred: Option<Instant>,
    /// When one of its pods last came, went or changed on a node.
    moved: Instant,
    nodes: HashSet<String>,
    tally: Tally,
    sight: Sight,
    /// `None` while a worker has it.
    memory: Option<Memory>,
}

/// How a rollout has gone so far.
#[derive(Clone, Copy, Default)]
pub struct Tally {
    replaces_pods: bool,
    /// The pods that were available when it began.
    before: Option<i64>,
    pub has_dipped: bool,
}

/// What the last look found.
#[derive(Default)]
pub struct Sight {
    pub stuck: Option<Code>,
    pub is_moving: bool,
    /// It stops old pods to make its room, and so will leave no more when it has finished.
    pub holds_no_extra: bool,
    /// The new ReplicaSet, if it has no room until an old pod stops.
    pub need: Option<String>,
    /// A correction is about to see to that.
    pub is_due: bool,
    pub requests: Requests,
    pub nodes: Vec<String>,
}

/// What one pod requests of each resource.
pub type Requests = BTreeMap<String, i64>;

fn is_no_larger(one: &Requests, other: &Requests) -> bool {
    one.iter().all(|(resource, amount)| *amount <= other.get(resource).copied().unwrap_or(0))
}

impl Entry {
    fn stir(&mut self) {
        let now = Instant::now();
        self.due = Some((now + SETTLE).min(*self.stirred.get_or_insert(now) + SETTLE * 3));
    }
}

impl Board {
    /// Returns the tally of a rollout that has just finished.
    pub fn see_deployment(&self, deployment: &Value) -> Option<Tally> {
        let is_auto = deployment["metadata"]["annotations"]["rollout-guard/replicas"].is_string();
        let (count, is_finished) = (|field: &str| number(&deployment["status"][field]), is_rolled_out(deployment));
        let mut entries = self.entries.lock();
        if is_finished && !is_auto && our_entry(deployment).is_none() {
            return entries.remove(&key(deployment)).map(|it| it.tally).filter(|it| it.replaces_pods);
        }
        let entry = entries.entry(key(deployment)).or_insert_with(|| Entry {
            json: String::new(),
            is_auto,
            due: None,
            stirred: None,
            moved: Instant::now(),
            nodes: HashSet::new(),
            tally: Tally::default(),
            sight: Sight::default(),
            memory: Some(Memory::default()),
        });
        (entry.json, entry.is_auto) = (deployment.to_string(), is_auto);
        entry.stir();
        self.has_work.notify_one();
        let (tally, available) = (&mut entry.tally, count("availableReplicas"));
        tally.replaces_pods |= count("replicas") > count("updatedReplicas") && is_observed(deployment);
        tally.has_dipped |= available < replicas(deployment).min(*tally.before.get_or_insert(available));
        is_finished.then(|| std::mem::take(tally)).filter(|it| it.replaces_pods)
    }

    /// With the node on which the pod has changed, if it has.
    pub fn see_pod(&self, deployment: &Key, node: Option<String>) {
        if let Some(entry) = self.entries.lock().get_mut(deployment) {
            entry.moved = if node.is_some() { Instant::now() } else { entry.moved };
            entry.nodes.extend(node);
            entry.stir();
            self.has_work.notify_one();
        }
    }

    pub fn retain(&self, keeps: impl Fn(&Key) -> bool) {
        self.entries.lock().retain(|key, _| keeps(key));
    }

    pub fn stir_all(&self) {
        self.entries.lock().values_mut().for_each(Entry::stir);
        self.has_work.notify_all();
    }

    pub fn stir_auto(&self) {
        self.entries.lock().values_mut().filter(|it| it.is_auto).for_each(Entry::stir);
        self.has_work.notify_one();
    }

    /// Waits for a Deployment to be due, and gives its JSON.
    pub fn take(&self) -> (Key, String, Memory) {
        let mut entries = self.entries.lock();
        loop {
            let free = entries.iter_mut().filter(|(_, it)| it.memory.is_some());
            match free.filter_map(|(key, it)| Some((it.due?, key, it))).min_by_key(|(due, ..)| *due) {
                Some((due, key, entry)) if due <= Instant::now() => {
                    (entry.due, entry.stirred) = (None, None);
                    // Another may be due too.
                    self.has_work.notify_one();
                    return (key.clone(), entry.json.clone(), entry.memory.take().unwrap_or_default());
                }
                Some((due, ..)) => _ = self.has_work.wait_until(&mut entries, due),
                None => self.has_work.wait(&mut entries),
            }
        }
    }

    /// `again` is how soon to look once more if nothing changes.
    pub fn put_back(&self, key: &Key, memory: Memory, sight: Option<Sight>, again: Option<Duration>) {
        if let Some(entry) = self.entries.lock().get_mut(key).filter(|it| it.memory.is_none()) {
            entry.memory = Some(memory);
            entry.due = entry.due.or(again.map(|it| Instant::now() + it));
            if let Some(mut sight) = sight {
                (entry.nodes, entry.sight) = (sight.nodes.drain(..).collect(), sight);
            }
        }
    }

    pub fn stuck(&self) -> Vec<(Key, Code)> {
        self.entries.lock().iter().filter_map(|(key, it)| Some((key.clone(), it.sight.stuck?))).collect()
    }

    /// The new ReplicaSets of the rollouts that wait for room on `nodes`, and would free there as much as they took.
    pub fn yielding(&self, requests: &Requests, nodes: &HashSet<String>) -> Vec<Key> {
        let entries = self.entries.lock();
        let alike =
            entries.iter().filter(|(_, it)| it.nodes.is_subset(nodes) && is_no_larger(requests, &it.sight.requests));
        alike.filter_map(|((namespace, _), it)| Some((namespace.clone(), it.sight.need.clone()?))).collect()
    }

    /// A rollout in the same room that will free some, or that must go first.
    ///
    /// Smaller pods go first. If a large pod stopped while a small one waited, that would take part of the room, and
    /// leave a hole elsewhere that is of no use to the large one. Equals go together, so that each brings its own room.
    pub fn ahead_of(&self, own: &Key, room: &Room, requests: &Requests) -> Option<Key> {
        let is_ahead = |(key, it): &(&Key, &Entry)| {
            let Sight { is_moving, holds_no_extra, is_due, requests: theirs, .. } = &it.sight;
            let shares =
                (room.is_over_quota && key.0 == own.0) || (room.is_shared && !it.nodes.is_disjoint(&room.nodes));
            let is_moving = *is_moving || it.moved.elapsed() < SETTLE * 2;
            let is_smaller = is_no_larger(theirs, requests) && !is_no_larger(requests, theirs);
            (*key != own && shares && it.tally.replaces_pods)
                && if is_smaller { is_moving || *is_due } else { is_moving && !holds_no_extra }
        };
        self.entries.lock().iter().filter(is_ahead).map(|(key, _)| key).min().cloned()
    }
}
