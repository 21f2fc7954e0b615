use crate::scene::*;

/// A new pod on node `c` whose container has that state.
pub fn with_container(phase: &str, since: &str, container: Value) -> Scene {
    let conditions = ["PodScheduled", "Ready"].map(
        |it| json!({"type": it, "status": if it == "Ready" { "False" } else { "True" }, "lastTransitionTime": since}),
    );
    let container = merged(json!({"name": "app", "ready": false}), container);
    let status = json!({"phase": phase, "conditions": conditions, "containerStatuses": [container]});
    Scene::stuck().with(node("c", "4")).pod("new", "c", status)
}

pub fn waiting(reason: &str) -> Value {
    json!({"state": {"waiting": {"reason": reason}}})
}

#[test]
fn the_report_has_the_state_the_numbers_the_nodes_the_command_and_the_record() {
    let note = json!({"author": {"maxSurge": 1, "maxUnavailable": 1}, "set": {"maxSurge": 1, "maxUnavailable": 0}, "reason": "surge"});
    let record = json!({"version": 1, "strategy": note}).to_string();
    let run = Scene::stuck()
        .patched(json!({"metadata": {"annotations": {"rollout-guard/applied": record}}}))
        .run("-n shop deploy/web");
    assert_eq!((run.code, &*run.out), (1, include_str!("stuck.txt")));
}

#[test]
fn a_fault_of_a_new_pod_comes_before_another_ones_lack_of_room() {
    let running = |since: &str| json!({"state": {"running": {"startedAt": since}}});
    let killed = json!({"restartCount": 4, "state": {"terminated": {"exitCode": 137, "reason": "OOMKilled"}}});
    for (scene, verdict) in [
        (with_container("Pending", NOW, waiting("ErrImagePull")), "image-pull roll-back"),
        (with_container("Pending", NOW, waiting("CreateContainerConfigError")), "bad-config roll-back"),
        (with_container("Running", NOW, waiting("CrashLoopBackOff")), "crash-loop roll-back"),
        (with_container("Running", NOW, killed), "crash-loop roll-back"),
        (with_container("Running", LONG_AGO, running(LONG_AGO)), "not-ready roll-back"),
        (with_container("Pending", LONG_AGO, waiting("ContainerCreating")), "not-starting roll-back"),
        (Scene::stuck().last(json!({"spec": {"schedulingGates": [{"name": "queue"}]}})), "gated roll-back"),
        (with_container("Running", NOW, merged(running(NOW), json!({"restartCount": 2}))), "waiting null"),
        // Until it is Ready, nothing shows that the new revision is worth an old pod.
        (with_container("Running", LONG_AGO, running(NOW)), "waiting null"),
        (with_container("Pending", NOW, waiting("ContainerCreating")), "waiting null"),
    ] {
        assert_eq!(scene.verdict(), verdict);
    }
}

#[test]
fn a_kubelet_that_keeps_rejecting_the_new_pods_is_named_but_not_one_race() {
    let rejected = |count: u8| {
        let status = json!({"phase": "Failed", "reason": "TopologyAffinityError", "message": "no NUMA node fits"});
        let add = |scene: Scene, number| {
            scene
                .pod("new", "a", status.clone())
                .last(json!({"metadata": {"name": format!("web-{number}"), "creationTimestamp": NOW}}))
        };
        (0..count).fold(Scene::full(), add).explained()["cause"].take()
    };
    assert_eq!([&rejected(1)["code"], &rejected(5)["details"][0]], ["waiting", "no NUMA node fits"]);
}

#[test]
fn a_slow_starter_gets_the_time_that_its_probes_allow_and_a_failing_one_is_quoted() {
    let scene = with_container("Running", LONG_AGO, json!({"state": {"running": {"startedAt": LONG_AGO}}}));
    let probe = json!({"name": "app", "startupProbe": {"periodSeconds": 60, "failureThreshold": 30}});
    assert_eq!(scene.clone().last(json!({"spec": {"containers": [probe]}})).verdict(), "waiting null");
    let explanation = scene.warning("Unhealthy", "HTTP probe failed with statuscode: 503").explained();
    assert_eq!(explanation["cause"]["details"], json!(["HTTP probe failed with statuscode: 503"]));
    assert_eq!(explanation["inspect"][0], "kubectl -n shop logs pod/web-new-c -c app");
}

#[test]
fn a_volume_that_an_old_pod_has_attached_is_room_but_one_that_is_missing_is_not() {
    let creating = || with_container("Pending", LONG_AGO, waiting("ContainerCreating"));
    assert_eq!(
        creating().warning("FailedAttachVolume", "Multi-Attach error for volume").verdict(),
        "volume-in-use change-strategy"
    );
    assert_eq!(creating().warning("FailedMount", "secret \"tls\" not found").verdict(), "not-starting roll-back");
    let unbound = turned_away("0/3 nodes are available: pod has unbound immediate PersistentVolumeClaims.");
    assert_eq!(Scene::full().with(node("c", "4")).pod("new", "", unbound).verdict(), "unschedulable roll-back");
}

#[test]
fn a_pod_that_is_stopping_is_waited_for_until_it_overstays() {
    let recreate = |metadata: Value| {
        let scene = Scene::new(1, ["1", "1"]).with(node("a", "4")).old("a").last(json!({"metadata": metadata}));
        scene.patched(json!({"spec": {"strategy": {"type": "Recreate", "rollingUpdate": null}}, "status": null}))
    };
    assert_eq!(recreate(json!({"deletionTimestamp": NOW})).verdict(), "waiting null");
    assert_eq!(recreate(json!({"deletionTimestamp": LONG_AGO})).verdict(), "old-pod-lingers delete-pod");
    assert_eq!(
        recreate(json!({"deletionTimestamp": LONG_AGO, "finalizers": ["a/b"]})).verdict(),
        "old-pod-lingers null"
    );
}

#[test]
fn an_autoscaler_is_waited_for_but_not_for_ever() {
    let state = |scene: Scene| scene.run("-n shop web --settings elastic.yaml");
    let fresh = state(Scene::stuck().last(json!({"metadata": {"creationTimestamp": NOW}})));
    assert!(fresh.code == 0 && fresh.out.contains("waits for an autoscaler"), "{}", fresh.out);
    let stale = state(Scene::stuck());
    assert!(
        stale.code == 1 && stale.out.contains("not proven to finish: the autoscaler has brought no node"),
        "{}",
        stale.out
    );
}

#[test]
fn a_listing_leaves_out_what_has_finished() {
    let done = Scene::new(1, ["1", "1"])
        .pod("new", "a", ready())
        .patched(json!({"metadata": {"name": "done", "namespace": "other"}}));
    let scene = Scene::stuck().with(done.deployment);
    assert!(
        scene
            .run("-A")
            .out
            .contains("\n2 Deployments: 1 stuck, 0 progressing, 1 finished.\nOnly Deployments were looked at")
    );
    assert_eq!([scene.run("-n shop").code, scene.run("-n other").code, scene.run("-n other done").code], [1, 0, 0]);
}
