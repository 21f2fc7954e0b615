//! What a drain of one node does to each of its pods.

use super::{Drainer, MOVE, Phase, Sign};
use crate::{
    analysis::{Manifest, Policy},
    api::{BUDGET, Budget, DEPLOYMENT, NODE, Pod, REVISION_LABEL, controller},
    capacity::pods::index,
    cluster::{Cluster, Snapshot},
    finding::shown,
    json,
    predicates::{id, labels},
};

/// A drain of one node, whether or not it has begun.
pub struct Outlook {
    /// Who is draining the node, if anyone shows a sign of that.
    pub drainer: Option<Drainer>,
    /// The pods that a drain evicts, the worst off first.
    pub pods: Vec<PodOutlook>,
}

/// One pod in a drain.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct PodOutlook {
    /// What becomes of the pod.
    pub fate: Fate,
    /// The pod's namespace.
    pub namespace: String,
    /// The pod's name.
    pub name: String,
    /// The reason in words.
    pub words: String,
}

/// What becomes of a pod in a drain. An earlier one is worse.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fate {
    /// A PodDisruptionBudget refuses its eviction.
    Blocks,
    /// Its Deployment is left with no available pod.
    GoesDown,
    /// rollout-guard is holding its eviction for a bounded time.
    Held,
    /// Its replacement starts first.
    Moved,
    /// It is evicted before it is replaced.
    Evicted,
}

impl Fate {
    /// As users see it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Blocks => "blocks",
            Self::GoesDown => "goes-down",
            Self::Held => "held",
            Self::Moved => "moved",
            Self::Evicted => "evicted",
        }
    }
}

impl Outlook {
    /// `None` if the cluster has no such node. The cluster's Deployments and budgets are read too.
    pub fn of(node: &str, policy: &Policy, cluster: &Snapshot) -> Option<Self> {
        let drainer = Sign::of(cluster.store.text(NODE, "", node)?).map(|sign| sign.drainer);
        let on_node = cluster.pods().ok()?.on_node(id(node)).into_iter().filter_map(index::read);
        let evicted =
            Vec::from_iter(on_node.filter(|pod| !(pod.is_daemon() || pod.is_finished() || pod.is_terminating())));
        let drain = Drain { drainer: drainer.unwrap_or(Drainer::Cordon), policy, cluster, evicted: &evicted };
        let outlook = |pod: &Pod| {
            let (fate, words) = drain.fate_of(pod);
            PodOutlook {
                fate,
                namespace: pod.metadata.namespace.to_string(),
                name: pod.metadata.name.to_string(),
                words,
            }
        };
        let mut pods = Vec::from_iter(evicted.iter().map(outlook));
        pods.sort_unstable();
        Some(Self { drainer, pods })
    }
}

struct Drain<'d, 's> {
    drainer: Drainer,
    policy: &'d Policy,
    cluster: &'d Snapshot<'s>,
    evicted: &'d [Pod<'d>],
}

fn deployment_of<'p>(pod: &'p Pod) -> Option<&'p str> {
    controller(&pod.metadata.owners)?.deployment()
}

impl Drain<'_, '_> {
    fn fate_of(&self, pod: &Pod) -> (Fate, String) {
        let namespace = &*pod.metadata.namespace;
        if pod.is_unready() {
            return (Fate::Evicted, "it is not Ready".into());
        }
        let stored = deployment_of(pod).and_then(|name| self.cluster.store.text(DEPLOYMENT, namespace, name));
        let manifest = stored.and_then(|json| Manifest::read(json, namespace).ok());
        let why_not_moved = match manifest.as_ref().map(|manifest| self.move_of(pod, manifest)) {
            Some(Ok((fate, words))) => return (fate, words.into()),
            Some(Err(why)) => why,
            None => "rollout-guard moves only the pods of Deployments".into(),
        };

        let budgets =
            self.cluster.store.texts(BUDGET, Some(namespace)).filter_map(|(_, json)| json::read::<Budget>(json).ok());
        let covers = |budget: &Budget| {
            budget.spec.selector.as_ref().is_some_and(|selector| labels::selects(selector, &pod.metadata.labels))
        };
        let budget = budgets.filter(covers).min_by_key(|budget| budget.status.disruptions_allowed);
        if let Some(budget) = budget.as_ref().filter(|budget| budget.status.disruptions_allowed == 0) {
            let name = shown(&budget.metadata.name);
            return (Fate::Blocks, format!("PodDisruptionBudget {name} allows no eviction; {why_not_moved}"));
        }
        let is_sibling =
            |other: &&Pod| other.metadata.namespace == namespace && deployment_of(other) == deployment_of(pod);
        let here = self.evicted.iter().filter(is_sibling).filter(|other| !other.is_unready()).count() as i64;
        let lost_at_once = budget.map_or(here, |budget| here.min(budget.status.disruptions_allowed.into()));
        match manifest.filter(|manifest| i64::from(manifest.0.status.available) <= lost_at_once) {
            Some(manifest) => {
                let name = shown(&manifest.0.metadata.name);
                (Fate::GoesDown, format!("Deployment {name} has no available pod on another node; {why_not_moved}"))
            }
            None => (Fate::Evicted, why_not_moved),
        }
    }

    /// What the `drain` rule does for the pod, or why it does nothing.
    fn move_of(&self, pod: &Pod, manifest: &Manifest) -> Result<(Fate, &'static str), String> {
        let settings = &self.policy.settings;
        match pod.metadata.labels.text(MOVE).and_then(Phase::named) {
            Some(Phase::Waiting) => Ok((Fate::Held, "it waits for its turn, as maxSurge is used up")),
            Some(Phase::Replacing) => Ok((Fate::Held, "its replacement is starting")),
            Some(Phase::Replaced) => Ok((Fate::Moved, "its replacement is available")),
            Some(Phase::Overdue | Phase::Failed) => {
                Err("its move has failed, and the Deployment's Events say why".into())
            }
            Some(Phase::Unclaimed) => Err("its move has run out; uncordon the node and drain it again".into()),
            _ if !manifest.has_its_pods_moved(settings) || !self.policy.sees(manifest, self.cluster.store) => {
                Err("the drain rule does not cover it".into())
            }
            Some(Phase::Declined) | None => {
                let hash = pod.metadata.labels.text(REVISION_LABEL).unwrap_or_default();
                let obstacle = manifest.cannot_move(hash, Some(self.drainer), settings, self.cluster);
                obstacle.map_or(Ok((Fate::Moved, "a running controller starts its replacement first")), Err)
            }
        }
    }
}
