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
    assert!(report.judged() >= 10 && report.unfinished().is_empty(), "{report}{disagreements}");
    // The scheduler may give a reference a luckier placement, and 2% of so few is none. With no policy, four lose a pod.
    assert!(report.needless().len() <= 2, "{report}{disagreements}");
}
