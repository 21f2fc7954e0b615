//! Watches one kind of object, and keeps each object as text.

use std::{borrow::Cow, time::Duration};

use futures_util::{Stream, StreamExt, stream};
use kube::{
    Api, Client, Resource,
    core::{ApiResource, DynamicResourceScope, GroupVersionKind, ObjectMeta},
    runtime::watcher::{self, Error, Event},
};
use rollout_guard_core::{
    Descriptor, Kind,
    json::{Edit, splice, value_at},
};
use serde::{Deserialize, Deserializer, de::DeserializeOwned};
use serde_json::value::RawValue;

/// How long a watch waits after a failure.
pub const RETRY: Duration = Duration::from_secs(1);
/// How long a watch waits before it asks again whether the cluster has begun to serve its kind.
const DISCOVERY: Duration = Duration::from_secs(30);

/// Any object, as text. To parse each object whole would double the time that the first lists take.
#[derive(Clone, Debug)]
pub struct Object {
    /// The object as JSON.
    pub json: Box<str>,
    /// Only the name, the namespace, the uid and the resource version are filled in.
    metadata: ObjectMeta,
}

impl<'de> Deserialize<'de> for Object {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Default, Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Identity {
            name: Option<String>,
            namespace: Option<String>,
            uid: Option<String>,
            resource_version: Option<String>,
        }

        let json = Box::<RawValue>::deserialize(deserializer)?.into();
        let object = Self { json, metadata: ObjectMeta::default() };
        let Identity { name, namespace, uid, resource_version } = object.field(&["metadata"]).unwrap_or_default();
        Ok(Self { metadata: ObjectMeta { name, namespace, uid, resource_version, ..ObjectMeta::default() }, ..object })
    }
}

impl Object {
    /// The object's name.
    pub fn name(&self) -> &str {
        self.metadata.name.as_deref().unwrap_or_default()
    }

    /// The object's namespace, which is empty for a cluster-scoped kind.
    pub fn namespace(&self) -> &str {
        self.metadata.namespace.as_deref().unwrap_or_default()
    }

    /// The field at `path`, if it is there and of that type. The empty path gives the whole object.
    pub fn field<T: DeserializeOwned>(&self, path: &[&str]) -> Option<T> {
        serde_json::from_str(value_at(&self.json, path)?).ok()
    }

    /// The object's text without the fields at `paths`.
    pub(crate) fn without(&self, paths: &[&'static [&'static str]]) -> Box<str> {
        let removals = Vec::from_iter(paths.iter().map(|path| Edit { path, value: None }));
        let mut text = String::new();
        splice(&self.json, &Vec::from_iter(&removals), &mut text).map_or_else(|| self.json.clone(), |()| text.into())
    }
}

impl Resource for Object {
    type DynamicType = ApiResource;
    type Scope = DynamicResourceScope;

    fn kind(resource: &ApiResource) -> Cow<'_, str> {
        resource.kind.as_str().into()
    }

    fn group(resource: &ApiResource) -> Cow<'_, str> {
        resource.group.as_str().into()
    }

    fn version(resource: &ApiResource) -> Cow<'_, str> {
        resource.version.as_str().into()
    }

    fn plural(resource: &ApiResource) -> Cow<'_, str> {
        resource.plural.as_str().into()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}

/// The kind, as kube-rs names it.
pub fn resource(kind: &Descriptor) -> ApiResource {
    let version = kind.api_version.rsplit('/').next().unwrap_or_default();
    ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(kind.group(), version, kind.name), kind.plural)
}

/// The endless events of a watch, in one namespace or in all. An error means that changes may be missed for now.
///
/// An optional kind that the cluster does not serve is listed as empty. The API server ends each request after the
/// timeout of `config`, which must be shorter than the client's read timeout.
pub fn watch(
    client: Client,
    kind: Kind,
    namespace: Option<&str>,
    config: watcher::Config,
) -> impl Stream<Item = Result<Event<Object>, Error>> + Send + use<> {
    let api: Api<Object> = match namespace {
        Some(namespace) => Api::namespaced_with(client, namespace, &resource(kind)),
        None => Api::all_with(client, &resource(kind)),
    };
    let events = watcher::watcher(api.clone(), config.clone()).boxed();
    let watch = Watch { api, config, events, kind, is_served: true, pause: Duration::ZERO };
    stream::unfold(watch, async |mut watch| Some((watch.next().await?, watch)))
}

struct Watch {
    api: Api<Object>,
    config: watcher::Config,
    events: stream::BoxStream<'static, Result<Event<Object>, Error>>,
    kind: Kind,
    is_served: bool,
    /// How long to wait before the next request.
    pause: Duration,
}

impl Watch {
    async fn next(&mut self) -> Option<Result<Event<Object>, Error>> {
        if !self.pause.is_zero() {
            tokio::time::sleep(std::mem::take(&mut self.pause)).await;
        }
        while !self.is_served {
            tokio::time::sleep(DISCOVERY).await;
            self.is_served = is_served(self.api.clone().into_client(), self.kind).await;
        }
        let event = self.events.next().await?;
        match &event {
            Ok(_) => {}
            Err(Error::InitialListFailed(kube::Error::Api(status))) if self.kind.optional && status.code == 404 => {
                self.is_served = false;
                return Some(Ok(Event::InitDone));
            }
            Err(_) => {
                self.pause = RETRY;
                // By itself the watcher would never list again, and so not find that the kind has been removed.
                if self.kind.optional {
                    self.events = watcher::watcher(self.api.clone(), self.config.clone()).boxed();
                }
            }
        }
        Some(event)
    }
}

/// Whether the API server's discovery names the kind, which is outside the core group.
async fn is_served(client: Client, kind: Kind) -> bool {
    let served = client.list_api_group_resources(kind.api_version).await;
    served.is_ok_and(|served| served.resources.iter().any(|resource| resource.name == kind.plural))
}
