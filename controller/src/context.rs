//! What the watches, the reconciles, the election and the metrics share.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
    time::Instant,
};

use k8s_openapi::jiff::Timestamp;
use kube::{
    Client,
    runtime::reflector::{ObjectRef, Store, store::Writer},
};
use parking_lot::{Mutex, RwLock};
use rollout_guard_core::{DEPLOYMENT, Policy};
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};

use crate::{
    cache::Cache,
    decision::Memory,
    key::Key,
    moves::{self, Mover},
    neighbours::Neighbours,
    outcomes::Outcomes,
    refusal::Refusal,
    sync::SyncStatus,
    watch::{Object, resource},
};

/// What this replica may do.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// It holds the election Lease, and so may write.
    Leader {
        /// When it stops, unless it has renewed the Lease.
        until: Instant,
        /// When a leader first had today's settings.
        enforcing_since: Timestamp,
    },
    /// No replica leads. Each publishes Events, and hands back any pod that was being moved.
    Reporter,
    /// Another replica leads, or the caches are not in sync.
    Standby,
}

pub struct Context {
    pub client: Client,
    /// Every Deployment. One that needs no attention has no JSON there.
    pub deployments: Store<Object>,
    pub cache: RwLock<Cache>,
    pub sync: SyncStatus,
    /// The timers of each Deployment that needs attention.
    pub memories: Mutex<HashMap<Key, Memory>>,
    /// The Deployments whose replica count follows the nodes, or was kept for an autoscaler.
    pub counted: Mutex<BTreeSet<Key>>,
    pub neighbours: RwLock<Neighbours>,
    pub outcomes: Outcomes,
    pub refusal: Refusal,
    pub mover: Mover,
    policy: RwLock<Option<Arc<Policy>>>,
    role: Mutex<Role>,
    queue: UnboundedSender<ObjectRef<Object>>,
}

impl Context {
    /// Also returns the Deployments that are to be reconciled, as they are enqueued.
    pub fn new(
        client: Client,
        deployments: &Writer<Object>,
        mover: Mover,
    ) -> (Self, UnboundedReceiver<ObjectRef<Object>>) {
        let (queue, enqueued) = mpsc::unbounded_channel();
        let context = Self {
            client,
            deployments: deployments.as_reader(),
            cache: RwLock::default(),
            sync: SyncStatus::default(),
            memories: Mutex::default(),
            counted: Mutex::default(),
            neighbours: RwLock::default(),
            outcomes: Outcomes::new(),
            refusal: Refusal::default(),
            mover,
            policy: RwLock::default(),
            role: Mutex::new(Role::Standby),
            queue,
        };
        (context, enqueued)
    }

    pub fn policy(&self) -> Option<Arc<Policy>> {
        self.policy.read().clone()
    }

    pub fn set_policy(&self, policy: Option<Arc<Policy>>) {
        *self.policy.write() = policy;
        self.enqueue_all();
    }

    pub fn role(&self) -> Role {
        match *self.role.lock() {
            Role::Leader { until, .. } if until < Instant::now() => Role::Standby,
            role => role,
        }
    }

    pub fn set_role(&self, role: Role) {
        *self.role.lock() = role;
    }

    pub fn deployment(&self, key: &Key) -> Option<Arc<Object>> {
        self.deployments.get(&reference(key))
    }

    /// Has the Deployment reconciled soon, if it needs attention.
    pub fn enqueue(&self, deployment: &Key) {
        if self.deployment(deployment).is_some_and(|stored| !stored.json.is_empty()) {
            // The receiver lives as long as the process.
            let _ = self.queue.send(reference(deployment));
        }
    }

    pub fn enqueue_all(&self) {
        self.deployments.state().iter().for_each(|deployment| self.enqueue(&Key::of(deployment)));
        moves::enqueue_all(self);
    }

    /// Drops all that is known of the Deployments that `has_gone` picks.
    pub fn forget(&self, has_gone: impl Fn(&Key) -> bool) {
        self.memories.lock().retain(|key, _| !has_gone(key));
        self.counted.lock().retain(|key| !has_gone(key));
        self.neighbours.write().retain(|key| !has_gone(key));
        self.outcomes.forget(has_gone);
    }
}

fn reference(deployment: &Key) -> ObjectRef<Object> {
    ObjectRef::new_with(&deployment.name, resource(DEPLOYMENT)).within(&deployment.namespace)
}
