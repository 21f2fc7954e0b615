//! What the controller remembers of one Deployment between reconciles. A restart loses it. Then some waits start
//! again, an Event may be published twice, and the two fields that say so fall back on the objects.

use std::{
    collections::{BTreeSet, HashSet},
    time::Duration,
};

use k8s_openapi::jiff::Timestamp;
use rollout_guard_core::{Action, Goal};
use rollout_guard_diagnosis::{Code, Rollout, objects::DeploymentExt};

use super::timers::{BackOff, Debounce, elapsed};

/// A Deployment whose pods keep changing is reconciled no more often than this.
const SHORTEST_INTERVAL: Duration = Duration::from_millis(200);

#[derive(Clone, Default)]
pub struct Memory {
    /// The cause, while the rollout is stuck.
    pub stuck: Option<Code>,
    /// The ids of the Events that have been published.
    pub published: HashSet<u64>,
    /// The nodes that the last reconcile found the new pods able to use.
    pub usable_nodes: BTreeSet<String>,
    /// When the Deployment was last seen outside of what the policy's selectors cover. Without it, only the time
    /// in the Lease tells which rollouts had stalled before they were covered.
    pub(super) uncovered_at: Option<Timestamp>,
    /// What the last `RolloutStuck` Event was about, until one has said that it is over.
    pub(super) reported: Option<Report>,
    /// The old ReplicaSet that last had Ready pods. Without it, the ReplicaSets' records tell which one served.
    pub(super) last_serving: Option<String>,

    pub(super) verdict: Debounce<Verdict>,
    pub(super) progress: Debounce<Progress>,
    /// The same as `progress`, and the numbers of old and of terminating pods. One that goes may let another in.
    pub(super) pods: Debounce<(Progress, usize, usize)>,
    /// Whether some node would take the next new pod.
    pub(super) has_room: Debounce<bool>,
    /// The last revision for which there was a time when none would.
    pub(super) lacked_room: Option<String>,
    pub(super) setback: Debounce<Option<Setback>>,
    /// Whether the old pod of a trial has gone, and every new pod has had its time to start.
    pub(super) trial: Debounce<bool>,
    pub(super) count: Debounce<Option<Goal>>,
    pub(super) is_finished: Debounce<bool>,

    pub(super) attempt: Option<Attempt>,
    /// Paces the writes that end a back-off of Kubernetes'.
    pub(super) nudge: BackOff,
    /// These pace the deletions of broken pods, the creations of probe pods, and the giving up of fields.
    pub(super) making_way: BackOff,
    pub(super) probing: BackOff,
    pub(super) disowning: BackOff,

    last_reconcile: Option<Timestamp>,
    /// The resource version that our last write replaced. The cache may still show it.
    replaced: Option<String>,
}

#[derive(Clone)]
pub struct Report {
    pub revision: String,
    /// Whether the rollout had finished before its pods failed.
    pub had_finished: bool,
}

/// A diagnosis, and what follows from it.
#[derive(Clone, PartialEq)]
pub struct Verdict {
    pub cause: Code,
    pub goal: Option<Goal>,
    /// Each pod and its node, where the verdict rests on a count of the room.
    pub places: Vec<(String, Option<String>)>,
}

/// Why no new pod is Ready.
#[derive(Clone, PartialEq)]
pub enum Setback {
    /// The pod of this name has a fault.
    BrokenPod(String),
    /// A kubelet rejects each new pod, and another takes its place at once.
    Rejections,
    /// Every old pod has gone, and still no new one gets room.
    NoRoom,
}

/// What changes when a rollout moves on.
#[derive(Clone, PartialEq)]
pub struct Progress {
    revision: Option<String>,
    new_ready: Option<i64>,
    is_paused: bool,
}

impl Progress {
    pub fn of(rollout: &Rollout) -> Self {
        let revision = rollout.hash().map(String::from);
        Self { revision, new_ready: rollout.pods().new_ready, is_paused: rollout.deployment.is_paused() }
    }
}

/// The last correction that was tried.
#[derive(Clone)]
pub struct Attempt {
    pub revision: String,
    pub action: Action,
    pub goal: Goal,
    pub was_made: bool,
    pub back_off: BackOff,
}

impl Memory {
    pub fn uncovered(now: Timestamp) -> Self {
        Self { uncovered_at: Some(now), ..Self::default() }
    }

    /// How long to wait before a reconcile of the Deployment at `version`, if it is too soon or the cache is behind.
    pub fn throttle(&mut self, version: Option<&str>, now: Timestamp) -> Option<Duration> {
        let since_last = self.last_reconcile.map_or(SHORTEST_INTERVAL, |last| elapsed(last, now));
        if since_last < SHORTEST_INTERVAL || (version.is_some() && version == self.replaced.as_deref()) {
            return Some(SHORTEST_INTERVAL);
        }
        self.last_reconcile = Some(now);
        None
    }

    /// The last attempt was written over the resource version `replaced`, unless it changed nothing.
    pub fn note_correction(&mut self, replaced: Option<&str>) {
        self.replaced = replaced.map(String::from);
        self.attempt.iter_mut().for_each(|attempt| attempt.was_made = true);
    }

    /// The last attempt failed for a passing reason, so the next need not wait.
    pub fn forget_attempt(&mut self) {
        self.attempt = None;
    }
}
