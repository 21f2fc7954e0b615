//! The planner says that a pod cannot run exactly when the real LimitRanger and quota admission refuse it.

use crate::support::*;

fn limit_range(item: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "usual"}, "spec": {"limits": [item]}})
}

fn quota(entry: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "team"}, "spec": {"hard": {entry: "100"}}})
}

/// Each has a pod's spec, less its app container's resources, and those.
fn pods() -> Vec<(Value, Value)> {
    let cpu = |request: Value, limit: Value| {
        merged(json!({}), json!({"requests": {"cpu": request}, "limits": {"cpu": limit}}))
    };
    let set_up =
        |resources: Value| json!({"initContainers": [{"name": "set-up", "image": "set-up", "resources": resources}]});
    let usual = || cpu(1.into(), 1.into());
    let amounts =
        [(None, None), (Some("1"), None), (None, Some("1")), (Some("0"), Some("1")), (Some("100m"), Some("1"))];
    let limits = ["1500m", "1501m", "3"].map(|limit| (Some("1"), Some(limit)));
    let plain =
        amounts.into_iter().chain(limits).map(|(request, limit)| (json!({}), cpu(request.into(), limit.into())));
    plain.chain([(set_up(json!({})), usual()), (set_up(usual()), usual())]).collect()
}

#[test]
fn the_planner_refuses_the_pods_that_limit_ranges_and_quotas_do() {
    let stage = shared_stage();
    let range = |kind: &str, field: &str, cpu: &str| limit_range(json!({"type": kind, field: {"cpu": cpu}}));
    let bounds = [("min", "500m"), ("max", "2"), ("maxLimitRequestRatio", "1.5")];
    let ranges =
        ["Container", "Pod"].into_iter().flat_map(|kind| bounds.map(|(field, cpu)| vec![range(kind, field, cpu)]));
    let quotas = ["cpu", "requests.cpu", "limits.cpu"].map(|entry| vec![quota(entry)]);
    for rules in ranges.chain(quotas).chain([vec![quota("limits.cpu"), range("Container", "default", "500m")]]) {
        let bench = stage.bench(&[], 2, json!({}));
        for rule in &rules {
            bench.0.create(rule).unwrap();
        }
        let path = format!("/api/v1/namespaces/{}/pods?dryRun=All", bench.0.name);
        let verdicts = |(pod, resources): (Value, Value)| {
            let app = bench.0.deployment(1, pod, json!({"resources": resources}));
            let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "app"}});
            let real = stage.plane.api.send("POST", &path, Some(&merged(app["spec"]["template"].clone(), pod)));
            let said = stage.server.admit("deploy", &create_request(&app)).unwrap()["warnings"].to_string();
            (real.err().map(|error| error.to_string()), said)
        };
        // Admission and the policy both read from watches.
        let mut all = Vec::new();
        let agree = eventually(PATIENT, || {
            all = pods().into_iter().map(verdicts).collect();
            all.iter().all(|(real, said)| real.is_some() == said.contains("[pods-do-not-fit]"))
                && [true, false].iter().all(|refused| all.iter().any(|(real, _)| real.is_some() == *refused))
        });
        assert!(agree, "{rules:?}: {all:#?}");
    }
}
