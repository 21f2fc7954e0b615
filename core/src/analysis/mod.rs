//! Questions about a Deployment outside admission: what the policy would do, and how its rollout will go.

mod advice;
mod applied;
mod correction;
mod forecast;
mod manifest;
mod underway;

pub use correction::{Action, Correction, Duty};
pub use forecast::Forecast;
pub use manifest::Manifest;
pub use underway::{Remainder, Underway};
