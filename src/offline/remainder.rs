//! The room for what is left of a rollout that is under way.
//!
//! The planner weighs whole rollouts. Half of one is a smaller one: the new pods that have a node stay where they are,
//! like another workload's, and only the rest have to take the place of the old.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{
    Manifest, Snapshot,
    node_table::{self, NodeTable},
};
use crate::{
    api::{KINDS, Kind, NodeSelector, REVISION_LABEL},
    capacity::{
        blocker::Obstacle,
        headroom::Headroom,
        pod_index::{Listed, PodIndex},
        room::PLENTY,
    },
    cluster::{Cluster, Found, Visit},
    facts::{Facts, Lookups, Question},
    json::Cursor,
    known::Side,
    planner,
    settings::Settings,
    workload::Running,
};

/// A Deployment between two revisions.
pub struct Underway<'a> {
    /// The Deployment.
    pub new: &'a Manifest<'a>,
    /// The `pod-template-hash` of its template.
    pub hash: &'a str,
    /// The ReplicaSet that has the most old pods.
    pub old: Option<&'a Manifest<'a>>,
    /// No other ReplicaSet has any.
    pub has_one_old_revision: bool,
    /// The new pods that have a node.
    pub placed: i32,
}

/// What the cluster leaves for the rest of a rollout, with every doubt decided one way.
pub struct Leeway {
    /// The new pods that fit in the end, on the nodes that take pods today.
    pub fit: i64,
    /// The same, once the nodes that are cordoned or not ready are back.
    pub fit_when_back: i64,
    /// The least `maxUnavailable` that finishes whichever old pods go first, with those nodes back if it takes them.
    pub unavailable: i64,
    /// The most extra pods that the quotas allow, if they are a limit.
    pub surge: Option<i64>,
    /// What is in the way, with the numbers.
    pub problem: Vec<String>,
    /// What would take it away for good.
    pub remedy: Option<String>,
}

/// The planner's answer.
pub struct Remainder {
    /// What can be counted on.
    pub proven: Leeway,
    /// What cannot be ruled out.
    pub possible: Leeway,
    /// Why the two may differ.
    pub doubt: String,
    /// An autoscaler can add a node for the pod.
    pub can_grow: bool,
    /// The nodes, one by one.
    pub nodes: NodeTable,
}

impl Underway<'_> {
    /// `None` for a pod that is past the planner's limits.
    pub fn remainder(&self, settings: &Settings, cluster: &Snapshot) -> Option<Remainder> {
        let (new, old) = (&self.new.0, self.old.map(|it| &it.0));
        if old.into_iter().chain([new]).any(|it| planner::over_limit(it).is_some()) {
            return None;
        }
        let pods = cluster.pods().ok()?;
        let settled: Vec<Option<String>> = pods.all().iter().map(|pod| self.disowned(pod)).collect();
        let pods = pods.all().iter().zip(&settled).filter_map(|(pod, text)| match text {
            Some(text) => Listed::skim(&mut Cursor::new(text)),
            None => Some(*pod),
        });
        let view = WithPods { cluster, pods: Arc::new(PodIndex::new(pods.collect())) };

        let (kinds, left) = (cluster.kinds_among(&KINDS), (new.replicas - self.placed).max(1));
        let mut settings = settings.clone();
        settings.cluster.max_nodes_for_pods = None;
        let question =
            Question { new, old, live: None, ours: &[], candidate: None, most_replicas: left, needs_device: true };
        let mut facts = Facts::new(question, &settings, Lookups::new(&view, &kinds));
        facts.written.new.labels.0.push((REVISION_LABEL.into(), self.hash.into()));
        // No node is within reach of an empty selector. So old pods that have gone are not taken to run somewhere.
        facts.written.old.reach.push(NodeSelector::default());
        facts.written.running =
            Running { is_settled: self.has_one_old_revision, unavailable: Some(0), ..Running::default() };

        let (outlook, scene) = (facts.outlook(left), facts.scene(true));
        let side = if outlook.fit.at_most.blocker.is_some() { Side::AtMost } else { Side::AtLeast };
        Some(Remainder {
            proven: self.leeway(&outlook.fit.at_least, left),
            possible: self.leeway(&outlook.fit.at_most, left),
            doubt: outlook.missing.reason(),
            can_grow: settings.cluster.elastic || facts.all_growth(&scene).can_grow,
            nodes: node_table::of(&scene, side, &facts.lookups),
        })
    }

    /// A new pod that has a node, as another controller's.
    fn disowned(&self, listed: &Listed) -> Option<String> {
        let pod = Some(listed).filter(|it| it.text.contains(self.hash))?.read()?;
        let is_new = pod.metadata.namespace == self.new.0.metadata.namespace
            && pod.metadata.labels.text(REVISION_LABEL) == Some(self.hash);
        if !is_new || pod.spec.node_name.is_empty() || pod.is_terminating() {
            return None;
        }
        let mut pod: Value = serde_json::from_str(listed.text).ok()?;
        let owners = json!([{"kind": "Placed", "controller": true}]);
        pod.get_mut("metadata")?.as_object_mut()?.insert("ownerReferences".into(), owners);
        Some(pod.to_string())
    }

    fn leeway(&self, room: &Headroom, left: i32) -> Leeway {
        let in_all = |fit: i64| fit.min(left.into()) + i64::from(self.placed);
        let waits_for_nodes = room.fit_today < room.fit.min(left.into());
        let words = room.blocker.as_ref().map(|it| (it.words(), &it.obstacle));
        let passes = |it: &Obstacle| matches!(it, Obstacle::AntiAffinity { among_new: false, .. });
        Leeway {
            fit: in_all(room.fit_today),
            fit_when_back: in_all(room.fit),
            unavailable: if waits_for_nodes && room.surges_when_back { 0 } else { room.needed },
            surge: Some(room.surge_limit).filter(|limit| *limit < PLENTY),
            problem: words.as_ref().map(|(words, _)| words.clauses()).unwrap_or_default(),
            remedy: words.filter(|(_, obstacle)| !passes(obstacle)).map(|(words, _)| words.remedy),
        }
    }
}

struct WithPods<'c> {
    cluster: &'c dyn Cluster,
    pods: Arc<PodIndex<'c>>,
}

impl Cluster for WithPods<'_> {
    fn list(&self, kind: Kind, namespace: Option<&str>) -> Found<Vec<&str>> {
        self.cluster.list(kind, namespace)
    }

    fn get(&self, kind: Kind, namespace: Option<&str>, name: &str) -> Found<Option<&str>> {
        self.cluster.get(kind, namespace, name)
    }

    fn nodes<'c>(&'c self, visit: Visit<'_, 'c>) -> Found<usize> {
        self.cluster.nodes(visit)
    }

    fn has_more_nodes_than(&self, count: usize) -> Found<bool> {
        self.cluster.has_more_nodes_than(count)
    }

    fn pods(&self) -> Found<Arc<PodIndex<'_>>> {
        Ok(Arc::clone(&self.pods))
    }

    fn is_at_hand(&self) -> bool {
        true
    }
}
