//! What there is to say of them.

pub mod baseline;
pub mod doctor;
pub mod entry;
pub mod explain;
pub mod gate;
pub mod rbac;
pub mod remedy;
pub mod report;
pub mod severity;
pub mod wait;
pub mod wording;
