//! The first step of a reconcile: from the caches to the state that a decision is made from. It makes no request.

use std::collections::BTreeSet;

use anyhow::{Result, anyhow};
use k8s_openapi::{api::apps::v1::Deployment, jiff::Timestamp};
use rollout_guard_core::{Action, Duty, Manifest, Policy, Settings, Snapshot};
use rollout_guard_diagnosis::{
    Diagnosis, Question, Rollout, diagnose,
    objects::{DeploymentExt, PodExt, items, text},
};
use serde_json::Value;

use crate::{
    cache::Cache,
    decision::{Authority, CountChange, Decision, Memory, State, decide, probation, probe_name},
    key::Key,
    neighbours::{Neighbour, Neighbours},
    patch,
};

/// All that a reconcile reads.
pub struct View<'v> {
    pub policy: &'v Policy,
    pub cache: &'v Cache,
    pub neighbours: &'v Neighbours,
    /// When a leader first had today's settings. `None` if this replica may only report.
    pub enforcing_since: Option<Timestamp>,
}

/// Whether the settings and the policy's selectors give the controller any duty for this Deployment's strategy.
pub fn is_covered(policy: &Policy, manifest: &Manifest, cache: &Cache) -> bool {
    manifest.duty(&policy.settings) != Duty::None && policy.sees(manifest, &cache.cluster)
}

/// The patch that gives up the fields which an earlier write of ours still owns.
pub fn disowning(deployment: &Deployment) -> Option<Value> {
    let managers = Vec::from_iter(items(&deployment.metadata.managed_fields).iter().map(|entry| text(&entry.manager)));
    patch::disowning(&managers, deployment.metadata.resource_version.as_deref())
}

impl View<'_> {
    /// Observes the Deployment, whose text is `json`, and decides. Also returns how its neighbours are to see it.
    pub fn judge(
        &self,
        key: &Key,
        json: &str,
        memory: &mut Memory,
        now: Timestamp,
    ) -> Result<(Decision, Option<Neighbour>)> {
        let settings = &self.policy.settings;
        let manifest = &Manifest::read(json, &key.namespace).map_err(|unreadable| anyhow!("{unreadable}"))?;
        if !self.policy.sees(manifest, &self.cache.cluster) {
            *memory = Memory::uncovered(now);
            return Ok((Decision::default(), None));
        }
        let rollout = &self.cache.rollout(serde_json::from_str(json)?, now);
        let duty = manifest.duty(settings);
        let is_watched = duty != Duty::None
            && (!rollout.deployment.has_finished_once()
                || memory.stuck.is_some()
                || is_on_probation(rollout, settings));
        let yielding = &self.neighbours.yielding(&manifest.requests(), &memory.usable_nodes);
        let question = Question { rollout, manifest, settings, cluster: self.cache, yielding };
        let diagnosis = if is_watched { diagnose(question)? } else { None };
        let diagnosis = diagnosis.as_ref();

        let rows = diagnosis.iter().flat_map(|diagnosis| &diagnosis.room).flat_map(|room| &room.remainder.nodes.rows);
        memory.usable_nodes = rows.map(|row| row.name.clone()).collect();
        let state = State {
            manifest,
            rollout,
            settings,
            diagnosis,
            authority: match self.enforcing_since.filter(|_| duty == Duty::Correct) {
                Some(since) => Authority::Correct { since },
                None => Authority::Report,
            },
            disowning: self.enforcing_since.and_then(|_| disowning(&rollout.deployment)),
            count_change: self.enforcing_since.and_then(|_| self.count_change(manifest, now)),
            room_to_come: diagnosis
                .filter(|diagnosis| can_afford_to_wait(rollout, diagnosis))
                .and_then(|diagnosis| self.room_to_come(key, manifest, diagnosis, &memory.usable_nodes, now)),
            probe: rollout.new_pods.iter().find_map(|pod| self.cache.pod(&Key::new(&key.namespace, &probe_name(pod)))),
        };
        let decision = decide(&state, memory, now);
        let neighbour = diagnosis.map(|diagnosis| Neighbour::of(rollout, manifest, diagnosis, decision.is_in_line));
        Ok((decision, neighbour))
    }

    fn count_change(&self, manifest: &Manifest, now: Timestamp) -> Option<CountChange> {
        let (settings, cluster) = (&self.policy.settings, &Snapshot::of(&self.cache.cluster));
        let for_nodes = || manifest.follows_nodes(settings).then(|| manifest.follow_nodes(settings, cluster)).flatten();
        let for_autoscaler = manifest.release_kept_count(settings, cluster, now.as_second());
        for_autoscaler.map(CountChange::AutoscalerGone).or_else(|| for_nodes().map(CountChange::NodesChanged))
    }

    /// What may bring room without a correction, in words. `nodes` are those that the new pods could use.
    fn room_to_come(
        &self,
        key: &Key,
        manifest: &Manifest,
        diagnosis: &Diagnosis,
        nodes: &BTreeSet<String>,
        now: Timestamp,
    ) -> Option<String> {
        let room = diagnosis.room.as_ref().filter(|_| diagnosis.correction.is_some())?;
        let shares_resources = room.verdict.as_ref().is_some_and(|verdict| verdict.lacks_shared_resource());
        if let Some(holder) = self.neighbours.holder_of(key, room) {
            Some(format!("the rollout of {holder} holds the room"))
        } else if let Some(first) =
            self.neighbours.first_in_line(&manifest.requests(), nodes).filter(|_| shares_resources)
        {
            Some(format!("the smaller pods of {first} go first"))
        } else {
            nodes
                .iter()
                .find(|node| self.cache.is_joining(node, now.as_second()))
                .map(|node| format!("node {node} is joining"))
        }
    }
}

/// Where old pods are failing, the release may be their cure, so only its author's own strategy may hold it up.
fn can_afford_to_wait(rollout: &Rollout, diagnosis: &Diagnosis) -> bool {
    let is_take_back = diagnosis.correction.as_ref().is_some_and(|due| due.correction.action == Action::TakeBack);
    !is_take_back || rollout.old_pods.iter().all(|pod| pod.is_ready())
}

/// Whether the rollout finished so lately that a failure of its pods is still the release's doing.
fn is_on_probation(rollout: &Rollout, settings: &Settings) -> bool {
    let finished = rollout.deployment.condition("Progressing").and_then(|progress| progress.last_update_time.as_ref());
    finished.is_some_and(|finished| rollout.clock.now - finished.0.as_second() < probation(settings))
}
