//! The pod that will really run: what admission plugins make of the template.

use crate::support::*;

/// Four replicas, one on each of four nodes, finish as they are but stick at `maxUnavailable: 0` from 5 CPUs a pod.
fn four() -> World {
    nodes(4).shipped()
}

fn limit_range(item: Value) -> Value {
    object("LimitRange", "usual", json!({"spec": {"limits": [merged(json!({"type": "Container"}), item)]}}))
}

fn requesting(cpu: &str) -> Value {
    app(4).container(json!({"resources": {"requests": {"cpu": cpu}}}))
}

#[wasm_bindgen_test(unsupported = test)]
#[rustfmt::skip]
fn limit_ranges_fill_in_and_refuse() {
    let under = |item: Value| four().with([limit_range(item)]);
    let elsewhere = merged(limit_range(json!({"defaultRequest": {"cpu": 5}})), json!({"metadata": {"namespace": "other"}}));
    check_strategies([
        ("a default request", under(json!({"defaultRequest": {"cpu": 5}})), app(4), "25%/25%", "needs 5 cpu"),
        ("a default limit", under(json!({"default": {"cpu": 5}})), app(4), "25%/25%", "needs 5 cpu"),
        ("the author's limit is the request", under(json!({"defaultRequest": {"cpu": 5}})), app(4).needs("cpu", "1"), "25%/0", ""),
        ("so is a limit on the whole pod", under(json!({"defaultRequest": {"cpu": 1}})), app(4).pod(json!({"resources": {"limits": {"cpu": 5}}})), "25%/25%", "needs 5 cpu"),
        ("another namespace's", four().with([elsewhere]), app(4), "25%/0", ""),
        ("the quota sees it", under(json!({"default": {"cpu": 1}})).with([quota("limits.cpu", "3", "0")]), app(3), "0/1", "quota team"),
        ("past its maximum", under(json!({"max": {"cpu": 1}})), app(4).needs("cpu", "2"), "25%/25%", "allows at most 1 cpu"),
        ("within its ratio", under(json!({"maxLimitRequestRatio": {"cpu": 1.5}})), requesting("1").needs("cpu", "1500m"), "25%/0", ""),
        ("past it", under(json!({"maxLimitRequestRatio": {"cpu": 1.5}})), requesting("1").needs("cpu", "2"), "25%/25%", "a cpu limit of 1500m for a request of 1, not 2"),
        ("a ratio needs a limit", under(json!({"maxLimitRequestRatio": {"cpu": 2}})), requesting("1"), "25%/25%", "usual demands a cpu limit"),
        ("and a request", under(json!({"maxLimitRequestRatio": {"cpu": 2}})), requesting("0").needs("cpu", "1"), "25%/25%", "usual demands a cpu request"),
        ("a pod's maximum needs a limit", under(json!({"type": "Pod", "max": {"cpu": 2}})), requesting("1"), "25%/25%", "usual demands a cpu limit"),
    ]);
}

#[wasm_bindgen_test(unsupported = test)]
#[rustfmt::skip]
fn a_quota_on_cpu_or_memory_refuses_a_container_that_does_not_name_it() {
    let under = |entry: &str| four().with([quota(entry, "100G", "0")]);
    let as_a_whole = app(4).pod(json!({"resources": {"limits": {"cpu": 1}}}));
    let unseen = nodes(4).lookups(&ALL_LOOKUPS).with([quota("limits.cpu", "100", "0")]);
    check_strategies([
        ("a limit", under("limits.cpu"), requesting("1"), "25%/25%", "quota team demands a cpu limit"),
        ("a request", under("memory"), requesting("1"), "25%/25%", "give every container a memory request"),
        ("a limit stands for the request", under("requests.cpu"), app(4).needs("cpu", "1"), "25%/0", ""),
        ("a sidecar has none", under("limits.cpu"), with_sidecar(&app(4).needs("cpu", "1"), "1"), "25%/25%", "demands a cpu limit"),
        ("the pod has one", under("limits.cpu"), as_a_whole, "25%/0", ""),
        ("a LimitRange fills it in", under("limits.cpu").with([limit_range(json!({"default": {"cpu": 1}}))]), app(4), "25%/0", ""),
        ("or may, where none is looked up", unseen, app(4), "25%/0", ""),
        ("other resources need not be named", under("requests.ephemeral-storage"), app(4), "25%/0", ""),
    ]);
}

#[wasm_bindgen_test(unsupported = test)]
fn old_pods_keep_serving_when_admission_will_refuse_the_new_ones() {
    let world = || gpus(4).shipped().with([quota("limits.cpu", "100", "4")]);
    let old = gpu(4).needs("cpu", "1");
    let reply = world().running(&old, 0..4).update(&old.clone().ready(), &gpu(4));
    assert_eq!(reply.says("so the old ones keep serving").strategy(), "25%/0");

    let older_than_the_quota = world().running(&app(4), 0..4).roll(&app(4));
    assert_eq!(older_than_the_quota.says("admission may refuse the pod: quota team demands").strategy(), "25%/25%");
    let filled_in_by_a_webhook = world().running(&app(4).needs("cpu", "1"), 0..4).roll(&app(4));
    assert_eq!(filled_in_by_a_webhook.strategy(), "25%/0");
}

#[wasm_bindgen_test(unsupported = test)]
#[rustfmt::skip]
fn a_runtime_class_adds_overhead_and_scheduling() {
    let class = |rest: Value| four().with([object("RuntimeClass", "kata", rest)]);
    let sandboxed = |replicas| app(replicas).needs("cpu", "4").pod(json!({"runtimeClassName": "kata"}));
    let tolerating = json!({"scheduling": {"tolerations": [{"key": "kata", "operator": "Exists"}]}});
    check_strategies([
        ("nothing", class(json!({})), sandboxed(4), "25%/0", ""),
        ("overhead", class(json!({"overhead": {"podFixed": {"cpu": 1}}})), sandboxed(4), "25%/25%", "needs 5 cpu"),
        ("a selector", class(json!({"scheduling": {"nodeSelector": {ZONE: "a"}}})), sandboxed(3), "rejected", "bound of 2"),
        ("a toleration", class(tolerating).each(tainted("kata")), sandboxed(4), "25%/0", ""),
        ("none", class(json!({})).each(tainted("kata")), sandboxed(4), "rejected", "bound of 0"),
        ("one that is not looked up may have any", nodes(4).each(tainted("kata")), sandboxed(4), "25%/25%", ""),
        ("no such class", four(), sandboxed(4), "25%/25%", "RuntimeClass kata does not exist"),
    ]);
}

#[wasm_bindgen_test(unsupported = test)]
fn a_plugin_that_may_be_off_proves_nothing_until_pods_show_it() {
    let selecting =
        namespace(json!({"annotations": {"scheduler.alpha.kubernetes.io/node-selector": format!("{ZONE}=a")}}));
    let old = app(2).needs("cpu", "5");
    let world = || four().with([selecting.clone()]);
    assert_eq!(world().create(&old).strategy(), "25%/25%");
    let selected = old.clone().pod(json!({"nodeSelector": {ZONE: "a"}}));
    assert_eq!(world().running(&selected, [0, 2]).roll(&old).strategy(), "0/1");

    let nic = app(4).needs("example.com/nic", "1");
    let world = || four().each_has("example.com/nic", "2").each(tainted("example.com/nic"));
    assert_eq!(world().create(&nic).strategy(), "25%/25%");
    let tolerating = nic.clone().pod(json!({"tolerations": [{"key": "example.com/nic", "operator": "Exists"}]}));
    assert_eq!(world().running(&tolerating, 0..4).roll(&nic).strategy(), "25%/0");
}

#[wasm_bindgen_test(unsupported = test)]
fn a_namespace_selector_goes_by_the_namespaces_labels() {
    let term = json!({"topologyKey": HOSTNAME, "labelSelector": {"matchLabels": {"app": "app"}}, "namespaceSelector": {"matchLabels": {"team": "a"}}});
    let object = app(3)
        .pod(json!({"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}}));
    let in_team =
        |team: &str| nodes(3).shipped().with([namespace(json!({"labels": {"team": team}}))]).create(&object).strategy();
    assert_eq!((&*in_team("a"), &*in_team("b")), ("0/1", "25%/0"));
}

#[wasm_bindgen_test(unsupported = test)]
fn passing_taints_resized_pods_and_preferred_terms() {
    for taint in ["karpenter.sh/unregistered", "readiness.k8s.io/network"] {
        assert_eq!(nodes(3).node(2, tainted(taint)).create(&app(3)).replicas(), Some(3), "{taint}");
    }

    let status = json!({"status": {"containerStatuses": [{"name": "app", "resources": {"requests": {"cpu": "4"}}}]}});
    let shrinking = merged(other_pod(&app(1).needs("cpu", "1"), 3), status);
    assert_eq!(four().with([shrinking]).create(&app(3).needs("cpu", "5")).strategy(), "0/1");

    let scoped = merged(quota("pods", "3", "0"), json!({"spec": {"scopes": ["CrossNamespacePodAffinity"]}}));
    let term = json!({"weight": 1, "podAffinityTerm": {"topologyKey": ZONE, "namespaces": ["other"]}});
    let preferring =
        app(3).pod(json!({"affinity": {"podAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [term]}}}));
    let world = four().with([scoped]);
    assert_eq!((&*world.create(&preferring).strategy(), &*world.create(&app(3)).strategy()), ("0/1", "25%/0"));
}

#[wasm_bindgen_test(unsupported = test)]
fn a_namespaces_default_tolerations_may_open_tainted_nodes() {
    let listing = |key: &str| {
        let tolerations = json!([{"key": key, "operator": "Exists"}]).to_string();
        let annotations = json!({"scheduler.alpha.kubernetes.io/defaultTolerations": tolerations});
        four().each(tainted("team")).with([namespace(json!({"annotations": annotations}))])
    };
    assert_eq!(listing("team").create(&app(4)).says("admission plugins").strategy(), "25%/25%");
    assert_eq!(listing("other").create(&app(4)).strategy(), "rejected");
}
