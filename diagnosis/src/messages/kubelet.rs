//! Why a kubelet, or the attach-detach controller on its behalf, cannot set a pod or a container up.

use super::{look_up, missing::MissingObject};

/// The meaning of a waiting container's message, or of a warning Event about a pod's volumes or sandbox.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SetupError {
    /// A Secret, ConfigMap or ServiceAccount does not exist.
    Missing(MissingObject),
    /// A Secret or ConfigMap lacks a key.
    MissingKey,
    /// The container would run as root, which its security context forbids.
    RunsAsRoot,
    /// The volume is attached to another node.
    MultiAttach,
    /// Something else was not found, such as a CSI driver.
    NotFound,
    /// Anything else.
    Other,
}

impl SetupError {
    /// Reads the message.
    pub fn parse(message: &str) -> Self {
        let phrases = [
            ("runAsNonRoot", Self::RunsAsRoot),
            ("couldn't find key", Self::MissingKey),
            ("references non-existent", Self::MissingKey),
            ("Multi-Attach", Self::MultiAttach),
        ];
        let known = MissingObject::parse(message).map(Self::Missing).or_else(|| look_up(message, &phrases));
        known.unwrap_or(if message.ends_with("not found") { Self::NotFound } else { Self::Other })
    }
}
