//! What limits pods apart from the nodes' own resources.

pub mod devices;
pub mod quota;
pub mod volumes;
