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
        assert_eq!(reply.says("kubectl apply -f deploy/base/rbac.yaml").strategy(), "25%/25%");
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
        assert_eq!(
            reply.says(words).says("on nodes; fix: an administrator can run rollout-guard grant |").strategy(),
            "25%/25%"
        );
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

/// The host is `user`, and `may` says what RBAC allows whom, by verb and resource. A forbidden list would never return.
fn as_user(user: &'static str, has_role: bool, may: impl Fn(&str, &str, &str) -> bool + 'static) -> World {
    nodes(9).defaults().interfering(move |operation, query| {
        let plural = rollout_guard_core::KINDS.iter().find(|it| query["kind"] == it.name).map(|it| it.plural);
        let own_role = if query["name"] == "rollout-guard" { "own role" } else { "clusterroles" };
        let refusal =
            || Some(Err(format!(r#"ApiError: x is forbidden: User "{user}" cannot get resource: Forbidden"#)));
        let resource = plural.unwrap_or(own_role);
        match operation {
            "can_i" if !may(user, "create", "subjectaccessreviews") => refusal(),
            "can_i" => {
                let review = &query["subject_access_review"];
                let [verb, resource] =
                    ["verb", "resource"].map(|key| review["resource_attributes"][key].as_str().unwrap());
                // A review names no group of a person's.
                let about = review["user"].as_str().filter(|it| it.starts_with("system:"));
                Some(Ok(json!({"allowed": about.is_some_and(|about| may(about, verb, resource))}).to_string()))
            }
            "get_resource" if query["namespace"] == "default" && may(user, "get in default", resource) => None,
            "get_resource" if !may(user, "get", resource) => refusal(),
            "get_resource" if resource == "own role" && !has_role => Some(Err("Cannot find x named 'y'".into())),
            "get_resource" => None,
            _ => {
                assert!(may(user, "list", resource) && may(user, "watch", resource), "a list of {resource} hangs");
                None
            }
        }
    })
}

fn stock(resource: &str) -> bool {
    matches!(resource, "pods" | "namespaces" | "subjectaccessreviews")
}

/// What the role allows.
fn ours(resource: &str) -> bool {
    !matches!(resource, "clusterroles" | "subjectaccessreviews")
}

const RANCHER: &str = "system:serviceaccount:cattle-kubewarden-system:policy-server";

#[wasm_bindgen_test(unsupported = test)]
fn with_no_settings_the_lookups_work_wherever_the_host_has_the_rights() {
    for (name, world) in [
        ("the chart", as_user(STOCK_ACCOUNT, true, |_, _, it| ours(it))),
        ("the chart on Rancher", as_user(RANCHER, true, |user, _, it| user == RANCHER && ours(it))),
        (
            "another role",
            as_user(RANCHER, false, |user, _, it| user == RANCHER && !["own role", "clusterroles"].contains(&it)),
        ),
        ("an administrator", as_user("admin", false, |user, _, _| user == "admin")),
        ("a person who reads everything", as_user("ann", true, |_, verb, _| verb != "create")),
        ("a person who reads all but roles", as_user("ann", false, |_, _, it| ours(it) && it != "own role")),
    ] {
        let reply = world.create(&app(4));
        assert_eq!((&*reply.strategy(), reply.warnings.len()), ("25%/0", 1), "{name}: {}", reply.text());
    }
}

#[wasm_bindgen_test(unsupported = test)]
fn with_no_settings_and_wrong_rights_nothing_hangs_and_one_command_is_named() {
    let grant = |user: &str| format!("rollout-guard grant {user} | kubectl auth reconcile -f -");
    let misbound = |user: &str, it: &str| stock(it) || (user == STOCK_ACCOUNT && ours(it));
    for (world, command) in [
        (as_user(STOCK_ACCOUNT, false, |_, _, it| stock(it)), "kubectl apply -f deploy/base/rbac.yaml".into()),
        (
            as_user(STOCK_ACCOUNT, false, |_, verb, it| stock(it) || (verb == "get" && it != "own role")),
            "kubectl apply -f".into(),
        ),
        (as_user(RANCHER, false, |_, _, _| false), grant(RANCHER)),
        (as_user(RANCHER, true, move |user, _, it| misbound(user, it)), grant(RANCHER)),
        (as_user(RANCHER, true, move |user, _, it| misbound(user, it) || it.contains("role")), grant(RANCHER)),
        (as_user("ann@example.com", true, |_, verb, _| verb == "get in default"), grant("ann@example.com")),
        (as_user("$(id)", true, |_, _, _| false), "kubectl apply -f".into()),
    ] {
        let reply = world.create(&app(4));
        let commands = Vec::from_iter(reply.warnings.iter().filter(|line| line.contains("kubectl")));
        assert!(
            reply.is_untouched() && matches!(commands[..], [line] if line.contains(&command)),
            "{:#?}",
            reply.warnings
        );
    }
}
