//! Room that is on its way.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use rollout_guard_core::{NODE, POD};
use serde_json::Value;

use super::{BATCH, Search};
use crate::{
    analysis::explain::{
        diagnosis::{self, Context, Want},
        explanation::{Chance, State},
    },
    source::{
        live::Live,
        object::{condition, controller, created, items, name, namespace, text},
        rollout::{JOINING, has_ended, is_finished, node},
    },
};

/// The Events in which cluster-autoscaler and Karpenter promise a node, and those in which they take that back.
const PROMISES: [&str; 2] = ["TriggeredScaleUp", "Nominated"];
const REFUSALS: [&str; 2] = ["NotTriggerScaleUp", "FailedScaleUp"];
/// Words in the keys of the taints that a node has until its agents run.
const START_UP: [&str; 4] = ["not-ready", "uninitialized", "unregistered", "startup"];

/// Whether a node that the pod may select is not all there yet. Its devices come last.
fn is_unfinished(node: &Value, pod: &Value) -> bool {
    let mut selector = pod["spec"]["nodeSelector"].as_object().into_iter().flatten();
    let has_taint =
        |test: &dyn Fn(&str) -> bool| items(&node["spec"]["taints"]).iter().any(|it| test(text(&it["key"])));
    let lacks = |device: &String| {
        let count = &node["status"]["allocatable"][device];
        device.contains('/') && (count == "0" || (count.is_null() && has_taint(&|key| key == device)))
    };
    let mut limits = items(&pod["spec"]["containers"]).iter().filter_map(|it| it["resources"]["limits"].as_object());
    selector.all(|(key, value)| node["metadata"]["labels"][key] == *value)
        && (condition(node, "Ready")["status"] != "True"
            || has_taint(&|key| START_UP.iter().any(|word| key.contains(word)))
            || limits.any(|it| it.keys().any(lacks)))
}

impl Search<'_> {
    pub fn new_node(&self) -> Result<Option<String>> {
        let Some(pod) = self.rollout.unschedulable() else { return Ok(None) };
        let events = self.context.source.events(pod)?;
        let mut reasons = events.iter().map(|it| text(&it["reason"]));
        if reasons.rfind(|it| PROMISES.contains(it) || REFUSALS.contains(it)).is_some_and(|it| PROMISES.contains(&it)) {
            return Ok(Some("an autoscaler is adding a node".into()));
        }
        let mut found = None;
        let mut see = |it: Value| {
            let is_young = !self.rollout.has_lasted(created(&it), JOINING);
            if is_young && is_unfinished(&it, pod) {
                found = Some(format!("node {} is joining", name(&it)));
            }
        };
        Live::if_allowed(self.live.list("/api/v1/nodes", NODE.plural, &mut see))?;
        Ok(found)
    }

    /// Jobs and other rollouts give their room back. On nodes, the planner says whether that could be enough.
    pub fn passing_pods(&self) -> Result<Option<String>> {
        let (Some(room), Context { source, .. }) = (self.room, self.context) else { return Ok(None) };
        let mut owners: BTreeMap<(String, String, String), Vec<(String, String)>> = BTreeMap::new();
        for (name, json) in source.surroundings()?.cluster.objects(POD, room.is_over_quota.then(|| self.namespace())) {
            let pod: Value = json.parse()?;
            let is_near = room.is_over_quota || node(&pod).is_some_and(|it| room.nodes.contains(it));
            if let Some(owner) = controller(&pod).filter(|_| is_near && !has_ended(&pod)) {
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
        let explain = || diagnosis::explain(self.rollout, self.context, Want::Cause(&[]));
        let stays =
            !room.is_over_quota && source.without(&pods, explain)?.cause.is_some_and(|it| it.chance == Chance::None);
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
