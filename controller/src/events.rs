//! Publishes each decision as an Event on the Deployment, and as a line in the log.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};

use k8s_openapi::{
    api::core::v1::{Event, EventSource},
    apimachinery::pkg::apis::meta::v1::Time,
    jiff::Timestamp,
};
use kube::{
    Api, Resource,
    api::{ObjectMeta, PostParams},
};
use rollout_guard_core::{DEPLOYMENT, plain};
use tracing::{info, warn};

use crate::{
    context::Context,
    decision::{Memory, Notice},
    patch::MANAGER,
    watch::{Object, resource},
};

/// The API server takes a little more of each.
const LONGEST_MESSAGE: usize = 1000;
const LONGEST_NAME: usize = 200;

/// An Event on a Deployment. Its name follows from its `id`, so no other replica repeats it.
pub struct Announcement {
    pub id: u64,
    pub reason: &'static str,
    pub is_warning: bool,
    pub message: String,
}

/// The id of the Deployment's Event about `subject`.
pub fn id(deployment: &Object, subject: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one((&deployment.meta().uid, subject))
}

/// Publishes an Event once for each topic.
pub async fn publish(context: &Context, deployment: &Object, notice: Notice, memory: &mut Memory) {
    let Notice { topic, revision, message } = notice;
    let id = id(deployment, (revision, topic));
    let announcement = Announcement { id, reason: topic.reason(), is_warning: topic.is_warning(), message };
    if !memory.published.contains(&id) && announce(context, deployment, announcement).await {
        memory.published.insert(id);
    }
}

/// Returns whether the Event now exists.
pub async fn announce(context: &Context, deployment: &Object, announcement: Announcement) -> bool {
    let Announcement { id, reason, is_warning, message } = announcement;
    let (namespace, name) = (deployment.namespace(), deployment.name());
    let message = plain(&message);
    info!(namespace, deployment = name, reason, "{message}");

    let stem = name[..name.floor_char_boundary(LONGEST_NAME)].trim_end_matches(['-', '.']);
    let now = Some(Time(Timestamp::now()));
    let event = Event {
        metadata: ObjectMeta { name: Some(format!("{stem}.{id:016x}")), ..ObjectMeta::default() },
        involved_object: deployment.object_ref(&resource(DEPLOYMENT)),
        type_: Some(if is_warning { "Warning" } else { "Normal" }.into()),
        reason: Some(reason.into()),
        message: Some(message[..message.floor_char_boundary(LONGEST_MESSAGE)].into()),
        source: Some(EventSource { component: Some(MANAGER.into()), host: None }),
        first_timestamp: now.clone(),
        last_timestamp: now,
        count: Some(1),
        ..Event::default()
    };
    match Api::namespaced(context.client.clone(), namespace).create(&PostParams::default(), &event).await {
        Err(kube::Error::Api(status)) if status.code == 409 => true,
        created => created.inspect_err(|cause| warn!(namespace, deployment = name, %cause, "no Event")).is_ok(),
    }
}
