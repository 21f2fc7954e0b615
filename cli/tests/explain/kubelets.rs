//! States that take minutes to reach on real nodes, or that need a registry, a runtime or a node of another kind.

use crate::{
    causes::{waiting, with_container},
    scene::*,
};

/// The time so many seconds before [`NOW`].
fn ago(seconds: i64) -> String {
    let time = 1200 - seconds;
    format!("2026-01-01T00:{:02}:{:02}Z", time / 60, time % 60)
}

/// An Event about container `app` of the pod on node `c`.
fn event(reason: &str, message: &str, seconds_ago: i64) -> Value {
    let about = json!({"name": "web-new-c", "fieldPath": "spec.containers{app}"});
    json!({"kind": "Event", "metadata": {"namespace": "shop"}, "involvedObject": about, "reason": reason, "message": message, "lastTimestamp": ago(seconds_ago)})
}

fn progressing(reason: &str, seconds_ago: i64) -> Value {
    let condition = json!({"type": "Progressing", "reason": reason, "lastUpdateTime": ago(seconds_ago)});
    json!({"spec": {"progressDeadlineSeconds": 600}, "status": {"conditions": [condition]}})
}

fn failing(reason: &str, message: &str) -> Scene {
    with_container("Pending", NOW, json!({"state": {"waiting": {"reason": reason, "message": message}}}))
}

fn running_for(seconds: i64) -> Scene {
    with_container("Running", &ago(seconds + 1), json!({"state": {"running": {"startedAt": ago(seconds)}}}))
}

/// The policy's record of having changed the author's `maxUnavailable`.
fn recorded(authors: i64, set: i64, reason: &str) -> Value {
    let [author, set] = [authors, set].map(|pods| json!({"maxSurge": 1, "maxUnavailable": pods}));
    let record = json!({"version": 1, "strategy": {"author": author, "set": set, "reason": reason}});
    json!({"metadata": {"annotations": {"rollout-guard/applied": record.to_string()}}})
}

#[track_caller]
fn assert_says(scene: &Scene, verdict: &str, words: &str) {
    let said = scene.run("-n shop web").out;
    assert!(scene.verdict() == verdict && said.contains(words), "{}: {said}", scene.verdict());
}

#[test]
fn a_long_pull_is_progress_until_the_deadline_and_never_a_reason_to_roll_back() {
    let pulling = with_container("Pending", &ago(420), waiting("ContainerCreating")).with(event("Pulling", "", 415));
    assert_says(&pulling, "waiting null", "pod web-new-c has been pulling image web:2 for 6 min");
    let late = pulling.patched(progressing("ProgressDeadlineExceeded", 0));
    assert_says(&late, "not-starting null", "raise progressDeadlineSeconds");
}

#[test]
fn a_pull_that_runs_after_a_failed_one_is_progress_too() {
    let status = json!({"state": {"waiting": {"reason": "ErrImagePull", "message": "failed to copy: unexpected EOF"}}});
    let failed = with_container("Pending", &ago(400), status).with(event("Failed", "Failed to pull", 300));
    assert_eq!(failed.verdict(), "image-pull roll-back");
    let retrying = failed.with(event("Pulling", "", 280));
    assert_says(&retrying, "waiting null", "has been pulling image web:2 for 4 min");
}

#[test]
fn a_program_that_has_never_been_ready_is_starting_for_five_minutes_or_half_of_the_deadline() {
    assert_says(&running_for(100), "waiting null", "has been starting for 100 s");
    assert_eq!(running_for(310).verdict(), "not-ready roll-back");
    let patient = running_for(310).patched(json!({"spec": {"progressDeadlineSeconds": 3600}}));
    assert_eq!(patient.verdict(), "waiting null");
    let was_ready = with_container("Running", &ago(70), json!({"state": {"running": {"startedAt": ago(100)}}}));
    assert_eq!(was_ready.verdict(), "not-ready roll-back");
}

#[test]
fn a_missed_deadline_counts_only_against_a_pod_that_had_its_node_by_then() {
    assert_eq!(running_for(30).patched(progressing("ProgressDeadlineExceeded", 10)).verdict(), "not-ready roll-back");
    assert_eq!(running_for(30).patched(progressing("ProgressDeadlineExceeded", 60)).verdict(), "waiting null");
}

#[test]
fn an_image_that_cannot_be_inspected_gets_the_runtimes_words() {
    let message = "Failed to inspect image \"\": rpc error: code = Unknown desc = short name mode is enforcing, but image \
                   name nginx:latest returns ambiguous list";
    assert_says(&failing("ImageInspectError", message), "image-pull roll-back", "short name mode is enforcing");
}

#[test]
fn an_image_for_another_platform_gets_the_nodes_platform_and_the_selector() {
    for (os, architecture, selector) in [("windows", "amd64", "os: linux"), ("linux", "arm64", "arch: amd64")] {
        let mut scene = failing("ErrImagePull", "no match for platform in manifest: not found");
        let node = scene.others.iter_mut().find(|object| object["metadata"]["name"] == "c").unwrap();
        node["metadata"]["labels"] = json!({"kubernetes.io/os": os, "kubernetes.io/arch": architecture});
        assert_says(&scene, "image-pull roll-back", &format!("node c, which is {os}/{architecture}"));
        assert_says(&scene, "image-pull roll-back", &format!("nodeSelector: {{kubernetes.io/{selector}}}"));
    }
}

#[test]
fn a_pod_whose_volume_is_being_provisioned_is_starting_whatever_the_scheduler_last_said() {
    let waiting_for = |seconds: i64, status: Value, annotations: Value| {
        let metadata = json!({"name": "data", "namespace": "shop", "annotations": annotations});
        let claim = json!({"kind": "PersistentVolumeClaim", "metadata": metadata, "status": {"phase": "Pending"}});
        let volumes = json!([{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]);
        let pod = json!({"metadata": {"creationTimestamp": ago(seconds)}, "spec": {"volumes": volumes}});
        Scene::full().with(claim).pod("new", "", status).last(pod)
    };
    let selected = || json!({"volume.kubernetes.io/selected-node": "a"});
    for status in [json!({"phase": "Pending"}), turned_away("0/2 nodes are available: 2 Insufficient cpu.")] {
        assert_says(&waiting_for(90, status, selected()), "waiting null", "90 s for the volume of claim data");
    }
    assert_eq!(waiting_for(400, json!({"phase": "Pending"}), selected()).verdict(), "unschedulable roll-back");
    assert_eq!(waiting_for(90, turned_away("2 Insufficient cpu."), json!({})).verdict(), "no-room change-strategy");
}

#[test]
fn a_release_that_crashes_soon_after_it_finished_is_rolled_back_but_not_one_that_has_long_served() {
    let crashing = |finished: &str| {
        let container = merged(json!({"name": "app", "restartCount": 3}), waiting("CrashLoopBackOff"));
        let unready = json!({"type": "Ready", "status": "False", "lastTransitionTime": ago(30)});
        let status = json!({"phase": "Running", "conditions": [unready], "containerStatuses": [container]});
        let condition = json!({"type": "Progressing", "reason": "NewReplicaSetAvailable", "lastUpdateTime": finished});
        let scene = Scene::new(1, ["1", "1"]).with(node("a", "4")).pod("new", "a", status);
        scene.patched(json!({"status": {"conditions": [condition]}}))
    };
    assert_eq!(crashing(&ago(50)).verdict(), "crash-loop roll-back");
    assert_eq!(crashing("2025-12-01T00:00:00Z").verdict(), "crash-loop null");
}

#[test]
fn stopping_every_old_pod_is_offered_only_where_one_could_hold_a_lock() {
    let crashing = |end: Value| {
        let container = merged(waiting("CrashLoopBackOff"), json!({"lastState": {"terminated": end}}));
        with_container("Running", NOW, container)
    };
    let offers = |scene: Scene| scene.explained()["otherWay"].is_object();
    assert!(offers(crashing(json!({"exitCode": 1}))));
    assert!(!offers(crashing(json!({"exitCode": 137, "reason": "OOMKilled"}))));
    assert!(!offers(crashing(json!({"exitCode": 127}))));
    assert!(!offers(crashing(json!({"exitCode": 128, "reason": "StartError"}))));
    assert!(!offers(crashing(json!({"exitCode": 1})).pod("new", "b", ready())));
}

#[test]
fn the_authors_strategy_is_offered_where_the_policys_holds_pods_that_run_and_fail() {
    for scene in [with_container("Running", NOW, waiting("CrashLoopBackOff")), running_for(100), running_for(400)] {
        let way = scene.patched(recorded(1, 0, "surge")).explained()["otherWay"].take();
        let summary = "let 1 old pod stop first, as the author's own strategy does";
        assert_eq!([&way["summary"], &way["fewestReady"]], [&json!(summary), &json!(1)]);
    }
}

#[test]
fn after_a_bring_back_the_earlier_fault_is_the_cause_and_no_stop_is_offered() {
    let about = json!({"kind": "Deployment", "name": "web"});
    let told = json!({"kind": "Event", "metadata": {"namespace": "shop"}, "involvedObject": about, "reason": "BroughtBack", "message": "image web:2 cannot be pulled"});
    for reason in ["brought-back", "given-up"] {
        let scene = Scene::stuck().patched(recorded(0, 0, reason)).with(told.clone());
        assert_says(&scene, "brought-back roll-back", "image web:2 cannot be pulled");
        assert!(!scene.run("-n shop web").out.contains("stop first"));
    }
}

#[test]
fn a_pod_on_a_dead_node_is_replaced_when_its_toleration_ends() {
    let on_dead_node = |tolerations: Value| {
        let silent = json!({"type": "Ready", "status": "Unknown", "lastTransitionTime": ago(60)});
        let unready = json!({"type": "Ready", "status": "False", "lastTransitionTime": ago(60)});
        let status =
            json!({"phase": "Running", "conditions": [unready], "containerStatuses": [{"name": "app", "ready": true}]});
        let nodes = Scene::new(1, ["1", "1"])
            .with(node("b", "4"))
            .with(node("a", "4"))
            .last(json!({"status": {"conditions": [silent]}}));
        nodes.pod("new", "a", status).last(json!({"spec": {"tolerations": tolerations}}))
    };
    let usual = json!([{"key": "node.kubernetes.io/unreachable", "effect": "NoExecute", "tolerationSeconds": 300}]);
    assert_says(&on_dead_node(usual), "nodes-out delete-pod", "the pod will be replaced in 4 min");
    assert_says(&on_dead_node(json!([{"operator": "Exists"}])), "nodes-out delete-pod", "it will not be replaced");
}

#[test]
fn rejections_are_over_once_another_node_has_admitted_a_pod() {
    let mut scene = Scene::new(1, ["1", "1"]).with(node("a", "4")).with(node("b", "4"));
    for number in 0..5 {
        let status =
            json!({"phase": "Failed", "reason": "SysctlForbidden", "message": "Pod was rejected: forbidden sysctl"});
        let metadata = json!({"name": format!("web-new-{number}"), "creationTimestamp": ago(3)});
        scene = scene.pod("new", "a", status).last(json!({"metadata": metadata}));
    }
    assert_says(&scene, "not-starting roll-back", "node a keeps rejecting the new pods");
    let starting = json!({"phase": "Pending", "containerStatuses": [merged(json!({"name": "app"}), waiting("ContainerCreating"))]});
    let admitted = scene.pod("new", "b", starting).last(json!({"metadata": {"creationTimestamp": ago(2)}}));
    assert_eq!(admitted.verdict(), "waiting null");
}

#[test]
fn a_snapshot_that_the_node_has_lost_is_not_laid_to_the_images_name() {
    let lost = failing("ErrImagePull", "failed to prepare extraction snapshot \"x\": parent snapshot y does not exist");
    assert_says(&lost, "image-pull roll-back", "on the node or at the registry");
}
