//! Keeps the cluster, the board and the settings current.

use std::{collections::HashMap, sync::Arc, thread, time::Instant};

use parking_lot::Mutex;
use rollout_guard_core::{DEPLOYMENT, Kind, NODE, POD};
use tracing::{error, info, warn};

use super::{Controller, Settings, board::Key};
use crate::source::{
    cluster,
    installed::POLICY,
    object::{items, text},
    policy::Policy,
    watch::{Change, Object, RETRY},
};

/// For each kind, from when its watch can be trusted. A watch that has recovered says nothing, so one counts as failing
/// until it has had the time to fail again.
#[derive(Default)]
pub struct Freshness(Mutex<HashMap<&'static str, Option<Instant>>>);

impl Freshness {
    /// The kinds that are not in sync.
    pub fn stale(&self) -> Vec<&'static str> {
        self.0
            .lock()
            .iter()
            .filter(|(_, from)| from.is_none_or(|it| it > Instant::now()))
            .map(|(kind, _)| *kind)
            .collect()
    }

    fn set(&self, kind: Kind, change: impl FnOnce(Option<Instant>) -> Option<Instant>) {
        let mut all = self.0.lock();
        let from = all.entry(kind.plural).or_default();
        *from = change(*from);
    }
}

pub fn start(controller: &Arc<Controller>, Settings { installed, otherwise }: Settings) {
    for kind in cluster::room_kinds() {
        follow(controller, kind, kind.field_selector.map(String::from), move |it, change| it.see_object(kind, change));
    }
    follow(controller, DEPLOYMENT, None, Controller::see_deployment);
    if let Some(name) = installed {
        let fields = Some(format!("metadata.name={name}"));
        follow(controller, POLICY, fields, move |it, change| it.see_policy(change, &name, otherwise.as_ref()));
    }
}

fn follow(
    controller: &Arc<Controller>,
    kind: Kind,
    fields: Option<String>,
    see: impl Fn(&Controller, Change) + Send + 'static,
) {
    controller.freshness.set(kind, |_| None);
    let controller = Arc::clone(controller);
    thread::spawn(move || {
        let mut last_failure = String::new();
        controller.live.follow(kind, None, fields.as_deref(), &mut |change| {
            let is_whole = matches!(change, Change::Listed(_));
            match &change {
                Change::Listing => controller.freshness.set(kind, |_| None),
                Change::Failed(cause) => {
                    controller.freshness.set(kind, |from| from.map(|_| Instant::now() + RETRY * 3));
                    if std::mem::replace(&mut last_failure, cause.clone()) != *cause {
                        warn!(kind = kind.plural, cause, "cannot watch");
                    }
                }
                _ => last_failure.clear(),
            }
            see(&controller, change);
            if is_whole {
                controller.freshness.set(kind, |_| Some(Instant::now()));
            }
        });
    });
}

impl Controller {
    fn see_object(&self, kind: Kind, change: Change) {
        let pod = match &change {
            Change::Applied(pod) | Change::Deleted(pod) if kind == POD => place_of(pod),
            _ => None,
        };
        if kind == NODE {
            self.joining.see(&change);
        }
        let mut surroundings = self.cluster.write();
        let store = &mut surroundings.cluster;
        let is_news = match change {
            Change::Applied(object) => store.apply(kind, object.json.get()).unwrap_or_else(|cause| {
                error!(kind = kind.plural, %cause, "cannot read an object");
                false
            }),
            Change::Deleted(object) => {
                store.delete(kind, &object.namespace, &object.name);
                true
            }
            Change::Listed(exists) => {
                store.know(kind);
                store.retain(kind, exists);
                true
            }
            Change::Listing | Change::Failed(_) => false,
        };
        drop(surroundings);
        if let Some((deployment, node)) = pod {
            self.board.see_pod(&deployment, node.filter(|_| is_news));
        } else if is_news && kind == NODE {
            self.board.stir_auto();
        }
    }

    fn see_deployment(&self, change: Change) {
        match change {
            Change::Applied(deployment) => {
                let deployment = deployment.at(&[]);
                let finish = self.board.see_deployment(&deployment);
                finish.into_iter().for_each(|it| self.count_finish(&deployment, it));
            }
            Change::Deleted(deployment) => {
                self.board.retain(|(namespace, name)| (namespace, name) != (&deployment.namespace, &deployment.name))
            }
            Change::Listed(exists) => self.board.retain(|(namespace, name)| exists(namespace, name)),
            Change::Listing | Change::Failed(_) => {}
        }
    }

    fn see_policy(&self, change: Change, name: &str, otherwise: Option<&Arc<Policy>>) {
        let policy = match change {
            Change::Applied(policy) => Policy::installed(&policy.at(&[]))
                .inspect_err(|cause| error!(cause = format!("{cause:#}"), "cannot use the settings"))
                .ok()
                .map(Arc::new),
            Change::Listed(exists) if !exists("", name) => otherwise.cloned(),
            Change::Deleted(_) => otherwise.cloned(),
            _ => return,
        };
        info!(from = policy.as_ref().map_or("nowhere", |it| &it.origin), "settings");
        *self.policy.write() = policy;
        self.board.stir_all();
    }
}

/// The Deployment that its ReplicaSet is named after, and its node.
fn place_of(pod: &Object) -> Option<(Key, Option<String>)> {
    let owners = pod.at(&["metadata", "ownerReferences"]);
    let (deployment, _) =
        text(&items(&owners).iter().find(|it| it["kind"] == "ReplicaSet")?["name"]).rsplit_once('-')?;
    Some(((pod.namespace.clone(), deployment.into()), pod.at(&["spec", "nodeName"]).as_str().map(String::from)))
}
