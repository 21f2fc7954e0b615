//! A cluster as the settings let the planner see it.

use std::cell::RefCell;

use super::{Cluster, Kind, Listed, Unavailable};

/// Makes only the enabled lookups, and remembers the ones that failed.
pub struct Lookups<'c> {
    cluster: &'c dyn Cluster,
    enabled: &'c [Kind],
    failures: RefCell<Vec<(Kind, Unavailable)>>,
    wanted: RefCell<Vec<Kind>>,
}

impl<'c> Lookups<'c> {
    pub fn new(cluster: &'c dyn Cluster, enabled: &'c [Kind]) -> Self {
        Self { cluster, enabled, failures: RefCell::default(), wanted: RefCell::default() }
    }

    pub fn is_enabled(&self, kind: Kind) -> bool {
        self.enabled.contains(&kind)
    }

    /// Runs `list` if `kind` is enabled. `None` means unknown, never an empty list.
    pub fn list(&self, kind: Kind, list: impl FnOnce(&'c dyn Cluster) -> Listed) -> Option<usize> {
        if !self.is_enabled(kind) {
            return None;
        }
        list(self.cluster).map_err(|why| self.failures.borrow_mut().push((kind, why))).ok()
    }

    /// Notes that the rule now running depends on `kind`, even if an earlier rule did the lookup.
    pub fn want(&self, kind: Kind) {
        self.wanted.borrow_mut().push(kind);
    }

    pub fn any_failed(&self) -> bool {
        !self.failures.borrow().is_empty()
    }

    /// The failures of the kinds wanted since the last call.
    pub fn take_missed(&self) -> Vec<(Kind, Unavailable)> {
        let wanted = self.wanted.take();
        self.failures.borrow().iter().filter(|(kind, _)| wanted.contains(kind)).cloned().collect()
    }
}
