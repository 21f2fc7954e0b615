//! What the planner can ask about a cluster.

mod host;
mod kind;
mod lookups;

use std::ops::ControlFlow;

pub use host::{Host, HostCluster};
pub use kind::Kind;
pub use lookups::Lookups;

use crate::api::{Claim, Node, Pod, Quota};

/// Takes the objects of a list one by one, in no set order, and may stop early.
pub type Visit<'v, T> = &'v mut dyn FnMut(&T) -> ControlFlow<()>;

/// How many objects of a list were skipped as unreadable.
pub type Listed = Result<usize, Unavailable>;

/// Why a lookup gave no answer, and what would make it work.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unavailable {
    pub cause: String,
    pub fix: String,
}

/// A source of cluster objects. Lists cover all namespaces.
pub trait Cluster {
    fn nodes<'c>(&'c self, visit: Visit<Node<'c>>) -> Listed;
    fn pods<'c>(&'c self, visit: Visit<Pod<'c>>) -> Listed;
    fn claims<'c>(&'c self, visit: Visit<Claim<'c>>) -> Listed;
    fn quotas<'c>(&'c self, visit: Visit<Quota<'c>>) -> Listed;
}
