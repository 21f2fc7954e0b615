//! What the pods that exist take, attract and keep out.

pub mod index;
pub mod lingering;
pub mod neighbours;
pub mod related;
pub mod usage;
