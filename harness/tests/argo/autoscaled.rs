//! Git names `replicas`, and the real HorizontalPodAutoscaler controller has scaled past it.

use std::time::Duration;

use harness::{objects::merged, plane::process::eventually};
use serde_json::json;

use crate::{app::App, web, with_new_image, with_spec};

/// How many times the app that the policy skips is reset before the two are compared.
const RESETS: u64 = 5;

#[test]
#[ignore = "make argo-tests"]
fn self_heal_loses_no_pod_and_syncs_no_more_often_than_without_the_policy() {
    let skipped = merged(web(2), json!({"metadata": {"annotations": {"rollout-guard/skip": "all"}}}));
    let apps = [("autoscaled", web(2)), ("unguarded", skipped)].map(|(name, it)| App::start(name, &it, json!({})));
    apps.iter().for_each(|app| app.sandbox.autoscale(Some(6)).unwrap());
    let [guarded, unguarded] = &apps;
    guarded.sandbox.wait_for_autoscaler(6).unwrap();
    let generation = guarded.stored()["metadata"]["generation"].take();
    let has_looped = eventually(Duration::from_secs(600), || unguarded.heals() >= RESETS);
    let heals = [guarded.heals(), unguarded.heals()];
    assert!(has_looped && (2..=heals[1]).contains(&heals[0]), "{heals:?}");
    // The first sync notes the kept count in the record. No later one stores anything.
    let stored = guarded.stored();
    assert_eq!(stored["spec"]["replicas"], 6);
    assert!(stored["metadata"]["generation"].as_i64() <= generation.as_i64().map(|first| first + 1), "{stored}");

    for manifest in [with_new_image(&web(2)), with_spec(&with_new_image(&web(2)), json!({"replicas": null}))] {
        guarded.deliver(&manifest);
        let rollout = guarded.sandbox.wait(&guarded.stored(), crate::PATIENCE);
        assert_eq!((rollout.fewest_ready, &guarded.stored()["spec"]["replicas"]), (6, &json!(6)));
    }
    assert_eq!(guarded.compare(), "Synced");
}
