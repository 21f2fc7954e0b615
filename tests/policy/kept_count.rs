//! A write that would reset an autoscaler's count.

use crate::support::*;

fn scaled(patch: Value) -> World {
    nodes(30).defaults().with([merged(autoscaler(2, 30), patch)])
}

fn condition(kind: &str, status: &str) -> Value {
    json!({"status": {"conditions": [{"type": kind, "status": status}]}})
}

#[wasm_bindgen_test(unsupported = test)]
fn the_count_stays_only_while_an_autoscaler_is_in_charge() {
    let target = |patch: Value| json!({"spec": {"scaleTargetRef": patch}});
    for (case, world, new, count) in [
        ("a lower count", scaled(condition("ScalingActive", "True")), app(2), 20),
        ("no count", scaled(json!({})), app(1), 20),
        ("at its limit", scaled(condition("ScalingLimited", "False")), app(2), 20),
        ("an accelerator", scaled(json!({})), gpu(2), 20),
        ("zero", scaled(json!({})), app(0), 0),
        ("a higher count", scaled(json!({})), app(25), 25),
        ("no autoscaler", nodes(30).defaults(), app(2), 2),
        ("no metric", scaled(condition("ScalingActive", "False")), app(2), 2),
        ("no scale", scaled(condition("AbleToScale", "False")), app(2), 2),
        ("another name", scaled(target(json!({"name": "app-2"}))), app(2), 2),
        ("another kind", scaled(target(json!({"kind": "StatefulSet"}))), app(2), 2),
        ("another group", scaled(target(json!({"apiVersion": "example.com/v1"}))), app(2), 2),
        ("another namespace", scaled(json!({"metadata": {"namespace": "other"}})), app(2), 2),
        ("skipped", scaled(json!({})), app(2).annotated("rollout-guard/skip", "surge"), 2),
        ("an autoscaler's own write", scaled(json!({})).user(AUTOSCALER), app(2), 2),
        ("not looked up", scaled(json!({})).lookups(&ALL_LOOKUPS), app(2), 2),
    ] {
        let reply = world.update(&app(20).ready(), &new);
        assert_eq!((reply.replicas(), reply.text().contains("[replicas-kept]")), (Some(count), count == 20), "{case}");
    }
    assert!(scaled(json!({})).scale(20, 2).is_untouched());
}

#[wasm_bindgen_test(unsupported = test)]
fn it_says_how_to_take_replicas_out_and_its_output_is_stable() {
    let (world, old) = (scaled(json!({})), app(20).ready());
    let reply = world.update(&old, &app(2));
    assert_eq!(
        reply.warnings[0],
        "rollout-guard [replicas-kept] app: set replicas: 20 again because HPA app is in charge of the count"
    );
    reply.says("remove replicas from the manifest; the count will stay");
    let applied = old.clone().annotated("kubectl.kubernetes.io/last-applied-configuration", "{}");
    world.update(&applied, &app(2)).says("kubectl apply set-last-applied");
    assert!(world.update(&old, &reply.object).is_untouched());
}

#[wasm_bindgen_test(unsupported = test)]
fn other_modes_and_a_failed_lookup_let_the_write_pass_as_it_is() {
    for mode in ["validate", "warn"] {
        let reply = scaled(json!({})).set(json!({"mode": mode})).update(&app(20).ready(), &app(2).image(2));
        assert!(reply.says("[replicas-kept]").says("the steps that rollout-guard fix prints").is_untouched(), "{mode}");
    }
    let world = scaled(json!({})).set(json!({"cluster": {"onUnavailable": "reject"}})).failing("timeout");
    assert!(world.update(&app(20).ready(), &app(2)).says("[lookup-unavailable]").is_untouched());
}

#[wasm_bindgen_test(unsupported = test)]
fn only_a_lower_count_looks_the_autoscalers_up() {
    let lists = |new: Value| scaled(json!({})).update(&app(20).ready(), &new).listed().join(" ");
    assert_eq!(lists(app(2)), "HorizontalPodAutoscaler");
    for new in [app(20).image(2), app(21), app(0)] {
        assert!(!lists(new).contains("HorizontalPodAutoscaler"));
    }
}

#[wasm_bindgen_test(unsupported = test)]
fn the_rollout_is_planned_for_the_count_that_is_kept() {
    let apart = |replicas| app(replicas).one_per(HOSTNAME);
    let roll = |world: World| world.running(&apart(3), 0..3).update(&apart(3).ready(), &apart(2).image(2));
    let kept = roll(nodes(3).defaults().with([autoscaler(2, 3)]));
    assert_eq!((kept.replicas(), &*kept.strategy()), (Some(3), "0/1"));
    assert_ne!(roll(nodes(3).defaults()).strategy(), "0/1");
}
