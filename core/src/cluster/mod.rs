//! Where a cluster's objects come from.

mod lists;
mod pod_list;
mod pod_store;
mod store;

use std::ops::ControlFlow;

pub use lists::{Listing, Lists};
pub use store::{Snapshot, Store};

use crate::{
    api::{Kind, Node},
    capacity::pods::index::{PodIndex, PodText},
};

/// Takes the nodes one by one, in no set order, and may stop early.
pub type Visit<'v, 'n> = &'v mut dyn FnMut(&Node<'n>) -> ControlFlow<()>;

/// The answer to a lookup.
pub type Found<T> = Result<T, Unavailable>;

/// Why a lookup gave no answer, and what would make it work.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unavailable {
    /// What happened.
    pub cause: String,
    /// What an administrator can do.
    pub fix: String,
    /// Whether the policy was installed without this lookup, as opposed to a lookup that should work and does not.
    pub is_ungranted: bool,
}

impl Unavailable {
    /// In a `fix`, this stands for all the kinds that it is for.
    pub const KINDS: &str = "{kinds}";

    /// A lookup that should work, and does not.
    pub fn new(cause: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { cause: cause.into(), fix: fix.into(), is_ungranted: false }
    }

    /// An answer that cannot be read.
    pub fn garbled() -> Self {
        Self::new("the host's reply is unreadable", "check the policy server's log")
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
    fn pods(&self) -> Found<&dyn PodIndex>;
    /// At least those that have no node, for far less than all would cost.
    fn pending_pods(&self) -> Found<Vec<PodText<'_>>>;
    /// Whether the API server accepts a `preStop` sleep.
    fn accepts_sleep(&self) -> Found<bool>;
    /// Whether that Lease is held at this moment. Only admission may rest on it: a manifest outlives the controller.
    fn has_controller(&self, _namespace: &str, _lease: &str) -> bool {
        false
    }
}

/// What the planner may fetch for one question. The caller chooses.
#[derive(Clone)]
pub struct Fetch {
    /// Any other kind is taken to hold nothing in the way.
    pub kinds: Vec<Kind>,
    /// Those of them that there is no way to ask for. Whatever rests on one is unknown.
    pub hidden: Vec<Kind>,
    /// In a larger cluster, what only pods show is unknown.
    pub max_nodes_for_pods: usize,
    pub effort: Effort,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Effort {
    /// Each list is a call: pods only if the rules still need them, and one pass over the nodes.
    Least,
    /// All is in memory: whatever may help.
    Most,
}
