//! The nodes that autoscalers can add.

pub mod karpenter;
pub mod node_groups;
pub mod scale_up;
