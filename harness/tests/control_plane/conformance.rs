//! A small fixed sample of `make conformance`.

use harness::conformance::{Case, Report, Rig, Scenario, Shortage, Suite, Variant, Verdict, Volume};

use crate::support::*;

/// What the policy must make of a setback.
#[derive(Clone, Copy, Debug)]
enum Expected {
    FinishesWithNoPodLost,
    KeepsServing,
    Stops(Verdict),
}

/// Whether one replica that has the default strategy and no exclusive thing meets `shortage`.
fn last_pod_meets(scenario: &Scenario, shortage: Shortage) -> bool {
    scenario.shortage == Some(shortage) && is_ordinary(scenario) && scenario.before.replicas == 1
}

fn is_ordinary(scenario: &Scenario) -> bool {
    let needs_only_room = [scenario.before, scenario.after]
        .iter()
        .all(|pod| pod.device.is_none() && pod.port.is_none() && pod.anti_affinity.is_none() && pod.spread.is_none());
    needs_only_room && scenario.volume.is_none() && scenario.before.millicpus == scenario.after.millicpus
}

fn holds_only_gpu(scenario: &Scenario) -> bool {
    let devices: i64 = scenario.nodes.iter().map(|node| node.devices).sum();
    devices == 1 && scenario.before.device.is_some() && scenario.shortage.is_none() && scenario.tenants.is_empty()
}

/// Each setback, with the first seed that has it.
fn setbacks() -> Vec<(String, u64, Expected)> {
    let mut sample = Vec::new();
    let mut add = |name: &str, is_broken: bool, expected: Expected, has_it: &dyn Fn(&Scenario) -> bool| {
        let fits = |seed: &u64| {
            let scenario = Scenario::generate(Suite::Setbacks, *seed);
            let starts = scenario.rough_fit(&scenario.before, 0) >= scenario.before.replicas;
            let is_unadorned = scenario.strategy.is_null() && !scenario.highly_available;
            starts && is_unadorned && scenario.broken_image.is_some() == is_broken && has_it(&scenario)
        };
        let seed = (0..10_000).find(fits).unwrap_or_else(|| panic!("no seed has {name}"));
        sample.push((name.to_owned(), seed, expected));
    };
    for shortage in [Shortage::JobOnNodes, Shortage::JobInQuota, Shortage::CordonedNode, Shortage::RebootingNode] {
        add(&format!("the last pod and {shortage:?}"), false, Expected::FinishesWithNoPodLost, &|scenario| {
            last_pod_meets(scenario, shortage) && !scenario.allows_downtime
        });
    }
    add("three replicas and a Job", false, Expected::FinishesWithNoPodLost, &|scenario| {
        scenario.shortage == Some(Shortage::JobOnNodes) && is_ordinary(scenario) && scenario.before.replicas == 3
    });
    add("a Job and a broken image", true, Expected::KeepsServing, &|scenario| {
        last_pod_meets(scenario, Shortage::JobOnNodes) && !scenario.allows_downtime
    });
    add("full nodes", false, Expected::KeepsServing, &|scenario| {
        last_pod_meets(scenario, Shortage::FullNodes) && !scenario.allows_downtime
    });
    add("full nodes and leave for downtime", false, Expected::Stops(Verdict::PlannedStop), &|scenario| {
        last_pod_meets(scenario, Shortage::FullNodes) && scenario.allows_downtime
    });
    add("a held volume", false, Expected::KeepsServing, &|scenario| scenario.volume == Some(Volume::Held));
    add("the only GPU", false, Expected::Stops(Verdict::PlannedStop), &holds_only_gpu);
    add("the only GPU and a broken image", true, Expected::Stops(Verdict::PlannedStopLeftDown), &holds_only_gpu);
    sample
}

fn is_as_expected(case: &Case, expected: Expected) -> bool {
    case.measured(Variant::Policy).is_some_and(|measured| match expected {
        Expected::FinishesWithNoPodLost => measured.finished && measured.lost() == 0,
        Expected::KeepsServing => measured.lost() == 0,
        Expected::Stops(verdict) => case.verdict(Variant::Policy) == verdict,
    })
}

/// `fault` says what else is wrong with a case, if anything is.
fn meet_the_bar(rig: &Rig, suite: Suite, seeds: &[u64], fault: impl Fn(&Case) -> Option<String>) -> Report {
    let mut disagreements = String::new();
    let report = rig.run(suite, seeds, 12, |case| {
        let fault = fault(case).or_else(|| case.disagrees().then(String::new));
        disagreements.extend(fault.map(|fault| format!("{fault}\n{case}")));
    });
    let report = report.unwrap();
    assert!(report.passes() && disagreements.is_empty(), "{report}{disagreements}");
    report
}

/// It is one test, because a plane can have only one rig.
#[test]
fn a_fixed_sample_of_random_rollouts_meets_the_bar_with_no_disagreement() {
    let stage = shared_stage();
    let rig = Rig::install(&stage.plane).unwrap();

    let setbacks = setbacks();
    let seeds = Vec::from_iter(setbacks.iter().map(|(_, seed, _)| *seed));
    meet_the_bar(&rig, Suite::Setbacks, &seeds, |case| {
        let (name, _, expected) = setbacks.iter().find(|(_, seed, _)| *seed == case.seed).unwrap();
        (!is_as_expected(case, *expected)).then(|| format!("With {name}, the policy must do this: {expected:?}"))
    });

    // In seed 1029, one replica on a ReadWriteOncePod claim grows to two, so that no stop can finish the rollout.
    for (suite, more) in [(Suite::Plain, None), (Suite::Real, Some(1029)), (Suite::Strangers, None)] {
        let report = meet_the_bar(&rig, suite, &Vec::from_iter((0..12).chain(more)), |_| None);
        assert!(report.judged() >= 7, "{report}");
    }
}
