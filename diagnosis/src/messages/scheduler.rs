//! Why the scheduler found no node for a pod.

use super::look_up;

/// The message of a `PodScheduled` condition whose reason is `Unschedulable`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Verdict {
    /// The message, less its part on preemption. A Deployment's own pods are never preempted for one another.
    pub text: String,
    /// Each reason for which some nodes were ruled out.
    pub reasons: Vec<Reason>,
}

/// One reason for which the scheduler ruled a node out.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reason {
    /// The node has too little of this resource free.
    Insufficient(String),
    /// The node has no free pod slot.
    TooManyPods,
    /// The pod's own anti-affinity matches a pod there.
    AntiAffinity,
    /// The anti-affinity of a pod there matches the new pod.
    ExistingPodsAntiAffinity,
    /// A host port is taken.
    HostPorts,
    /// A topology spread constraint would be broken.
    TopologySpread,
    /// Another pod uses a `ReadWriteOncePod` claim.
    ReadWriteOncePod,
    /// A DRA claim cannot be allocated.
    DeviceClaims,
    /// The node cannot attach another volume.
    VolumeCount,
    /// The pod, or one of its volumes, does not select the node.
    NodeAffinity,
    /// The pod does not tolerate a taint.
    Taint,
    /// The node is cordoned.
    Cordoned,
    /// An object that the pod refers to, such as a claim, does not exist.
    NotFound,
    /// A claim of the pod has no volume yet, or the claim of an ephemeral volume has not been created yet.
    UnboundClaim,
    /// Anything else.
    Other,
}

impl Reason {
    fn parse(clause: &str) -> Self {
        if let Some((_, rest)) = clause.split_once("Insufficient ") {
            return Self::Insufficient(rest.split(' ').next().unwrap_or_default().trim_end_matches('.').into());
        }
        let phrases = [
            ("Too many pods", Self::TooManyPods),
            ("existing pods anti-affinity", Self::ExistingPodsAntiAffinity),
            ("anti-affinity", Self::AntiAffinity),
            ("free ports", Self::HostPorts),
            ("topology spread constraints", Self::TopologySpread),
            ("ReadWriteOncePod", Self::ReadWriteOncePod),
            ("cannot allocate all claims", Self::DeviceClaims),
            ("max volume count", Self::VolumeCount),
            ("node affinity", Self::NodeAffinity),
            ("NodeAffinity", Self::NodeAffinity),
            ("untolerated taint", Self::Taint),
            ("were unschedulable", Self::Cordoned),
            ("unbound immediate PersistentVolumeClaims", Self::UnboundClaim),
            ("waiting for ephemeral volume controller", Self::UnboundClaim),
            ("not found", Self::NotFound),
        ];
        look_up(clause, &phrases).unwrap_or(Self::Other)
    }

    /// Whether the node stays closed to the pod whatever else runs there.
    fn closes_the_node(&self) -> bool {
        matches!(self, Self::NodeAffinity | Self::Taint | Self::Cordoned | Self::NotFound)
    }
}

impl Verdict {
    /// Reads the message.
    pub fn parse(message: &str) -> Self {
        let ends = [" preemption:", " no new claims to deallocate"].map(|tail| message.find(tail));
        let text = &message[..ends.into_iter().flatten().min().unwrap_or(message.len())];
        Self { text: text.into(), reasons: text.split(", ").map(Reason::parse).collect() }
    }

    /// Whether some node lacks a thing that an old pod of the same Deployment can hold.
    pub fn may_be_held_by_old_pod(&self) -> bool {
        let is_held =
            |reason: &Reason| !reason.closes_the_node() && !matches!(reason, Reason::UnboundClaim | Reason::Other);
        self.reasons.iter().any(is_held)
    }

    /// Whether some node lacks a thing that any workload's pod can hold.
    pub fn lacks_shared_resource(&self) -> bool {
        self.reasons.iter().any(|reason| matches!(reason, Reason::Insufficient(_) | Reason::TooManyPods))
    }

    /// Whether some node lacks an extended resource, or a device for a DRA claim.
    pub fn lacks_device(&self) -> bool {
        self.reasons.iter().any(|reason| match reason {
            Reason::Insufficient(resource) => resource.contains('/'),
            other => *other == Reason::DeviceClaims,
        })
    }

    /// Whether the scheduler looked at no node, as a claim of the pod is not ready.
    pub fn waits_for_claim(&self) -> bool {
        self.reasons.contains(&Reason::UnboundClaim)
    }

    /// Whether another pod uses a claim that only one can, which no new node would change.
    pub fn has_claim_in_use(&self) -> bool {
        self.reasons.contains(&Reason::ReadWriteOncePod)
    }

    /// Whether every node is closed to the pod, whatever else runs there.
    pub fn closes_every_node(&self) -> bool {
        self.reasons.iter().all(Reason::closes_the_node)
    }

    /// Whether other pods' anti-affinity keeps the pod out. The scheduler of Kubernetes 1.34 misses that those pods
    /// have gone, and tries again only after five minutes.
    pub fn is_repelled(&self) -> bool {
        self.reasons.contains(&Reason::ExistingPodsAntiAffinity)
    }
}
