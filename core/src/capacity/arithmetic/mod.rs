//! How many pods fit, in numbers alone.

pub mod groups;
pub mod placement;
pub mod room;
pub mod skew;
pub mod topology;
