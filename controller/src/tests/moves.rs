//! The decisions of the `drain` rule, over a cache in which each decided mark takes effect.

use rollout_guard_core::{CLAIM, Kind, MOVE, NODE, POD, Policy, QUOTA, REPLICA_SET, SERVICE};

use super::scene::{Value, json, merged, rolling, time};
use crate::{
    cache::{self, Cache},
    key::Key,
    moves::{
        decide::{Situation, Step},
        patch,
    },
};

const HOSTNAME: &str = "kubernetes.io/hostname";

/// A labelled Deployment `app` whose pods are `app-1-a` and so on, on nodes `n0` to `n2` of 8 CPUs.
struct World {
    deployment: Value,
    set: Option<Value>,
    nodes: Vec<Value>,
    pods: Vec<Value>,
    others: Vec<(Kind, Value)>,
}

fn running(on: &[usize]) -> World {
    needing(json!({"cpu": "1"}), on)
}

fn needing(requests: Value, on: &[usize]) -> World {
    let container = json!({"name": "app", "resources": {"requests": requests}});
    let template = json!({"metadata": {"labels": {"app": "app"}}, "spec": {"containers": [container]}});
    let strategy = json!({"type": "RollingUpdate", "rollingUpdate": rolling("25%", "25%")});
    let deployment = json!({
        "metadata": {"name": "app", "namespace": "team", "uid": "1", "labels": {"rollout-guard/highly-available": "true"}},
        "spec": {"replicas": on.len(), "selector": {"matchLabels": {"app": "app"}}, "strategy": strategy, "template": template},
    });
    let owner = json!({"kind": "Deployment", "name": "app", "uid": "1", "controller": true});
    let set = json!({
        "metadata": {"name": "app-1", "namespace": "team", "uid": "2", "labels": {"pod-template-hash": "1"}, "ownerReferences": [owner]},
        "spec": {"replicas": on.len(), "selector": deployment["spec"]["selector"], "template": template},
    });
    let node = |number| {
        let (name, ready) =
            (format!("n{number}"), json!({"type": "Ready", "status": "True", "lastTransitionTime": time(-9999)}));
        let status = json!({"allocatable": {"cpu": "8", "pods": "110", "nvidia.com/gpu": "1"}, "conditions": [ready]});
        json!({"metadata": {"name": name, "labels": {HOSTNAME: name}}, "spec": {}, "status": status})
    };
    let world =
        World { deployment, set: Some(set), nodes: (0..3).map(node).collect(), pods: Vec::new(), others: Vec::new() };
    on.iter().fold(world, |world, node| world.pod(Some(*node), true))
}

impl World {
    /// Adds a pod of the ReplicaSet. The scheduler has refused one that has no node.
    fn pod(mut self, node: Option<usize>, is_ready: bool) -> Self {
        let name = format!("app-1-{}", char::from(b'a' + self.pods.len() as u8));
        let owner = json!({"kind": "ReplicaSet", "name": "app-1", "uid": "2", "controller": true});
        let condition = |kind, holds| json!({"type": kind, "status": if holds { "True" } else { "False" }});
        let pod = json!({
            "metadata": {"name": name, "namespace": "team", "labels": {"pod-template-hash": "1"}, "ownerReferences": [owner]},
            "spec": {"nodeName": node.map(|number| format!("n{number}"))},
            "status": {"phase": "Running", "conditions": [condition("PodScheduled", node.is_some()), condition("Ready", is_ready)]},
        });
        self.pods.push(merged(self.deployment["spec"]["template"].clone(), pod));
        self
    }

    fn replacement(self, node: usize) -> Self {
        self.pod(Some(node), true)
    }

    /// Changes the template, and adds its ReplicaSet with one pod. That is Ready if it has a node, and else lacks CPU.
    fn pod_of_next_revision(self, node: Option<usize>) -> Self {
        let world = self.template(json!({"hostname": "next"}));
        let metadata = json!({"name": "app-2", "uid": "3", "labels": {"pod-template-hash": "2"}});
        let spec = json!({"replicas": 1, "template": world.deployment["spec"]["template"]});
        let set = merged(world.set.clone().unwrap(), json!({"metadata": metadata, "spec": spec}));
        let mut world = world.with(REPLICA_SET, set).pod(node, node.is_some());
        let pod = world.pods.last_mut().unwrap();
        json_patch::merge(pod, &json!({"metadata": {"name": "app-2-a", "labels": {"pod-template-hash": "2"}}}));
        if node.is_none() {
            let refusal = json!({"reason": "Unschedulable", "message": "0/3 nodes are available: 3 Insufficient cpu."});
            json_patch::merge(&mut pod["status"]["conditions"][0], &refusal);
        }
        json_patch::merge(&mut pod["metadata"]["ownerReferences"][0], &json!({"name": "app-2", "uid": "3"}));
        world
    }

    /// The ReplicaSet has removed its newest pod.
    fn without_replacement(mut self) -> Self {
        self.pods.pop();
        self
    }

    fn evicted(mut self, pod: usize, at: i64) -> Self {
        let disrupted = json!({"type": "DisruptionTarget", "status": "True", "reason": "EvictionByEvictionAPI", "lastTransitionTime": time(at)});
        let patch = json!({"metadata": {"deletionTimestamp": time(at)}, "status": {"conditions": [disrupted]}});
        json_patch::merge(&mut self.pods[pod], &patch);
        self
    }

    fn node(mut self, number: usize, patch: Value) -> Self {
        json_patch::merge(&mut self.nodes[number], &patch);
        self
    }

    fn tainted(self, number: usize, key: &str, value: &str) -> Self {
        self.node(number, json!({"spec": {"taints": [{"key": key, "value": value, "effect": "NoSchedule"}]}}))
    }

    fn cordoned(self, number: usize, at: i64) -> Self {
        let taint = json!({"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule", "timeAdded": time(at)});
        self.node(number, json!({"spec": {"unschedulable": true, "taints": [taint]}}))
    }

    fn uncordoned(self, number: usize) -> Self {
        self.node(number, json!({"spec": {"unschedulable": null, "taints": null}}))
    }

    fn patched(self, patch: Value) -> Self {
        Self { deployment: merged(self.deployment, patch), ..self }
    }

    fn strategy(self, strategy: Value) -> Self {
        self.patched(json!({"spec": {"strategy": strategy}}))
    }

    fn template(self, pod: Value) -> Self {
        self.patched(json!({"spec": {"template": {"spec": pod}}}))
    }

    /// With the policy's hard spread, and its record of that.
    fn spread(self) -> Self {
        let constraint = json!({
            "maxSkew": 1, "topologyKey": HOSTNAME, "whenUnsatisfiable": "DoNotSchedule", "nodeTaintsPolicy": "Honor",
            "labelSelector": {"matchLabels": {"app": "app"}}, "matchLabelKeys": ["pod-template-hash"],
        });
        let record = json!({"version": 1, "spread": [{"topologyKey": HOSTNAME, "whenUnsatisfiable": "DoNotSchedule"}]});
        self.template(json!({"topologySpreadConstraints": [constraint]}))
            .patched(json!({"metadata": {"annotations": {"rollout-guard/applied": record.to_string()}}}))
    }

    fn with(mut self, kind: Kind, object: Value) -> Self {
        self.others.push((kind, merged(object, json!({"metadata": {"namespace": "team"}}))));
        self
    }

    /// Decides at that second with a new cache, as a controller that has just started would, and applies the marks.
    /// Each step is given as the pod's letter and its new phase. A `-` after it says that the replacement has to go.
    #[track_caller]
    fn at(mut self, second: i64, expected: &[&str]) -> Self {
        let mut cache = Cache::default();
        cache::kinds().for_each(|kind| cache.retain(kind, |_, _| true));
        let nodes = self.nodes.iter().map(|node| (NODE, node));
        let objects =
            nodes.chain(self.set.iter().map(|set| (REPLICA_SET, set))).chain(self.pods.iter().map(|pod| (POD, pod)));
        for (kind, object) in objects.chain(self.others.iter().map(|(kind, object)| (*kind, object))) {
            cache.apply(kind, &serde_json::from_str(&object.to_string()).unwrap());
        }
        let is_counted = |pod: &&Value| {
            pod["metadata"]["ownerReferences"][0]["kind"] == "ReplicaSet"
                && pod["metadata"]["deletionTimestamp"].is_null()
        };
        let pods = Vec::from_iter(self.pods.iter().filter(is_counted));
        let ready = pods.iter().filter(|pod| pod["status"]["conditions"][1]["status"] == "True").count();
        let status = json!({"replicas": pods.len(), "updatedReplicas": pods.len(), "availableReplicas": ready});
        let json = merged(json!({"status": status}), self.deployment.clone()).to_string();
        let (policy, key) = (&Policy::of_spec(&Value::Null, String::new()).unwrap(), &Key::new("team", "app"));
        let situation = Situation {
            policy,
            cache: &cache,
            key,
            uid: Some("1"),
            json: Some(&json),
            started: time(-9999).as_second(),
            enforcing_since: time(-99_999).as_second(),
        };
        let decision = situation.decide(time(second).as_second());
        let (steps, notes): (Vec<_>, Vec<_>) = decision.steps.into_iter().map(|step| self.take(step)).unzip();
        assert_eq!(steps, expected, "at {second} s: {notes:?}");
        self
    }

    fn take(&mut self, step: Step) -> (String, String) {
        let change = match step {
            Step::Evict { pod } => return (format!("{} evicted", &pod[6..]), String::new()),
            Step::Mark(change) => change,
        };
        let mut patch = patch::mark(change.set.as_deref(), change.before.as_ref(), change.after.as_ref());
        if let Some(owners) = patch.pointer_mut("/metadata/ownerReferences") {
            *owners = json!([owners[1]]);
        }
        let pod = self.pods.iter_mut().find(|pod| pod["metadata"]["name"] == change.pod).unwrap();
        json_patch::merge(pod, &patch);
        let phase = pod["metadata"]["labels"][MOVE].as_str().unwrap_or("unmarked");
        (format!("{} {phase}{}", &change.pod[6..], if change.leaves_a_surplus { "-" } else { "" }), change.note)
    }
}

/// One replica, whose replacement has just been asked for.
fn moving() -> World {
    running(&[0]).at(0, &[]).cordoned(0, 0).at(0, &["a replacing"])
}

#[test]
fn a_pod_is_released_to_the_drainer_once_its_replacement_is_available() {
    let starting = moving().at(1, &[]).pod(Some(1), false).at(60, &[]);
    let metadata = &starting.pods[0]["metadata"];
    assert_eq!(metadata["labels"], json!({"app": "app", MOVE: "replacing"}));
    assert_eq!(metadata["ownerReferences"][0]["kind"], "Deployment");
    let ready = starting.without_replacement().replacement(1);
    let within_min_ready_seconds = ready.patched(json!({"status": {"availableReplicas": 0}})).at(61, &[]);
    let available = within_min_ready_seconds.patched(json!({"status": null})).at(70, &["a replaced"]);
    available.at(71, &[]).evicted(0, 75).at(75, &[]).at(999, &[]);
}

#[test]
fn a_bare_cordon_keeps_the_pod_and_starts_no_second_move_until_there_is_news() {
    let idle = || {
        let replaced = moving().replacement(1).at(12, &["a replaced"]).at(299, &[]);
        replaced.at(300, &["a unclaimed-"]).without_replacement().at(301, &[]).at(9999, &[])
    };
    assert_eq!(idle().pods[0]["metadata"]["labels"]["pod-template-hash"], "1");
    assert_eq!(idle().pods[0]["metadata"]["ownerReferences"][0]["kind"], "ReplicaSet");
    idle().uncordoned(0).at(400, &["a unmarked"]);
    idle().cordoned(0, 400).at(400, &["a replacing"]);
    idle().pod(Some(0), true).evicted(1, 400).at(400, &["a replacing"]);
}

#[test]
fn a_replacement_that_does_not_start_holds_the_drain_only_until_the_deadline() {
    let overdue = || moving().pod(Some(1), false).at(299, &[]).at(300, &["a overdue"]).at(329, &[]);
    overdue().at(330, &["a failed-"]).without_replacement().at(9999, &[]);
    overdue().without_replacement().replacement(1).at(329, &["a replaced"]).at(358, &[]);
}

#[test]
fn under_cluster_autoscaler_the_hold_ends_within_its_two_minutes() {
    const SAFE: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";
    let tainted = || running(&[0]).tainted(0, "ToBeDeletedByClusterAutoscaler", &time(0).as_second().to_string());
    let moving = tainted().at(3, &["a replacing"]).at(99, &[]).at(100, &["a overdue"]);
    assert_eq!(moving.pods[0]["metadata"]["annotations"][SAFE], "true");
    assert_eq!(moving.uncordoned(0).at(101, &["a unmarked-"]).pods[0]["metadata"]["annotations"], json!({}));
    tainted().at(100, &["a declined"]).at(101, &[]);
}

fn emptied(world: World) -> World {
    World { set: world.set.map(|set| merged(set, json!({"spec": {"replicas": 0}}))), ..world }
}

#[test]
fn the_pod_serves_on_while_a_rollout_has_stopped_its_replacement_and_has_no_pod_available() {
    let replaced = moving().replacement(1).at(12, &["a replaced"]);
    let about_to_stop = emptied(replaced).at(19, &["a replacing"]);
    let waiting = about_to_stop.without_replacement().at(20, &[]).uncordoned(0).at(999, &[]);
    waiting.pod_of_next_revision(Some(1)).at(1000, &["a unmarked-"]);
}

/// One replica, whose replacement has just been asked for. Only `n1` has room for it, and for no further pod.
fn moving_into_the_last_room() -> World {
    needing(json!({"cpu": "5"}), &[0]).tainted(2, "dedicated", "batch").cordoned(0, 0).at(0, &["a replacing"])
}

#[test]
fn a_replacement_that_no_drain_needs_goes_only_if_that_lets_a_rollout_in() {
    let replaced = || moving_into_the_last_room().replacement(1).at(12, &["a replaced"]);
    replaced().pod(None, false).at(42, &[]);
    replaced().pod_of_next_revision(None).at(41, &[]).at(42, &["a unclaimed-"]).at(43, &[]);
    replaced().template(json!({"nodeSelector": {"mistyped": "true"}})).pod_of_next_revision(None).at(42, &[]);
}

#[test]
fn a_rollouts_pending_pod_does_not_end_a_move_whose_replacement_is_starting() {
    moving_into_the_last_room().pod(Some(1), false).pod_of_next_revision(None).at(15, &[]).at(299, &[]);
}

#[test]
fn the_eviction_is_held_again_if_the_replacement_fails_in_good_time() {
    let failing = |world: World| world.without_replacement().pod(Some(2), false);
    let replaced = || moving().replacement(1).at(12, &["a replaced"]);
    failing(replaced()).at(20, &["a replacing"]).at(21, &[]).replacement(1).at(40, &["a replaced"]);
    failing(replaced()).at(270, &[]);

    let mending = || running(&[0, 0, 1, 1]).spread().at(0, &["d replacing"]).replacement(2).at(12, &["d replaced"]);
    failing(mending()).at(13, &["d replacing"]);
    failing(mending()).at(270, &[]);
}

#[test]
fn whatever_happens_in_the_middle_the_pod_goes_back_to_its_replica_set() {
    for world in [
        moving().uncordoned(0),
        emptied(moving()).patched(json!({"spec": {"replicas": 0}})),
        moving().strategy(json!({"type": "Recreate", "rollingUpdate": null})),
        moving().patched(json!({"metadata": {"labels": null}})),
        moving().patched(json!({"metadata": {"annotations": {"rollout-guard/skip": "drain"}}})),
    ] {
        let metadata = &world.at(5, &["a unmarked-"]).pods[0]["metadata"];
        assert_eq!(metadata["labels"], json!({"app": "app", "pod-template-hash": "1"}));
        assert_eq!(metadata["ownerReferences"][0]["uid"], "2");
    }
    World { set: None, ..moving() }.at(5, &["a replaced"]).at(6, &["a evicted"]);
}

#[test]
fn the_move_of_another_installation_is_left_alone() {
    let mut world = moving().patched(json!({"metadata": {"labels": null}}));
    let annotation = &mut world.pods[0]["metadata"]["annotations"][MOVE];
    let mark = merged(annotation.as_str().unwrap().parse().unwrap(), json!({"by": "kubewarden/other"}));
    *annotation = mark.to_string().into();
    world.at(5, &[]).uncordoned(0).at(6, &[]);
}

#[test]
fn no_pod_is_added_where_the_author_or_the_cluster_rules_it_out() {
    let claim =
        |mode| json!({"metadata": {"name": "data"}, "spec": {"accessModes": [mode]}, "status": {"phase": "Bound"}});
    let mounting = |mode| {
        let volumes = json!({"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]});
        running(&[0]).template(volumes).with(CLAIM, claim(mode))
    };
    let quota = |pods: &str| {
        let status = json!({"hard": {"pods": pods}, "used": {"pods": "1"}});
        running(&[0])
            .with(QUOTA, json!({"metadata": {"name": "team"}, "spec": {"hard": {"pods": pods}}, "status": status}))
    };
    let gpu = |on| needing(json!({"nvidia.com/gpu": "1"}), on);
    let note = json!({"author": rolling("25%", "25%"), "set": "Recreate", "reason": "accelerator"});
    let record = json!({"rollout-guard/applied": json!({"version": 1, "strategy": note}).to_string()});
    let recreate = || json!({"type": "Recreate", "rollingUpdate": null});
    let by_hash = json!({"metadata": {"name": "app"}, "spec": {"selector": {"pod-template-hash": "1"}}});
    let cases = [
        ("Recreate", running(&[0]).strategy(recreate()), "a declined"),
        ("maxSurge: 0", running(&[0]).strategy(json!({"rollingUpdate": rolling(0, 1)})), "a declined"),
        (
            "our own Recreate",
            gpu(&[0]).strategy(recreate()).patched(json!({"metadata": {"annotations": record}})),
            "a replacing",
        ),
        ("a free GPU", gpu(&[0, 1]), "a replacing"),
        ("no free GPU", gpu(&[0, 1, 2]), "a declined"),
        ("no CPU", needing(json!({"cpu": "5"}), &[0, 1, 2]), "a declined"),
        ("no other node", running(&[0]).cordoned(1, 0).cordoned(2, 0), "a declined"),
        ("our hard spread", running(&[0, 1, 2]).spread(), "a replacing"),
        ("a full quota", quota("1"), "a declined"),
        ("a quota with room", quota("2"), "a replacing"),
        ("ReadWriteOnce", mounting("ReadWriteOnce"), "a declined"),
        ("ReadWriteMany", mounting("ReadWriteMany"), "a replacing"),
        (
            "it tolerates the cordon",
            running(&[0]).template(json!({"tolerations": [{"operator": "Exists"}]})),
            "a declined",
        ),
        ("a Service selects the hash", running(&[0]).with(SERVICE, by_hash), "a declined"),
    ];
    for (name, world, expected) in cases {
        println!("{name}");
        world.cordoned(0, 0).at(0, &[expected]).at(1, &[]);
    }
    running(&[0]).patched(json!({"metadata": {"labels": null}})).cordoned(0, 0).at(0, &[]);
}

#[test]
fn a_move_begins_when_room_appears_and_ends_when_the_room_is_taken() {
    let declined = running(&[0]).cordoned(0, 0).cordoned(1, 0).cordoned(2, 0).at(0, &["a declined"]);
    let moving = declined.uncordoned(1).at(500, &["a replacing"]).pod(None, false).at(520, &[]);
    moving.cordoned(1, 520).at(521, &["a failed-"]).without_replacement().uncordoned(1).at(522, &[]);
}

#[test]
fn no_more_pods_move_at_once_than_max_surge_allows() {
    let first = running(&[0, 0, 1]).cordoned(0, 0).at(0, &["a replacing", "b waiting"]).at(1, &[]);
    let second = first.replacement(2).at(12, &["a replaced"]).at(60, &[]).evicted(0, 61).at(61, &["b replacing"]);
    second.at(62, &[]).replacement(2).at(73, &["b replaced"]);

    let both = running(&[0, 0, 1]).strategy(json!({"rollingUpdate": rolling(2, 0)})).cordoned(0, 0);
    let both = both.at(0, &["a replacing", "b replacing"]).at(1, &[]);
    both.replacement(2).at(12, &["a replaced"]).at(13, &[]).replacement(2).at(14, &["b replaced"]);

    let never_its_turn = running(&[0, 0]).cordoned(0, 0).at(0, &["a replacing", "b waiting"]);
    never_its_turn.at(300, &["a overdue", "b failed"]);
}

#[test]
fn a_replaced_pod_that_nobody_evicts_makes_way_for_one_on_another_cordoned_node() {
    let world = running(&[0, 1]).cordoned(0, 0).cordoned(1, 0).at(0, &["a replacing", "b waiting"]);
    let world = world.replacement(2).at(10, &["a replaced"]).at(39, &[]).at(40, &["a waiting-"]).at(40, &[]);
    world.without_replacement().at(41, &["b replacing"]);
}

#[test]
fn a_broken_spread_is_mended_by_one_move() {
    let moving = running(&[0, 0, 1, 1]).spread().at(0, &["d replacing"]).at(1, &[]);
    moving.replacement(2).at(12, &["d replaced"]).at(13, &["d evicted"]).evicted(3, 13).at(14, &[]).at(9999, &[]);
}

#[test]
fn a_move_that_does_not_mend_the_spread_is_not_tried_again_until_a_node_returns() {
    let moving = running(&[0, 0, 1, 1]).spread().at(0, &["d replacing"]);
    let failed = moving.replacement(1).at(12, &["d failed-"]).without_replacement().at(13, &[]).at(9999, &[]);
    failed.node(2, ready_since(100)).at(399, &[]).at(400, &["d replacing"]);
}

fn ready_since(second: i64) -> Value {
    json!({"status": {"conditions": [{"type": "Ready", "status": "True", "lastTransitionTime": time(second)}]}})
}

#[test]
fn the_spread_is_left_alone_unless_a_move_is_sure_to_help() {
    let skewed = || running(&[0, 0, 1, 1]).spread();
    let unwanted = json!({"key": "DeletionCandidateOfClusterAutoscaler", "effect": "PreferNoSchedule"});
    for (name, world) in [
        ("within maxSkew", running(&[0, 0, 1, 2]).spread()),
        ("not our spread", skewed().patched(json!({"metadata": {"annotations": null}}))),
        ("the node has just come back", skewed().node(2, ready_since(-299))),
        ("it came back before the install", skewed().node(2, ready_since(-100_000))),
        ("the node is not Ready", skewed().node(2, json!({"status": {"conditions": []}}))),
        ("the node is full", skewed().node(2, json!({"status": {"allocatable": {"cpu": "500m"}}}))),
        ("the node is for others", skewed().tainted(2, "dedicated", "batch")),
        ("Karpenter is emptying the node", skewed().tainted(2, "karpenter.sh/disrupted", "")),
        ("cluster-autoscaler means to", skewed().node(2, json!({"spec": {"taints": [unwanted]}}))),
        ("paused", skewed().patched(json!({"spec": {"paused": true}}))),
        ("a pod is not Ready", skewed().without_replacement().pod(Some(1), false)),
        ("Recreate", skewed().strategy(json!({"type": "Recreate", "rollingUpdate": null}))),
    ] {
        println!("{name}");
        world.at(0, &[]);
    }
}
