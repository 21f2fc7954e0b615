//! The project's own parsers, each through a well-formed update. The input's lines are a quantity, a node's
//! quantity, maxSurge, maxUnavailable, a pattern, a name for it to match, and a record.

#![no_main]

use serde_json::{Value, json};

libfuzzer_sys::fuzz_target!(|input: &str| {
    let mut lines = input.split('\n');
    let [quantity, allocatable, surge, unavailable, pattern, name, record] =
        [(); 7].map(|()| lines.next().unwrap_or_default());
    let amount = |text: &str| text.parse::<i64>().map_or_else(|_| text.into(), Value::from);
    let deployment = |image: &str| {
        let container = json!({"image": image, "resources": {"limits": {"cpu": quantity, "memory": quantity}}});
        json!({
            "metadata": {"namespace": name, "annotations": {"rollout-guard/applied": record}},
            "spec": {
                "replicas": 2,
                "selector": {"matchLabels": {"app": "a"}},
                "strategy": {"rollingUpdate": {"maxSurge": amount(surge), "maxUnavailable": amount(unavailable)}},
                "template": {"metadata": {"labels": {"app": "a"}}, "spec": {"containers": [container]}},
            },
        })
    };
    let kind = json!({"group": "apps", "kind": "Deployment"});
    let request = json!({"kind": kind, "operation": "UPDATE", "oldObject": deployment("1"), "object": deployment("2")});
    let payload = json!({"request": request, "settings": {"exempt": {"namespaces": [pattern]}}});
    let node = json!({"status": {"allocatable": {"cpu": allocatable, "memory": allocatable}}});
    rollout_guard_fuzz::check(payload.to_string().as_bytes(), json!({"items": [node]}).to_string().as_bytes());
});
