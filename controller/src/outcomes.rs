//! How rollouts and corrections have turned out, as counters.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use k8s_openapi::api::apps::v1::Deployment;
use parking_lot::Mutex;
use prometheus_client::metrics::{counter::Counter, family::Family};
use rollout_guard_core::{Action, Manifest, Settings};
use rollout_guard_diagnosis::objects::DeploymentExt;

use crate::{decision::probation, key::Key};

const ACTIONS: [(Action, &str); 7] = [
    (Action::LimitSurge, "limit-surge"),
    (Action::TakeBack, "take-back"),
    (Action::StopFirst, "stop-first"),
    (Action::Trial, "trial"),
    (Action::BringBack, "bring-back"),
    (Action::ScaleUp, "scale-up"),
    (Action::ScaleDown, "scale-down"),
];

/// The values are names and fixed words, which need no escapes.
pub type Labels = Vec<(&'static str, String)>;

pub struct Outcomes {
    pub corrections: Family<Labels, Counter>,
    pub finished: Family<Labels, Counter>,
    under_way: Mutex<HashMap<Key, Tally>>,
    /// The rollouts that have finished, and that are counted once their pods have lasted until the given moment.
    on_probation: Mutex<Vec<(Key, Outcome, Instant)>>,
}

/// How a rollout has gone so far.
struct Tally {
    /// Whether it has had old pods, and so is no mere create or scale.
    replaces_pods: bool,
    available_at_start: i64,
    has_dipped: bool,
}

#[derive(Clone, Copy)]
struct Outcome {
    has_dipped: bool,
    was_corrected: bool,
}

impl Outcome {
    fn labels(self) -> Labels {
        let capacity = if self.has_dipped { "reduced" } else { "full" };
        vec![("capacity", capacity.into()), ("freed", self.was_corrected.to_string())]
    }
}

impl Outcomes {
    /// Each counter starts at 0, or Prometheus would miss its first step.
    pub fn new() -> Self {
        let (corrections, finished) = (Family::default(), Family::default());
        for (_, name) in ACTIONS {
            drop(corrections.get_or_create(&vec![("action", name.to_owned())]));
        }
        for (has_dipped, was_corrected) in [(false, false), (false, true), (true, false), (true, true)] {
            drop(finished.get_or_create(&Outcome { has_dipped, was_corrected }.labels()));
        }
        Self { corrections, finished, under_way: Mutex::default(), on_probation: Mutex::default() }
    }

    pub fn count_correction(&self, action: Action) {
        for (_, name) in ACTIONS.iter().filter(|(known, _)| *known == action) {
            self.corrections.get_or_create(&vec![("action", (*name).into())]).inc();
        }
    }

    /// Takes note of one version of a Deployment. `settings` gives those that cover it, if this replica is to count it.
    pub fn observe<'s>(
        &self,
        key: &Key,
        deployment: &Deployment,
        manifest: &Manifest,
        settings: impl FnOnce() -> Option<&'s Settings>,
    ) {
        let (counts, mut under_way) = (deployment.counts(), self.under_way.lock());
        if !deployment.is_finished() {
            let first = Tally { replaces_pods: false, available_at_start: counts.available, has_dipped: false };
            let tally = under_way.entry(key.clone()).or_insert(first);
            tally.replaces_pods |= counts.replicas > counts.updated && deployment.is_observed();
            tally.has_dipped |= counts.available < deployment.replicas().min(tally.available_at_start);
        } else if let Some(tally) = under_way.remove(key).filter(|tally| tally.replaces_pods)
            && let Some(settings) = settings()
        {
            let outcome = Outcome { has_dipped: tally.has_dipped, was_corrected: manifest.has_intervention() };
            let until = Instant::now() + Duration::from_secs(probation(settings).unsigned_abs());
            self.count_finished();
            self.on_probation.lock().push((key.clone(), outcome, until));
        }
    }

    /// The pods of the Deployment's last rollout have failed since it finished, so that did not keep its capacity.
    pub fn note_failure_after_finish(&self, deployment: &Key) {
        if let Some((_, outcome, _)) = self.on_probation.lock().iter_mut().rfind(|(key, ..)| key == deployment) {
            outcome.has_dipped = true;
        }
    }

    /// Counts the rollouts whose probation is over.
    pub fn count_finished(&self) {
        for (_, outcome, _) in self.on_probation.lock().extract_if(.., |(.., until)| *until <= Instant::now()) {
            self.finished.get_or_create(&outcome.labels()).inc();
        }
    }

    pub fn forget(&self, has_gone: impl Fn(&Key) -> bool) {
        self.under_way.lock().retain(|key, _| !has_gone(key));
    }
}
