//! The Events about each pod that a diagnosis reads. Only the latest of each reason and container is kept.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Event;
use rollout_guard_diagnosis::PodEvent;

use crate::{key::Key, watch::Object};

/// Each Event with its own name, by pod, the oldest first.
#[derive(Default)]
pub struct PodEvents(BTreeMap<Key, Vec<(Box<str>, PodEvent)>>);

impl PodEvents {
    /// Returns the pod that the Event is about, unless the Event is of no interest.
    pub fn apply(&mut self, object: &Object) -> Option<Key> {
        let event = Some(PodEvent::from(&object.field::<Event>(&[])?)).filter(PodEvent::is_informative)?;
        let pod = subject(object)?;
        let events = self.0.entry(pod.clone()).or_default();
        let is_alike = |other: &PodEvent| other.reason == event.reason && other.container == event.container;
        if !events.iter().any(|(_, other)| is_alike(other) && other.last_seen > event.last_seen) {
            events.retain(|(_, other)| !is_alike(other));
            let place = events.partition_point(|(_, other)| other.last_seen <= event.last_seen);
            events.insert(place, (object.name().into(), event));
        }
        Some(pod)
    }

    pub fn delete(&mut self, object: &Object) {
        let Some(pod) = subject(object) else { return };
        let Some(events) = self.0.get_mut(&pod) else { return };
        events.retain(|(name, _)| **name != *object.name());
        if events.is_empty() {
            self.forget(&pod);
        }
    }

    pub fn forget(&mut self, pod: &Key) {
        self.0.remove(pod);
    }

    pub fn retain(&mut self, exists: impl Fn(&str, &str) -> bool) {
        self.0.retain(|pod, events| {
            events.retain(|(name, _)| exists(&pod.namespace, name));
            !events.is_empty()
        });
    }

    pub fn about(&self, pod: &Key) -> Vec<PodEvent> {
        self.0.get(pod).into_iter().flatten().map(|(_, event)| event.clone()).collect()
    }
}

fn subject(event: &Object) -> Option<Key> {
    Some(Key::new(event.namespace(), &event.field::<String>(&["involvedObject", "name"])?))
}
