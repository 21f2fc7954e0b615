//! The `shutdown` rule.

use crate::support::*;

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
const GRACE: &str = "terminationGracePeriodSeconds";

fn world() -> World {
    nodes(4).defaults()
}

fn web() -> Value {
    app(2).serving()
}

fn hook(handler: Value) -> Value {
    json!({"lifecycle": {"preStop": handler}})
}

fn drain() -> Value {
    json!({"exec": {"command": ["drain"]}})
}

fn with_proxy(mut object: Value) -> Value {
    let containers = object["spec"]["template"]["spec"]["containers"].as_array_mut().unwrap();
    containers.push(json!({"name": "proxy", "image": "proxy:1"}));
    object
}

fn template(object: &Value) -> &Value {
    &object["spec"]["template"]
}

/// The sleep of each ordinary container, and then the grace period, as in `5 - / 35`.
fn delay(object: &Value) -> String {
    let pod = &template(object)["spec"];
    let sleep =
        |container: &Value| container["lifecycle"]["preStop"]["sleep"]["seconds"].to_string().replace("null", "-");
    format!("{} / {}", Vec::from_iter(pod["containers"].as_array().unwrap().iter().map(sleep)).join(" "), pod[GRACE])
}

/// The host answers the question about the API server's version with `error`.
fn answering(error: &'static str) -> World {
    world().interfering(move |_, query| (query["kind"] == "ValidatingAdmissionPolicy").then(|| Err(error.into())))
}

fn asks_for_proof(reply: &Reply) -> bool {
    reply.calls.iter().any(|(_, query)| query["kind"] == "ValidatingAdmissionPolicy")
}

#[wasm_bindgen_test(unsupported = test)]
fn each_ordinary_container_of_a_pod_that_serves_sleeps_and_keeps_its_grace_period() {
    let quiet = || app(2).pod(json!({GRACE: 30}));
    let port = json!({"ports": [{"containerPort": 80}]});
    let init = |patch: Value| json!({"initContainers": [merged(merged(json!({"name": "init"}), port.clone()), patch)]});
    let operator = json!({"metadata": {"ownerReferences": [{"kind": "Database", "name": "db", "controller": true}]}});
    let set = |shutdown: Value| world().set(json!({"shutdown": shutdown}));
    for (case, world, object, expected) in [
        ("a probe", world(), web(), "5 / 35"),
        ("a port", world(), quiet().container(port.clone()), "5 / 35"),
        ("neither", world(), quiet(), "- / 30"),
        ("a proxy", world(), with_proxy(web()), "5 5 / 35"),
        ("a native sidecar's port", world(), quiet().pod(init(json!({"restartPolicy": "Always"}))), "5 / 35"),
        ("an init container's port", world(), quiet().pod(init(json!({}))), "- / 30"),
        ("the author's hook", world(), web().container(hook(drain())), "- / 30"),
        ("the same, and a proxy", world(), with_proxy(web().container(hook(drain()))), "- 5 / 35"),
        (
            "a longer sleep, and a proxy",
            world(),
            with_proxy(web().container(hook(json!({"sleep": {"seconds": 20}})))),
            "20 20 / 50",
        ),
        ("no grace period", world(), web().pod(json!({GRACE: 0})), "- / 0"),
        ("Recreate", world(), web().strategy(recreate()), "- / 30"),
        ("an operator's", world(), merged(web(), operator.clone()), "- / 30"),
        ("an operator's, included", set(json!({"includeOwned": true})), merged(web(), operator), "5 / 35"),
        ("the setting", set(json!({"delaySeconds": 45})), web(), "45 / 75"),
        ("off", set(json!({"mode": "off"})), web(), "- / 30"),
        ("not selected", set(json!({"selector": {"matchLabels": {"a": "b"}}})), web(), "- / 30"),
        ("skipped", world(), web().annotated("rollout-guard/skip", "shutdown"), "- / 30"),
    ] {
        let reply = world.create(&object);
        assert_eq!(delay(&reply.object), expected, "{case}");
        assert_eq!(undelayed(template(&reply.object)), undelayed(template(&object)), "{case}");
        assert_eq!(asks_for_proof(&reply), template(&reply.object) != template(&object), "{case}");
        assert!(world.create(&reply.object).is_untouched(), "{case}");
    }
}

#[wasm_bindgen_test(unsupported = test)]
fn where_the_manifest_names_the_grace_period_it_only_advises() {
    let managed = |manager: Value| merged(web(), json!({"metadata": {"managedFields": [manager]}}));
    let applier = |pod: Value| json!({"manager": "argocd-controller", "operation": "Apply", "fieldsV1": {"f:spec": {"f:template": {"f:spec": pod}}}});
    for (case, object) in [
        ("another than the default", web().pod(json!({GRACE: 60}))),
        ("a client-side apply", web().annotated(LAST_APPLIED, &web().to_string())),
        ("a server-side apply", managed(applier(json!({"f:terminationGracePeriodSeconds": {}})))),
        ("Argo CD's replace", managed(json!({"manager": "argocd-controller", "operation": "Update"}))),
    ] {
        let reply = world().create(&object);
        assert_eq!(template(&reply.object), template(&object), "{case}");
        reply.says("the manifest names terminationGracePeriodSeconds; fix: set a 5 s preStop sleep and a ");
    }
    for object in [web().annotated(LAST_APPLIED, &app(2).to_string()), managed(applier(json!({"f:containers": {}})))] {
        assert_eq!(delay(&world().stored(&object)), "5 / 35");
    }
}

#[wasm_bindgen_test(unsupported = test)]
fn the_sleep_needs_proof_that_the_api_server_accepts_it() {
    const OLD: &str = "Cannot find resource admissionregistration.k8s.io/v1/ValidatingAdmissionPolicy";
    const UNGRANTED: &str = "Policy has not been granted access to Kubernetes resources.";
    for (error, expected, words) in [
        ("ApiError: validatingadmissionpolicies \"x\" is forbidden: Forbidden", "5 / 35", "set a 5 s"),
        (OLD, "- / 30", ""),
        (
            "error finding resource admissionregistration.k8s.io/v1 / ValidatingAdmissionPolicy: Forbidden",
            "- / 30",
            "nothing proves",
        ),
        ("timeout", "- / 30", "nothing proves"),
        (UNGRANTED, "- / 30", "add admissionregistration.k8s.io/v1/ValidatingAdmissionPolicy to the policy's"),
    ] {
        let reply = answering(error).set(json!({"cluster": {"onUnavailable": "reject"}})).create(&web());
        assert_eq!(delay(&reply.says(words).object), expected, "{error}");
        assert!(reply.accepted && reply.text().contains("[no-prestop-delay]") == (error != OLD), "{error}");
    }
    let blind = world().lookups(&[]).create(&web());
    assert_eq!((delay(&blind.object), blind.calls.len()), ("- / 30".into(), 0));

    let stored = world().stored(&web()).ready();
    let next = answering("timeout").update(&stored, &web().image(2));
    assert_eq!((delay(&next.object), asks_for_proof(&next)), ("5 / 35".into(), false), "a stored sleep is proof");
}

#[wasm_bindgen_test(unsupported = test)]
fn it_comes_only_with_a_rollout_and_says_that_the_old_pods_have_none() {
    let older = web().ready();
    for same in [web(), web().spec(json!({"replicas": 3})), web().annotated("a", "b")] {
        assert_eq!(template(&world().update(&older, &same).object), template(&older));
    }
    let first = world().update(&older, &web().image(2));
    assert_eq!(delay(&first.object), "5 / 35");
    assert!(first.warnings.iter().any(|line| line.contains("[no-prestop-delay]")
        && line.ends_with("can still fail requests, as the old pods have no sleep")));

    let stored = first.object.ready();
    let replaced = world().update(&stored, &web().image(2));
    assert_eq!(template(&replaced.says("[delay-kept]").object), template(&stored));
    assert_eq!(world().update(&stored, &stored.clone().image(3)).warnings, [""; 0]);
    assert!(!world().update(&stored, &web().image(3)).text().contains("the old pods have no"));
}

#[wasm_bindgen_test(unsupported = test)]
fn a_rollback_finds_the_replica_set_that_still_serves() {
    let longer = || world().set(json!({"shutdown": {"delaySeconds": 9}}));
    for good in [web().ready(), world().stored(&web()).ready()] {
        let bad = longer().update(&good, &good.clone().image(2)).admitted().rolling_out();
        assert_eq!(delay(&bad), "9 / 39");
        for back in [web(), bad.clone().image(1)] {
            assert_eq!(template(&longer().update(&bad, &back).admitted()), template(&good));
        }
    }
}

#[wasm_bindgen_test(unsupported = test)]
fn a_later_webhook_makes_no_new_template_of_a_replace() {
    let mirror = |object: Value| object.container(json!({"image": "mirror.example.com/app:1"}));
    for stored in [mirror(web()), mirror(world().stored(&web()))] {
        let again = world().update(&stored.clone().ready(), &web()).admitted();
        assert_eq!(template(&mirror(again)), template(&stored));
    }
}

#[wasm_bindgen_test(unsupported = test)]
fn it_yields_to_the_author_and_goes_with_the_next_rollout_when_skipped() {
    let stored = world().stored(&web()).ready();
    let update = |new: Value| world().update(&stored, &new);
    // A client that merges leaves the policy's sleep beside the author's new handler.
    assert_eq!(
        template(&update(stored.clone().container(hook(drain()))).object),
        template(&web().container(hook(drain())))
    );
    assert_eq!(delay(&update(stored.clone().pod(json!({GRACE: 3}))).says("[delay-removed]").object), "- / 3");
    assert_eq!(delay(&update(web().pod(json!({GRACE: 60}))).object), "- / 60");
    assert_eq!(delay(&update(stored.clone().container(json!({"name": "other", "lifecycle": null}))).object), "5 / 35");

    let skipped = stored.clone().annotated("rollout-guard/skip", "shutdown");
    assert_eq!(delay(&update(skipped.clone()).object), "5 / 35");
    assert_eq!(template(&update(skipped.clone().image(2)).object), template(&web().image(2)));
    let adopted = skipped.image(2).annotated(LAST_APPLIED, &stored.to_string());
    assert_eq!(delay(&update(adopted).object), "5 / 35", "what the manifest has is its author's");
}

#[wasm_bindgen_test(unsupported = test)]
fn a_delay_that_the_manifest_has_taken_over_stays_through_another_clients_rollout() {
    let stored = world().stored(&web()).ready();
    let container = json!({r#"k:{"name":"app"}"#: {"f:lifecycle": {"f:preStop": {"f:sleep": {"f:seconds": {}}}}}});
    let pod = json!({"f:containers": container, "f:terminationGracePeriodSeconds": {}});
    let applier =
        json!({"manager": "flux", "operation": "Apply", "fieldsV1": {"f:spec": {"f:template": {"f:spec": pod}}}});
    let applied = merged(stored.clone(), json!({"metadata": {"managedFields": [applier]}}));
    let adopted = world().manager("flux").update(&stored, &applied).admitted();
    assert_eq!(template(&adopted), template(&stored));
    assert_eq!(delay(&world().manager("kubectl-set").update(&adopted, &adopted.clone().image(2)).object), "5 / 35");
}

#[wasm_bindgen_test(unsupported = test)]
fn an_undo_finds_the_policys_delay_though_the_last_manifest_had_a_sleep_of_its_own() {
    let first = world().stored(&web()).ready();
    let manifest = web().image(2).container(hook(json!({"sleep": {"seconds": 10}})));
    let written = manifest.clone().pod(json!({GRACE: null})).to_string();
    let applied = merged(manifest.clone(), json!({"metadata": first["metadata"]})).annotated(LAST_APPLIED, &written);
    let second = world().update(&first, &applied).admitted().ready();
    let undo = first.clone().annotated(LAST_APPLIED, &written);
    assert_eq!(template(&world().update(&second, &undo).object), template(&first));
}

#[wasm_bindgen_test(unsupported = test)]
fn a_client_that_does_not_know_the_sleep_gets_it_back_in_the_hook_that_it_emptied() {
    let stored = world().stored(&web()).ready();
    let emptied = stored.clone().container(hook(json!({"sleep": null})));
    assert_eq!(template(&emptied)["spec"]["containers"][0]["lifecycle"], json!({"preStop": {}}));
    assert_eq!(template(&world().update(&stored, &emptied.clone().annotated("a", "b")).object), template(&stored));
    assert_eq!(template(&world().update(&stored, &emptied.image(2)).object), template(&stored.image(2)));
}

#[wasm_bindgen_test(unsupported = test)]
fn an_authors_empty_lifecycle_outlasts_the_delay() {
    let manifest = || web().container(json!({"lifecycle": {}}));
    let older = manifest().ready();
    let bad = world().update(&older, &manifest().image(2)).admitted().rolling_out();
    assert_eq!(delay(&bad), "5 / 35");
    assert_eq!(template(&world().update(&bad, &bad.clone().image(1)).object), template(&older), "a rollback");

    let later = world().update(&bad, &bad.clone().image(3)).admitted().ready();
    let skipped = later.clone().image(4).annotated("rollout-guard/skip", "shutdown");
    assert_eq!(template(&world().update(&later, &skipped).object), template(&manifest().image(4)));
}

#[wasm_bindgen_test(unsupported = test)]
fn validate_warns_and_does_not_reject() {
    let manifest = web().strategy(rolling(1, 0));
    for mode in ["validate", "warn"] {
        let reply = world().set(json!({"mode": mode})).create(&manifest);
        assert!(reply.is_untouched() && reply.warnings.concat().contains("would set a 5 s preStop sleep"), "{mode}");
    }
}

#[wasm_bindgen_test(unsupported = test)]
fn a_port_with_no_readiness_probe_is_warned_of_on_a_create_and_when_the_probe_goes() {
    let probed = web().container(json!({"ports": [{"containerPort": 80}]}));
    let unprobed = probed.clone().container(json!({"readinessProbe": null}));
    let warns = |reply: Reply| reply.warnings.concat().contains("[no-readiness-probe]");
    assert!(warns(world().create(&unprobed)) && warns(world().update(&probed, &unprobed)));
    assert!(!warns(world().create(&probed)) && !warns(world().create(&app(2))) && !warns(world().roll(&unprobed)));
}

#[wasm_bindgen_test(unsupported = test)]
fn with_the_controller_it_needs_no_list() {
    let held = json!({"spec": {"holderIdentity": "a", "renewTime": "2026-01-01T00:00:00Z"}});
    let world = world().set(json!({"controller": {"lease": "default/guard"}})).with([object("Lease", "guard", held)]);
    for reply in [world.create(&web()), world.roll(&web())] {
        assert_eq!((delay(&reply.object), reply.listed()), ("5 / 35".into(), Vec::new()));
    }
}
