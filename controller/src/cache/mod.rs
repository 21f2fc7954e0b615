//! What the controller knows of the cluster. Watches keep it current, and no reconcile reads from the API server.

mod events;
mod moves;
mod pods;
mod replica_sets;
mod surroundings;

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Node;
use rollout_guard_core::{
    AUTOSCALER, DEPLOYMENT, EVENT, KINDS, Kind, NODE, POD, REPLICA_SET, SERVICE, Store, WEBHOOK_CONFIGURATIONS,
};
use rollout_guard_diagnosis::NodeState;
use tracing::error;

use crate::{key::Key, watch::Object};
use events::PodEvents;
pub use moves::Member;
use moves::Moves;
use pods::PodDetails;
use replica_sets::ReplicaSets;

const MANAGED_FIELDS: &[&str] = &["metadata", "managedFields"];

#[derive(Default)]
pub struct Cache {
    /// The planner's compact copy of the nodes, of all pods, and of the other kinds that bear on room.
    pub cluster: Store,
    pub moves: Moves,
    replica_sets: ReplicaSets,
    pod_details: PodDetails,
    events: PodEvents,
    nodes: BTreeMap<String, NodeState>,
}

/// The Deployments that a change bears on.
#[derive(Debug, PartialEq, Eq)]
pub enum Affected {
    None,
    One(Key),
    /// Those whose replica count follows the nodes, or was kept for an autoscaler.
    Counts,
}

/// The kinds that the cache holds.
pub fn kinds() -> impl Iterator<Item = Kind> {
    let for_planner = KINDS.into_iter().filter(|kind| *kind != DEPLOYMENT);
    for_planner.chain([REPLICA_SET, EVENT, SERVICE]).chain(WEBHOOK_CONFIGURATIONS)
}

impl Cache {
    pub fn apply(&mut self, kind: Kind, object: &Object) -> Affected {
        if kind == REPLICA_SET {
            return self.replica_sets.apply(object).map_or(Affected::None, Affected::One);
        } else if kind == EVENT {
            return self.events.apply(object).map_or(Affected::None, |pod| self.owner_of_pod(&pod));
        }
        let has_changed = self.cluster.apply(kind, &object.json).unwrap_or_else(|cause| {
            error!(kind = kind.plural, %cause, "cannot read an object");
            false
        });
        if kind == POD {
            self.pod_details.apply(object);
            self.moves.apply_pod(object);
        } else if kind == NODE {
            let node = serde_json::from_str::<Node>(&object.without(&[MANAGED_FIELDS, &["status", "images"]]));
            self.nodes.extend(node.ok().map(|node| (object.name().into(), NodeState::from(&node))));
            self.moves.apply_node(object);
        }
        if has_changed || kind == POD { affected_by(kind, object) } else { Affected::None }
    }

    pub fn delete(&mut self, kind: Kind, object: &Object) -> Affected {
        let key = Key::of(object);
        if kind == REPLICA_SET {
            return self.replica_sets.delete(object).map_or(Affected::None, Affected::One);
        } else if kind == EVENT {
            self.events.delete(object);
            return Affected::None;
        } else if kind == POD {
            self.pod_details.delete(&key);
            self.events.forget(&key);
            self.moves.delete_pod(&key);
        } else if kind == NODE {
            self.nodes.remove(&key.name);
            self.moves.retain_nodes(|name| name != key.name);
        }
        self.cluster.delete(kind, &key.namespace, &key.name);
        affected_by(kind, object)
    }

    /// Ends a whole list of `kind`, and deletes the objects that it did not have.
    pub fn retain(&mut self, kind: Kind, exists: impl Fn(&str, &str) -> bool) {
        if kind == REPLICA_SET {
            return self.replica_sets.retain(exists);
        } else if kind == EVENT {
            return self.events.retain(exists);
        } else if kind == POD {
            self.pod_details.retain(&exists);
            self.moves.retain_pods(&exists);
        } else if kind == NODE {
            self.nodes.retain(|name, _| exists("", name));
            self.moves.retain_nodes(|name| exists("", name));
        }
        self.cluster.know(kind);
        self.cluster.retain(kind, exists);
    }

    /// Only the Events of a pod that is not Ready can change a diagnosis.
    fn owner_of_pod(&self, pod: &Key) -> Affected {
        self.pod_details.deployment_of(pod).map_or(Affected::None, Affected::One)
    }
}

fn affected_by(kind: Kind, object: &Object) -> Affected {
    if kind == POD {
        pods::deployment_of(object).map_or(Affected::None, Affected::One)
    } else if [NODE, AUTOSCALER].contains(&kind) {
        Affected::Counts
    } else {
        Affected::None
    }
}
