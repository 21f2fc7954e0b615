use crate::scene::*;

fn short_of_cpu() -> Value {
    turned_away("Insufficient cpu")
}

#[test]
fn as_few_pods_stop_as_will_finish_from_where_the_rollout_is() {
    let cost = |scene: Scene| scene.pod("new", "", short_of_cpu()).explained()["wayOut"]["fewestReady"].take();
    // Node b takes a new pod only once both of its old ones have gone. The new pod on a stays, and frees nothing.
    let larger = || Scene::new(3, ["2", "3"]).with(node("a", "3")).with(node("b", "4")).pod("new", "a", ready());
    assert_eq!(cost(larger().with(node("c", "3")).old("b").old("c")), 2);
    assert_eq!(
        cost(
            Scene::new(3, ["2", "3"])
                .with(node("a", "3"))
                .with(node("b", "6"))
                .pod("new", "a", ready())
                .old("b")
                .old("b")
        ),
        2
    );
    let both = Scene::new(2, ["2", "3"]).with(node("a", "3")).with(node("b", "4")).old("a").old("b");
    assert_eq!(cost(both), 1);
    let hopeless = larger().old("b").old("b").pod("new", "", short_of_cpu());
    assert_eq!(hopeless.verdict(), "does-not-fit roll-back");
    assert_eq!(
        hopeless.explained()["cause"]["summary"],
        "only 2 of 3 new pods fit, even with the old ones gone, so no strategy can help"
    );
}

#[test]
fn a_pod_that_the_scheduler_has_not_tried_since_its_repeller_went_is_replaced() {
    let repelled = || turned_away("2 node(s) didn't satisfy existing pods anti-affinity rules.");
    let one_gone =
        Scene::new(2, ["3", "3"]).with(node("a", "4")).with(node("b", "4")).old("a").pod("new", "", repelled());
    let one_gone = one_gone.patched(json!({"spec": {"strategy": {"rollingUpdate": {"maxUnavailable": 1}}}}));
    assert_eq!(one_gone.verdict(), "backing-off delete-pod");
    assert_eq!(one_gone.explained()["wayOut"]["commands"], json!(["kubectl -n shop delete pod/web-new-"]));
    assert_eq!(Scene::full().pod("new", "", repelled()).verdict(), "no-room change-strategy");
}

#[test]
fn a_rescue_is_disowned_only_once_the_controller_has_moved_past_it() {
    let managers = json!([
        {"manager": "helm", "operation": "Apply"},
        {"manager": "kube-controller-manager", "operation": "Update", "subresource": "status"},
    ]);
    let way = Scene::stuck().patched(json!({"metadata": {"managedFields": managers}})).explained()["wayOut"].take();
    let wait =
        "kubectl -n shop wait deployment/web --for='jsonpath={.metadata.managedFields[1].manager}=explain-rescue'";
    assert_eq!(way["commands"][1], wait);
    assert!(way["commands"][2].as_str().unwrap().ends_with(r#"{"op":"remove","path":"/metadata/managedFields/1"}]'"#));
}

#[test]
fn each_tool_that_would_undo_the_command_is_dealt_with() {
    let way = |metadata: Value| Scene::stuck().patched(json!({"metadata": metadata})).explained()["wayOut"].to_string();
    let argo = |applied: Value| {
        let last = "kubectl.kubernetes.io/last-applied-configuration";
        way(
            json!({"annotations": {"argocd.argoproj.io/tracking-id": "store:apps/Deployment:shop/web", last: applied.to_string()}}),
        )
    };
    let named = argo(json!({"spec": {"strategy": {"rollingUpdate": {"maxUnavailable": 0}}}}));
    assert!(named.contains("kubectl -n argocd annotate applications.argoproj.io/store"), "{named}");
    let unnamed = argo(json!({"spec": {}}));
    assert!(unnamed.contains("will leave it alone") && !unnamed.contains("annotate"), "{unnamed}");

    let release = json!({"meta.helm.sh/release-name": "store"});
    let labels = json!({"helm.toolkit.fluxcd.io/name": "store", "helm.toolkit.fluxcd.io/namespace": "flux-system"});
    let flux = way(json!({"labels": labels, "annotations": release}));
    assert!(flux.contains("kubectl -n flux-system patch helmreleases.helm.toolkit.fluxcd.io/store"), "{flux}");
    // A saved cluster seldom has the field managers.
    assert!(way(json!({"annotations": release})).contains("--force-conflicts"));
    let owners = json!([{"kind": "InferenceService", "name": "model", "controller": true}]);
    assert!(way(json!({"ownerReferences": owners})).contains("The operator of InferenceService model may undo this"));
}

#[test]
fn its_own_pods_make_room_under_a_quota_though_no_node_can_be_seen() {
    let status = json!({"hard": {"pods": 2}, "used": {"pods": 2}});
    let quota = json!({"kind": "ResourceQuota", "metadata": {"name": "q", "namespace": "shop"}, "status": status});
    let mut scene = Scene::new(2, ["1", "1"]).old("a").old("b").with(quota);
    let refusal =
        json!({"type": "ReplicaFailure", "status": "True", "reason": "FailedCreate", "message": "exceeded quota: q"});
    scene.new_set["status"] = json!({"conditions": [refusal]});
    assert_eq!(scene.verdict(), "quota change-strategy");
}
