//! What follows a rollout that was stuck, and the cases of bringing pods back that turn on the control plane alone.

use harness::plane::kubelets::ABSENT_IMAGE;

use crate::*;

fn ready_pods(bench: &Bench) -> usize {
    bench.0.plane.kubelets.with(&bench.0.name, |activity| activity.ready())
}

#[test]
fn the_old_pod_gets_its_place_in_a_full_quota_back_and_the_next_revision_rolls_out() {
    let stage = shared_stage();
    let bench = watched(&stage.plane, 1);
    bench.start(&bench.app(3));
    bench.0.set_quota("pods", "3").unwrap();
    bench.kubectl(&format!("set image deployment/app app={ABSENT_IMAGE}"));
    assert!(bench.event("BroughtBack").ends_with("[image-pull]"));
    assert!(eventually(PATIENT * 2, || ready_pods(&bench) == 3), "{}", stage.controller.log());
    bench.0.start_watching();
    assert_eq!((bench.0.wait(&bench.stored(), STILL).fewest_ready, bench.strategy()), (3, rolling("25%", "25%")));

    bench.set_image(3);
    assert_eq!(bench.finish(), 2);
    bench.event("RolloutRecovered");
}

#[test]
fn a_stop_that_the_author_asked_for_is_not_undone() {
    let stage = shared_stage();
    let bench = Bench::new(&stage.plane, &[WATCHED], 1, with_gpu());
    bench.start(&with_strategy(&bench.gpu_app(1), recreate()));
    bench.kubectl(&format!("set image deployment/app app={ABSENT_IMAGE}"));
    bench.event("RolloutStuck");
    assert!(!eventually(STILL, || ready_pods(&bench) > 0));
    assert_eq!((bench.strategy(), bench.events("BroughtBack")), (recreate(), vec![]));
}

#[test]
fn the_policys_own_recreate_is_undone_too() {
    let stage = shared_stage();
    let bench = Bench::new(&stage.plane, &[WATCHED], 2, with_gpu());
    bench.start(&merged(
        bench.gpu_app(2),
        json!({"metadata": {"annotations": {"rollout-guard/gpu-strategy": "Recreate"}}}),
    ));
    bench.kubectl(&format!("set image deployment/app app={ABSENT_IMAGE}"));
    bench.event("BroughtBack");
    assert!(eventually(PATIENT * 2, || ready_pods(&bench) == 2), "{}", stage.controller.log());
}

#[test]
fn a_kept_count_goes_once_its_release_has_retargeted_the_autoscaler() {
    let stage = shared_stage();
    let bench = watched(&stage.plane, 1);
    bench.start(&bench.app(1));
    let autoscaler = merged(autoscaler(1, 10), json!({"metadata": {"namespace": bench.0.name}}));
    bench.apply(&autoscaler);
    let working =
        json!({"conditions": [{"type": "ScalingActive", "status": "True"}, {"type": "AbleToScale", "status": "True"}]});
    let path = format!("/apis/autoscaling/v2/namespaces/{}/horizontalpodautoscalers/app/status", bench.0.name);
    bench.kubectl("scale deployment/app --replicas=10");
    // There are no metrics here, so the real autoscaler controller keeps saying that it does not work.
    let is_kept = || {
        stage.plane.api.patch(&path, &json!({"status": working})).unwrap();
        let said = bench.apply(&bench.app(1));
        said.contains("[replicas-kept]") || bench.kubectl("scale deployment/app --replicas=10").is_empty()
    };
    assert!(eventually(PATIENT, is_kept));

    bench.apply(&merged(autoscaler, json!({"spec": {"scaleTargetRef": {"name": "green"}}})));
    assert!(bench.event("Corrected").starts_with("scale to 1 replica because its autoscaler is gone"));
    assert_eq!(bench.stored()["spec"]["replicas"], 1);
}
