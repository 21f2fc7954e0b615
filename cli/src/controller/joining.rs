//! The nodes that have just been added, and are not Ready yet.

use std::collections::{BTreeMap, HashSet};

use parking_lot::Mutex;

use crate::source::{
    object::{items, time},
    rollout::JOINING,
    watch::{Change, Object},
};

/// When each node that is not Ready was created.
#[derive(Default)]
pub struct Joining(Mutex<BTreeMap<String, i64>>);

impl Joining {
    pub fn see(&self, change: &Change) {
        let is_ready = |node: &Object| {
            items(&node.at(&["status", "conditions"])).iter().any(|it| it["type"] == "Ready" && it["status"] == "True")
        };
        match change {
            Change::Applied(node) if !is_ready(node) => {
                self.0
                    .lock()
                    .extend(time(&node.at(&["metadata", "creationTimestamp"])).map(|it| (node.name.clone(), it)));
            }
            Change::Applied(node) | Change::Deleted(node) => _ = self.0.lock().remove(&node.name),
            Change::Listed(exists) => self.0.lock().retain(|name, _| exists("", name)),
            Change::Listing | Change::Failed(_) => {}
        }
    }

    pub fn among(&self, nodes: &HashSet<String>, now: i64) -> Option<String> {
        self.0
            .lock()
            .iter()
            .find(|(name, created)| now - **created < JOINING && nodes.contains(*name))
            .map(|it| it.0.clone())
    }
}
