//! The room that nodes, pods, quotas and autoscalers leave for a rollout.
//!
//! All of it is arithmetic on what it is given: nothing here looks anything up, or knows of modes and edits. Each
//! module uses only those listed before it.

pub mod arithmetic;

pub mod blocker;

pub mod rollout;

pub mod limits;

pub mod nodes;

pub mod pods;

pub mod autoscaling;

pub mod estimate;
