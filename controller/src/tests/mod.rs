//! Tables of what the controller decides. Each case fills the cache, and runs the reconcile's pure steps over time.

mod corrections;
mod moves;
mod recovery;
mod scene;
