//! The built module as a webhook of a real control plane. Each test watches real pods.

mod bench;
mod deployer;
mod support;

mod autoscaled;
mod clients;
mod command;
mod conformance;
mod disks;
mod failures;
mod lingering;
mod refusals;
mod rollouts;
mod scaling;
mod sequences;
mod shutdown;
mod unserved;
