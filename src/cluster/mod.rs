//! Where a cluster's objects come from.

mod host;

use std::{ops::ControlFlow, sync::Arc};

pub use host::{Host, HostCluster};

use crate::{
    api::{Kind, Node},
    capacity::pod_index::PodIndex,
};

/// Takes the nodes one by one, in no set order, and may stop early.
pub type Visit<'v, 'n> = &'v mut dyn FnMut(&Node<'n>) -> ControlFlow<()>;

pub type Found<T> = Result<T, Unavailable>;

/// Why a lookup gave no answer, and what would make it work.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unavailable {
    pub cause: String,
    pub fix: String,
}

impl Unavailable {
    pub fn garbled() -> Self {
        Self { cause: "the host's reply is unreadable".into(), fix: "check the policy server's log".into() }
    }
}

/// A source of cluster objects. Nodes and pods are many, and so have ways of their own.
pub trait Cluster {
    /// The objects of one namespace, or of all, each as JSON.
    fn list(&self, kind: Kind, namespace: Option<&str>) -> Found<Vec<&str>>;
    fn get(&self, kind: Kind, namespace: Option<&str>, name: &str) -> Found<Option<&str>>;
    /// Returns how many nodes were skipped as unreadable.
    fn nodes<'c>(&'c self, visit: Visit<'_, 'c>) -> Found<usize>;
    fn has_more_nodes_than(&self, count: usize) -> Found<bool>;
    fn pods(&self) -> Found<Arc<PodIndex<'_>>>;
    /// Whether everything is in memory already, so that no lookup is worth avoiding.
    fn is_at_hand(&self) -> bool;
}
