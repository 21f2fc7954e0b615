//! Why the API server refused to create a pod or a ReplicaSet.

use super::{look_up, missing::MissingObject};

/// The meaning of a `ReplicaFailure` or `ReplicaSetCreateError` message.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// A ResourceQuota has no room for the pod.
    QuotaExceeded,
    /// A ResourceQuota allows no more ReplicaSets.
    TooManyReplicaSets,
    /// The pod's ServiceAccount does not exist.
    Missing(MissingObject),
    /// The pod's PriorityClass does not exist.
    NoPriorityClass,
    /// Validation or a built-in admission plugin refuses the pod for its own spec.
    InvalidSpec,
    /// An admission webhook or policy denied the request, for a reason that may involve other pods.
    Denied,
    /// Anything else, such as a webhook that cannot be reached.
    Other,
}

impl Refusal {
    /// Reads the message.
    pub fn parse(message: &str) -> Self {
        if message.contains("looking up service account") {
            return MissingObject::parse(message).map_or(Self::InvalidSpec, Self::Missing);
        }
        let phrases = [
            ("count/replicasets", Self::TooManyReplicaSets),
            ("exceeded quota", Self::QuotaExceeded),
            ("no PriorityClass", Self::NoPriorityClass),
            ("violates PodSecurity", Self::InvalidSpec),
            ("RuntimeClass", Self::InvalidSpec),
            (" usage per ", Self::InvalidSpec),
            ("limit to request ratio", Self::InvalidSpec),
            ("must specify", Self::InvalidSpec),
            (" is invalid", Self::InvalidSpec),
            ("denied", Self::Denied),
        ];
        look_up(message, &phrases).unwrap_or(Self::Other)
    }

    /// Whether no other pod has a part in the refusal.
    pub fn is_for_the_spec(&self) -> bool {
        matches!(self, Self::Missing(_) | Self::NoPriorityClass | Self::InvalidSpec)
    }
}
