//! A small fixed sample of `make conformance`.

use harness::conformance::{Rig, Suite};

use crate::support::*;

#[test]
fn a_fixed_sample_of_random_rollouts_meets_the_bar_with_no_disagreement() {
    let stage = shared_stage();
    let rig = Rig::install(&stage.plane).unwrap();
    for suite in [Suite::Plain, Suite::Real, Suite::Strangers] {
        let mut disagreements = String::new();
        let seeds: Vec<u64> = (0..12).collect();
        let report =
            rig.run(suite, &seeds, 12, |case| disagreements.extend(case.disagrees().then(|| case.to_string())));
        let report = report.unwrap();
        assert!(report.judged() >= 7 && report.passes() && disagreements.is_empty(), "{report}{disagreements}");
    }
}
