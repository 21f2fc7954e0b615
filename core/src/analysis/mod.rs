//! Questions about a Deployment outside admission: what the policy would do, and how its rollout will go.

mod admission;
mod advice;
mod applied;
mod correction;
mod forecast;
mod kept_count;
mod loss;
mod manifest;
mod restoration;
mod underway;
mod update;

pub use correction::{Action, Correction, Duty};
pub use forecast::Forecast;
pub use loss::Loss;
pub use manifest::Manifest;
pub use restoration::Removal;
pub use underway::{Remainder, Underway};
