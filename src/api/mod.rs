//! The fields of Kubernetes objects that the policy reads, as borrowed views.

mod deployment;
mod meta;
mod namespaced;
mod node;
mod pod;
mod quantity;

pub use deployment::*;
pub use meta::*;
pub use namespaced::*;
pub use node::*;
pub use pod::*;
pub use quantity::Quantity;

/// The label that tells one revision's pods from another's.
pub const REVISION_LABEL: &str = "pod-template-hash";
pub const HOSTNAME_LABEL: &str = "kubernetes.io/hostname";
pub const ZONE_LABEL: &str = "topology.kubernetes.io/zone";
