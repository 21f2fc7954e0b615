//! The shipped profiles look up Karpenter's and DRA's kinds, which most clusters do not serve.

use harness::{crd::definition, plane::Plane};

use crate::support::*;

/// What `act` gives, and the errors that the policy server logged meanwhile.
fn with_errors<T>(stage: &Stage, act: impl FnOnce() -> T) -> (T, String) {
    let before = stage.server.log().len();
    let result = act();
    (result, stage.server.log()[before..].lines().filter(|line| line.contains("ERROR")).collect())
}

fn check_a_rollout_with_room_asks_for_neither(stage: &Stage) {
    let bench = stage.bench(&["deploy"], 3, json!({}));
    let app = bench.0.deployment(4, json!({}), json!({"resources": {"requests": {"cpu": 1}}}));
    let ((), errors) = with_errors(stage, || {
        let said = bench.apply(&app);
        assert_eq!((codes(&said), said.matches("Warning").count()), (vec!["surge-first"], 1), "{said}");
        bench.finish();
        let said = bench.set_image(2);
        assert!(!said.contains("Warning"), "{said}");
        assert_eq!((bench.finish(), bench.strategy()), (4, rolling("25%", 0)));
    });
    assert_eq!(errors, "");
}

/// Stop-first takes proof that no autoscaler can add a node, which a failed lookup would not give.
fn check_a_tight_rollout_finds_no_node_pool(stage: &Stage, error: &str) {
    let bench = stage.bench(&["deploy"], 3, json!({}));
    let app = with_pod(&bench.app(3), anti_affinity(HOSTNAME, false));
    let (said, errors) = with_errors(stage, || bench.apply(&app));
    assert_eq!(codes(&said), ["stop-first"], "{said}");
    assert!(errors.contains(error) && errors.contains("NodePool"), "{errors}");
    bench.finish();
    bench.set_image(2);
    assert_eq!((bench.finish(), bench.strategy()), (2, rolling(0, 1)));
}

/// Not through the API server, which would drop the claim from the template.
fn check_a_claim_finds_no_template(stage: &Stage) {
    let bench = stage.bench(&[], 2, json!({}));
    let pod = json!({"resourceClaims": [{"name": "gpu", "resourceClaimTemplateName": "one-gpu"}]});
    let request = create_request(&with_pod(&bench.app(2), pod));
    let (response, errors) = with_errors(stage, || stage.server.admit("capacity", &request).unwrap());
    assert!(response["allowed"] == true && !response.to_string().contains("lookup-unavailable"), "{response}");
    assert!(errors.contains("ResourceClaimTemplate"), "{errors}");
}

/// Another kind of Karpenter's, so that the API server knows the group.
fn serve_node_claims(plane: &Plane) {
    plane.api.create(&definition("karpenter.sh", "v1", "NodeClaim", "nodeclaims", "Cluster")).unwrap();
    assert!(eventually(PATIENT, || plane.serves("karpenter.sh/v1")));
}

/// On a stage of its own: other tests add Karpenter's kind to the shared one, and errors to its log.
#[test]
fn kinds_that_the_cluster_does_not_serve_hold_nothing_and_are_asked_for_only_when_they_matter() {
    let stage = Stage::start(Plane::start_without_dra().unwrap()).unwrap();
    assert!(!stage.plane.serves("resource.k8s.io/v1") && !stage.plane.serves("karpenter.sh/v1"));
    check_a_rollout_with_room_asks_for_neither(&stage);
    check_a_tight_rollout_finds_no_node_pool(&stage, "error finding resource");
    check_a_claim_finds_no_template(&stage);
    serve_node_claims(&stage.plane);
    check_a_tight_rollout_finds_no_node_pool(&stage, "Cannot find resource");
}
