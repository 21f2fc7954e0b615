//! A manifest whose Deployment is in the cluster is judged as an update of that.

use crate::support::*;

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

fn merged(mut base: Value, patch: Value) -> Value {
    json_patch::merge(&mut base, &patch);
    base
}

fn app(replicas: u32, resources: Value) -> Value {
    let containers = json!([{"name": "web", "image": "web:1", "resources": {"limits": resources}}]);
    let spec = json!({"replicas": replicas, "template": {"spec": {"containers": containers}}});
    merged(parse(WEB), json!({"metadata": {"labels": null, "namespace": "default"}, "spec": spec}))
}

/// As it is stored after an apply, with `ready` of its pods Ready.
fn stored(manifest: &Value, ready: u32) -> Value {
    let all = &manifest["spec"]["replicas"];
    let status = json!({"replicas": all, "updatedReplicas": all, "availableReplicas": ready, "observedGeneration": 1});
    let metadata = json!({"uid": "1", "generation": 1, "annotations": {LAST_APPLIED: manifest.to_string()}});
    merged(manifest.clone(), json!({"metadata": metadata, "status": status}))
}

/// One node, on which `stored` runs pods like those of `running`.
fn cluster(node: Value, stored: &Value, running: &Value) -> Folder {
    let node =
        merged(json!({"kind": "Node", "metadata": {"name": "a"}, "status": {"allocatable": {"pods": 99}}}), node);
    let pod = |number| {
        let own = json!({"name": format!("web-{number}"), "namespace": "default"});
        let own = json!({"kind": "Pod", "metadata": own, "spec": {"nodeName": "a"}, "status": {"phase": "Running"}});
        let mut pod = merged(running["spec"]["template"].clone(), own);
        pod["spec"]["containers"][0]["resources"]["requests"] =
            pod["spec"]["containers"][0]["resources"]["limits"].clone();
        pod
    };
    let pods = (0..stored["spec"]["replicas"].as_u64().unwrap()).map(pod);
    let items: Vec<_> = [node, stored.clone()].into_iter().chain(pods).collect();
    folder().with("saved.json", json!({"kind": "List", "items": items}).to_string())
}

fn cpus(count: f32) -> Value {
    json!({"status": {"allocatable": {"cpu": count.to_string()}}})
}

fn forecast(folder: &Folder, manifest: &Value) -> String {
    let run = folder.pipe(&manifest.to_string(), "check --cluster saved.json --format json");
    run.each(&["/rollout/outcome", "/rollout/fewestReady", "/rollout/replicas"]).concat()
}

#[track_caller]
fn assert_agree(folder: &Folder, manifest: &Value, stored: &Value, expected: &str) {
    assert_eq!([forecast(folder, manifest), forecast(folder, stored)], [expected; 2]);
}

fn fixed(folder: &Folder, manifest: &Value) -> Value {
    parse(&folder.pipe(&manifest.to_string(), "fix --cluster saved.json").out)
}

#[test]
fn a_pod_that_vpa_has_made_smaller_is_not_stuck_and_gets_no_edit() {
    let manifest = app(1, json!({"cpu": 5}));
    let folder = cluster(cpus(5.5), &stored(&manifest, 1), &app(1, json!({"cpu": 1})));
    assert_agree(&folder, &manifest, &stored(&manifest, 1), "unknown - -");
    assert_eq!(fixed(&folder, &manifest), manifest);
}

#[test]
fn a_gpu_server_that_runs_beside_a_free_device_finishes() {
    let manifest = app(1, json!({"nvidia.com/gpu": 1}));
    let taints = json!([{"key": "nvidia.com/gpu", "effect": "NoSchedule"}]);
    let node = json!({"spec": {"taints": taints}, "status": {"allocatable": {"nvidia.com/gpu": 2}}});
    let tolerations = json!([{"key": "nvidia.com/gpu", "operator": "Exists", "effect": "NoSchedule"}]);
    let running = merged(manifest.clone(), json!({"spec": {"template": {"spec": {"tolerations": tolerations}}}}));
    let folder = cluster(node, &stored(&manifest, 1), &running);
    assert_agree(&folder, &manifest, &stored(&manifest, 1), "finishes 1 1");
    assert_eq!(fixed(&folder, &manifest), manifest);
}

#[test]
fn pods_that_are_not_ready_now_are_not_counted_on() {
    let manifest = app(3, json!({"cpu": 1}));
    let folder = cluster(cpus(8.), &stored(&manifest, 1), &manifest);
    assert_agree(&folder, &manifest, &stored(&manifest, 1), "unknown - -");
    let run = folder.pipe(&manifest.to_string(), "check --cluster saved.json");
    assert!(run.out.contains("only 1 of 3 pods Ready now"), "{}", run.out);
    assert_eq!(
        forecast(&folder, &merged(manifest, json!({"spec": {"strategy": {"type": "Recreate"}}}))),
        "finishes 0 3"
    );
}

#[test]
fn the_old_pods_are_those_that_run_whatever_the_manifest_says() {
    let (small, large) = (app(1, json!({"cpu": 1})), app(1, json!({"cpu": 5})));
    assert_eq!(forecast(&cluster(cpus(6.), &stored(&small, 1), &small), &large), "finishes 1 1");
    assert_eq!(forecast(&cluster(cpus(5.5), &stored(&large, 1), &large), &small), "stuck - -");
}

#[test]
fn a_count_or_a_strategy_that_no_apply_names_stays_as_it_is() {
    let manifest = merged(app(1, json!({"cpu": 2})), json!({"spec": {"replicas": null}}));
    let by_hand = json!({"replicas": 2, "strategy": {"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}}});
    let status = json!({"replicas": 2, "updatedReplicas": 2, "availableReplicas": 2});
    let live = merged(stored(&manifest, 2), json!({"spec": by_hand, "status": status}));
    assert_agree(&cluster(cpus(4.), &live, &manifest), &manifest, &live, "finishes 1 2");
    let named = stored(&merged(manifest.clone(), json!({"spec": by_hand})), 2);
    assert_eq!(forecast(&cluster(cpus(8.), &named, &manifest), &manifest), "finishes 1 1");
}

#[test]
fn a_full_quota_on_replica_sets_sticks_whatever_the_strategy() {
    let quota = |used: u8| {
        let status = json!({"hard": {"count/replicasets.apps": 3}, "used": {"count/replicasets.apps": used}});
        json!({"kind": "ResourceQuota", "metadata": {"name": "q", "namespace": "default"}, "status": status})
            .to_string()
    };
    for manifest in [web(2), with_spec(WEB, "strategy: {type: Recreate}")] {
        let outcome = |used| {
            let folder = folder().with("quota.json", quota(used));
            folder
                .pipe(&manifest, "check - --cluster cluster.yaml quota.json --format json")
                .each(&["/rollout/outcome"])
        };
        assert_eq!([outcome(2), outcome(3)], [["finishes"], ["stuck"]]);
    }
}

#[test]
fn the_patch_for_recreate_is_asked_for_only_where_a_rolling_update_may_be_stored() {
    let rolling = app(1, json!({"nvidia.com/gpu": 1}));
    let recreate = merged(rolling.clone(), json!({"spec": {"strategy": {"type": "Recreate"}}}));
    let absent = merged(rolling.clone(), json!({"metadata": {"name": "other"}}));
    let node = json!({"status": {"allocatable": {"nvidia.com/gpu": 1}}});
    for (running, manifest, is_asked) in [
        (&rolling, &rolling, true),
        (&rolling, &recreate, true),
        (&recreate, &recreate, false),
        (&rolling, &absent, false),
    ] {
        let folder = cluster(node.clone(), &stored(running, 1), running);
        let [check, fix] =
            ["check", "fix"].map(|it| folder.pipe(&manifest.to_string(), &format!("{it} --cluster saved.json")));
        assert_eq!(
            [check.out, fix.errors].map(|it| it.contains("[recreate-needs-patch]")),
            [is_asked; 2],
            "{manifest}"
        );
    }
}

#[test]
fn a_manifest_that_resets_another_scalers_count_is_a_dip() {
    let (manifest, running) = (app(1, json!({"cpu": 1})), app(12, json!({"cpu": 1})));
    let set_by = |manager: &str, fields: Value| {
        let managers = json!([{"manager": manager, "operation": "Update", "fieldsV1": {"f:spec": fields}}]);
        cluster(cpus(20.0), &merged(stored(&running, 12), json!({"metadata": {"managedFields": managers}})), &running)
    };
    let scaled = set_by("queue-scaler", json!({"f:replicas": {}}));
    assert_eq!(forecast(&scaled, &manifest), "finishes 1 12");
    let said = scaled.pipe(&manifest.to_string(), "check --cluster saved.json").out;
    assert!(said.contains("from 12 pods, which queue-scaler set, to 1"), "{said}");
    let deployed = set_by("helm", json!({"f:replicas": {}, "f:template": {}}));
    assert_eq!(forecast(&deployed, &manifest), "finishes 1 1");
}
