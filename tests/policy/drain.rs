//! The policy's answer to an eviction.

use crate::support::*;

/// The mock host's time, as a number and as text, and a minute before it.
const NOW: i64 = 1_767_225_600;
const JUST_NOW: &str = "2025-12-31T23:59:58Z";
const EARLIER: &str = "2025-12-31T23:59:00Z";

const NODE: usize = 0;
const DEPLOYMENT: usize = 1;
const POD: usize = 2;
const LEASE: usize = 3;

fn cordoned(at: &str) -> Value {
    json!({"spec": {"unschedulable": true, "taints": [{"key": "node.kubernetes.io/unschedulable", "timeAdded": at}]}})
}

fn tainted(key: &str, value: &str) -> Value {
    json!({"spec": {"unschedulable": null, "taints": [{"key": key, "value": value}]}})
}

fn marked(phase: &str, changed: i64, until: i64) -> Value {
    let mark = json!({"phase": phase, "replicaSet": "app-1", "began": NOW + changed, "changed": NOW + changed, "until": NOW + until, "serving": 1});
    json!({"metadata": {"annotations": {"rollout-guard/move": mark.to_string()}}})
}

/// A Ready pod of a labelled Deployment is on a node that has just been cordoned, and the controller is live.
fn draining() -> World {
    let deployment = merged(app(1), json!({"metadata": {"labels": {"rollout-guard/highly-available": "true"}}}));
    let pod = json!({
        "metadata": {"ownerReferences": [{"kind": "ReplicaSet", "name": "app-1", "controller": true}]},
        "spec": {"nodeName": "n0"},
        "status": {"conditions": [{"type": "Ready", "status": "True"}]},
    });
    let lease = object("Lease", "guard", json!({"spec": {"holderIdentity": "a", "renewTime": JUST_NOW}}));
    let world = nodes(1).node(NODE, cordoned(JUST_NOW)).with([deployment, object("Pod", "app-1-a", pod), lease]);
    world.defaults().set(json!({"controller": {"lease": "kubewarden/guard"}}))
}

fn changed(place: usize, patch: Value) -> World {
    draining().node(place, patch)
}

fn request(patch: Value) -> Value {
    let request = json!({
        "kind": {"group": "policy", "version": "v1", "kind": "Eviction"},
        "resource": {"group": "", "version": "v1", "resource": "pods"},
        "subResource": "eviction",
        "operation": "CREATE",
        "name": "app-1-a",
        "namespace": "default",
        "object": {"metadata": {"name": "app-1-a"}},
    });
    merged(request, patch)
}

#[wasm_bindgen_test(unsupported = test)]
fn a_held_eviction_gets_a_429_after_four_gets_of_which_only_the_lease_is_cached() {
    let world = draining();
    let gets = world.admit(request(json!({}))).calls;
    let gets =
        gets.iter().map(|(operation, query)| format!("{operation} {} {}", query["kind"], query["disable_cache"]));
    let expected = [("Pod", true), ("Deployment", true), ("Node", true), ("Lease", false)];
    assert_eq!(Vec::from_iter(gets), expected.map(|(kind, is_live)| format!("get_resource {kind:?} {is_live}")));

    let payload = json!({"request": request(json!({})), "settings": world.settings}).to_string();
    let response: Value = serde_json::from_slice(&rollout_guard::validate(payload.as_bytes(), &world)).unwrap();
    let message = "rollout-guard: [eviction-held] a replacement for pod app-1-a is about to start.";
    assert_eq!(response, json!({"accepted": false, "code": 429, "message": message}));
}

#[wasm_bindgen_test(unsupported = test)]
fn an_eviction_is_held_while_a_move_is_due_or_under_way() {
    let long_cordoned = || changed(NODE, cordoned(EARLIER));
    let detached =
        json!({"metadata": {"ownerReferences": [{"kind": "Deployment", "name": "app", "controller": true}]}});
    let written =
        json!({"metadata": {"managedFields": [{"time": JUST_NOW, "fieldsV1": {"f:spec": {"f:taints": {}}}}]}});
    let karpenter = || changed(NODE, tainted("karpenter.sh/disrupted", ""));
    for (name, world) in [
        ("the cordon has no taint yet", changed(NODE, json!({"spec": {"taints": null}}))),
        ("Karpenter has just tainted the node", karpenter().node(NODE, written)),
        ("Karpenter has just deleted it", karpenter().node(NODE, json!({"metadata": {"deletionTimestamp": JUST_NOW}}))),
        ("cluster-autoscaler", changed(NODE, tainted("ToBeDeletedByClusterAutoscaler", &(NOW - 5).to_string()))),
        ("waiting", long_cordoned().node(POD, marked("waiting", -50, 1))),
        ("replacing", long_cordoned().node(POD, marked("replacing", -50, 250)).node(POD, detached)),
        ("the mark is of an earlier cordon", changed(POD, marked("unclaimed", -50, -50))),
    ] {
        let reply = world.admit(request(json!({})));
        assert!(!reply.accepted && reply.message.contains("[eviction-held]"), "{name}: {reply:?}");
    }
}

#[wasm_bindgen_test(unsupported = test)]
fn any_other_eviction_passes_untouched_with_no_more_gets_than_it_takes() {
    let annotated = |value: &str| json!({"metadata": {"annotations": {"rollout-guard/skip": value}}});
    let of_job = json!({"metadata": {"ownerReferences": [{"kind": "Job", "name": "app-1", "controller": true}]}});
    let recreate = json!({"spec": {"strategy": {"type": "Recreate", "rollingUpdate": null}}});
    let tolerant = json!({"spec": {"template": {"spec": {"tolerations": [{"operator": "Exists"}]}}}});
    for (name, world, gets) in [
        ("no controller is named", draining().defaults(), 0),
        ("off", draining().set(json!({"drain": {"mode": "off"}})), 0),
        ("warn", draining().set(json!({"mode": "warn"})), 0),
        ("validate", draining().set(json!({"mode": "validate"})), 0),
        ("exempt", draining().set(json!({"exempt": {"namespaces": ["def*"]}})), 0),
        ("no lookup of pods", draining().lookups(&["Node", "Deployment"]), 0),
        ("the host fails", draining().failing("Forbidden"), 1),
        ("not Ready", changed(POD, json!({"status": {"conditions": []}})), 1),
        ("terminating", changed(POD, json!({"metadata": {"deletionTimestamp": JUST_NOW}})), 1),
        ("a Job's pod", changed(POD, of_job), 1),
        ("no label", changed(DEPLOYMENT, json!({"metadata": {"labels": null}})), 2),
        ("skipped", changed(DEPLOYMENT, annotated("spread, drain")), 2),
        ("no drain", changed(NODE, json!({"spec": {"unschedulable": null, "taints": null}})), 3),
        ("Recreate", changed(DEPLOYMENT, recreate), 3),
        ("it tolerates the cordon", changed(DEPLOYMENT, tolerant), 3),
        ("the controller never answered", changed(NODE, cordoned(EARLIER)), 3),
        ("a taint of unknown age", changed(NODE, tainted("karpenter.sh/disrupted", "")), 3),
        ("replaced", changed(POD, marked("replaced", -1, 100)), 3),
        ("declined", changed(POD, marked("declined", -1, 100)), 3),
        ("overdue", changed(POD, marked("overdue", -1, 30)), 3),
        ("at the deadline", changed(POD, marked("replacing", -1, 0)), 3),
        ("a deadline past the timeout", changed(POD, marked("replacing", -1, 9999)), 3),
        ("the Lease has lapsed", changed(LEASE, json!({"spec": {"renewTime": EARLIER}})), 4),
    ] {
        let reply = world.admit(request(json!({})));
        assert_eq!((reply.is_untouched(), reply.warnings.len(), reply.calls.len()), (true, 0, gets), "{name}");
    }
}

#[wasm_bindgen_test(unsupported = test)]
fn a_dry_run_passes_with_no_lookup() {
    for dry_run in [json!({"dryRun": true}), json!({"object": {"deleteOptions": {"dryRun": ["All"]}}})] {
        let reply = draining().admit(request(dry_run));
        assert!(reply.is_untouched() && reply.calls.is_empty(), "{reply:?}");
    }
}

#[wasm_bindgen_test(unsupported = test)]
fn the_selector_is_written_as_the_api_server_reads_it() {
    let requirement = |key, operator, values: &[&str]| json!({"key": key, "operator": operator, "values": values});
    let expressions = [
        requirement("a", "NotIn", &["x", "y"]),
        requirement("b", "Exists", &[]),
        requirement("c", "DoesNotExist", &[]),
    ];
    for (selector, expected) in [
        (Value::Null, "rollout-guard/highly-available=true"),
        (json!({}), ""),
        (json!({"matchLabels": {"team": "shop"}, "matchExpressions": expressions}), "team=shop,a notin (x,y),b,!c"),
    ] {
        let settings = rollout_guard_core::Settings::from_json(&json!({"drain": {"selector": selector}}).to_string());
        assert_eq!(settings.unwrap().drain_selector(), expected);
    }
}
