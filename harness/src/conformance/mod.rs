//! The differential test: random rollouts on the real control plane, with no policy and with the policy.

mod autoscaler;
mod case;
mod comparison;
mod crowd;
mod dice;
mod furnish;
mod last_pod;
mod machines;
mod measurement;
mod pod_hook;
mod pulse;
pub mod queue;
mod report;
mod revision;
mod rival;
mod run;
mod runner;
mod scenario;
mod setback;
mod shortage;
mod stage;
pub mod surprise;
mod twist;

use std::{thread, time::Duration};

use anyhow::Result;
use serde_json::{Map, Value, json};

use crate::{
    plane::{self, Plane, controller, policy_entry},
    project,
};
use autoscaler::Groups;
pub use autoscaler::install_node_pools;
pub use case::{Case, Variant};
pub use comparison::{Harm, Verdict};
pub use measurement::Measurement;
use pod_hook::PodHook;
use pulse::Pulse;
pub use report::Report;
pub use runner::Runner;
pub use scenario::{Scenario, Suite, Volume};
pub use shortage::Shortage;
pub use stage::{BLIND, SHIPPED, Stage, stage};
use twist::Twist;

/// The id of the policy under test.
const POLICY: &str = "conformance";

/// The policy under test, the same with the controller's Lease, and the one that a sandbox's probes need, by id.
pub fn policies() -> Result<Map<String, Value>> {
    Ok(Map::from_iter([
        (POLICY.into(), policy_entry(json!({}))?),
        (controller::WATCHED.into(), policy_entry(controller::settings(60)?)?),
        ("every".into(), policy_entry(project::every_deployment()?)?),
    ]))
}

/// A plane whose server has the [`policies`], with the stand-ins that scenarios need. A plane can have only one.
pub struct Rig<'r> {
    plane: &'r Plane,
    hook: PodHook,
    /// In `kube-system`, and elsewhere.
    groups: [Groups; 2],
    pulse: Pulse<'r>,
    has_dra: bool,
    /// `controller.patience`, if a controller runs.
    patience: Option<Duration>,
}

impl<'r> Rig<'r> {
    pub fn install(plane: &'r Plane) -> Result<Self> {
        let hook = PodHook::start(plane)?;
        let groups = [Groups::install(plane, "kube-system")?, Groups::install(plane, "default")?];
        install_node_pools(plane)?;
        furnish::install_classes(plane)?;
        let has_dra = plane::has_dra()?;
        if has_dra {
            furnish::install_dra(plane)?;
        }
        // Nothing tells when the API server has noticed the webhook and the new kind.
        thread::sleep(Duration::from_secs(2));
        Ok(Self { plane, hook, groups, pulse: Pulse::start(plane)?, has_dra, patience: None })
    }

    /// For a plane on which a controller with this `controller.patience` runs.
    #[must_use]
    pub fn watched(self, seconds: u64) -> Self {
        Self { patience: Some(Duration::from_secs(seconds)), ..self }
    }

    /// Runs the scenarios of `seeds`, `parallel` at a time, and tells `progress` of each. On a Kubernetes that is
    /// too old for DRA, those that need it are left out, and the report counts them.
    pub fn run(&self, suite: Suite, seeds: &[u64], parallel: usize, progress: impl FnMut(&Case)) -> Result<Report> {
        let can_run = |seed: &&u64| self.has_dra || !Scenario::generate(suite, **seed).has(Twist::Dra);
        let (runnable, left_out): (Vec<u64>, Vec<u64>) = seeds.iter().partition(can_run);
        let cases = Runner::at_most(parallel).run(&runnable, |seed| Case::run(self, suite, seed), progress)?;
        Ok(Report::new(suite, cases).leaving_out(left_out.len()))
    }
}
