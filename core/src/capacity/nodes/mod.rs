//! The nodes, as they concern one rollout.

pub mod exclusions;
pub mod node_info;
pub mod replica_limit;
pub mod scan;
pub mod scanner;
pub mod zones;
