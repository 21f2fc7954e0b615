//! The `drain` rule: a pod's replacement starts before the pod is evicted.
//!
//! The controller moves the pod, and writes how far it has got on the pod (`mark`). The policy reads that, and holds
//! the eviction meanwhile (`eviction`). Both tell from the node that it is being drained (`sign`).

mod eviction;
mod mark;
mod outlook;
mod room;
mod sign;

pub use eviction::{Eviction, Hold};
pub use mark::{MOVE, Move, Phase};
pub use outlook::{Fate, Outlook, PodOutlook};
pub use room::Placement;
pub use sign::{Drainer, Sign};
