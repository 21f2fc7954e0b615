//! The differential test: random rollouts on the real control plane, with and without the module.

mod report;
mod run;
mod scenario;

use std::{
    collections::HashMap,
    sync::{Mutex, mpsc},
    thread,
};

use anyhow::Result;
use serde_json::{Map, Value, json};

use crate::plane::{Plane, policy_entry};
pub use report::Report;
use run::{Outcome, Variant};
pub use scenario::Scenario;

/// The policies that scenarios run under, by id. `maxPerNode` is lifted so that crowded clusters are tried, not
/// rejected.
pub fn policies() -> Result<Map<String, Value>> {
    let replicas = json!({"maxPerNode": 110});
    let all = json!({"replicas": replicas, "gpu": {"strategy": "Adaptive"}, "cluster": crate::project::shipped_settings()?["cluster"]});
    Ok(Map::from_iter([
        ("default".into(), policy_entry(json!({}))?),
        ("default-lookups".into(), policy_entry(json!({"replicas": replicas}))?),
        ("all-lookups".into(), policy_entry(all)?),
    ]))
}

/// One scenario's runs.
pub struct Case {
    pub seed: u64,
    scenario: Scenario,
    outcomes: HashMap<Variant, Outcome>,
}

impl Case {
    /// Runs the three variants that are compared, and as many of the references as it takes to judge them.
    fn run(plane: &Plane, seed: u64) -> Result<Self> {
        let mut case = Self { seed, scenario: Scenario::generate(seed), outcomes: HashMap::new() };
        if !case.add(plane, Variant::NoPolicy)?.started() {
            return Ok(case);
        }
        if case.scenario.strategy.is_null() {
            case.outcomes.insert(Variant::Default, case.outcomes[&Variant::NoPolicy].clone());
        }
        case.add(plane, Variant::AllLookups)?;
        case.add(plane, Variant::DefaultLookups)?;
        if case.outcomes.values().any(Outcome::lost_pods) {
            case.add(plane, Variant::Surge)?;
        }
        for reference in Variant::REFERENCES {
            if !case.is_solvable() && !case.outcomes.contains_key(&reference) {
                case.add(plane, reference)?;
            }
        }
        Ok(case)
    }

    fn add(&mut self, plane: &Plane, variant: Variant) -> Result<&Outcome> {
        let outcome = run::run(plane, &self.scenario, variant)?;
        Ok(self.outcomes.entry(variant).or_insert(outcome))
    }

    /// Whether the default strategy, surge or stop-first finished without the policy.
    fn is_solvable(&self) -> bool {
        Variant::REFERENCES.iter().any(|reference| self.outcomes.get(reference).is_some_and(Outcome::finished))
    }
}

/// Runs the scenarios of `seeds`, `parallel` at a time, and tells `progress` of each.
pub fn run(plane: &Plane, seeds: &[u64], parallel: usize, mut progress: impl FnMut(&Case)) -> Result<Report> {
    let queue = Mutex::new(seeds.iter());
    let next = || queue.lock().unwrap().next();
    let (sender, results) = mpsc::channel();
    thread::scope(|scope| {
        for sender in std::iter::repeat_n(sender, parallel) {
            scope
                .spawn(move || std::iter::from_fn(next).try_for_each(|seed| sender.send(Case::run(plane, *seed)).ok()));
        }
        let cases = results.into_iter().inspect(|case: &Result<Case>| case.iter().for_each(&mut progress));
        cases.collect::<Result<_>>().map(Report::new)
    })
}
