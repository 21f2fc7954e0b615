//! The table, and whether it meets the bar.

use std::fmt;

use super::{
    Case,
    case::{LATE, NO_POLICY, WITH_POLICY},
    scenario::Suite,
    twist::Twist,
};

pub struct Report {
    suite: Suite,
    generated: usize,
    /// Those that were not run, because they need DRA and the Kubernetes is too old.
    left_out: usize,
    /// Those that start without the policy.
    cases: Vec<Case>,
}

type Test = fn(&Case, usize) -> bool;

impl Report {
    pub fn new(suite: Suite, mut cases: Vec<Case>) -> Self {
        cases.sort_by_key(|case| case.seed);
        let generated = cases.len();
        cases.retain(Case::starts);
        Self { suite, generated, left_out: 0, cases }
    }

    #[must_use]
    pub fn leaving_out(self, left_out: usize) -> Self {
        Self { generated: self.generated + left_out, left_out, ..self }
    }

    pub fn judged(&self) -> usize {
        self.cases.len()
    }

    fn seeds(&self, variant: usize, test: Test) -> Vec<u64> {
        self.cases.iter().filter(|case| test(case, variant)).map(|case| case.seed).collect()
    }

    /// No scenario may fare worse or stay unfinished, and few may lose a Ready pod needlessly. Beside a stranger,
    /// only the first is promised.
    pub fn passes(&self) -> bool {
        let count = |test| self.seeds(WITH_POLICY, test).len();
        if self.cases.iter().any(Case::is_worse_with_both) {
            return false;
        }
        let one_in = match self.suite {
            Suite::Plain => 200,
            Suite::Real => 50,
            Suite::Strangers => return self.judged() > 0 && count(Case::is_worse) == 0,
        };
        let is_harmless = count(Case::is_worse) == 0 && count(Case::is_unfinished) == 0;
        self.judged() > 0 && is_harmless && count(Case::loses_needlessly) * one_in <= self.judged()
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (suite, judged) = (self.suite, self.judged());
        writeln!(f, "\n{suite:?}: {judged} of {} scenarios start without the policy.", self.generated)?;
        let with_dra = self.cases.iter().filter(|case| case.scenario.has(Twist::Dra)).count();
        match self.left_out {
            0 => writeln!(f, "Of those, {with_dra} use DRA.\n")?,
            count => writeln!(f, "Not run, for lack of DRA before Kubernetes 1.34: {count}.\n")?,
        }
        writeln!(f, "| Of {judged} | No policy | `{{}}` |\n|---|--:|--:|")?;
        let faults: [(&str, Test); 3] = [
            ("Fared worse than with no policy", Case::is_worse),
            ("Did not finish, though a reference did", Case::is_unfinished),
            ("Lost a Ready pod needlessly", Case::loses_needlessly),
        ];
        let others: [(&str, Test); 5] = [
            ("Finished", |case, variant| case.outcomes[variant].finished()),
            ("... but only by the scheduler's retry after five minutes", |case, variant| {
                case.outcomes[variant].ran().is_some_and(|ran| ran.finished && ran.was_swept)
            }),
            ("Rejected by the replica bound that it asked for", Case::is_rightly_rejected),
            ("Given `Recreate` by the policy", Case::is_given_recreate),
            ("Lost a pod by the author's own strategy, where a surge would not have", |case, variant| {
                case.surge_would_spare(variant) && case.scenario.author_accepts_loss()
            }),
        ];
        for (name, test) in faults.iter().chain(&others) {
            let counts = [NO_POLICY, WITH_POLICY].map(|variant| self.seeds(variant, *test).len().to_string());
            writeln!(f, "| {name} | {} |", counts.join(" | "))?;
        }
        writeln!(f)?;
        for (name, seeds) in faults.map(|(name, test)| (name, self.seeds(WITH_POLICY, test))) {
            if !seeds.is_empty() {
                writeln!(f, "{name}, with the policy: seeds {seeds:?}")?;
            }
        }
        let mut delays: Vec<_> =
            self.cases.iter().filter_map(|it| Some((it.delay()?.as_secs_f64(), it.seed))).collect();
        delays.sort_by(|a, b| a.0.total_cmp(&b.0));
        if let Some((median, _)) = delays.get(delays.len() / 2) {
            let worse = self.seeds(WITH_POLICY, |case, _| case.is_worse_with_both());
            writeln!(
                f,
                "With the controller too, of {}: unfinished or with fewer Ready pods, seeds {worse:?}.",
                delays.len()
            )?;
            let late = delays
                .iter()
                .filter(|it| it.0 > LATE.as_secs_f64())
                .map(|(delay, seed)| format!("{seed} ({delay:.0} s)"));
            writeln!(f, "The median delay is {median:.1} s. Over 10 s: [{}].", Vec::from_iter(late).join(", "))?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::{Case, Report, Suite};
    use crate::{
        conformance::{
            Scenario,
            run::{Admitted, Outcome, Ran},
        },
        objects::GPU,
    };

    /// Four replicas with a GPU that finish with three Ready when there is no policy, and with four by a surge.
    fn case(with_policy: Outcome) -> Case {
        let mut scenario = Scenario::generate(Suite::Plain, 0);
        (scenario.before.replicas, scenario.after.replicas, scenario.after.device) = (4, 4, Some(GPU));
        (scenario.strategy, scenario.highly_available) = (Value::Null, false);
        let mut case = Case::new(0, scenario);
        case.outcomes = vec![Outcome::Ran(ran(true, 3)), with_policy];
        case.references = vec![ran(true, 3), ran(true, 4)];
        case
    }

    fn passes(with_policy: Outcome) -> bool {
        Report::new(Suite::Plain, vec![case(with_policy)]).passes()
    }

    /// With `Recreate`.
    fn ran(finished: bool, fewest_ready: i64) -> Ran {
        Ran {
            admitted: Admitted::of(&json!({}), &json!({})),
            finished,
            fewest_ready,
            evicted: false,
            was_swept: false,
            took: <_>::default(),
        }
    }

    #[test]
    fn each_kind_of_harm_fails_the_run() {
        assert!(passes(Outcome::Ran(ran(true, 4))));
        let rejected = Outcome::Rejected("[replicas-exceeded]".into());
        let lesser = [ran(false, 4), ran(true, 2), ran(true, 3)].map(Outcome::Ran);
        for outcome in lesser.into_iter().chain([rejected, Outcome::NotStarted]) {
            assert!(!passes(outcome.clone()), "{outcome:?}");
        }
        assert!(!Report::new(Suite::Plain, Vec::new()).passes());
    }

    #[test]
    fn scenarios_that_were_left_out_are_counted() {
        let report = Report::new(Suite::Real, vec![case(Outcome::NotStarted)]).leaving_out(2).to_string();
        assert!(report.contains("1 of 3 scenarios") && report.contains("DRA before Kubernetes 1.34: 2."), "{report}");
    }

    #[test]
    fn a_needless_loss_passes_only_within_its_suites_limit_and_a_worse_one_never() {
        let one_in = |suite, count: usize, fewest_ready| {
            let readies = std::iter::repeat_n(4, count - 1).chain([fewest_ready]);
            Report::new(suite, readies.map(|ready| case(Outcome::Ran(ran(true, ready)))).collect()).passes()
        };
        for (suite, count) in [(Suite::Plain, 200), (Suite::Real, 50)] {
            assert!(one_in(suite, count, 3) && !one_in(suite, count - 1, 3) && !one_in(suite, count, 0), "{suite:?}");
        }
    }
}
