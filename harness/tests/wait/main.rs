//! `rollout-guard wait` on a real control plane. The kubelets and the autoscalers are stand-ins.

mod pipeline;
#[path = "../../src/bin/waits/story.rs"]
mod story;
#[path = "../../src/bin/waits/trial.rs"]
mod trial;

use std::time::Duration;

#[test]
fn it_fails_no_rollout_that_finishes_and_names_the_cause_of_each_broken_one() {
    let seeds = Vec::from_iter(0..story::PLOTS.len() as u64);
    let trials = trial::Stage::start().unwrap().run_all(&seeds, Duration::from_secs(1), false).unwrap();
    trials.iter().for_each(|trial| assert!(trial.miss.is_none(), "{trial}"));
    let limited = Vec::from_iter(trials.iter().filter(|it| it.story.is_limited && it.story.cause().is_some()));
    assert!(limited.iter().any(|it| it.report["unseen"].as_array().is_some_and(|it| !it.is_empty())));
}
