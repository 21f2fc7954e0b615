//! Publishes each decision as an Event on the Deployment, and as a line in the log.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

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

/// Publishes an Event once for each topic. Its name follows from the topic, so no other replica repeats it.
pub async fn publish(context: &Context, deployment: &Object, notice: Notice, memory: &mut Memory) {
    let id =
        BuildHasherDefault::<DefaultHasher>::new().hash_one((&deployment.meta().uid, &notice.revision, notice.topic));
    if memory.published.contains(&id) {
        return;
    }
    let (namespace, name, reason) = (deployment.namespace(), deployment.name(), notice.topic.reason());
    let message = plain(&notice.message);
    info!(namespace, deployment = name, reason, "{message}");

    let stem = name[..name.floor_char_boundary(LONGEST_NAME)].trim_end_matches(['-', '.']);
    let now = Some(Time(Timestamp::now()));
    let event = Event {
        metadata: ObjectMeta { name: Some(format!("{stem}.{id:016x}")), ..ObjectMeta::default() },
        involved_object: deployment.object_ref(&resource(DEPLOYMENT)),
        type_: Some(if notice.topic.is_warning() { "Warning" } else { "Normal" }.into()),
        reason: Some(reason.into()),
        message: Some(message[..message.floor_char_boundary(LONGEST_MESSAGE)].into()),
        source: Some(EventSource { component: Some(MANAGER.into()), host: None }),
        first_timestamp: now.clone(),
        last_timestamp: now,
        count: Some(1),
        ..Event::default()
    };
    match Api::namespaced(context.client.clone(), namespace).create(&PostParams::default(), &event).await {
        Err(kube::Error::Api(status)) if status.code == 409 => {}
        Err(cause) => return warn!(namespace, deployment = name, %cause, "no Event"),
        Ok(_) => {}
    }
    memory.published.insert(id);
}
