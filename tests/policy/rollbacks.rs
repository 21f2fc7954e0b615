//! Writes that must stop no pod, though their template is not the stored one.

use crate::support::*;

fn template(object: &Value) -> &Value {
    &object["spec"]["template"]
}

#[wasm_bindgen_test(unsupported = test)]
fn a_return_to_the_template_that_still_serves_gets_its_constraints_whatever_the_cluster_is_like_now() {
    let manifest = app(3).labelled().needs("cpu", "3");
    let world = || nodes(3).defaults().running(&manifest, 0..3);
    let filled = || world().with([other_pod(&manifest.clone().needs("cpu", "8"), 2)]);
    let good = world().stored(&manifest).ready();
    let unlabelled = merged(good.clone().image(2), json!({"metadata": {"labels": null}}));
    for bad in [good.clone().image(2), unlabelled, mistyped(&good, "typo")] {
        let bad = world().update(&good, &bad).admitted().rolling_out();
        let worse = world().update(&bad, &bad.clone().image(3)).admitted();
        for stored in [bad, worse] {
            let mut undo =
                merged(stored.clone(), json!({"metadata": {"annotations": good["metadata"]["annotations"]}}));
            undo["spec"]["template"] = template(&good).clone();
            for world in [world().node(2, cordoned()), filled(), world().failing("timeout")] {
                for back in [&undo, &manifest] {
                    assert_eq!(template(&world.update(&stored, back).admitted()), template(&good), "{stored} {back}");
                }
            }
        }
    }
    let next = world().update(&good, &good.clone().image(2));
    assert!(next.mutated && next.warnings.is_empty(), "{:?}", next.warnings);
    let finished = filled().update(&next.object.ready(), &manifest);
    assert!(finished.spread().starts_with("soft"), "once none of its pods is left, it is planned anew");
}

#[wasm_bindgen_test(unsupported = test)]
fn what_a_later_webhook_changed_or_filled_in_is_no_new_template() {
    let env = |names: &[&str]| json!({"env": Vec::from_iter(names.iter().map(|it| json!({"name": it, "value": "1"})))});
    let manifest = app(3).labelled().container(env(&["A", "B"])).container(json!({"imagePullPolicy": "IfNotPresent"}));
    let container = json!({"f:image": {}, "f:env": {r#"k:{"name":"A"}"#: {}, r#"k:{"name":"B"}"#: {}}});
    let fields = json!({"f:spec": {"f:template": {"f:spec": {"f:containers": {r#"k:{"name":"app"}"#: container}}}}});
    let owned = json!({"metadata": {"managedFields": [{"manager": "ci", "operation": "Update", "fieldsV1": fields}]}});
    let webhooks: [&dyn Fn(Value) -> Value; 7] = [
        &|it| it.container(json!({"image": "mirror.example.com/library/app:1"})),
        &|it| it.container(json!({"image": "app:1@sha256:0123"})),
        &|it| it.container(json!({"imagePullPolicy": "Always"})),
        &|it| it.container(env(&["PROXY", "A", "B"])),
        &|it| it.pod(json!({"imagePullSecrets": [{"name": "mirror"}]})),
        &|it| it.spec(json!({"template": {"metadata": {"labels": {"team": "a"}}}})),
        &|it| with_sidecar(&it, "1"),
    ];
    for (at, webhook) in webhooks.into_iter().enumerate() {
        let older = merged(webhook(manifest.clone()), owned.clone()).ready();
        let spread = |new: Value| nodes(3).defaults().update(&older, &new).spread();
        assert_eq!(spread(manifest.clone()), "", "webhook {at}");
        for edited in [manifest.clone().image(2), manifest.clone().container(env(&["A"]))] {
            assert_eq!(spread(edited), "hard hostname, soft zone", "webhook {at}");
        }
        let stored = merged(webhook(nodes(3).defaults().stored(&manifest)), owned.clone()).ready();
        let again = nodes(3).defaults().failing("timeout").update(&stored, &manifest).admitted();
        assert_eq!(template(&webhook(again)), template(&stored), "webhook {at}");
    }
}

#[wasm_bindgen_test(unsupported = test)]
fn the_device_that_a_broken_pod_holds_is_free_for_the_fix() {
    let (stored, broken) = (gpu(1).image(2).rolling_out(), own_pod(&gpu(1).image(2), 1));
    let fix = |pod: Value| {
        gpus(2).node(0, cordoned()).defaults().running(&gpu(1), [0]).with([pod]).update(&stored, &gpu(1).image(3))
    };
    for reason in ["ContainersNotReady", "ReadinessGatesNotReady"] {
        let unready = json!({"status": {"conditions": [{"type": "Ready", "status": "False", "reason": reason}]}});
        assert_eq!(fix(merged(broken.clone(), unready)).strategy(), "25%/0");
    }
    assert_eq!(fix(broken).says("[waits-for-room]").strategy(), "25%/25%");
}

#[wasm_bindgen_test(unsupported = test)]
fn a_release_notes_the_revision_whose_rollout_it_interrupts() {
    let world = || nodes(8).defaults();
    let interrupts = |object: &Value| {
        let record = object["metadata"]["annotations"]["rollout-guard/applied"].as_str().unwrap();
        record.parse::<Value>().unwrap()["interrupts"].as_u64()
    };
    let at = |object: Value, revision: &str, updated: i64, reason: &str| {
        let status = json!({"updatedReplicas": updated, "availableReplicas": 0, "conditions": [{"type": "Progressing", "reason": reason}]});
        let annotations = json!({"deployment.kubernetes.io/revision": revision});
        merged(object.ready(), json!({"metadata": {"annotations": annotations}, "status": status}))
    };
    let release = |stored: Value, image| world().update(&stored, &stored.clone().image(image)).admitted();
    let first = world().stored(&app(4));
    assert_eq!(
        interrupts(&release(at(first.clone(), "2", 4, "NewReplicaSetAvailable"), 2)),
        None,
        "its pods failed later"
    );
    assert_eq!(interrupts(&release(at(first.clone(), "2", 0, "ReplicaSetUpdated"), 2)), None, "it has no pod yet");

    let hotfix = release(at(first, "2", 4, "ReplicaSetUpdated"), 2);
    assert_eq!(interrupts(&hotfix), Some(2));
    assert!(world().update(&hotfix, &hotfix).is_untouched());
    assert_eq!(interrupts(&release(at(hotfix, "3", 4, "NewReplicaSetAvailable"), 3)), None);
}
