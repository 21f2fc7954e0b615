//! A cluster's Events, by the name of the object that each is about.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Event;
use rollout_guard_diagnosis::{PodEvent, objects::text};

/// When the Event last happened, in seconds since 1970.
pub fn last_seen(event: &Event) -> i64 {
    PodEvent::from(event).last_seen
}

/// Some Events of one namespace.
pub struct Events(BTreeMap<String, Vec<Event>>);

impl Events {
    pub fn new(mut events: Vec<Event>) -> Self {
        events.sort_by_cached_key(last_seen);
        let mut by_name = BTreeMap::<_, Vec<_>>::new();
        for event in events {
            by_name.entry(text(&event.involved_object.name).to_owned()).or_default().push(event);
        }
        Self(by_name)
    }

    /// The Events about the object of that name, the oldest first.
    pub fn about(&self, name: &str) -> Vec<Event> {
        self.0.get(name).cloned().unwrap_or_default()
    }

    /// The same for each object whose name begins with `prefix`.
    pub fn about_each(&self, prefix: &str) -> Vec<Vec<Event>> {
        let matching = self.0.range(prefix.to_owned()..).take_while(|(name, _)| name.starts_with(prefix));
        matching.map(|(_, events)| events.clone()).collect()
    }
}
