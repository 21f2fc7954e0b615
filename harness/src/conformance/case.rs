//! One scenario's runs, and how the policy fared beside no policy and the references.

use std::{fmt, time::Duration};

use anyhow::Result;
use serde_json::Value;

use super::{
    POLICY, Rig,
    comparison::{Harm, Terms, Verdict, compare},
    measurement::Measurement,
    run::{Notes, Outcome, Ran, Run},
    scenario::{Scenario, Suite, Volume},
    shortage::Shortage,
};
use crate::{objects::rolling, plane::controller::WATCHED};

/// How much later than the policy alone the two together should finish at most.
pub const LATE: Duration = Duration::from_secs(10);

/// Who admits and watches a run. A case's outcomes are in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Variant {
    NoPolicy,
    Policy,
    /// The policy and the controller, where a controller runs.
    Both,
}

pub struct Case {
    pub seed: u64,
    pub scenario: Scenario,
    /// The node of each old pod, in every run.
    pub placement: Vec<usize>,
    /// One for each [`Variant`] that was run.
    pub outcomes: Vec<Outcome>,
    /// Every rollout that was run. Those without the policy's constraints are the references.
    pub runs: Vec<Ran>,
    pub references: Vec<Ran>,
    /// Whether [`Scenario::at_its_best`] finishes without the policy. It is run only where that could excuse the policy.
    pub finishes_at_its_best: Option<bool>,
}

impl Outcome {
    pub fn ran(&self) -> Option<&Ran> {
        if let Self::Ran(ran) = self { Some(ran) } else { None }
    }

    pub fn finished(&self) -> bool {
        self.ran().is_some_and(|ran| ran.measured.finished)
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
        let (outcome, _) = case.roll_out(rig, Some(POLICY), &author)?;
        case.outcomes.push(outcome);
        // No strategy finishes a rollout whose image is broken.
        if case.scenario.broken_image.is_none() {
            case.run_references(rig)?;
        }
        let may_wait_for_node = case.scenario.has_node_out() && case.is_unfinished(Variant::Policy);
        if may_wait_for_node || case.verdict(Variant::Policy) == Verdict::Worse(Harm::NotBroughtBack) {
            case.finishes_at_its_best = Some(case.run_afresh(rig, &case.scenario.at_its_best(), None)?.finished());
        }
        if rig.patience.is_some() && case.measured(Variant::Policy).is_some() {
            let outcome = case.run_afresh(rig, &case.scenario, Some(WATCHED))?;
            case.outcomes.push(outcome);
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
            finishes_at_its_best: None,
        }
    }

    fn run_references(&mut self, rig: &Rig) -> Result<()> {
        let has_loss = self.loses_pods(Variant::NoPolicy) || self.loses_pods(Variant::Policy);
        let references = [(rolling("25%", 0), has_loss), (rolling(0, 1), false), (Value::Null, false)];
        for (strategy, is_needed) in references.into_iter().chain([(rolling("25%", 0), false)]) {
            if is_needed || !(self.is_solvable() || self.finished(Variant::Policy)) {
                let (outcome, _) = self.roll_out(rig, None, &strategy)?;
                self.references.extend(outcome.ran().cloned());
            }
        }
        Ok(())
    }

    /// A run with the author's strategy, which no earlier run can stand for.
    fn run_afresh(&self, rig: &Rig, scenario: &Scenario, policy: Option<&str>) -> Result<Outcome> {
        let run =
            Run { rig, scenario, policy, strategy: &scenario.strategy, pins: Some(&self.placement), earlier: &[] };
        run.roll_out(&mut Notes::default())
    }

    fn roll_out(&mut self, rig: &Rig, policy: Option<&str>, strategy: &Value) -> Result<(Outcome, Notes)> {
        let first_pins = (self.scenario.volume == Some(Volume::Held)).then_some(&[0][..]);
        let pins = if self.outcomes.is_empty() { first_pins } else { Some(&self.placement[..]) };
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

    pub fn ran(&self, variant: Variant) -> Option<&Ran> {
        self.outcomes.get(variant as usize)?.ran()
    }

    pub fn measured(&self, variant: Variant) -> Option<&Measurement> {
        self.ran(variant).map(|ran| &ran.measured)
    }

    pub fn finished(&self, variant: Variant) -> bool {
        self.measured(variant).is_some_and(|measured| measured.finished)
    }

    pub fn starts(&self) -> bool {
        self.ran(Variant::NoPolicy).is_some()
    }

    /// Whether the author's strategy, the default, surge or stop-first finished without the policy.
    pub fn is_solvable(&self) -> bool {
        self.references.iter().any(|ran| ran.measured.finished)
    }

    fn loses_pods(&self, variant: Variant) -> bool {
        self.measured(variant).is_some_and(|measured| measured.lost() > 0)
    }

    fn has_passing_shortage(&self) -> bool {
        self.scenario.shortage.is_some_and(Shortage::passes)
    }

    fn is_solvable_without_downtime(&self) -> bool {
        self.references.iter().any(|ran| ran.measured.finished && !ran.measured.was_down())
    }

    /// A reference that finished while it served shows that no stop is needed, except to save a wait.
    fn may_stop_last_pod(&self) -> bool {
        let scenario = &self.scenario;
        if scenario.after.replicas > 1 {
            return false;
        }
        if self.is_solvable_without_downtime() {
            return scenario.allows_downtime && self.has_passing_shortage();
        }
        scenario.allows_downtime || self.placement.iter().any(|host| scenario.last_pod_blocks_replacement(*host))
    }

    fn terms(&self, variant: Variant) -> Terms {
        Terms {
            may_stop_last_pod: self.may_stop_last_pod(),
            may_skip_a_wait: self.scenario.allows_downtime && self.has_passing_shortage(),
            // The new pod starts only if the scheduler happens to put it beside the volume.
            finishes_only_by_luck: self.scenario.volume == Some(Volume::Held),
            has_broken_image: self.scenario.broken_image.is_some(),
            needs_a_stop: self.finishes_at_its_best == Some(false),
            has_controller: variant == Variant::Both,
        }
    }

    /// The label asks for a replica on each node at most, and the first pods show that they had to share.
    pub fn is_rightly_rejected(&self, variant: Variant) -> bool {
        let Scenario { before, after, highly_available, .. } = &self.scenario;
        let has_room =
            |node: &usize| self.scenario.rough_fit(before, *node).min(self.scenario.rough_fit(after, *node)) > 0;
        let nodes = (0..self.scenario.nodes.len()).filter(has_room).count() as i64;
        // No new node can reach a local volume.
        let is_free_to_move = self.scenario.volume != Some(Volume::Local);
        matches!(self.outcomes.get(variant as usize), Some(Outcome::Rejected(why)) if why.contains("[replicas-exceeded]"))
            && *highly_available
            && !(self.scenario.can_grow() && is_free_to_move)
            && before.replicas.max(after.replicas) > nodes
    }

    /// Whether it ran with a `Recreate` that the author did not write.
    pub fn is_given_recreate(&self, variant: Variant) -> bool {
        let is_recreate = self.ran(variant).is_some_and(|ran| ran.admitted.rolling.is_none());
        is_recreate && self.scenario.strategy["type"] != "Recreate"
    }

    /// How it fared beside no policy. A variant that was not run did no harm.
    pub fn verdict(&self, variant: Variant) -> Verdict {
        match (self.measured(Variant::NoPolicy), self.outcomes.get(variant as usize)) {
            (Some(without), Some(Outcome::Ran(with))) => compare(without, &with.measured, self.terms(variant)),
            (Some(_), Some(_)) if !self.is_rightly_rejected(variant) => Verdict::Worse(Harm::KeptFromRunning),
            _ => Verdict::NoWorse,
        }
    }

    /// Whether it waits and serves as the promises demand, although a reference finished.
    pub fn waits_rightly(&self, variant: Variant) -> bool {
        let waits = self.measured(variant).is_some_and(|measured| !measured.finished && !measured.ended_down());
        let terms = self.terms(variant);
        let needs_last_pod = self.scenario.after.replicas == 1 && !self.is_solvable_without_downtime();
        let must_wait = if needs_last_pod { !terms.may_stop_last_pod } else { self.finishes_at_its_best == Some(true) };
        self.is_solvable() && waits && (must_wait || terms.finishes_only_by_luck)
    }

    pub fn is_unfinished(&self, variant: Variant) -> bool {
        let was_run = self.outcomes.len() > variant as usize;
        let is_excused = self.is_rightly_rejected(variant) || self.waits_rightly(variant);
        was_run && self.is_solvable() && !self.finished(variant) && !is_excused
    }

    /// Whether it lost a Ready pod where a surge finished with none lost, of its own or another workload's. A surge
    /// that had to wait for a shortage to pass does not count, since nothing could prove its room.
    pub fn surge_would_spare(&self, variant: Variant) -> bool {
        let spares = |ran: &Ran| ran.measured.finished && ran.measured.lost() == 0 && !ran.evicted;
        self.loses_pods(variant) && self.references.iter().any(spares) && !self.has_passing_shortage()
    }

    pub fn loses_needlessly(&self, variant: Variant) -> bool {
        self.surge_would_spare(variant) && !self.scenario.author_accepts_loss()
    }

    /// Whether the controller leaves unfinished what the policy finishes alone, or keeps fewer pods Ready in it.
    pub fn controller_spoils(&self) -> bool {
        let (Some(alone), Some(both)) = (self.measured(Variant::Policy), self.measured(Variant::Both)) else {
            return false;
        };
        let verdict = compare(alone, both, self.terms(Variant::Both));
        alone.finished && verdict.is_worse()
    }

    /// How much longer the two together take to finish than the policy alone.
    pub fn delay(&self) -> Option<Duration> {
        let took = |variant| self.measured(variant).filter(|measured| measured.finished).map(|measured| measured.took);
        Some(took(Variant::Both)?.saturating_sub(took(Variant::Policy)?))
    }

    pub fn is_late(&self) -> bool {
        self.delay() > Some(LATE)
    }

    /// Whether the policy did harm, alone or with the controller, or the controller spoiled its work.
    pub fn is_harmed(&self) -> bool {
        self.verdict(Variant::Policy).is_worse() || self.verdict(Variant::Both).is_worse() || self.controller_spoils()
    }

    /// Whether the policy did worse than it could have.
    pub fn disagrees(&self) -> bool {
        let falls_short = self.is_unfinished(Variant::Policy) || self.loses_needlessly(Variant::Policy);
        self.is_harmed() || (falls_short && !self.scenario.has_stranger())
    }
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(f, "seed {}: old pods on nodes {:?} of {:?}", self.seed, self.placement, self.scenario)?;
        for (variant, outcome) in [Variant::NoPolicy, Variant::Policy, Variant::Both].into_iter().zip(&self.outcomes) {
            write!(f, "  {variant:?}: ")?;
            if variant != Variant::NoPolicy {
                let remarks = [
                    (", UNFINISHED", self.is_unfinished(variant)),
                    (", NEEDLESS", self.loses_needlessly(variant)),
                    (", waits rightly", self.waits_rightly(variant)),
                ];
                let remarks: String = remarks.iter().filter(|(_, holds)| *holds).map(|(word, _)| *word).collect();
                write!(f, "{:?}{remarks}: ", self.verdict(variant))?;
            }
            match outcome {
                Outcome::Ran(ran) => {
                    writeln!(f, "{ran}")?;
                    ran.measured.messages.iter().try_for_each(|message| writeln!(f, "    {message}"))?;
                }
                other => writeln!(f, "{other:?}")?,
            }
        }
        self.references.iter().skip(1).try_for_each(|ran| writeln!(f, "  reference: {ran}"))
    }
}
