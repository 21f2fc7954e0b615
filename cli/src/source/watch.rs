//! Follows one kind of a live cluster's objects.

use std::{
    borrow::Cow,
    collections::HashSet,
    hash::{BuildHasher, RandomState},
    pin::pin,
    thread,
    time::Duration,
};

use futures_util::StreamExt;
use kube::{
    Api, Resource,
    core::{ApiResource, DynamicResourceScope, GroupVersionKind, ObjectMeta},
    runtime::watcher::{self, Error, Event},
};
use rollout_guard_core::Descriptor;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::{live::Live, object::text};

/// How long to wait after a failure.
pub const RETRY: Duration = Duration::from_secs(1);
/// And before asking again for a kind that the cluster does not serve.
const DISCOVERY: Duration = Duration::from_secs(10);
/// The server ends each watch after this many seconds, so that a quiet one never meets the client's timeout.
const SPAN: u32 = 60;

pub enum Change<'c> {
    /// A whole list begins.
    Listing,
    Applied(Value),
    Deleted(Value),
    /// It has ended. Any object for whose namespace and name this is false has gone.
    Listed(&'c dyn Fn(&str, &str) -> bool),
    /// Changes may be missed for now.
    Failed(String),
}

/// Any object, parsed only once.
#[derive(Clone, Debug)]
struct Object(ObjectMeta, Value);

impl<'de> Deserialize<'de> for Object {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let value = Value::deserialize(deserializer)?;
        let resource_version = value["metadata"]["resourceVersion"].as_str().map(String::from);
        Ok(Self(ObjectMeta { resource_version, ..ObjectMeta::default() }, value))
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
        &self.0
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.0
    }
}

impl Live {
    /// Tells `see` of each change to the objects that match `fields`, for as long as the process lives.
    pub fn follow(&self, kind: &Descriptor, fields: Option<&str>, see: &mut dyn FnMut(Change)) {
        let version = kind.api_version.rsplit('/').next().unwrap_or_default();
        let resource =
            ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(kind.group(), version, kind.name), kind.plural);
        let config = watcher::Config { field_selector: fields.map(String::from), ..watcher::Config::default() };
        let mut events =
            pin!(watcher::watcher(Api::<Object>::all_with(self.client.clone(), &resource), config.timeout(SPAN)));
        // Hashes take far less memory than the names of all pods.
        let (hasher, mut listed, mut is_listing) = (RandomState::new(), HashSet::new(), false);
        while let Some(event) = self.runtime.block_on(events.next()) {
            match event {
                Ok(Event::Init) => (listed, is_listing) = (HashSet::new(), false),
                Ok(Event::InitApply(Object(_, it))) => {
                    if !std::mem::replace(&mut is_listing, true) {
                        see(Change::Listing);
                    }
                    listed.insert(hasher.hash_one((text(&it["metadata"]["namespace"]), text(&it["metadata"]["name"]))));
                    see(Change::Applied(it));
                }
                Ok(Event::InitDone) => {
                    let listed = std::mem::take(&mut listed);
                    see(Change::Listed(&|namespace, name| listed.contains(&hasher.hash_one((namespace, name)))));
                }
                Ok(Event::Apply(Object(_, it))) => see(Change::Applied(it)),
                Ok(Event::Delete(Object(_, it))) => see(Change::Deleted(it)),
                Err(Error::InitialListFailed(kube::Error::Api(status))) if kind.optional && status.code == 404 => {
                    see(Change::Listed(&|_, _| true));
                    thread::sleep(DISCOVERY);
                }
                Err(error) => {
                    see(Change::Failed(error.to_string()));
                    thread::sleep(RETRY);
                }
            }
        }
    }
}
