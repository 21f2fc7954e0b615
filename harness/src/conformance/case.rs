//! One scenario's runs, and how the policy fared beside no policy and the references.

use std::{fmt, time::Duration};

use anyhow::Result;
use serde_json::Value;

use super::{
    POLICY, Rig,
    run::{Notes, Outcome, Ran, Run},
    scenario::{Scenario, Suite, Volume},
};
use crate::{objects::rolling, plane::controller::WATCHED};

/// How much later than the policy alone the two together should finish at most.
pub const LATE: Duration = Duration::from_secs(10);

/// The places among a case's outcomes.
pub const NO_POLICY: usize = 0;
pub const WITH_POLICY: usize = 1;
/// Only where a controller runs, and the policy finishes alone.
pub const WITH_BOTH: usize = 2;

pub struct Case {
    pub seed: u64,
    pub scenario: Scenario,
    /// The node of each old pod, in every run.
    pub placement: Vec<usize>,
    /// With no policy, and then with it.
    pub outcomes: Vec<Outcome>,
    /// Every rollout that was run. Those without the policy's constraints are the references.
    pub runs: Vec<Ran>,
    pub references: Vec<Ran>,
    pub warnings: Vec<String>,
}

impl Outcome {
    pub fn ran(&self) -> Option<&Ran> {
        if let Self::Ran(ran) = self { Some(ran) } else { None }
    }

    pub fn finished(&self) -> bool {
        self.ran().is_some_and(|ran| ran.finished)
    }
}

impl Case {
    /// Runs no policy and the policy, and as many references as it takes to judge it.
    pub fn run(rig: &Rig, suite: Suite, seed: u64) -> Result<Self> {
        let scenario = Scenario::generate(suite, seed);
        let author = scenario.strategy.clone();
        let mut case = Self::new(seed, scenario);
        let (outcome, notes) = case.roll_out(rig, None, &author)?;
        case.placement = notes.placement;
        case.references.extend(outcome.ran().cloned());
        case.outcomes.push(outcome);
        if !case.starts() {
            return Ok(case);
        }
        let (outcome, notes) = case.roll_out(rig, Some(POLICY), &author)?;
        case.warnings = notes.warnings;
        case.outcomes.push(outcome);
        let has_loss = (0..case.outcomes.len()).any(|variant| case.loses_pods(variant));
        let references = [(rolling("25%", 0), has_loss), (rolling(0, 1), false), (Value::Null, false)];
        for (strategy, is_needed) in references.into_iter().chain([(rolling("25%", 0), false)]) {
            if is_needed || !(case.is_solvable() || case.outcomes[WITH_POLICY].finished()) {
                let (outcome, _) = case.roll_out(rig, None, &strategy)?;
                case.references.extend(outcome.ran().cloned());
            }
        }
        if rig.patience.is_some() && case.outcomes[WITH_POLICY].finished() {
            let (policy, pins) = (Some(WATCHED), Some(&case.placement[..]));
            let run = Run { rig, scenario: &case.scenario, policy, strategy: &author, pins, earlier: &[] };
            let mut notes = Notes::default();
            case.outcomes.push(run.roll_out(&mut notes)?);
            case.warnings.extend(notes.events);
        }
        Ok(case)
    }

    pub fn new(seed: u64, scenario: Scenario) -> Self {
        Self {
            seed,
            scenario,
            placement: Vec::new(),
            outcomes: Vec::new(),
            runs: Vec::new(),
            references: Vec::new(),
            warnings: Vec::new(),
        }
    }

    fn roll_out(&mut self, rig: &Rig, policy: Option<&str>, strategy: &Value) -> Result<(Outcome, Notes)> {
        let pins = (!self.outcomes.is_empty()).then_some(&self.placement[..]);
        let run = Run { rig, scenario: &self.scenario, policy, strategy, pins, earlier: &self.runs };
        let mut notes = Notes::default();
        let mut outcome = run.roll_out(&mut notes)?;
        // A pin overrides a spread, so whether the policy's strands a first pod takes a run without.
        if notes.has_hard_spread {
            outcome = Run { pins: None, ..run }.start_only()?.unwrap_or(outcome);
        }
        let is_new = |ran: &&Ran| self.runs.iter().all(|earlier| earlier.admitted != ran.admitted);
        self.runs.extend(outcome.ran().filter(is_new).cloned());
        Ok((outcome, notes))
    }

    pub fn starts(&self) -> bool {
        self.outcomes[NO_POLICY].ran().is_some()
    }

    /// Whether the author's strategy, the default, surge or stop-first finished without the policy.
    pub fn is_solvable(&self) -> bool {
        self.references.iter().any(|ran| ran.finished)
    }

    fn all_ready(&self) -> i64 {
        self.scenario.before.replicas.min(self.scenario.after.replicas)
    }

    fn loses_pods(&self, variant: usize) -> bool {
        self.outcomes[variant].ran().is_some_and(|ran| ran.fewest_ready < self.all_ready())
    }

    /// The label asks for a replica on each node at most, and the first pods show that they had to share.
    pub fn is_rightly_rejected(&self, variant: usize) -> bool {
        let Scenario { before, after, highly_available, .. } = &self.scenario;
        let has_room =
            |node: &usize| self.scenario.rough_fit(before, *node).min(self.scenario.rough_fit(after, *node)) > 0;
        let nodes = (0..self.scenario.nodes.len()).filter(has_room).count() as i64;
        // No new node can reach a local volume.
        let is_free_to_move = self.scenario.volume != Some(Volume::Local);
        matches!(&self.outcomes[variant], Outcome::Rejected(why) if why.contains("[replicas-exceeded]"))
            && *highly_available
            && !(self.scenario.can_grow() && is_free_to_move)
            && before.replicas.max(after.replicas) > nodes
    }

    /// Whether it ran with a `Recreate` that the author did not write.
    pub fn is_given_recreate(&self, variant: usize) -> bool {
        let is_recreate = self.outcomes[variant].ran().is_some_and(|ran| ran.admitted.rolling.is_none());
        is_recreate && self.scenario.strategy["type"] != "Recreate"
    }

    /// Rejected, not started, stuck, or with fewer Ready pods for no better end than with no policy.
    pub fn is_worse(&self, variant: usize) -> bool {
        let (Some(without), outcome) = (self.outcomes[NO_POLICY].ran(), &self.outcomes[variant]) else { return false };
        let Some(with) = outcome.ran() else { return !self.is_rightly_rejected(variant) };
        match with.finished == without.finished {
            true => with.fewest_ready < without.fewest_ready,
            false => without.finished,
        }
    }

    pub fn is_unfinished(&self, variant: usize) -> bool {
        self.is_solvable() && !self.outcomes[variant].finished() && !self.is_rightly_rejected(variant)
    }

    /// Whether it lost a Ready pod where a surge finished with none lost, of its own or another workload's.
    pub fn surge_would_spare(&self, variant: usize) -> bool {
        let spares = |ran: &Ran| ran.finished && ran.fewest_ready >= self.all_ready() && !ran.evicted;
        self.loses_pods(variant) && self.references.iter().any(spares)
    }

    pub fn loses_needlessly(&self, variant: usize) -> bool {
        self.surge_would_spare(variant) && !self.scenario.author_accepts_loss()
    }

    /// Whether the controller leaves unfinished what the policy finishes alone, or keeps fewer pods Ready.
    pub fn is_worse_with_both(&self) -> bool {
        let (Some(both), Some(Outcome::Ran(alone))) = (self.outcomes.get(WITH_BOTH), self.outcomes.get(WITH_POLICY))
        else {
            return false;
        };
        !both.ran().is_some_and(|it| it.finished && it.fewest_ready >= alone.fewest_ready)
    }

    /// How much longer the two together take than the policy alone.
    pub fn delay(&self) -> Option<Duration> {
        Some(self.outcomes.get(WITH_BOTH)?.ran()?.took.saturating_sub(self.outcomes[WITH_POLICY].ran()?.took))
    }

    pub fn is_late(&self) -> bool {
        self.delay() > Some(LATE)
    }

    /// Whether the policy did worse than it could have.
    pub fn disagrees(&self) -> bool {
        let falls_short = || self.is_unfinished(WITH_POLICY) || self.loses_needlessly(WITH_POLICY);
        self.starts()
            && (self.is_worse(WITH_POLICY)
                || self.is_worse_with_both()
                || (!self.scenario.has_stranger() && falls_short()))
    }
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(f, "seed {}: old pods on nodes {:?} of {:?}", self.seed, self.placement, self.scenario)?;
        for (variant, (name, outcome)) in
            ["no policy", "policy", "with the controller"].iter().zip(&self.outcomes).enumerate()
        {
            let tests = [
                ("WORSE ", self.is_worse(variant)),
                ("UNFINISHED ", self.is_unfinished(variant)),
                ("NEEDLESS ", self.loses_needlessly(variant)),
            ];
            let faults: String =
                tests.iter().filter(|(_, is)| *is && variant == WITH_POLICY).map(|(word, _)| *word).collect();
            writeln!(f, "  {name}: {faults}{outcome:?}")?;
        }
        self.references.iter().skip(1).try_for_each(|ran| writeln!(f, "  reference: {ran:?}"))?;
        self.warnings.iter().try_for_each(|warning| writeln!(f, "  {warning}"))
    }
}
