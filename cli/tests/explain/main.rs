//! `rollout-guard explain` on saved clusters: the states that the simulated kubelets cannot bring about, and bad input.

mod causes;
mod input;
mod kubelets;
mod rollbacks;
mod scene;
mod ways;
