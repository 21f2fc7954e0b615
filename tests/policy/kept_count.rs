//! A write that would reset an autoscaler's count.

use rollout_guard_core::{Manifest, Settings, Snapshot, Store};

use crate::support::*;

fn scaled(patch: Value) -> World {
    nodes(30).defaults().manager("helm").with([merged(autoscaler(2, 30), patch)])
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
    let applied = old.clone().annotated("kubectl.kubernetes.io/last-applied-configuration", &app(2).to_string());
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
    let kept = roll(nodes(3).defaults().manager("helm").with([autoscaler(2, 3)]));
    assert_eq!((kept.replicas(), &*kept.strategy()), (Some(3), "0/1"));
    assert_ne!(roll(nodes(3).defaults()).strategy(), "0/1");
}

/// With the fields of the spec that `manager` owns.
fn owned(object: Value, manager: Value, fields: &[&str]) -> Value {
    let fields = Value::from_iter(fields.iter().map(|field| (format!("f:{field}"), json!({}))));
    merged(object, json!({"metadata": {"managedFields": [merged(manager, json!({"fieldsV1": {"f:spec": fields}}))]}}))
}

fn applied_by(manager: &str, object: Value, fields: &[&str]) -> Value {
    owned(object, json!({"manager": manager, "operation": "Apply"}), fields)
}

#[wasm_bindgen_test(unsupported = test)]
fn only_a_manifest_is_kept_from_lowering_the_count() {
    for (manager, new, count) in [
        ("kubectl-client-side-apply", app(2), 20),
        ("kubectl-replace", app(2), 20),
        ("argocd-controller", app(2), 20),
        ("kubectl", applied_by("kubectl", app(2), &["replicas", "template"]), 20),
        ("terraform", app(2).image(2), 20),
        ("", app(2), 2),
        ("kubectl-edit", app(2), 2),
        ("kubectl-edit", app(2).image(2), 2),
        ("kubectl-patch", app(2), 2),
        ("downscaler-controller", app(2).annotated("downscaler/original-replicas", "20"), 2),
        ("downscaler", applied_by("downscaler", app(2), &["replicas"]), 2),
    ] {
        assert_eq!(
            scaled(json!({})).manager(manager).update(&app(20).ready(), &new).replicas(),
            Some(count),
            "{manager}"
        );
    }
}

#[wasm_bindgen_test(unsupported = test)]
fn a_count_that_is_new_in_the_manifest_passes() {
    let client_side = |count: Option<i64>| {
        let manifest = merged(json!({"spec": {}}), json!({"spec": {"replicas": count}})).to_string();
        app(count.unwrap_or(1)).annotated("kubectl.kubernetes.io/last-applied-configuration", &manifest)
    };
    let server_side = |count: Option<i64>| {
        let fields: &[&str] = if count.is_some() { &["replicas", "template"] } else { &["template"] };
        applied_by("helm", app(count.unwrap_or(1)), fields)
    };
    let clients: [&dyn Fn(Option<i64>) -> Value; 2] = [&client_side, &server_side];
    for (first, second, count) in
        [(Some(4), Some(4), 20), (Some(4), None, 20), (Some(4), Some(1), 1), (None, Some(1), 1)]
    {
        for client in clients {
            let world = scaled(json!({}));
            let old = world.stored(&client(first));
            let reply = world.update(&old.spec(json!({"replicas": 20})).ready(), &client(second));
            assert_eq!(reply.replicas(), Some(count), "{first:?} to {second:?}: {}", reply.text());
            assert_eq!(reply.text().contains("is new in the manifest, so it replaces the 20 of HPA app"), count == 1);
        }
    }
}

#[wasm_bindgen_test(unsupported = test)]
fn the_controller_gives_the_manifests_count_back_when_the_same_release_takes_the_autoscaler_away() {
    const WRITTEN: i64 = 1_767_225_600;
    let by_helm = json!({"manager": "helm", "operation": "Update", "time": "2026-01-01T00:00:00Z"});
    let kept = scaled(json!({})).update(&app(20).ready(), &owned(app(2), by_helm.clone(), &["replicas"])).admitted();
    let released = |stored: &Value, autoscalers: Option<&[Value]>, seconds: i64| {
        let (mut store, kind) = (Store::default(), rollout_guard_core::AUTOSCALER);
        autoscalers.inspect(|_| store.know(kind));
        autoscalers.into_iter().flatten().for_each(|autoscaler| drop(store.apply(kind, &autoscaler.to_string())));
        let (json, settings) = (stored.to_string(), Settings::from_json("{}").unwrap());
        let manifest = Manifest::read(&json, "default").unwrap();
        manifest
            .release_kept_count(&settings, &Snapshot::of(&store), WRITTEN + seconds)
            .map(|correction| correction.words)
    };
    let retargeted = merged(autoscaler(2, 30), json!({"spec": {"scaleTargetRef": {"name": "green"}}}));
    assert_eq!(released(&kept, Some(&[]), 5).as_deref(), Some("scale to 2 replicas"));
    assert_eq!(released(&kept, Some(&[retargeted]), 5).as_deref(), Some("scale to 2 replicas"));

    let scaled_since = owned(kept.clone(), merged(by_helm, json!({"subresource": "scale"})), &["replicas"]);
    assert_eq!(released(&kept, Some(&[autoscaler(2, 30)]), 5), None, "the autoscaler is still there");
    assert_eq!(released(&kept, None, 5), None, "the autoscalers are unknown");
    assert_eq!(released(&kept, Some(&[]), 3600), None, "someone deleted it an hour later");
    assert_eq!(released(&scaled_since, Some(&[]), 5), None, "the count is no longer the kept one");
    assert_eq!(released(&kept.spec(json!({"replicas": 12})), Some(&[]), 5), None, "the count is another");
}

#[wasm_bindgen_test(unsupported = test)]
fn a_new_image_by_hand_does_not_make_the_manifests_count_look_new() {
    let world = |manager| scaled(json!({})).manager(manager);
    let scaled_up = world("helm").stored(&app(4)).spec(json!({"replicas": 20})).ready();
    let edited = world("kubectl-set").update(&scaled_up, &scaled_up.clone().image(2)).admitted();
    assert_eq!(world("helm").update(&edited, &app(4).image(3)).replicas(), Some(20));
}

#[wasm_bindgen_test(unsupported = test)]
fn a_count_that_another_scaler_set_is_lowered_with_a_warning() {
    let set_by = |manager: &str, fields: Value| {
        let managers = json!([{"manager": manager, "operation": "Update", "fieldsV1": {"f:spec": fields}}]);
        let old = merged(app(12).ready(), json!({"metadata": {"managedFields": managers}}));
        nodes(30).defaults().manager("helm").update(&old, &app(1))
    };
    let scaled = set_by("queue-scaler", json!({"f:replicas": {}}));
    assert_eq!(scaled.says("drops it from 12 pods, which queue-scaler set, to 1").replicas(), Some(1));
    assert!(!set_by("helm", json!({"f:replicas": {}, "f:template": {}})).text().contains("drops it"));
}
