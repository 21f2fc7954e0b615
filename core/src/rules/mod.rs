//! The rules: facts in, a decision and its findings out. Each module uses only those listed before it.

pub mod scope;

pub mod context;

mod evidence;

pub mod autoscaled;
pub mod choice;

pub mod restraint;
mod volume;

pub mod surge;

mod gpu;

pub mod strategy;

pub mod spread;

mod shutdown;

pub mod template;

pub mod replicas;
