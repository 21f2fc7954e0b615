//! What may yet free a rollout that is stuck as things stand.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, anyhow};
use rollout_guard_core::{Duty, LEASE, LEASE_SECONDS, Manifest, NODE, POD, ROLE, is_held};
use serde_json::Value;

use crate::{
    analysis::explain::{
        diagnosis::{self, Context, Want},
        explanation::{Cause, Chance, Code, Explanation, Room, State, correction},
        faults,
    },
    source::{
        live::{Filter, Live},
        object::{condition, controller, items, latest_time, name, namespace, text, time},
        rollout::{JOINING, Rollout, is_finished, is_ready, node},
    },
};

/// A kubelet looks for a missing Secret again within this many seconds.
const KUBELET_RETRY: i64 = 20;
/// A controller that runs has acted by then, even if its leader died first.
const CONTROLLER_DELAY: i64 = 3 * LEASE_SECONDS;
/// How long another pod counts as starting.
const STARTING: i64 = 600;
/// The Events in which cluster-autoscaler and Karpenter promise a node, and those in which they take that back.
const PROMISES: [&str; 2] = ["TriggeredScaleUp", "Nominated"];
const REFUSALS: [&str; 2] = ["NotTriggerScaleUp", "FailedScaleUp"];
/// Owners whose pods end by themselves.
const BATCH: [&str; 3] = ["Job", "TaskRun", "Workflow"];

struct Search<'s> {
    rollout: &'s Rollout,
    cause: &'s Cause,
    room: Option<&'s Room>,
    /// For how long it has been stuck.
    seconds: i64,
    context: Context<'s>,
    live: &'s Live,
}

/// In words.
pub fn find(rollout: &Rollout, explanation: &Explanation, context: Context) -> Result<Option<String>> {
    let Some((cause, live)) = explanation.cause.as_ref().zip(context.source.live()) else { return Ok(None) };
    let (room, seconds) = (explanation.advice.room.as_ref(), explanation.seconds.unwrap_or(i64::MAX));
    let search = Search { rollout, cause, room, seconds, context, live };
    let kinds = [Search::late_object, Search::dependency, Search::correction, Search::new_node, Search::passing_pods];
    kinds.into_iter().find_map(|kind| kind(&search).transpose()).transpose()
}

impl Search<'_> {
    fn namespace(&self) -> &str {
        namespace(&self.rollout.deployment)
    }

    /// A Secret or ConfigMap that was made after the kubelet had looked for it.
    fn late_object(&self) -> Result<Option<String>> {
        let Some((plural, name)) = self.cause.details.iter().find_map(|it| faults::missing(it)) else {
            return Ok(None);
        };
        let exists = Live::if_allowed(self.live.exists(&Live::path("v1", Some(self.namespace()), &plural)?, name))?;
        self.context.source.note_unseen(&plural, exists.is_none());
        Ok(match exists {
            Some(exists) => exists.then(|| format!("{name} exists now")),
            None => (self.seconds < KUBELET_RETRY).then(|| format!("{name} may exist now")),
        })
    }

    /// Many programs crash until their database is up.
    fn dependency(&self) -> Result<Option<String>> {
        let is_own = |pod: &Value| self.rollout.places().iter().any(|(own, _)| *own == name(pod));
        let is_starting = |pod: &Value| {
            (matches!(text(&pod["status"]["phase"]), "Pending" | "Running") && node(pod).is_some())
                && (!is_ready(pod) && faults::of_pod(pod).is_none() && !is_own(pod))
                && !self.rollout.has_lasted(time(&pod["metadata"]["creationTimestamp"]), STARTING)
                && items(&pod["status"]["containerStatuses"]).iter().all(|it| it["restartCount"] == 0)
        };
        let mut found = None;
        if self.cause.code == Code::CrashLoop {
            self.context.source.each(POD, self.namespace(), Filter::default(), &mut |pod| {
                found = found
                    .take()
                    .or_else(|| is_starting(pod).then(|| format!("it may need pod {}, which is starting", name(pod))));
            })?;
        }
        Ok(found)
    }

    fn correction(&self) -> Result<Option<String>> {
        let (Context { source, policy, .. }, deployment) = (self.context, &self.rollout.deployment);
        let json = deployment.to_string();
        let manifest = Manifest::read(&json, self.namespace()).map_err(|bad| anyhow!("{bad}"))?;
        let wanted = correction(self.cause.help, self.room, &manifest).filter(|_| self.rollout.pods().old > 0);
        let Some((wanted, _)) = wanted.filter(|_| manifest.duty(&policy.settings) == Duty::Correct) else {
            return Ok(None);
        };
        let begun = self.rollout.new_set.as_ref().and_then(|set| time(&set["metadata"]["creationTimestamp"]));
        let has_promised = |it: &Value| it["reason"] == "RolloutWaiting" && Some(latest_time(it)) >= begun;
        let is_coming = source.events(deployment)?.iter().any(has_promised)
            || (self.seconds < CONTROLLER_DELAY
                && policy.sees(&manifest, &source.surroundings()?.cluster)
                && self.has_controller()?.unwrap_or(manifest.is_in_our_hands()));
        Ok(is_coming.then(|| format!("the controller is about to {}", wanted.words)))
    }

    /// Whether one has held its Lease lately. `None` if that may not be read.
    fn has_controller(&self) -> Result<Option<bool>> {
        let (place, name) = self.context.policy.settings.lease().unzip();
        let filter = Filter { fields: Some(&format!("metadata.name={}", name.unwrap_or(ROLE))), labels: None };
        let leases = Live::if_allowed(self.live.all(LEASE.api_version, place, LEASE.plural, filter))?;
        let was_held = |lease: &Value| {
            (0..3).any(|back| is_held(&lease.to_string(), self.rollout.clock.now - back * LEASE_SECONDS))
        };
        Ok(leases.map(|all| all.iter().any(was_held)))
    }

    fn new_node(&self) -> Result<Option<String>> {
        let Some(pod) = self.rollout.unschedulable() else { return Ok(None) };
        let events = self.context.source.events(pod)?;
        let mut reasons = events.iter().map(|it| text(&it["reason"]));
        if reasons.rfind(|it| PROMISES.contains(it) || REFUSALS.contains(it)).is_some_and(|it| PROMISES.contains(&it)) {
            return Ok(Some("an autoscaler is adding a node".into()));
        }
        let mut found = None;
        let mut see = |it: Value| {
            let is_young = !self.rollout.has_lasted(time(&it["metadata"]["creationTimestamp"]), JOINING);
            if is_young
                && condition(&it, "Ready")["status"] != "True"
                && self.room.is_some_and(|room| room.nodes.contains(name(&it)))
            {
                found = Some(format!("node {} is joining", name(&it)));
            }
        };
        Live::if_allowed(self.live.list("/api/v1/nodes", NODE.plural, &mut see))?;
        Ok(found)
    }

    /// Jobs and other rollouts give their room back. On nodes, the planner says whether that could be enough.
    fn passing_pods(&self) -> Result<Option<String>> {
        let (Some(room), Context { source, .. }) = (self.room, self.context) else { return Ok(None) };
        let mut owners: BTreeMap<(String, String, String), Vec<(String, String)>> = BTreeMap::new();
        for (name, json) in source.surroundings()?.cluster.objects(POD, room.is_over_quota.then(|| self.namespace())) {
            let pod: Value = json.parse()?;
            let is_near = room.is_over_quota || node(&pod).is_some_and(|it| room.nodes.contains(it));
            if let Some(owner) =
                controller(&pod).filter(|_| is_near && !matches!(text(&pod["status"]["phase"]), "Succeeded" | "Failed"))
            {
                let place = namespace(&pod).to_owned();
                let owner = (place.clone(), text(&owner["kind"]).into(), text(&owner["name"]).into());
                owners.entry(owner).or_default().push((place, name.into()));
            }
        }
        let moving = self.moving(owners.keys().map(|(place, ..)| &**place).collect())?;
        owners.retain(|(place, kind, name), _| {
            BATCH.contains(&&**kind) || moving.contains(&(place.clone(), name.clone()))
        });
        let Some((place, kind, name)) = owners.keys().next() else { return Ok(None) };
        let pods = Vec::from_iter(owners.values().flatten().cloned());
        let then = source.without(&pods, || diagnosis::explain(self.rollout, self.context, Want::Cause(&[])))?;
        let stays = !room.is_over_quota && then.cause.is_some_and(|it| it.chance == Chance::None);
        Ok((!stays).then(|| format!("{kind} {place}/{name} may give room back")))
    }

    /// The ReplicaSets, by namespace and name, of the other rollouts that are under way there.
    fn moving(&self, namespaces: BTreeSet<&str>) -> Result<BTreeSet<(String, String)>> {
        let (source, own, mut sets) = (self.context.source, &self.rollout.deployment, BTreeSet::new());
        let mut others = Vec::new();
        let mut see = |it: Value| {
            let is_other = (namespace(&it), name(&it)) != (namespace(own), name(own));
            others.extend((is_other && namespaces.contains(namespace(&it)) && !is_finished(&it)).then_some(it));
        };
        let mut list = |place| {
            Live::if_allowed(self.live.list(&Live::path("apps/v1", place, "deployments")?, "deployments", &mut see))
        };
        if namespaces.len() <= 1 || list(None)?.is_none() {
            namespaces.iter().try_for_each(|place| list(Some(place)).map(drop))?;
        }
        for other in source.rollouts(others)? {
            if diagnosis::explain(&other, self.context, Want::Cause(&[]))?.state == State::Progressing {
                sets.extend(
                    other.old_sets.iter().chain(&other.new_set).map(|it| (namespace(it).into(), name(it).into())),
                );
            }
        }
        Ok(sets)
    }
}
