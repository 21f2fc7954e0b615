//! The table, and whether it meets the bar.

use std::fmt;

use super::{
    Case,
    run::{Outcome, Variant},
};

/// The share of rollouts that may lose a Ready pod where surging would have finished without.
const NEEDLESS_LOSS_PERCENT: usize = 2;

pub struct Report {
    generated: usize,
    /// Those that start without the policy, and that a reference strategy finishes.
    cases: Vec<Case>,
    /// Those that start without the policy but that no reference finishes.
    hopeless: Vec<Case>,
}

impl Case {
    fn is_rejected(&self, variant: Variant) -> bool {
        matches!(self.outcomes[&variant], Outcome::Rejected)
    }

    fn is_unfinished(&self, variant: Variant) -> bool {
        !self.is_rejected(variant) && !self.outcomes[&variant].finished()
    }

    fn is_harmed(&self, variant: Variant) -> bool {
        self.is_unfinished(variant) && self.outcomes[&Variant::NoPolicy].finished()
    }

    /// Promise 1 holds as far as the lookups show. Nodes alone do not show other pods, quotas or where pods run.
    fn is_harmed_in_plain_sight(&self, variant: Variant) -> bool {
        self.is_harmed(variant) && (variant == Variant::AllLookups || self.scenario.is_plain_from_nodes())
    }

    fn surge_would_spare(&self, variant: Variant) -> bool {
        let surge = self.outcomes.get(&Variant::Surge);
        self.outcomes[&variant].lost_pods() && surge.is_some_and(|surge| surge.finished() && !surge.lost_pods())
    }

    fn loses_needlessly(&self, variant: Variant) -> bool {
        self.surge_would_spare(variant) && !self.scenario.author_accepts_loss()
    }

    /// Whether the policy, with all lookups, did worse than it should.
    pub fn disagrees(&self) -> bool {
        let all = Variant::AllLookups;
        self.outcomes.contains_key(&all)
            && (Variant::COMPARED.iter().any(|variant| self.is_harmed_in_plain_sight(*variant))
                || self.loses_needlessly(all)
                || (self.is_solvable() && self.is_unfinished(all)))
    }
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(f, "seed {}: {:?}", self.seed, self.scenario)?;
        for variant in Variant::COMPARED.iter().chain(&Variant::REFERENCES) {
            match self.outcomes.get(variant) {
                Some(Outcome::Ran { finished, account, .. }) => {
                    writeln!(f, "  {variant:?}: {}; {account}", if *finished { "finished" } else { "STUCK" })?;
                }
                Some(other) => writeln!(f, "  {variant:?}: {other:?}")?,
                None => {}
            }
        }
        Ok(())
    }
}

type Test = fn(&Case, Variant) -> bool;

impl Report {
    pub fn new(mut all: Vec<Case>) -> Self {
        all.sort_by_key(|case| case.seed);
        let generated = all.len();
        all.retain(|case| case.outcomes[&Variant::NoPolicy].started());
        let (cases, hopeless) = all.into_iter().partition(Case::is_solvable);
        Self { generated, cases, hopeless }
    }

    pub fn judged(&self) -> usize {
        self.cases.len()
    }

    fn seeds(cases: &[Case], variant: Variant, test: Test) -> Vec<u64> {
        cases.iter().filter(|case| test(case, variant)).map(|case| case.seed).collect()
    }

    /// The seeds that did not finish with all lookups, though they could have.
    pub fn unfinished(&self) -> Vec<u64> {
        let all = Variant::AllLookups;
        [Self::seeds(&self.cases, all, Case::is_unfinished), Self::seeds(&self.hopeless, all, Case::is_harmed)].concat()
    }

    /// The seeds that lost a Ready pod with all lookups, where surging would not have.
    pub fn needless(&self) -> Vec<u64> {
        Self::seeds(&self.cases, Variant::AllLookups, Case::loses_needlessly)
    }

    pub fn passes(&self) -> bool {
        self.unfinished().is_empty() && self.needless().len() * 100 <= self.judged() * NEEDLESS_LOSS_PERCENT
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (judged, hopeless) = (self.judged(), self.hopeless.len());
        let unstarted = self.generated - judged - hopeless;
        writeln!(
            f,
            "{} scenarios: {unstarted} do not start without the policy, and no reference finishes {hopeless}.\n",
            self.generated
        )?;
        writeln!(
            f,
            "| Of the other {judged} | No policy | Default settings and lookups | All lookups, `Adaptive` |\n|---|--:|--:|--:|"
        )?;
        let rows: [(&str, &[Case], Test); 8] = [
            ("Finished", &self.cases, |case, variant| case.outcomes[&variant].finished()),
            ("Rejected, with the reason", &self.cases, Case::is_rejected),
            ("Admitted and did not finish", &self.cases, Case::is_unfinished),
            ("... though it finished with no policy", &self.cases, Case::is_harmed),
            ("... and the enabled lookups show all that was in its way", &self.cases, Case::is_harmed_in_plain_sight),
            ("Lost a Ready pod where surging would not have", &self.cases, Case::loses_needlessly),
            ("The same, by the author's own choice of strategy", &self.cases, |case, variant| {
                case.surge_would_spare(variant) && case.scenario.author_accepts_loss()
            }),
            ("Among those no reference finishes: lost a Ready pod and still stuck", &self.hopeless, |case, variant| {
                case.is_unfinished(variant) && case.outcomes[&variant].lost_pods()
            }),
        ];
        for (name, cases, test) in rows {
            let counts = Variant::COMPARED.map(|variant| Self::seeds(cases, variant, test).len().to_string());
            writeln!(f, "| {name} | {} |", counts.join(" | "))?;
        }
        writeln!(f, "\nWith all lookups, seeds that did not finish: {:?}", self.unfinished())?;
        writeln!(f, "With all lookups, seeds that lost a pod needlessly: {:?}", self.needless())?;
        writeln!(
            f,
            "With default lookups, seeds that did not finish: {:?}",
            Self::seeds(&self.cases, Variant::DefaultLookups, Case::is_unfinished)
        )
    }
}
