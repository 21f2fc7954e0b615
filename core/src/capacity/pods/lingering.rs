//! Pods that will not go away. `Recreate` stops all the others, and then waits for these.

use crate::{
    api::Pod,
    capacity::nodes::{node_info::Access, scan::NodeScan},
    known::Side,
    predicates::id,
};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lingering {
    /// The controller does not wait for a pod that has ended. But it looks again at a Deployment only when no pod at
    /// all is left, and otherwise not before the progress deadline.
    Ended,
    Finalizer,
    OnDeadNode,
    /// The pods are not known.
    MayBeOnDeadNode,
}

impl Lingering {
    /// `own` are the workload's pods, if they are known.
    pub fn among(own: Option<&[Pod]>, scan: &NodeScan) -> Option<Self> {
        let mut dead = scan.nodes.iter().filter(|node| node.is_dead);
        let Some(own) = own else {
            return dead
                .any(|node| node.for_old.access(Side::AtMost) != Access::Closed)
                .then_some(Self::MayBeOnDeadNode);
        };
        let of_pod = |pod: &Pod| match scan.position(id(&pod.spec.node_name)).and_then(|at| scan.nodes.get(at)) {
            _ if pod.is_finished() => Some(Self::Ended),
            Some(node) if node.is_dead => Some(Self::OnDeadNode),
            _ => (pod.is_terminating() && !pod.metadata.finalizers.is_empty()).then_some(Self::Finalizer),
        };
        own.iter().filter_map(of_pod).max()
    }

    pub fn is_seen(self) -> bool {
        self != Self::MayBeOnDeadNode
    }

    pub fn problem(self) -> &'static str {
        match self {
            Self::Ended => "a Failed or Completed pod stalls Recreate",
            Self::Finalizer => "a pod's finalizer stalls Recreate",
            Self::OnDeadNode => "a pod on a dead node stalls Recreate",
            Self::MayBeOnDeadNode => "any pod on the dead node stalls Recreate",
        }
    }

    pub fn remedy(self) -> &'static str {
        match self {
            Self::Ended => "delete that pod",
            Self::Finalizer => "have the finalizer's controller release that pod",
            Self::OnDeadNode | Self::MayBeOnDeadNode => "once the node is surely off, force-delete its pods",
        }
    }
}
