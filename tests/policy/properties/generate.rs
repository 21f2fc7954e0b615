//! Random clusters, settings, manifests and edits. Each manifest has fields that no release of Kubernetes knows.

use fastrand::Rng;

use crate::support::*;

/// Draws a byte, so that a seed means the same on wasm32 as elsewhere.
pub fn pick<T: Clone>(rng: &mut Rng, options: &[T]) -> T {
    options[usize::from(rng.u8(..options.len() as u8))].clone()
}

pub fn objects(rng: &mut Rng) -> Vec<Value> {
    let count = usize::from(rng.u8(..8));
    let mut world = nodes(count);
    for index in 0..count {
        let oddities = [
            json!({}),
            json!({}),
            cordoned(),
            tainted("infra"),
            dead(),
            json!({"metadata": {"labels": {"karpenter.sh/nodepool": "general"}}}),
            allocatable("cpu", "2"),
            json!({"metadata": {"labels": {ZONE: null}}}),
        ];
        world = world.node(index, pick(rng, &oddities)).node(index, allocatable(GPU, pick(rng, &["0", "1", "2"])));
        let like = manifest(rng);
        world = world.with(pick(rng, &[None, None, Some(other_pod(&like, index)), Some(own_pod(&like, index))]));
    }
    let claims = [None, Some(claim("ReadWriteOnce")), Some(claim("ReadWriteMany")), Some(claim("ReadWriteOncePod"))];
    let extras = [
        object("NodePool", "general", json!({"spec": {"limits": {"cpu": pick(rng, &[0, 100])}}})),
        object(
            "LimitRange",
            "usual",
            json!({"spec": {"limits": [{"type": "Container", "defaultRequest": {"cpu": 2}}]}}),
        ),
        object("PriorityClass", "usual", json!({"value": 5, "globalDefault": true})),
        merged(other_pod(&manifest(rng), 0), json!({"spec": {"nodeName": null}})),
    ];
    let world = world.with(extras.into_iter().filter(|_| rng.u8(..5) == 0));
    world.with(pick(rng, &claims)).with(pick(rng, &[None, None, Some(quota("pods", "6", "2"))])).objects
}

pub fn world(rng: &mut Rng) -> World {
    let options = [
        json!({"cluster": {"lookups": ALL_LOOKUPS}}),
        json!({"cluster": {"lookups": ALL_LOOKUPS}, "gpu": {"strategy": "Adaptive"}}),
        nodes(0).shipped().settings,
        nodes(0).shipped().adaptive().settings,
        json!({"cluster": {"lookups": []}}),
        json!({"cluster": {"elastic": true}}),
        json!({"cluster": {"autoscaledPools": [{"labels": {ZONE: "a"}, "allocatable": {"cpu": 4, GPU: 1}, "maxNodes": 3}]}}),
        json!({"explicitStrategy": "keep"}),
        json!({"allowOverrides": false}),
        json!({"replicas": {"onExcess": "clamp"}}),
        json!({"replicas": {"maxPerNode": 4}}),
        json!({"replicas": {"mode": "off"}}),
        json!({"spread": {"topologyKey": ZONE}}),
        json!({"spread": {"whenUnsatisfiable": "ScheduleAnyway"}}),
        json!({"spread": {"perRevision": false, "nodeTaintsPolicy": "Ignore"}}),
    ];
    let world = if rng.bool() { nodes(0) } else { nodes(0).defaults() };
    (0..4).fold(world.with(objects(rng)), |world, _| world.set(pick(rng, &options)))
}

fn strategy(rng: &mut Rng) -> Value {
    pick(
        rng,
        &[
            rolling("25%", "25%"),
            rolling("25%", "25%"),
            rolling(1, 0),
            rolling(2, 1),
            rolling("50%", "50%"),
            rolling(0, 1),
            recreate(),
        ],
    )
}

fn vary(rng: &mut Rng, object: Value) -> Value {
    let key = pick(rng, &[HOSTNAME, ZONE]);
    match rng.u8(..14) {
        0 | 1 => object.needs(GPU, "1"),
        2 | 3 => object.needs("cpu", pick(rng, &["1", "3", "5"])),
        4 => object.pod(anti_affinity(key, rng.bool())),
        5 => object.host_port(),
        6 => object.claim(),
        7 => object
            .hard_spread(key, json!({"future": "kept", "matchLabelKeys": rng.bool().then_some(["pod-template-hash"])})),
        8 => object.pod(json!({"nodeSelector": {ZONE: pick(rng, &["a", "typo"])}})),
        9 => object.annotated("rollout-guard/skip", pick(rng, &["gpu", "surge", "spread", "all"])),
        10 => object.annotated("rollout-guard/replicas", "auto").spec(json!({"replicas": 1})),
        _ => object,
    }
}

pub fn manifest(rng: &mut Rng) -> Value {
    let future = json!({"future": {"a": [1.5, {"b": "é\u{0}\"\\"}], "big": u64::MAX}});
    let object = merged(app(rng.i64(0..6)), json!({"metadata": {"annotations": {"a": "b"}}, "future": 1}));
    let object = if rng.bool() { object.labelled() } else { object };
    let object = object
        .strategy(merged(strategy(rng), future.clone()))
        .spec(future.clone())
        .pod(future.clone())
        .container(future);
    (0..rng.u8(..4)).fold(object, |object, _| vary(rng, object))
}

/// The stored object as the controller may have left it, and what some client then writes.
pub fn edit(rng: &mut Rng, stored: Value) -> (Value, Value) {
    let old = match rng.u8(..5) {
        0 => stored.rolling_out(),
        _ => merged(stored, json!({"status": null})),
    };
    let mut new = old.clone();
    if rng.u8(..3) == 0 {
        // A replace, which knows nothing of the policy's additions.
        let authors = new
            .pointer(SPREADS)
            .and_then(Value::as_array)
            .into_iter()
            .flatten()
            .filter(|it| it.get("future").is_some());
        let authors = Some(authors.cloned().collect::<Vec<_>>()).filter(|list| !list.is_empty());
        new = merged(
            new.pod(json!({"topologySpreadConstraints": authors})),
            json!({"metadata": {"annotations": {"rollout-guard/applied": null}}}),
        );
    }
    if rng.u8(..4) == 0 {
        let fields = json!({"f:spec": {"f:strategy": {"f:rollingUpdate": {pick(rng, &["f:maxSurge", "f:maxUnavailable"]): {}}}}});
        new["metadata"]["managedFields"] =
            json!([{"operation": "Apply", "manager": rng.u32(..).to_string(), "fieldsV1": fields}]);
    }
    let new = match rng.u8(..7) {
        0 => new.image(rng.u8(..)),
        1 => new.strategy(strategy(rng)),
        2 => new.spec(json!({"replicas": rng.i64(0..7)})),
        3 => manifest(rng),
        4 => vary(rng, new),
        5 => new.spec(json!({"paused": rng.bool()})),
        _ => new,
    };
    (old, new)
}

/// Puts nonsense somewhere in `value`.
pub fn damage(rng: &mut Rng, value: &mut Value) {
    let mut children: Vec<&mut Value> = match value {
        Value::Object(members) => members.values_mut().collect(),
        Value::Array(items) => items.iter_mut().collect(),
        _ => Vec::new(),
    };
    if children.is_empty() || rng.u8(..12) == 0 {
        let nonsense = [
            json!(null),
            json!(-1),
            json!(i32::MAX),
            json!(u64::MAX),
            json!(1e300),
            json!(""),
            json!("9Ei"),
            json!("0"),
            json!([]),
            json!([[]]),
            json!({}),
            json!(true),
        ];
        *value = pick(rng, &nonsense);
    } else {
        // Larger parts get more of the damage.
        children.sort_by_cached_key(|child| child.to_string().len());
        let count = children.len() as u8;
        let index = rng.u8(..count).max(rng.u8(..count));
        damage(rng, children[usize::from(index)]);
    }
}
