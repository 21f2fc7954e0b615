//! The short cuts for a large cluster change no answer.

use crate::support::*;

const ZONE: &str = "topology.kubernetes.io/zone";

/// The list is read in order of name, so the last node comes after all that have room.
fn nodes(last: Value) -> String {
    let node = |name: String, zone: &str| {
        let labels = json!({"kubernetes.io/hostname": name, ZONE: zone, "pool": "main"});
        let status = json!({"allocatable": {"cpu": "8", "memory": "32Gi", "pods": "110"}});
        json!({"kind": "Node", "metadata": {"name": name, "labels": labels}, "status": status})
    };
    let mut all: Vec<_> = (0..60).map(|at| node(format!("n{at:02}"), ["a", "b", "c"][at % 3])).collect();
    json_patch::merge(all.push_mut(node("z".into(), "a")), &last);
    all.iter().map(Value::to_string).collect()
}

fn rollout(cluster: &str, pod: Value) -> String {
    let mut manifest = parse(&web(8));
    json_patch::merge(&mut manifest["spec"]["template"]["spec"], &pod);
    let folder = folder().with("cluster.json", cluster);
    folder
        .pipe(&manifest.to_string(), "check - --cluster cluster.json --format json")
        .each(&["/rollout/outcome"])
        .concat()
}

fn pod(namespace: &str, node: &str, app: &str, spec: Value) -> String {
    let metadata = json!({"name": node, "namespace": namespace, "labels": {"app": app}});
    let mut pod = json!({"kind": "Pod", "metadata": metadata, "spec": spec});
    pod["spec"]["nodeName"] = node.into();
    pod.to_string()
}

fn apart(term: Value) -> Value {
    json!({"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}})
}

#[test]
fn room_in_three_zones_does_not_hide_what_holds_a_spread_back() {
    let selector = json!({"matchLabels": {"app": "web"}});
    let spread = |more: Value| {
        let mut rule =
            json!({"topologyKey": ZONE, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": selector});
        json_patch::merge(&mut rule, &more);
        json!({"topologySpreadConstraints": [rule], "nodeSelector": {"pool": "main"}})
    };
    let fourth = |pool: &str, pods: &str| json!({"metadata": {"labels": {ZONE: "d", "pool": pool}}, "status": {"allocatable": {"pods": pods}}});
    let mut also_apart = spread(json!({}));
    also_apart["affinity"] = apart(json!({"topologyKey": ZONE, "labelSelector": selector}))["affinity"].take();
    for (case, last, spec, outcome) in [
        ("all zones have room", json!({}), spread(json!({})), "finishes"),
        ("a fourth zone is small but has room", fourth("main", "110"), spread(json!({})), "finishes"),
        ("a fourth zone is full", fourth("main", "1"), spread(json!({})), "stuck"),
        ("a full zone is not selected", fourth("other", "1"), spread(json!({})), "finishes"),
        ("it counts all the same", fourth("other", "1"), spread(json!({"nodeAffinityPolicy": "Ignore"})), "stuck"),
        ("there are too few zones", json!({}), spread(json!({"minDomains": 4})), "stuck"),
        ("each zone takes one pod", json!({}), also_apart, "stuck"),
    ] {
        assert_eq!(rollout(&(nodes(last) + &pod("other", "z", "other", json!({}))), spec), outcome, "{case}");
    }
}

#[test]
fn pods_are_found_by_their_labels_and_by_their_anti_affinity() {
    let term = |selector: Value, namespaces: Value| {
        apart(json!({"topologyKey": "pool", "labelSelector": selector, "namespaces": namespaces}))
    };
    let app = |name: &str| json!({"matchLabels": {"app": name}});
    let expression =
        |operator, values| json!({"matchExpressions": [{"key": "app", "operator": operator, "values": values}]});
    let (here, none) = (Value::Null, json!({}));
    for (namespace, theirs, ours, outcome) in [
        ("default", term(app("web"), here.clone()), none.clone(), "stuck"),
        ("default", term(app("api"), here.clone()), none.clone(), "finishes"),
        ("default", term(expression("In", ["api", "web"]), here.clone()), none.clone(), "stuck"),
        ("default", term(expression("NotIn", ["api", "db"]), here.clone()), none.clone(), "stuck"),
        ("other", term(app("web"), here.clone()), none.clone(), "finishes"),
        ("other", term(app("web"), json!(["default"])), none.clone(), "stuck"),
        ("default", none.clone(), term(app("db"), here.clone()), "stuck"),
        ("other", none.clone(), term(app("db"), here.clone()), "finishes"),
        ("other", none.clone(), term(expression("In", ["api", "db"]), json!(["other"])), "stuck"),
    ] {
        let cluster = nodes(json!({})) + &pod(namespace, "z", "db", theirs.clone());
        assert_eq!(rollout(&cluster, ours.clone()), outcome, "{namespace} {theirs} {ours}");
    }
}
