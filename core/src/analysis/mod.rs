//! Questions about a Deployment outside admission: what the policy would do, and how its rollout will go.

mod admission;
mod advice;
mod applied;
mod correction;
mod drain;
mod forecast;
mod kept_count;
mod loss;
mod manifest;
mod policy;
mod recovery;
mod restoration;
mod underway;
mod update;

pub use correction::{Action, Correction, Duty, Goal};
pub use drain::{Drainer, Eviction, Fate, Hold, MOVE, Move, Outlook, Phase, Placement, PodOutlook, Sign};
pub use forecast::Forecast;
pub use loss::Loss;
pub use manifest::Manifest;
pub use policy::{POLICY, Policy};
pub use recovery::{BRING_BACK_AFTER_WRITES, RevisionRecord};
pub use restoration::Removal;
pub use underway::{Remainder, Underway};
