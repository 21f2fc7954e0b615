//! A small fixed sample of `make conformance`.

use crate::support::*;

#[test]
fn a_fixed_sample_of_random_rollouts_agrees_with_the_planner() {
    let stage = stage_or_skip!();
    let seeds: Vec<u64> = (0..16).collect();
    let mut disagreements = String::new();
    let report = harness::conformance::run(&stage.plane, &seeds, 8, |case| {
        disagreements.extend(case.disagrees().then(|| case.to_string()));
    });
    let report = report.unwrap();
    assert!(report.passes() && report.judged() >= 10, "{report}{disagreements}");
}
