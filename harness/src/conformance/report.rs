//! The table, and whether it meets the bar.

use std::fmt;

use super::{
    Case,
    case::{LATE, Variant},
    comparison::{Harm, Verdict},
    measurement::Measurement,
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

type Test = fn(&Case, Variant) -> bool;

/// The rows that count against the policy. The report names their seeds.
const FAULTS: [(&str, Test); 8] = [
    ("Fared worse than with no policy", |case, variant| case.verdict(variant).is_worse()),
    ("... down for longer, with no planned stop", |case, variant| {
        case.verdict(variant) == Verdict::Worse(Harm::Outage)
    }),
    ("... by a stop of the last pod that was not announced", |case, variant| {
        case.verdict(variant) == Verdict::Worse(Harm::UnannouncedStop)
    }),
    ("... with fewer Ready pods at the end", |case, variant| {
        case.verdict(variant) == Verdict::Worse(Harm::FewerReadyAtEnd)
    }),
    ("... without the pods that were stopped for a broken image", |case, variant| {
        case.verdict(variant) == Verdict::Worse(Harm::NotBroughtBack)
    }),
    ("Did not finish, though a reference did", Case::is_unfinished),
    ("Lost a Ready pod needlessly", Case::loses_needlessly),
    ("Fared worse than with the policy alone", |case, variant| variant == Variant::Both && case.controller_spoils()),
];

const OTHER_ROWS: [(&str, Test); 12] = [
    ("Planned stops of the last pod", |case, variant| case.verdict(variant).is_planned_stop()),
    ("... that a broken image left with fewer Ready pods", |case, variant| {
        case.verdict(variant) == Verdict::PlannedStopLeftDown
    }),
    ("Stopped some pods on proof, which a broken image left stopped", |case, variant| {
        case.verdict(variant) == Verdict::StoppedOnProof
    }),
    ("Stopped some pods on proof, and brought them back from a broken image", |case, variant| {
        case.verdict(variant) == Verdict::BroughtBack
    }),
    ("Had no Ready pod at some time", |case, variant| case.measured(variant).is_some_and(Measurement::was_down)),
    ("... and at the end", |case, variant| case.measured(variant).is_some_and(Measurement::ended_down)),
    ("Waited and served, where only a forbidden stop would finish", Case::waits_rightly),
    ("Finished", Case::finished),
    ("... but only by the scheduler's retry after five minutes", |case, variant| {
        case.ran(variant).is_some_and(|ran| ran.measured.finished && ran.was_swept)
    }),
    ("Rejected by the replica bound that it asked for", Case::is_rightly_rejected),
    ("Given `Recreate` by the policy", Case::is_given_recreate),
    ("Lost a pod by the author's own strategy, where a surge would not have", |case, variant| {
        case.surge_would_spare(variant) && case.scenario.author_accepts_loss()
    }),
];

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

    fn seeds(&self, variant: Variant, test: Test) -> Vec<u64> {
        self.cases.iter().filter(|case| test(case, variant)).map(|case| case.seed).collect()
    }

    /// No scenario may fare worse or stay unfinished, and few may lose a Ready pod needlessly. Beside a stranger,
    /// only the first is promised.
    pub fn passes(&self) -> bool {
        if self.judged() == 0 || self.cases.iter().any(Case::is_harmed) {
            return false;
        }
        let one_in = match self.suite {
            Suite::Plain => 200,
            Suite::Real | Suite::Setbacks => 50,
            Suite::Strangers => return true,
        };
        let count = |test| self.seeds(Variant::Policy, test).len();
        count(Case::is_unfinished) == 0 && count(Case::loses_needlessly) * one_in <= self.judged()
    }

    /// The variants that were run, with their headings.
    fn columns(&self) -> Vec<(Variant, &'static str)> {
        let has_controller = self.cases.iter().any(|case| case.ran(Variant::Both).is_some());
        let both = has_controller.then_some((Variant::Both, "With the controller"));
        [(Variant::NoPolicy, "No policy"), (Variant::Policy, "`{}`")].into_iter().chain(both).collect()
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
        let columns = self.columns();
        let headings = Vec::from_iter(columns.iter().map(|(_, heading)| *heading));
        writeln!(f, "| Of {judged} | {} |\n|---|{}", headings.join(" | "), "--:|".repeat(columns.len()))?;
        for (name, test) in FAULTS.into_iter().chain(OTHER_ROWS) {
            let counts =
                Vec::from_iter(columns.iter().map(|(variant, _)| self.seeds(*variant, test).len().to_string()));
            writeln!(f, "| {name} | {} |", counts.join(" | "))?;
        }
        writeln!(f)?;
        for (variant, heading) in columns.iter().skip(1) {
            for (name, test) in FAULTS {
                let seeds = self.seeds(*variant, test);
                if !seeds.is_empty() {
                    writeln!(f, "{heading}: {name}: seeds {seeds:?}")?;
                }
            }
        }
        let mut delays: Vec<_> =
            self.cases.iter().filter_map(|it| Some((it.delay()?.as_secs_f64(), it.seed))).collect();
        delays.sort_by(|a, b| a.0.total_cmp(&b.0));
        if let Some((median, _)) = delays.get(delays.len() / 2) {
            let late = delays
                .iter()
                .filter(|it| it.0 > LATE.as_secs_f64())
                .map(|(delay, seed)| format!("{seed} ({delay:.0} s)"));
            writeln!(
                f,
                "With the controller, the median delay is {median:.1} s. Over 10 s: [{}].",
                Vec::from_iter(late).join(", ")
            )?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::{Case, Measurement, Report, Suite};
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
            measured: Measurement { replicas: 4, finished, fewest_ready, ready_at_end: 4, ..Measurement::default() },
            evicted: false,
            was_swept: false,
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

    /// One replica on full nodes, which sticks with no policy and finishes only by stop-first.
    fn last_pod(allows_downtime: bool, with_policy: Ran) -> Case {
        let mut case = case(Outcome::Ran(with_policy));
        case.scenario.after.replicas = 1;
        case.scenario.allows_downtime = allows_downtime;
        case.outcomes[0] = Outcome::Ran(ran(false, 1));
        case.references = vec![ran(false, 1), ran(true, 0)];
        case
    }

    #[test]
    fn a_last_pod_must_wait_unless_downtime_is_allowed_and_then_it_must_finish() {
        let passes = |case| Report::new(Suite::Setbacks, vec![case]).passes();
        let mut stopped = ran(true, 0);
        stopped.measured.messages.push("[downtime] the only pod stops".into());
        assert!(passes(last_pod(false, ran(false, 1))));
        assert!(!passes(last_pod(false, stopped.clone())));
        assert!(passes(last_pod(true, stopped)));
        assert!(!passes(last_pod(true, ran(false, 1))));
    }

    #[test]
    fn an_outage_that_only_the_controller_causes_fails_the_run() {
        let mut case = last_pod(false, ran(false, 1));
        case.outcomes.push(Outcome::Ran(ran(true, 0)));
        assert!(!Report::new(Suite::Setbacks, vec![case]).passes());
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
