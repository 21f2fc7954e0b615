//! The fields of Kubernetes objects that the policy reads, as borrowed views, and how each kind is looked up.

mod admission_policy;
mod autoscaler;
mod config_map;
mod deployment;
mod devices;
mod kind;
mod lease;
mod limit_range;
mod meta;
mod namespace;
mod node;
mod node_pool;
mod pod;
mod priority_class;
mod quantity;
mod quota;
mod role;
mod runtime_class;
mod service;
#[cfg(test)]
mod tests;
pub mod time;
mod volume;
mod watched;

pub use admission_policy::*;
pub use autoscaler::*;
pub use config_map::*;
pub use deployment::*;
pub use devices::*;
pub use kind::*;
pub use lease::*;
pub use limit_range::*;
pub use meta::*;
pub use namespace::*;
pub use node::*;
pub use node_pool::*;
pub use pod::*;
pub use priority_class::*;
pub use quantity::Quantity;
pub use quota::*;
pub use role::*;
pub use runtime_class::*;
pub use service::*;
pub use volume::*;
pub use watched::*;

/// Every kind that `cluster.lookups` can name.
pub const KINDS: [Kind; 19] = [
    NODE,
    DEPLOYMENT,
    POD,
    CLAIM,
    QUOTA,
    LIMIT_RANGE,
    RUNTIME_CLASS,
    NAMESPACE,
    PRIORITY_CLASS,
    VOLUME,
    CSI_NODE,
    NODE_POOL,
    CONFIG_MAP,
    CLAIM_TEMPLATE,
    RESOURCE_CLAIM,
    RESOURCE_SLICE,
    DEVICE_CLASS,
    TAINT_RULE,
    AUTOSCALER,
];

/// The label that tells one revision's pods from another's.
pub const REVISION_LABEL: &str = "pod-template-hash";
pub const HOSTNAME_LABEL: &str = "kubernetes.io/hostname";
pub const ZONE_LABEL: &str = "topology.kubernetes.io/zone";
