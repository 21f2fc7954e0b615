//! Whether a Deployment can have one more pod for a while, and whether that would mend its spread.

use std::{collections::BTreeMap, ops::ControlFlow};

use serde_json::{Value, json};

use super::Drainer;
use crate::{
    analysis::{Manifest, Remainder, Underway},
    api::{CLAIM, Claim, REVISION_LABEL, SERVICE, Service, controller},
    capacity::{
        limits::volumes::{self, Sharing},
        pods::index,
    },
    cluster::{Cluster, Snapshot},
    finding::{Rule, shown},
    history::Record,
    json,
    predicates::{id, taints},
    rules::{choice::Symptom, scope::Scope},
    settings::Settings,
};

impl Snapshot<'_> {
    /// The namespace and name of the Deployment of each pod on a node, for the pods that have one.
    pub fn deployments_on(&self, node: &str) -> Vec<(String, String)> {
        let pods = self.pods().map(|pods| pods.on_node(id(node))).unwrap_or_default();
        let deployment_of = |json| {
            let pod = index::read(json)?;
            Some((pod.metadata.namespace.to_string(), controller(&pod.metadata.owners)?.deployment()?.to_owned()))
        };
        pods.into_iter().filter_map(deployment_of).collect()
    }
}

/// How many of a Deployment's pods are in each domain of the topology key that rollout-guard spreads them by.
pub struct Placement {
    /// The domain of each node that has the key.
    domains: BTreeMap<String, String>,
    counts: BTreeMap<String, i64>,
}

impl Placement {
    /// The sum of the squares of the counts. Each move that evens the pods out lowers it, so such moves cannot go on
    /// for ever.
    pub fn crowding(&self) -> i64 {
        self.counts.values().map(|count| count * count).sum()
    }

    /// How many pods are in the domain of that node.
    pub fn beside(&self, node: &str) -> i64 {
        self.domains.get(node).and_then(|domain| self.counts.get(domain)).copied().unwrap_or(0)
    }
}

impl Manifest<'_> {
    /// Whether the `drain` rule covers the Deployment, and makes its changes.
    pub fn has_its_pods_moved(&self, settings: &Settings) -> bool {
        settings.moves_pods()
            && self.0.metadata.deletion_timestamp.is_none()
            && Scope::of(&self.0, settings).has(Rule::Drain)
    }

    /// How many pods beyond the replica count its author's strategy allows.
    pub fn extra_pods_allowed(&self) -> i64 {
        self.author().surge(self.0.replicas)
    }

    /// What in the Deployment itself rules a move out, in words.
    pub fn never_moves(&self, drainer: Option<Drainer>) -> Option<String> {
        let is_tolerated = |drainer: &Drainer| !taints::repels(&drainer.taint(), &self.0.pod);
        if self.author().never_surges() {
            Some("its strategy allows no extra pod".into())
        } else if !self.0.pod.node_name.is_empty() {
            Some("its template names the node".into())
        } else {
            let key = drainer.filter(is_tolerated)?.taint().key;
            Some(format!("it tolerates {}, so a replacement could land on the same node", &*key))
        }
    }

    /// Why a pod with this `pod-template-hash` cannot be moved now, in words. Where the planner is in doubt, or an
    /// autoscaler may add a node, it is worth a try.
    pub fn cannot_move(
        &self,
        hash: &str,
        drainer: Option<Drainer>,
        settings: &Settings,
        cluster: &Snapshot,
    ) -> Option<String> {
        self.never_moves(drainer).or_else(|| self.is_tied_down(hash, cluster)).or_else(|| {
            let remainder = self.room_for_one_more(hash, settings, cluster)?;
            let has_room = self.fits_one_more(&remainder) || remainder.can_grow || remainder.may_grow;
            (!has_room).then(|| match remainder.problem.is_empty() {
                true => "there is no room for a replacement".into(),
                false => format!("there is no room for a replacement: {}", remainder.problem.join("; ")),
            })
        })
    }

    pub(in crate::analysis) fn has_unshared_volume(&self, cluster: &Snapshot) -> Option<String> {
        let claims: Vec<Claim> = self.around(cluster, CLAIM, |_| !self.0.pod.volumes.is_empty()).collect();
        match volumes::sharing(&self.0.pod, Some(&claims)) {
            Sharing::OneNode { volume, .. } | Sharing::OnePod { volume } => {
                Some(format!("a pod on another node could not mount the volume {}", shown(volume)))
            }
            Sharing::Free | Sharing::Unknown { .. } => None,
        }
    }

    /// A volume that two nodes cannot share, or a Service that would drop a detached pod.
    fn is_tied_down(&self, hash: &str, cluster: &Snapshot) -> Option<String> {
        if let Some(why) = self.has_unshared_volume(cluster) {
            return Some(why);
        }
        let mut services = self.around::<Service>(cluster, SERVICE, |json| json.contains(hash));
        let service = services.find(|service| service.spec.selector.text(REVISION_LABEL) == Some(hash))?;
        Some(format!("Service {} selects its pods by their pod-template-hash", shown(&service.metadata.name)))
    }

    /// To the planner, a move is the last pod of a rollout in which every other pod stays where it is.
    fn room_for_one_more(&self, hash: &str, settings: &Settings, cluster: &Snapshot) -> Option<Remainder> {
        let underway = Underway {
            new: self,
            hash,
            old: None,
            has_one_old_revision: false,
            placed: self.0.replicas,
            // The quotas count the pod that moves as the one old pod.
            others: 1,
            sees_all: true,
            yielding: &[],
            symptom: Symptom::NoRoom,
        };
        underway.remainder(settings, cluster)
    }

    fn fits_one_more(&self, remainder: &Remainder) -> bool {
        remainder.fit > self.0.replicas.into() && remainder.unavailable == 0
    }

    /// `nodes` has the node of each of its pods. `None` unless the spread on `spread.topologyKey` is rollout-guard's.
    pub fn placement(&self, nodes: &[&str], settings: &Settings, cluster: &Snapshot) -> Option<Placement> {
        let key = &settings.spread.topology_key;
        let is_ours = Record::of(&self.0).spread.iter().any(|spread| *spread.key == **key);
        if !is_ours || !Scope::of(&self.0, settings).has(Rule::Spread) {
            return None;
        }
        let mut domains = BTreeMap::new();
        let _ = cluster.nodes(&mut |node| {
            domains.extend(
                node.metadata.labels.text(key).map(|domain| (node.metadata.name.to_string(), domain.to_owned())),
            );
            ControlFlow::Continue(())
        });
        let mut counts = BTreeMap::new();
        for domain in nodes.iter().filter_map(|node| domains.get(*node)) {
            *counts.entry(domain.clone()).or_default() += 1;
        }
        Some(Placement { domains, counts })
    }

    /// Whether the spread is broken, and the planner proves room for a pod of the fullest domain in one that is much
    /// emptier. A domain counts only if it has a node for which `is_settled` holds.
    pub fn can_even_out(
        &self,
        placement: &Placement,
        is_settled: &dyn Fn(&str) -> bool,
        hash: &str,
        settings: &Settings,
        cluster: &Snapshot,
    ) -> bool {
        let fullest = placement.counts.values().copied().max().unwrap_or(0);
        let is_target =
            |node: &str| fullest - placement.beside(node) > settings.spread.max_skew.into() && is_settled(node);
        let targets =
            Vec::from_iter(placement.domains.iter().filter(|(node, _)| is_target(node)).map(|(_, domain)| domain));
        if targets.is_empty() || self.never_moves(None).or_else(|| self.is_tied_down(hash, cluster)).is_some() {
            return false;
        }
        let requirement = json!({"key": settings.spread.topology_key, "operator": "In", "values": targets});
        let has_room = |json: String| {
            let remainder = Manifest::read(&json, "").ok()?.room_for_one_more(hash, settings, cluster)?;
            Some(remainder.is_proven && self.fits_one_more(&remainder))
        };
        confined(self.0.json, &requirement).and_then(has_room).unwrap_or(false)
    }
}

/// The Deployment, with pods that may run only on the nodes that also meet `requirement`.
fn confined(deployment: &str, requirement: &Value) -> Option<String> {
    let mut deployment: Value = serde_json::from_str(deployment).ok()?;
    let path = ["affinity", "nodeAffinity", "requiredDuringSchedulingIgnoredDuringExecution"];
    let mut required = deployment.pointer_mut("/spec/template/spec")?;
    for key in path {
        required = required.as_object_mut()?.entry(key).or_insert_with(|| json!({}));
    }
    for term in required.as_object_mut()?.entry("nodeSelectorTerms").or_insert_with(|| json!([{}])).as_array_mut()? {
        let expressions = term.as_object_mut()?.entry("matchExpressions").or_insert_with(|| json!([]));
        expressions.as_array_mut()?.push(requirement.clone());
    }
    Some(json::text(&deployment))
}
