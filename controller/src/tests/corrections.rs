//! When a rollout that lacks room is corrected, and when it is only reported.

use rollout_guard_core::{CLAIM, NODE_POOL, POD, QUOTA};

use super::scene::{Doing::*, *};
use crate::{decision::Memory, patch::MANAGER};

const ZONE: &str = "topology.kubernetes.io/zone";

/// Each pod takes more than half a node, and the first new one has no room.
fn full(replicas: usize, nodes: usize) -> Scene {
    let scene = Scene::new(replicas as i64, json!({"cpu": "5"}), nodes).old(replicas, Serving).new_pod(Lacking("cpu"));
    scene.ours(rolling("25%", 0), "surge")
}

fn on_the_only_gpu() -> Scene {
    Scene::new(1, json!({"nvidia.com/gpu": "1"}), 1).old(1, Serving).new_pod(Lacking("nvidia.com/gpu"))
}

fn job_on(node: &str) -> Value {
    let container = json!({"name": "job", "resources": {"requests": {"cpu": "5"}}});
    json!({"metadata": {"name": "job"}, "spec": {"nodeName": node, "restartPolicy": "Never", "containers": [container]}})
}

#[test]
#[rustfmt::skip]
fn a_proven_lack_of_room_is_corrected_at_once_and_no_further_than_it_must_be() {
    let downtime = "1: set strategy Recreate (downtime until a new pod is Ready) as corrected";
    check(400, [
        ("the author's strategy is enough", full(4, 4), &["1: RolloutStuck", "1: set maxUnavailable: 25% as corrected"]),
        ("it is not", full(3, 3), &["1: RolloutStuck", "1: set maxSurge: 0, maxUnavailable: 1 as corrected"]),
        ("the only GPU", on_the_only_gpu(), &["1: RolloutStuck", "1: nominate app-new-1 for n0", downtime]),
        ("the last pod lacks CPU", full(1, 1), &["1: RolloutStuck"]),
        ("paused", full(3, 3).patched(json!({"spec": {"paused": true}})), &[]),
        ("skipped", full(3, 3).annotated("rollout-guard/skip", "surge"), &[]),
        ("rescued by hand", full(3, 3).ours(rolling(2, 0), "rescue"), &["1: RolloutStuck"]),
        ("it may only report", full(3, 3).enforcing_since(None), &["1: RolloutStuck", "1: CorrectionWithheld"]),
    ]);
}

#[test]
#[rustfmt::skip]
fn room_that_may_come_is_waited_for_except_to_take_our_own_tightening_back() {
    let joining = json!({"metadata": {"creationTimestamp": time(0)}, "status": {"conditions": [{"type": "Ready", "status": "False"}]}});
    let stop_first = "300: set maxSurge: 0, maxUnavailable: 1 as corrected";
    check(400, [
        ("a Job holds a node", full(3, 4).with(POD, job_on("n3")), &["1: RolloutStuck", "1: RolloutWaiting", stop_first]),
        ("only our tightening is in the way", full(4, 5).with(POD, job_on("n4")), &["1: RolloutStuck", "1: set maxUnavailable: 25% as corrected"]),
        ("the last pod waits for good", full(1, 2).with(POD, job_on("n1")), &["1: RolloutStuck"]),
        ("a node is joining", full(4, 5).node(4, joining), &["1: RolloutWaiting", "300: RolloutStuck", "300: set maxUnavailable: 25% as corrected"]),
    ]);
}

#[test]
#[rustfmt::skip]
fn a_rollout_of_smaller_pods_that_has_lacked_room_goes_first_until_its_last_pod_has_a_node() {
    let small = |replicas| Scene::new(replicas, json!({"cpu": "4100m"}), replicas as usize);
    let stuck = || small(3).old(3, Serving).new_pod(Lacking("cpu"));
    let between_pods = || small(3).old(2, Serving).new_pod(loading()).ours(rolling(0, 1), "corrected");
    let all_placed = small(3).new_pod(Serving).new_pod(Serving).new_pod(loading()).ours(rolling(0, 1), "corrected");
    let held = || stuck().with(POD, merged(job_on(""), json!({"spec": {"restartPolicy": "Always"}})));
    let owned = json!({"metadata": {"managedFields": [{"manager": MANAGER}, {"manager": "kubectl"}]}});
    let mistyped = json!({"spec": {"template": {"spec": {"nodeSelector": {"pool": "none"}}}}});
    let failing = Scene::new(4, json!({"cpu": "5"}), 4).old(4, crashing()).new_pod(Lacking("cpu")).ours(rolling("25%", 0), "surge");
    let at_once: &[&str] = &["1: RolloutStuck", "1: set maxUnavailable: 25% as corrected"];
    let later: &[&str] = &["1: RolloutWaiting", "300: RolloutStuck", "300: set maxUnavailable: 25% as corrected"];
    check(400, [
        ("it is about to be corrected", full(4, 4).beside(&[stuck()]), later),
        ("it waits for a Pending pod to go", full(4, 4).beside(&[held()]), later),
        ("that pod has stayed", full(4, 4).beside(&[held(), held()]), at_once),
        ("its next pod is yet to come", full(4, 4).beside(&[stuck(), between_pods()]), later),
        ("the controller is giving its fields up", full(4, 4).beside(&[stuck(), between_pods().patched(owned)]), later),
        ("its last pod has a node", full(4, 4).beside(&[stuck(), all_placed]), at_once),
        ("it has never lacked room", full(4, 4).beside(&[between_pods()]), at_once),
        ("its last pod waits for good", full(4, 4).beside(&[small(1).old(1, Serving).new_pod(Lacking("cpu"))]), at_once),
        ("its selector is mistyped", full(4, 4).beside(&[stuck().patched(mistyped)]), at_once),
        ("the larger one's old pods are failing", failing.beside(&[stuck()]), at_once),
        ("its pods are as large", full(4, 4).beside(&[full(3, 3)]), at_once),
    ]);
}

#[test]
fn a_pending_rival_is_named_only_where_it_keeps_a_pod_from_being_stopped() {
    let rival = merged(job_on(""), json!({"spec": {"restartPolicy": "Always"}}));
    let gpus = Scene::new(4, json!({"cpu": "5", "nvidia.com/gpu": "1"}), 4).old(4, Serving).new_pod(Lacking("cpu"));
    for (name, scene, is_named) in [
        ("three", full(3, 3), true),
        ("one", full(1, 1), true),
        ("taken back", gpus.ours(rolling("25%", 0), "surge"), false),
    ] {
        let message = scene.with(POD, rival.clone()).first_event(10);
        assert_eq!(message.contains("Pending pod could take its room"), is_named, "{name}: {message}");
        assert!(!message.contains("allow-downtime"), "{name}: {message}");
    }
}

#[test]
#[rustfmt::skip]
fn behind_a_queue_a_pod_stops_only_if_the_planner_proves_that_the_new_one_has_no_room() {
    let queued = |nodes| Scene::new(1, json!({"nvidia.com/gpu": "1"}), nodes).old(1, Serving).new_pod(Gated);
    let in_queue = json!({"metadata": {"labels": {"kueue.x-k8s.io/queue-name": "a"}}});
    let tightened = Scene::new(4, json!({}), 9).patched(in_queue).old(4, Serving).new_pod(Gated).ours(rolling("25%", 0), "surge");
    check(400, [
        ("the only GPU", queued(1), &["1: RolloutStuck", "1: RolloutWaiting", "60: nominate app-new-1 for n0", "60: set strategy Recreate (downtime until a new pod is Ready) as corrected"]),
        ("another is free", queued(2), &["1: RolloutStuck"]),
        ("our tightening is soon taken back anyway", tightened, &["1: RolloutStuck", "1: RolloutWaiting", "5: set maxUnavailable: 25% as corrected"]),
    ]);
}

fn in_zones(scene: Scene, zones: &[&str], labels: Value) -> Scene {
    let labels = |zone| json!({"metadata": {"labels": merged(labels.clone(), json!({ZONE: zone}))}});
    zones.iter().enumerate().fold(scene, |scene, (number, zone)| scene.node(number, labels(zone)))
}

#[test]
fn an_autoscaler_is_waited_for_only_if_its_node_could_take_the_new_pod() {
    let term = json!({"topologyKey": ZONE, "labelSelector": {"matchLabels": {"app": "app"}}});
    let affinity = json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}});
    let apart = on_the_only_gpu().patched(json!({"spec": {"template": {"spec": {"affinity": affinity}}}}));
    let corrected_at = |zones: &[&str]| {
        let requirements = json!([{"key": ZONE, "operator": "In", "values": zones}]);
        let pool =
            json!({"metadata": {"name": "general"}, "spec": {"template": {"spec": {"requirements": requirements}}}});
        let scene = in_zones(apart.clone(), &["a"], json!({"karpenter.sh/nodepool": "general"})).with(NODE_POOL, pool);
        let correction = scene.run(0, 400).into_iter().find(|step| step.ends_with("as corrected"));
        correction.map(|step| step.split(':').next().unwrap().to_owned())
    };
    assert_eq!((corrected_at(&["a"]).as_deref(), corrected_at(&["a", "b"])), (Some("1"), None));
}

#[test]
fn no_pod_is_stopped_before_the_scheduler_has_tried_a_node_that_has_just_come_back() {
    let selector = json!({"matchLabels": {"app": "app"}});
    let spread = json!({"topologyKey": ZONE, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": selector, "matchLabelKeys": ["pod-template-hash"]});
    let back = full(3, 4).patched(json!({"spec": {"template": {"spec": {"topologySpreadConstraints": [spread]}}}}));
    let back = in_zones(back, &["a", "b", "c", "a"], json!({}));
    let joining = json!({"metadata": {"creationTimestamp": time(0)}, "status": {"conditions": [{"type": "Ready", "status": "False"}]}});
    let memory = &mut Memory::default();
    assert_eq!(back.clone().node(3, joining).run_with(memory, 0, 14), ["1: RolloutWaiting"]);
    assert_eq!(back.run_with(memory, 15, 400).last().unwrap(), "26: set maxSurge: 0, maxUnavailable: 1 as corrected");
}

#[test]
fn a_pod_whose_volume_is_being_provisioned_is_neither_reported_nor_replaced() {
    let volumes = json!([{"name": "data", "ephemeral": {"volumeClaimTemplate": {"spec": {}}}}]);
    let metadata = json!({"name": "app-new-3-data", "annotations": {"volume.kubernetes.io/selected-node": "n0"}});
    let waiting = full(3, 3).patched(json!({"spec": {"template": {"spec": {"volumes": volumes}}}}));
    assert_eq!(waiting.with(CLAIM, json!({"metadata": metadata})).run(0, 120), [""; 0]);
}

#[test]
fn a_rollout_that_had_stalled_before_enforcing_began_gets_no_pod_stopped() {
    let inherited = |scene: Scene| scene.enforcing_since(Some(time(10))).run(10, 400);
    assert_eq!(inherited(on_the_only_gpu()), ["10: RolloutStuck", "10: CorrectionWithheld"]);
    assert_eq!(inherited(full(4, 4)), ["10: RolloutStuck", "10: set maxUnavailable: 25% as corrected"]);
    let allowed = inherited(full(3, 3).annotated("rollout-guard/allow-downtime", "true"));
    assert_eq!(allowed, ["10: RolloutStuck", "10: set maxSurge: 0, maxUnavailable: 1 as corrected"]);
}

#[test]
fn the_room_of_a_pod_that_our_strategy_stops_is_held_for_the_new_pod() {
    let stopping = Scene::new(3, json!({"cpu": "5"}), 3).old(2, Serving).old(1, Terminating).new_pod(Lacking("cpu"));
    assert_eq!(stopping.clone().ours(rolling(0, 1), "corrected").run(0, 5), ["0: nominate app-new-3 for n2"]);
    assert_eq!(stopping.authors(rolling(0, 1)).run(0, 5), [""; 0]);
    let queued =
        Scene::new(3, json!({"cpu": "5"}), 3).old(2, Serving).old(1, Terminating).new_pod(Gated).new_pod(Gated);
    assert_eq!(queued.ours(rolling(1, 1), "corrected").run(0, 0), [""; 0], "the queue decides which pod is next");
}

#[test]
fn a_replica_set_that_backs_off_from_a_quota_with_room_tries_again_under_the_authors_strategy_too() {
    let status = json!({"hard": {"pods": "2"}, "used": {"pods": "1"}});
    let scene = Scene::new(2, json!({}), 2)
        .new_pod(Serving)
        .with(QUOTA, json!({"metadata": {"name": "team"}, "spec": {"hard": {"pods": "2"}}, "status": status}))
        .refused("pods \"app\" is forbidden: exceeded quota: team, requested: pods=1, used: pods=2, limited: pods=2");
    assert_eq!(scene.clone().authors(rolling(1, 1)).run(0, 20), ["11: RolloutStuck", "11: retry app-new"]);
    assert_eq!(scene.ours(rolling(1, 1), "rescue").run(0, 20), ["11: RolloutStuck"]);
}

#[test]
fn an_event_says_that_a_stuck_rollout_has_recovered() {
    let memory = &mut Default::default();
    assert_eq!(full(1, 1).run_with(memory, 0, 5), ["1: RolloutStuck"]);
    let finished = Scene::new(1, json!({}), 1).new_pod(Serving).progressing("NewReplicaSetAvailable", 6);
    assert_eq!(finished.run_with(memory, 6, 400), ["6: RolloutRecovered"]);
    assert_eq!(finished.run(6, 400), [""; 0]);
}

#[test]
fn a_release_that_dies_soon_after_finishing_is_reported() {
    let finished = || Scene::new(1, json!({}), 1).progressing("NewReplicaSetAvailable", 0);
    let memory = &mut Default::default();
    assert_eq!(finished().new_pod(crashing()).run_with(memory, 20, 400), ["20: RolloutStuck"]);
    assert_eq!(memory.stuck.map(|cause| cause.name()), Some("crash-loop"));
    assert_eq!(finished().new_pod(Serving).run_with(memory, 401, 500), ["461: RolloutRecovered"]);
    assert_eq!(finished().new_pod(crashing()).run(301, 400), [""; 0], "that is no longer the release's doing");
    assert_eq!(finished().new_pod(Lacking("cpu")).run(20, 400), [""; 0], "nor is a lack of room");
}
