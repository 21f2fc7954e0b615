//! The watches that keep the cache, the Deployments and the settings current.

use std::{
    collections::HashSet,
    hash::{BuildHasher, RandomState},
    sync::Arc,
};

use futures_util::{Stream, StreamExt, future};
use k8s_openapi::api::apps::v1::Deployment;
use kube::runtime::{
    WatchStreamExt,
    reflector::store::Writer,
    watcher::{self, Error, Event},
};
use rollout_guard_core::{DEPLOYMENT, EVENT, Intervention, Kind, Manifest, POLICY, Policy};
use rollout_guard_diagnosis::objects::DeploymentExt;
use tracing::{error, info};

use crate::{
    SettingsSource,
    cache::{self, Affected},
    context::{Context, Role},
    key::Key,
    moves, observe,
    watch::{Object, watch},
};

/// The API server ends each watch after this long, and the watcher then starts the next.
pub const TIMEOUT_SECONDS: u32 = 240;

/// What an event of a watch means for a cache.
enum Change<'c> {
    /// The object is part of a whole list, which has yet to end.
    Listed(&'c Object),
    Applied(&'c Object),
    Deleted(&'c Object),
    /// The list has ended. Any object for whose namespace and name this is false has gone.
    ListEnded(&'c dyn Fn(&str, &str) -> bool),
}

/// The events of a watch of `kind`, each after `on_change` has seen it and the sync status has been updated.
fn follow<OnChange: Fn(&Context, Change) + Send>(
    context: &Arc<Context>,
    kind: Kind,
    field_selector: Option<String>,
    on_change: OnChange,
) -> impl Stream<Item = Result<Event<Object>, Error>> + Send + use<OnChange> {
    context.sync.expect(kind);
    let config = watcher::Config { field_selector, ..watcher::Config::default() }.timeout(TIMEOUT_SECONDS);
    let context = Arc::clone(context);
    // Hashes take far less memory than the names of all pods.
    let (hasher, mut listed) = (RandomState::new(), HashSet::new());
    watch(context.client.clone(), kind, None, config).inspect(move |event| {
        match event {
            Ok(Event::Init) => listed.clear(),
            Ok(Event::InitApply(object)) => {
                listed.insert(hasher.hash_one((object.namespace(), object.name())));
                on_change(&context, Change::Listed(object));
            }
            Ok(Event::InitDone) => {
                let listed = std::mem::take(&mut listed);
                on_change(
                    &context,
                    Change::ListEnded(&|namespace, name| listed.contains(&hasher.hash_one((namespace, name)))),
                );
            }
            Ok(Event::Apply(object)) => on_change(&context, Change::Applied(object)),
            Ok(Event::Delete(object)) => on_change(&context, Change::Deleted(object)),
            Err(_) => {}
        }
        context.sync.observe(kind, event);
    })
}

/// Starts a watch for each kind that the cache holds.
pub fn fill_cache(context: &Arc<Context>) {
    for kind in cache::kinds() {
        let selector = if kind == EVENT { Some("involvedObject.kind=Pod") } else { kind.field_selector };
        let events = follow(context, kind, selector.map(String::from), move |context, change| {
            update_cache(context, kind, change)
        });
        tokio::spawn(events.for_each(|_| future::ready(())));
    }
}

fn update_cache(context: &Context, kind: Kind, change: Change) {
    let mut cache = context.cache.write();
    let affected = match change {
        Change::Applied(object) => cache.apply(kind, object),
        Change::Deleted(object) => cache.delete(kind, object),
        Change::Listed(object) => return drop(cache.apply(kind, object)),
        Change::ListEnded(exists) => {
            cache.retain(kind, exists);
            drop(cache);
            return context.enqueue_all();
        }
    };
    let on_drained_nodes = cache.take_deployments_on_changed_nodes();
    drop(cache);
    on_drained_nodes.iter().for_each(|deployment| moves::enqueue(context, deployment));
    match affected {
        Affected::None => {}
        Affected::One(deployment) => {
            context.enqueue(&deployment);
            moves::enqueue(context, &deployment);
        }
        Affected::Counts => context.counted.lock().iter().for_each(|deployment| context.enqueue(deployment)),
    }
}

/// Keeps the Deployments in `writer`, and yields each one that changes. Most need no attention, and lose their JSON.
pub fn reflect_deployments(
    context: &Arc<Context>,
    writer: Writer<Object>,
) -> impl Stream<Item = Result<Object, Error>> + Send + use<> {
    let events = follow(context, DEPLOYMENT, None, |context, change| match change {
        Change::Deleted(object) => {
            context.forget(|key| key.name == object.name() && key.namespace == object.namespace())
        }
        Change::ListEnded(exists) => context.forget(|key| !exists(&key.namespace, &key.name)),
        Change::Listed(_) | Change::Applied(_) => {}
    });
    let context = Arc::clone(context);
    let slim = move |object: &mut Object| {
        if !record_version(&context, object) {
            object.json = Box::default();
        }
    };
    events.modify(slim).reflect(writer).applied_objects()
}

/// Feeds each version of a Deployment to the metrics, since a reconcile may miss some, and keeps the list of counted
/// Deployments current. Returns whether it needs attention.
fn record_version(context: &Context, object: &Object) -> bool {
    let deployment = object.field::<Deployment>(&[]);
    let Some((deployment, manifest)) = deployment.zip(Manifest::read(&object.json, object.namespace()).ok()) else {
        return false;
    };
    let key = Key::of(object);
    let policy = context.policy().filter(|_| context.role() != Role::Standby);
    let is_covered = |policy: &&Policy| observe::is_covered(policy, &manifest, &context.cache.read());
    context
        .outcomes
        .observe(&key, &deployment, &manifest, || policy.as_deref().filter(is_covered).map(|policy| &policy.settings));
    let has_our_count = manifest.has_our_count();
    match has_our_count {
        true => context.counted.lock().insert(key),
        false => context.counted.lock().remove(&key),
    };
    let may_have_probe = manifest.intervention() == Some(Intervention::BroughtBack);
    has_our_count || may_have_probe || !deployment.is_finished() || observe::disowning(&deployment).is_some()
}

/// Keeps the context's policy that of the installed resource, or else the other one.
pub fn follow_settings(context: &Arc<Context>, SettingsSource { installed, otherwise }: SettingsSource) {
    let otherwise = otherwise.map(Arc::new);
    context.set_policy(otherwise.clone());
    let Some(name) = installed else { return };
    let events = follow(context, POLICY, Some(format!("metadata.name={name}")), move |context, change| {
        let policy = match change {
            Change::Listed(object) | Change::Applied(object) => {
                Policy::of_resource(&object.field(&[]).unwrap_or_default())
                    .inspect_err(|cause| error!(%cause, "cannot use the settings"))
                    .ok()
                    .map(Arc::new)
            }
            Change::ListEnded(exists) if exists("", &name) => return,
            Change::ListEnded(_) | Change::Deleted(_) => otherwise.clone(),
        };
        if policy.as_ref().map(|new| &new.revision) != context.policy().as_ref().map(|old| &old.revision) {
            info!(from = policy.as_ref().map_or("nowhere", |policy| &policy.origin), "settings");
            context.set_policy(policy);
        }
    });
    tokio::spawn(events.for_each(|_| future::ready(())));
}
