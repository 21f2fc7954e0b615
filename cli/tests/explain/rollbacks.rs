//! Where to go back to, and whether that is the only way.

use crate::{
    causes::{waiting, with_container},
    scene::*,
};

/// Revision 3 cannot be pulled, and no pod is left of revision 1, `old`, or of revision 2, `bad`.
fn third() -> Scene {
    let status =
        json!({"phase": "Pending", "containerStatuses": [merged(json!({"name": "app"}), waiting("ErrImagePull"))]});
    let mut scene = Scene::new(1, ["1", "1"]).with(node("a", "4")).pod("new", "a", status);
    scene.new_set["metadata"]["annotations"]["deployment.kubernetes.io/revision"] = "3".into();
    scene.with(set("bad", "2", template("web:bad", "1")))
}

fn event(pod: &str, reason: &str, at: &str) -> Value {
    let at = format!("2026-01-01T00:{at}Z");
    let about = json!({"name": pod});
    json!({"kind": "Event", "metadata": {"namespace": "shop"}, "involvedObject": about, "reason": reason, "firstTimestamp": at, "lastTimestamp": at})
}

/// The revision that the command names, and whether that is in doubt.
fn target(scene: &Scene) -> Option<(String, bool)> {
    let way = scene.explained()["wayOut"].take();
    Some((way["commands"][0].as_str()?.rsplit('=').next()?.into(), way["doubt"].is_string()))
}

#[test]
fn it_goes_back_to_the_last_revision_that_worked_or_says_that_none_is_known_to() {
    let with =
        |events: &[(&str, &str, &str)]| events.iter().fold(third(), |scene, it| scene.with(event(it.0, it.1, it.2)));
    let (worked, failed) = (("web-old-a", "Killing", "10:00"), ("web-bad-a", "Failed", "10:05"));
    let never_ready =
        [("web-bad-a", "Started", "10:05"), ("web-bad-a", "Unhealthy", "15:00"), ("web-bad-a", "Killing", "18:00")];
    assert_eq!(target(&with(&[worked])), Some(("1".into(), false)));
    assert_eq!(target(&with(&[&[worked], &never_ready[..]].concat())), Some(("1".into(), false)));
    assert_eq!(target(&with(&[worked, ("web-bad-a", "Killing", "18:00")])), Some(("2".into(), false)));
    assert_eq!(target(&with(&[failed])), Some(("1".into(), true)));
    assert_eq!(target(&with(&[failed, ("web-old-a", "BackOff", "09:00")])), None);
    assert_eq!(target(&with(&never_ready)), None);
    let said = third().run("-n shop web").out;
    assert!(
        said.contains("cannot be told")
            && said.contains("rollout history")
            && !said.contains("  kubectl -n shop rollout undo"),
        "{said}"
    );
}

#[test]
fn neither_a_quiet_init_container_nor_a_scale_down_beside_the_serving_pods_shows_that_a_revision_worked() {
    let in_init = json!({"involvedObject": {"fieldPath": "spec.initContainers{wait}"}});
    assert_eq!(target(&third().with(merged(event("web-bad-a", "Killing", "18:00"), in_init))), None);

    let available = json!({"type": "Available", "status": "False", "lastTransitionTime": NOW});
    let scaled = json!({"metadata": {"managedFields": [{"manager": "kube-controller-manager", "time": NOW}]}});
    let mut scene = third().patched(json!({"status": {"conditions": [available]}}));
    scene.old_set = merged(scene.old_set, scaled.clone());
    assert_eq!(target(&scene), Some(("1".into(), false)));
    let both = scene.last(scaled);
    assert_eq!(target(&both), None);
    assert_eq!(target(&both.with(event("web-bad-a", "Failed", "10:05"))), Some(("1".into(), false)));
}

#[test]
fn a_revision_that_was_rolled_back_from_is_not_offered_again() {
    let mut scene = third();
    scene.others.pop();
    scene.old_set["metadata"]["annotations"]["deployment.kubernetes.io/revision"] = "2".into();
    assert_eq!(target(&scene), Some(("2".into(), true)));
    scene.new_set["metadata"]["annotations"]["deployment.kubernetes.io/revision-history"] = "1".into();
    assert_eq!(target(&scene), None);
}

#[test]
fn only_proof_rules_a_change_of_strategy_out() {
    let creating = || with_container("Pending", LONG_AGO, waiting("ContainerCreating"));
    let unready = with_container("Running", LONG_AGO, json!({"state": {"running": {"startedAt": LONG_AGO}}}));
    for (scene, other_cost) in [
        (with_container("Pending", NOW, waiting("ErrImagePull")), None),
        (
            with_container(
                "Pending",
                NOW,
                json!({"state": {"waiting": {"reason": "CreateContainerConfigError", "message": "secret \"a\" not found"}}}),
            ),
            None,
        ),
        (creating().warning("FailedMount", "secret \"tls\" not found"), None),
        (Scene::stuck().last(json!({"spec": {"schedulingGates": [{"name": "queue"}]}})), Some(1)),
        (creating().warning("FailedCreatePodSandBox", "the address is in use"), Some(1)),
        (with_container("Running", NOW, waiting("CrashLoopBackOff")), Some(0)),
        (unready, Some(0)),
    ] {
        let (it, said) = (scene.explained(), scene.run("-n shop web").out);
        assert_eq!(
            (&it["wayOut"]["fewestReady"], it["otherWay"]["fewestReady"].as_i64()),
            (&json!(2), other_cost),
            "{said}"
        );
        assert_eq!(
            [said.contains("would not help"), !said.contains("Or instead")],
            [other_cost.is_none(); 2],
            "{said}"
        );
    }
}

#[test]
fn a_warning_that_the_pod_has_got_past_is_no_cause() {
    let scene = with_container("Pending", "2026-01-01T00:18:00Z", waiting("ContainerCreating"));
    let scene = scene.warning("FailedMount", "secret \"tls\" not found");
    assert_eq!(scene.verdict(), "not-starting roll-back");
    assert_eq!(scene.with(event("web-new-c", "Pulling", "19:00")).verdict(), "waiting null");
}

#[test]
fn no_rollback_is_offered_to_a_revision_that_needs_the_missing_secret_too() {
    let state = json!({"waiting": {"reason": "CreateContainerConfigError", "message": "secret \"key\" not found"}});
    let status = json!({"phase": "Pending", "containerStatuses": [{"name": "app", "state": state}]});
    for (source, is_offered) in [
        (json!({"secretRef": {"name": "key"}}), false),
        (json!({"secretRef": {"name": "key", "optional": true}}), true),
        (json!({"configMapRef": {"name": "key"}}), true),
    ] {
        let mut scene = Scene::new(1, ["1", "1"]).with(node("a", "4")).pod("new", "a", status.clone());
        scene.old_set["spec"]["template"]["spec"]["containers"][0]["envFrom"] = json!([source]);
        let says_why = scene.run("-n shop web").out.contains("revision 1 needs key too");
        assert_eq!((target(&scene).is_some(), says_why), (is_offered, !is_offered), "{source}");
    }
}
