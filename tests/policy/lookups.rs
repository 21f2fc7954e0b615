//! Which host calls are made, and what comes of their failure.

use crate::support::*;

fn operations(reply: &Reply) -> Vec<&str> {
    reply.calls.iter().map(|(operation, _)| &**operation).collect()
}

#[wasm_bindgen_test(unsupported = test)]
fn none_is_made_when_the_answer_cannot_matter() {
    let manifest = app(3).claim().annotated("rollout-guard/replicas", "auto").spec(json!({"replicas": 1}));
    let world = nodes(3).lookups(&ALL_LOOKUPS).with([claim("ReadWriteMany")]);
    let stored = world.stored(&manifest);
    let world = world.with([stored.clone()]);
    for (name, reply) in [
        ("a re-apply", world.update(&stored, &stored)),
        ("a replace", world.update(&stored, &manifest)),
        ("a metadata edit", world.patch(&stored, json!({"metadata": {"labels": {"a": "b"}}}))),
        ("a pause", world.patch(&stored, json!({"spec": {"paused": true}}))),
        ("a scale-down", world.patch(&stored, json!({"spec": {"replicas": 2}}))),
        ("a scale-down through the scale", world.scale(3, 2)),
        ("a skipped create", world.create(&app(3).annotated("rollout-guard/skip", "all"))),
        ("a skipped update", world.update(&stored, &stored.clone().image(2).annotated("rollout-guard/skip", "all"))),
        ("no lookups", nodes(3).lookups(&[]).create(&app(3))),
    ] {
        assert_eq!(operations(&reply), [""; 0], "{name}");
    }
}

#[wasm_bindgen_test(unsupported = test)]
fn each_kind_is_fetched_once_with_a_constant_masked_query() {
    let world = nodes(3).lookups(&ALL_LOOKUPS).with([claim("ReadWriteMany"), other_pod(&app(1).one_per("rack"), 0)]);
    let one = world.create(&app(3).claim());
    assert_eq!(one.listed(), ["Node", "PersistentVolumeClaim", "ResourceQuota", "Pod"]);
    let other = merged(
        app(2).claim().pod(json!({"nodeSelector": {ZONE: "a"}})),
        json!({"metadata": {"name": "b", "namespace": "c"}}),
    );
    assert_eq!(world.create(&other).calls, one.calls);
    for (_, query) in one.calls.iter().filter(|(operation, _)| operation != "can_i") {
        assert!(query["field_masks"].as_array().is_some_and(|masks| !masks.is_empty()), "{query}");
    }
}

#[wasm_bindgen_test(unsupported = test)]
fn a_list_is_made_only_once_it_is_known_to_return() {
    let account = |verbs: &'static [&str], probe: Option<&'static str>| {
        nodes(1).interfering(move |operation, query| match operation {
            "can_i" => Some(Ok(json!({"allowed": verbs.iter().any(|verb| query["subject_access_review"]["resource_attributes"]["verb"] == *verb)}).to_string())),
            "get_resource" => probe.map(|error| Err(error.into())),
            _ => None,
        })
    };
    for (world, expected) in [
        (account(&["list", "watch"], None), &["can_i", "can_i", "list_resources_all"][..]),
        (account(&["list"], None), &["can_i", "can_i"]),
        (account(&["get"], None), &["can_i", "can_i"]),
        (account(&[], None), &["can_i", "can_i", "get_resource", "list_resources_all"]),
        (account(&[], Some("ApiError: no: Forbidden")), &["can_i", "can_i", "get_resource"]),
        (account(&[], Some("Cannot find resource v1/Node")), &["can_i", "can_i", "get_resource"]),
    ] {
        let reply = world.create(&app(2));
        assert_eq!(operations(&reply), expected);
        assert_eq!(
            reply.accepted,
            !expected.contains(&"list_resources_all"),
            "two replicas pass only while the node is unknown"
        );
    }
}

#[wasm_bindgen_test(unsupported = test)]
#[rustfmt::skip]
fn unavailable_means_unknown_and_names_what_is_missing() {
    let listing = |reply: Result<&'static str, &'static str>| nodes(0).interfering(move |operation, _| (operation != "can_i").then(|| reply.map(String::from).map_err(String::from)));
    for (world, words) in [
        (listing(Err("Policy has not been granted access to Kubernetes v1/Node resources. The violation has been reported.")), "add v1/Node to the policy's contextAwareResources"),
        (nodes(0).failing("Policy has not been granted access to the 'kubernetes/can_i' host capability. The violation has been reported."), "add kubernetes/can_i to hostCapabilities"),
        (nodes(0).failing("Callback evaluation failure: ApiError: no: Forbidden"), "create on subjectaccessreviews"),
        (listing(Err("Callback evaluation failure: ApiError: no: Forbidden")), "get, list, watch on nodes"),
        (listing(Err("Callback evaluation failure: kube::Client was not initialized properly")), "not initialized"),
        (listing(Ok("{}")), "reply is unreadable"),
        (listing(Ok(r#"{"items": [{"#)), "reply is unreadable"),
    ] {
        let reply = world.create(&app(8));
        assert_eq!((&*reply.says(words).strategy(), &*reply.spread()), ("25%/25%", "soft hostname"));
        assert_eq!(reply.text().matches("lookup is unavailable").count(), 1);
        let strict = world.set(json!({"cluster": {"onUnavailable": "reject"}}));
        assert!(strict.create(&app(8)).message.contains(words));
        assert!(strict.set(json!({"mode": "warn"})).create(&app(8)).is_untouched());
    }
    nodes(1).failing("ApiError: no: Forbidden").scale(1, 2).says("get on deployments");
}
