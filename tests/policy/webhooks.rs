//! What webhooks add to a pod, as the running pods show it or as labels and annotations ask for it.

use crate::support::*;

fn meshed() -> World {
    nodes(4).shipped().with([namespace(json!({"labels": {"istio-injection": "enabled"}}))])
}

fn marked(object: Value, annotations: Value) -> Value {
    object.spec(json!({"template": {"metadata": {"annotations": annotations}}}))
}

#[wasm_bindgen_test(unsupported = test)]
fn what_webhooks_added_to_the_running_pods_is_carried_over() {
    let old = app(3).needs("cpu", "3500m");
    let world = |sidecar| nodes(3).shipped().running(&with_sidecar(&old, sidecar), 0..3);
    assert_eq!(world("500m").roll(&old).strategy(), "25%/0");
    assert_eq!(world("600m").roll(&old).says("needs 4100m cpu").strategy(), "0/1");
    assert_eq!(world("600m").update(&old.clone().ready(), &old.clone().needs("cpu", "3")).strategy(), "25%/0");
    let reply = world("500m").with([quota("requests.cpu", "15500m", "12")]).roll(&old);
    assert_eq!(reply.says("a pod needs 4").strategy(), "0/1");
}

#[wasm_bindgen_test(unsupported = test)]
fn a_sidecar_that_is_asked_for_but_not_yet_seen_needs_room() {
    assert_eq!(meshed().create(&app(4).needs("cpu", "4")).says("admission plugins and webhooks").strategy(), "25%/25%");
    assert_eq!(meshed().create(&app(4).needs("cpu", "1")).strategy(), "25%/0");
    let declining = json!({"template": {"metadata": {"labels": {"sidecar.istio.io/inject": "false"}}}});
    assert_eq!(meshed().create(&app(4).needs("cpu", "4").spec(declining)).strategy(), "25%/0");
}

#[wasm_bindgen_test(unsupported = test)]
fn node_affinities_that_differ_from_pod_to_pod_prove_no_room() {
    let kept_to = |zone: &str| {
        let terms = json!([{"matchExpressions": [{"key": ZONE, "operator": "In", "values": [zone]}]}]);
        let required = json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}});
        app(4).pod(json!({"affinity": {"nodeAffinity": required}}))
    };
    let with = |first: Value, second: Value| nodes(8).shipped().running(&first, [0, 2]).running(&second, [4, 6]);
    assert_eq!(with(kept_to("a"), kept_to("a")).roll(&app(4)).strategy(), "25%/0");
    for world in [with(kept_to("a"), kept_to("b")), with(kept_to("a"), app(4)), with(app(4), kept_to("a"))] {
        assert_eq!(world.roll(&app(4)).says("webhooks").strategy(), "25%/25%");
    }
}

#[wasm_bindgen_test(unsupported = test)]
#[rustfmt::skip]
fn each_injector_has_its_own_say() {
    let half = |annotations: Value| marked(app(4).needs("cpu", "4"), annotations);
    let small = |annotations: Value| marked(app(4).needs("cpu", "1"), annotations);
    check_strategies([
        ("it declines another's", meshed(), half(json!({"linkerd.io/inject": "disabled"})), "25%/25%", "webhooks"),
        ("or this one, in capitals", meshed(), half(json!({"sidecar.istio.io/inject": "False"})), "25%/0", ""),
        ("it asks for a bucket", nodes(4).shipped(), half(json!({"gke-gcsfuse/volumes": "true"})), "25%/25%", "webhooks"),
        ("a large proxy", meshed(), small(json!({"sidecar.istio.io/proxyCPU": "4"})), "25%/25%", "webhooks"),
        ("a small one", meshed(), small(json!({"sidecar.istio.io/proxyCPU": "2"})), "25%/0", ""),
    ]);
}

#[wasm_bindgen_test(unsupported = test)]
fn running_pods_do_not_show_a_sidecar_that_the_update_changes() {
    let old = app(4).needs("cpu", "3");
    let update = |sidecar, old: &Value, annotations| {
        let world = meshed().running(&with_sidecar(old, sidecar), 0..4);
        world.update(&old.clone().ready(), &marked(old.clone().image(2), annotations)).strategy()
    };
    assert_eq!(update("1", &old, json!({})), "25%/0");
    assert_eq!(update("1", &old, json!({"sidecar.istio.io/proxyCPU": "2"})), "25%/25%");
    let old = old.strategy(rolling(1, 0));
    assert_eq!(update("1500m", &old, json!({})), "0/1");
    assert_eq!(update("1500m", &old, json!({"sidecar.istio.io/inject": "false"})), "1/0");
}

#[wasm_bindgen_test(unsupported = test)]
fn what_a_webhook_does_to_placement_is_carried_over() {
    let roll = |pods: Value| nodes(4).shipped().running(&pods, 0..4).roll(&app(4));
    assert_eq!(roll(app(4)).strategy(), "25%/0");
    assert_eq!(roll(app(4).host_port()).says("host port 8080").strategy(), "25%/25%");
    assert_eq!(roll(app(4).hard_spread(HOSTNAME, json!({}))).says("webhooks").strategy(), "25%/25%");
    assert_eq!(roll(app(4).pod(json!({"schedulerName": "volcano"}))).says("custom schedulers").strategy(), "25%/25%");

    let old = app(1).needs("cpu", "3").annotated("rollout-guard/allow-downtime", "true");
    let beside_work = |pods: Value| nodes(1).shipped().with([other_pod(&old, 0)]).running(&pods, [0]).roll(&old);
    assert_eq!(beside_work(old.clone()).strategy(), "0/1");
    assert_eq!(beside_work(old.clone().pod(json!({"priority": 1000}))).strategy(), "25%/25%");
}
