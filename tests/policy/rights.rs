//! The policy proves its rights by reading its own ClusterRole, and lists nothing that could hang or go stale.

use crate::support::*;

fn with_role(reply: Result<Value, &'static str>) -> World {
    let reply = reply.map(|rules| json!({"rules": rules}).to_string()).map_err(String::from);
    nodes(9).shipped().interfering(move |_, query| (query["kind"] == "ClusterRole").then(|| reply.clone()))
}

#[wasm_bindgen_test(unsupported = test)]
fn a_server_that_is_not_bound_to_the_role_lists_nothing() {
    for error in ["ApiError: no: Forbidden", "Cannot find x/ClusterRole named 'rollout-guard' inside of namespace"] {
        let reply = with_role(Err(error)).create(&app(4));
        assert_eq!(reply.says("bind it to the server's own service account").strategy(), "25%/25%");
        assert_eq!(reply.listed(), [""; 0]);
    }
}

#[wasm_bindgen_test(unsupported = test)]
fn a_kind_is_listed_only_if_the_role_may_list_and_watch_all_of_it() {
    let rest = json!({"apiGroups": ["*"], "resources": ["pods", "resourcequotas", "limitranges", "priorityclasses"], "verbs": ["*"]});
    let nodes =
        |rule: Value| merged(json!({"apiGroups": [""], "resources": ["nodes"], "verbs": ["list", "watch"]}), rule);
    for (rule, words) in [
        (json!({"verbs": ["get", "list"]}), "lacks watch"),
        (json!({"verbs": ["watch"]}), "lacks list"),
        (json!({"apiGroups": ["apps"]}), "lacks list"),
        (json!({"resourceNames": ["n0"]}), "lacks list"),
    ] {
        let reply = with_role(Ok(json!([rest, nodes(rule)]))).create(&app(4));
        assert_eq!(reply.says(words).says("get, list, watch on nodes").strategy(), "25%/25%");
        assert!(!reply.listed().contains(&"Node"));
    }
    let reply = with_role(Ok(json!([rest, nodes(json!({}))]))).create(&app(4));
    assert_eq!(reply.strategy(), "25%/0");
    assert_eq!(reply.calls.iter().filter(|(_, query)| query["kind"] == "ClusterRole").count(), 1);
    assert!(reply.calls.iter().all(|(operation, _)| operation != "can_i"));
}

#[wasm_bindgen_test(unsupported = test)]
fn without_a_role_the_account_is_asked_about_watch_too() {
    let world = nodes(9).lookups(&every_kind()).interfering(|operation, query| {
        let verb = &query["subject_access_review"]["resource_attributes"]["verb"];
        (operation == "can_i").then(|| Ok(json!({"allowed": verb != "watch"}).to_string()))
    });
    assert_eq!(world.create(&app(4)).says("RBAC denies").listed(), [""; 0]);
}
