//! What the policy tells an author is true, and is theirs to act on unless it says otherwise.

use crate::support::*;

#[wasm_bindgen_test(unsupported = test)]
fn room_that_was_not_seen_is_not_called_free() {
    let (big, tenant) = (app(2).needs("cpu", "5"), app(1).needs("cpu", "1100m"));
    let busy = || nodes(2).with((0..2).map(|node| other_pod(&tenant, node)));
    let seen = busy().lookups(&ALL_LOOKUPS).create(&big);
    seen.says("the most free on any of 2 usable nodes is 1900m").says("free 3100m cpu on one node");
    let unseen = busy().create(&big);
    unseen.says("its own pods leave at most 3").says("keep 5 cpu free on one node");
    assert!(!unseen.text().contains("free 2 cpu"));
}

#[wasm_bindgen_test(unsupported = test)]
fn a_rejection_says_nothing_of_what_the_policy_would_only_have_kept() {
    let stored = nodes(3).stored(&app(3));
    let accepted = nodes(4).update(&stored, &app(4));
    accepted.says("[strategy-kept]").says("[spread-kept]");
    let rejected = nodes(3).update(&stored, &app(4));
    assert_eq!((rejected.says("[replicas-exceeded]").accepted, &rejected.warnings), (false, &Vec::new()));
}

#[wasm_bindgen_test(unsupported = test)]
fn a_stale_record_asks_nothing_of_the_author() {
    let stored = nodes(3).stored(&app(3));
    let reply = nodes(3).update(&stored, &stored.clone().annotated("rollout-guard/applied", "{}"));
    let words = "updated its own notes because they were out of date; nothing to do";
    assert_eq!(reply.warnings, [format!("rollout-guard [record-updated] app: {words}")]);
}

#[wasm_bindgen_test(unsupported = test)]
fn a_fix_in_the_policys_settings_or_rights_is_said_to_be_an_administrators() {
    let strict = |world: World| world.set(json!({"allowOverrides": false}));
    for (reply, words) in [
        (nodes(3).failing("Forbidden").create(&app(3)), "an administrator can grant"),
        (nodes(3).failing("not been granted access").create(&app(3)), "an administrator can add v1/Node"),
        (nodes(3).lookups(&[]).create(&app(3).host_port()), "an administrator can add Node"),
        (nodes(3).create(&app(4)), "have an administrator raise replicas.maxPerNode"),
        (strict(gpus(3)).create(&gpu(3)), "an administrator can set gpu.strategy"),
        (gpus(3).create(&gpu(3)), "annotate rollout-guard/gpu-strategy"),
    ] {
        assert!(reply.audit.to_string().contains(words), "{words:?} is not in {}", reply.audit);
    }
}
