//! Advice, followed.

use harness::objects::{HOSTNAME, ZONE, anti_affinity, merged};
use serde_json::{Value, json};

use crate::{
    apply, finish, paste, sandbox, shared_stage,
    stage::{SHIPPED, commands},
    stuck, with_image,
};

fn spread(more: Value) -> Value {
    let selector = json!({"matchLabels": {"app": "app"}});
    let rule =
        json!({"topologyKey": ZONE, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": selector});
    json!({"topologySpreadConstraints": [merged(rule, more)]})
}

#[test]
fn too_few_domains_are_blamed_on_min_domains_and_a_spread_that_misses_its_pods_is_named() {
    let stage = shared_stage();
    let sandbox = harness::plane::Sandbox::new(&stage.plane, &[SHIPPED]).unwrap();
    let zone = |index: usize| json!({"metadata": {"labels": {ZONE: format!("{}-{}", sandbox.name, index % 2)}}});
    sandbox.add_nodes(0, &Vec::from_iter((0..4).map(zone))).unwrap();
    let said = apply(&sandbox, "", &sandbox.deployment(3, spread(json!({"minDomains": 3})), json!({})));
    let explanation = stuck(&sandbox);
    for advice in [said, explanation["lastingFix"].to_string()] {
        assert!(advice.contains("remove minDomains") && !advice.contains("matchLabelKeys"), "{advice}");
    }
    assert_eq!((&explanation["cause"]["code"], &explanation["wayOut"]), (&json!("does-not-fit"), &Value::Null));
    apply(&sandbox, "", &sandbox.deployment(3, spread(json!({})), json!({})));
    finish(&sandbox);

    let missing = sandbox.deployment(3, spread(json!({"labelSelector": {"matchLabels": {"app": "other"}}})), json!({}));
    assert!(apply(&sandbox, "--dry-run=server", &missing).contains("[spread-misses]"));
}

#[test]
fn freeing_just_what_is_said_to_be_missing_lets_the_rollout_surge() {
    let stage = shared_stage();
    let sandbox = sandbox(&stage, &[], 2);
    let manifest = sandbox.deployment(2, json!({}), json!({"resources": {"requests": {"cpu": "5550m"}}}));
    apply(&sandbox, "", &manifest);
    finish(&sandbox);
    apply(&sandbox, "", &with_image(&manifest, "app:2"));
    let explanation = stuck(&sandbox);
    assert_eq!(
        explanation["cause"]["details"][0],
        "a pod needs 5550m cpu, and the most free on any of 2 usable nodes is 2450m"
    );
    assert!(explanation["lastingFix"][0].as_str().unwrap().starts_with("free 3100m cpu on one node"));
    let row = json!({"name": sandbox.node_name(0), "free": {"cpu": "2450m"}, "oldPods": 1, "newPods": 0, "obstacles": ["3100m cpu short"]});
    assert_eq!(explanation["nodes"][0], row);
    let larger = json!({"status": {"allocatable": {"cpu": "11100m"}}});
    stage.plane.api.patch(&format!("/api/v1/nodes/{}/status", sandbox.node_name(0)), &larger).unwrap();
    assert_eq!(finish(&sandbox), 2);
}

#[test]
fn where_only_a_cordoned_node_would_do_the_way_out_is_to_uncordon_it() {
    let stage = shared_stage();
    let sandbox = sandbox(&stage, &[], 3);
    let manifest = sandbox.deployment(3, anti_affinity(HOSTNAME, false), json!({}));
    apply(&sandbox, "", &manifest);
    finish(&sandbox);
    paste(&stage.plane, &format!("kubectl cordon {}", sandbox.node_name(1)));
    apply(&sandbox, "", &with_image(&manifest, "app:2"));
    let explanation = stuck(&sandbox);
    assert_eq!(
        (&explanation["cause"]["code"], &explanation["wayOut"]["fewestReady"]),
        (&json!("nodes-out"), &json!(2))
    );
    commands(&explanation).iter().for_each(|line| drop(paste(&stage.plane, line)));
    assert_eq!(finish(&sandbox), 2);
}
