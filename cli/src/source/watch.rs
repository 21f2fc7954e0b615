//! Follows one kind of a live cluster's objects.

use std::{
    borrow::Cow,
    collections::HashSet,
    hash::{BuildHasher, RandomState},
    thread,
    time::Duration,
};

use futures_util::StreamExt;
use kube::{
    Api, Resource,
    core::{ApiResource, DynamicResourceScope, GroupVersionKind, ObjectMeta},
    runtime::watcher::{self, Error, Event},
};
use rollout_guard_core::{Descriptor, json::value_at};
use serde::{Deserialize, Deserializer};
use serde_json::{Value, value::RawValue};

use super::live::Live;

/// How long to wait after a failure.
pub const RETRY: Duration = Duration::from_secs(1);
/// And before asking again for a kind that the cluster does not serve.
const DISCOVERY: Duration = Duration::from_secs(10);
/// The server ends each watch after this many seconds, so that a quiet one never meets the client's timeout.
const SPAN: u32 = 60;

pub enum Change<'c> {
    /// A whole list begins.
    Listing,
    Applied(&'c Object),
    Deleted(&'c Object),
    /// It has ended. Any object for whose namespace and name this is false has gone.
    Listed(&'c dyn Fn(&str, &str) -> bool),
    /// Changes may be missed for now.
    Failed(String),
}

/// Any object, as text. A tree of each would double the time that the first lists take.
#[derive(Clone, Debug)]
pub struct Object {
    pub json: Box<RawValue>,
    /// Empty if it has none.
    pub namespace: String,
    pub name: String,
    /// With only the version.
    metadata: ObjectMeta,
}

impl<'de> Deserialize<'de> for Object {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let json = Box::<RawValue>::deserialize(deserializer)?;
        let part = |key| serde_json::from_str::<String>(value_at(json.get(), &["metadata", key])?).ok();
        let metadata = ObjectMeta { resource_version: part("resourceVersion"), ..ObjectMeta::default() };
        Ok(Self {
            namespace: part("namespace").unwrap_or_default(),
            name: part("name").unwrap_or_default(),
            metadata,
            json,
        })
    }
}

impl Object {
    /// The value at `path`, or null.
    pub fn at(&self, path: &[&str]) -> Value {
        value_at(self.json.get(), path).and_then(|it| it.parse().ok()).unwrap_or_default()
    }
}

impl Resource for Object {
    type DynamicType = ApiResource;
    type Scope = DynamicResourceScope;

    fn kind(it: &ApiResource) -> Cow<'_, str> {
        it.kind.as_str().into()
    }

    fn group(it: &ApiResource) -> Cow<'_, str> {
        it.group.as_str().into()
    }

    fn version(it: &ApiResource) -> Cow<'_, str> {
        it.version.as_str().into()
    }

    fn plural(it: &ApiResource) -> Cow<'_, str> {
        it.plural.as_str().into()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}

impl Live {
    /// Tells `see` of each change to the objects that match `fields`, for as long as the process lives.
    pub fn follow(
        &self,
        kind: &Descriptor,
        namespace: Option<&str>,
        fields: Option<&str>,
        see: &mut dyn FnMut(Change),
    ) {
        let version = kind.api_version.rsplit('/').next().unwrap_or_default();
        let resource =
            ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(kind.group(), version, kind.name), kind.plural);
        let config = watcher::Config { field_selector: fields.map(String::from), ..watcher::Config::default() };
        let api: Api<Object> = match namespace {
            Some(namespace) => Api::namespaced_with(self.client.clone(), namespace, &resource),
            None => Api::all_with(self.client.clone(), &resource),
        };
        let start = || watcher::watcher(api.clone(), config.clone().timeout(SPAN)).boxed();
        let mut events = start();
        // Hashes take far less memory than the names of all pods.
        let (hasher, mut listed, mut is_served, mut failures) = (RandomState::new(), HashSet::new(), true, 0);
        while let Some(event) = self.runtime.block_on(events.next()) {
            failures = if event.is_ok() { 0 } else { failures + 1 };
            match event {
                Ok(Event::Init) => {
                    listed.clear();
                    is_served.then(|| see(Change::Listing));
                }
                Ok(Event::InitApply(it)) => {
                    listed.insert(hasher.hash_one((&it.namespace, &it.name)));
                    see(Change::Applied(&it));
                }
                Ok(Event::InitDone) => {
                    let listed = std::mem::take(&mut listed);
                    see(Change::Listed(&|namespace, name| listed.contains(&hasher.hash_one((namespace, name)))));
                    is_served = true;
                }
                Ok(Event::Apply(it)) => see(Change::Applied(&it)),
                Ok(Event::Delete(it)) => see(Change::Deleted(&it)),
                Err(Error::InitialListFailed(kube::Error::Api(status))) if kind.optional && status.code == 404 => {
                    see(Change::Listed(&|_, _| true));
                    is_served = false;
                    thread::sleep(DISCOVERY);
                }
                Err(error) => {
                    see(Change::Failed(error.to_string()));
                    // By itself the watcher would never list again, and so not find that the kind has been removed.
                    events = if failures >= 3 { start() } else { events };
                    thread::sleep(RETRY);
                }
            }
        }
    }
}
