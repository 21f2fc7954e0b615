//! A watch of just the Deployments that the `drain` rule covers. The main watch keeps none that has finished its
//! rollout, and this one costs nothing for those that the rule's selector leaves out.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use futures_util::{StreamExt, future};
use kube::runtime::watcher::{Config, Event};
use rollout_guard_core::{DEPLOYMENT, Manifest, Policy};

use super::DEBOUNCE;
use crate::{
    context::Context,
    key::Key,
    watch::{Object, watch},
    watches::TIMEOUT_SECONDS,
};

/// How soon a change of the settings is noticed.
const POLL: Duration = Duration::from_millis(500);

#[derive(Default)]
pub struct Covered {
    /// The JSON of each Deployment.
    pub deployments: BTreeMap<Key, Arc<str>>,
    /// The revision of the settings under which they were listed.
    pub revision: Option<String>,
}

/// Keeps the context's covered Deployments current, for ever. Each change of the settings starts a new watch.
pub async fn follow(context: Arc<Context>) {
    loop {
        let policy = context.policy();
        let revision = policy.as_ref().map(|policy| policy.revision.clone());
        let settings_change = async {
            while context.policy().map(|policy| policy.revision.clone()) == revision {
                tokio::time::sleep(POLL).await;
            }
        };
        let watching = async {
            match policy.as_deref().filter(|policy| policy.settings.moves_pods() && !policy.only_monitors) {
                Some(policy) => watch_under(&context, policy).await,
                None => replace(&context, Covered { deployments: BTreeMap::new(), revision: revision.clone() }),
            }
            future::pending::<()>().await;
        };
        future::select(Box::pin(settings_change), Box::pin(watching)).await;
    }
}

fn replace(context: &Context, covered: Covered) {
    *context.mover.covered.write() = covered;
    super::enqueue_all(context);
}

async fn watch_under(context: &Context, policy: &Policy) {
    let config = Config::default().labels(&policy.settings.drain_selector()).timeout(TIMEOUT_SECONDS);
    let mut events = Box::pin(watch(context.client.clone(), DEPLOYMENT, None, config));
    let entry = |object: &Object| {
        let manifest = Manifest::read(&object.json, object.namespace()).ok()?;
        let json = || object.without(&[&["metadata", "managedFields"]]).into();
        manifest.has_its_pods_moved(&policy.settings).then(|| (Key::of(object), json()))
    };
    let update = |key: Key, entry: Option<(Key, Arc<str>)>| {
        let mut covered = context.mover.covered.write();
        covered.deployments.remove(&key);
        covered.deployments.extend(entry);
        context.mover.enqueue_after(&key, DEBOUNCE);
    };
    let mut listed = BTreeMap::new();
    // The main watch of Deployments fails when this one does. It logs the cause, and has the replica stand by.
    while let Some(event) = events.next().await {
        match event {
            Ok(Event::Init) => listed.clear(),
            Ok(Event::InitApply(object)) => listed.extend(entry(&object)),
            Ok(Event::InitDone) => {
                let revision = Some(policy.revision.clone());
                replace(context, Covered { deployments: std::mem::take(&mut listed), revision });
            }
            Ok(Event::Apply(object)) => update(Key::of(&object), entry(&object)),
            Ok(Event::Delete(object)) => update(Key::of(&object), None),
            Err(_) => {}
        }
    }
}
