//! When old pods are brought back, when the rollout goes on after that, and when the author's strategy is tried.

use rollout_guard_core::POD;

use super::scene::{Doing::*, *};
use crate::decision::Memory;

const GPU: &str = "nvidia.com/gpu";
const DEFAULT: &str = "set maxSurge: 25%, maxUnavailable: 25%";

fn on_the_only_gpu() -> Scene {
    Scene::new(1, json!({GPU: "1"}), 1)
}

/// Our `Recreate` has stopped the only pod, and the new one is `doing` this.
fn stopped_for(doing: Doing) -> Scene {
    on_the_only_gpu().ours("Recreate".into(), "corrected").new_pod(doing)
}

fn claim() -> Value {
    json!({"persistentVolumeClaim": {"claimName": "data"}})
}

fn with_volume(scene: Scene, source: Value, mount: Value) -> Scene {
    let volumes = json!({"volumes": [merged(json!({"name": "data"}), source)]});
    let mount = merged(json!({"name": "data", "mountPath": "/data"}), mount);
    scene.patched(json!({"spec": {"template": {"spec": volumes}}})).container(json!({"volumeMounts": [mount]}))
}

/// When the old pods are brought back, and what the record then says.
fn brought_back(scene: &Scene) -> Option<String> {
    let last = scene.run(0, 700).pop()?;
    last.contains(DEFAULT).then(|| last.replace(DEFAULT, "").replace(":  as", ""))
}

#[test]
#[rustfmt::skip]
fn the_old_pods_come_back_as_soon_as_the_new_ones_are_known_to_be_broken() {
    let no_command = Failing(json!({"state": {"terminated": {"exitCode": 128, "reason": "StartError", "message": "no such file"}}}));
    let an_hour = json!({"startupProbe": {"periodSeconds": 10, "failureThreshold": 360}});
    let past_deadline = |scene: Scene| scene.progressing("ProgressDeadlineExceeded", 600);
    for (name, scene, expected) in [
        ("a missing image", stopped_for(pulling_in_vain()), Some("5 brought-back")),
        ("a missing Secret", stopped_for(waiting("CreateContainerConfigError", "secret \"token\" not found")), Some("5 brought-back")),
        ("a missing command", stopped_for(no_command), Some("5 given-up")),
        ("a crash loop", stopped_for(crashing()), Some("60 given-up")),
        ("a second failure", on_the_only_gpu().ours("Recreate".into(), "retried").new_pod(pulling_in_vain()), Some("5 given-up")),
        ("the policy's own Recreate", on_the_only_gpu().ours("Recreate".into(), "accelerator").new_pod(pulling_in_vain()), Some("5 brought-back")),
        ("a first pull is running", stopped_for(waiting("ContainerCreating", "")).event("app-new-0", "Pulling", "Pulling image", 0), None),
        ("a second pull is running", stopped_for(pulling_in_vain()).event("app-new-0", "Pulling", "Pulling image", 0), None),
        ("a model is loading", stopped_for(loading()), None),
        ("it is still not Ready at the deadline", past_deadline(stopped_for(loading())), Some("60 given-up")),
        ("but its probe allows an hour", past_deadline(stopped_for(loading()).container(an_hour)), None),
        ("it has run with a claim", with_volume(stopped_for(crashing()), claim(), json!({})), None),
        ("that it could only read", with_volume(stopped_for(crashing()), claim(), json!({"readOnly": true})), Some("60 given-up")),
        ("or the author allows it", with_volume(stopped_for(crashing()), claim(), json!({})).annotated("rollout-guard/bring-back-after-writes", "true"), Some("60 given-up")),
        ("it never ran with its claim", with_volume(stopped_for(pulling_in_vain()), claim(), json!({})), Some("5 brought-back")),
        ("it has run with an emptyDir", with_volume(stopped_for(crashing()), json!({"emptyDir": {}}), json!({})), Some("60 given-up")),
        ("the author's own Recreate", on_the_only_gpu().authors("Recreate".into()).new_pod(pulling_in_vain()), None),
        ("a person's rescue", on_the_only_gpu().ours("Recreate".into(), "rescue").new_pod(pulling_in_vain()), None),
        ("it was Ready for a moment", stopped_for(crashing()).progressing("NewReplicaSetAvailable", 0), Some("60 given-up")),
        ("it had served for an hour", stopped_for(crashing()).progressing("NewReplicaSetAvailable", -3600), None),
        ("a later pod cannot pull", stopped_for(pulling_in_vain()).progressing("NewReplicaSetAvailable", 0), None),
        ("the new pod gets no room", stopped_for(Lacking(GPU)), Some("60 given-up")),
        ("a queue still holds it", stopped_for(Gated), Some("60 given-up")),
        ("while the old one is still stopping", stopped_for(Lacking(GPU)).old(1, Terminating), None),
        ("but not for one on a dead node", stopped_for(Lacking(GPU)).old(1, Lingering).node(0, json!({"spec": {"unschedulable": true}})), Some("60 given-up")),
        ("it may only report", stopped_for(pulling_in_vain()).enforcing_since(None), None),
    ] {
        assert_eq!(brought_back(&scene).as_deref(), expected, "{name}: {:?}", scene.run(0, 700));
    }
}

#[test]
#[rustfmt::skip]
fn each_step_of_bringing_them_back_follows_from_the_objects_alone() {
    let back = || on_the_only_gpu().ours(rolling("25%", "25%"), "given-up");
    let three = || Scene::new(3, json!({GPU: "1"}), 3).ours(rolling("25%", "25%"), "given-up").old(2, Serving);
    let no_secret = r#"MountVolume.SetUp failed for volume "token" : secret "token" not found"#;
    let mounting = with_volume(back(), json!({"secret": {"secretName": "token"}}), json!({}));
    let unmounted = mounting.new_pod(waiting("ContainerCreating", "")).event("app-new-0", "FailedMount", no_secret, 0);
    check(400, [
        ("the old ReplicaSet is empty", back().new_pod(crashing()), &["0: scale app-old to 1"]),
        ("though the rollout had finished", back().new_pod(crashing()).progressing("NewReplicaSetAvailable", 0), &["0: RolloutStuck", "0: scale app-old to 1"]),
        ("it is one short", three().new_pod(crashing()), &["0: scale app-old to 3"]),
        ("its pod waits for the GPU", back().new_pod(crashing()).old(1, Lacking(GPU)), &["0: nominate app-old-1 for n0", "0: delete app-new-0"]),
        ("a Secret's volume holds the broken pod up", unmounted.old(1, Lacking(GPU)), &["3: nominate app-old-1 for n0", "3: delete app-new-0"]),
        ("the broken pod is stopping", back().new_pod(Terminating).old(1, Lacking(GPU)).new_pod(Lacking(GPU)), &["0: nominate app-old-1 for n0"]),
        ("a later pod has got the GPU, and is loading", back().new_pod(loading()).old(1, Lacking(GPU)), &[]),
        ("or has run with a claim", with_volume(back(), claim(), json!({})).new_pod(crashing()).old(1, Lacking(GPU)), &[]),
        ("on which other old pods still serve", with_volume(three(), claim(), json!({})).new_pod(crashing()).old(1, Lacking(GPU)), &["0: nominate app-old-3 for n2", "0: delete app-new-2"]),
        ("an earlier pod lingers on a dead node", back().new_pod(crashing()).old(1, Lacking(GPU)).old(1, Lingering), &["0: nominate app-old-1 for n0", "0: delete app-new-0"]),
        ("the old pod serves", back().old(1, Serving).new_pod(Lacking(GPU)), &[]),
    ]);
}

#[test]
#[rustfmt::skip]
fn after_a_second_broken_release_the_version_that_served_comes_back_unless_the_first_may_have_written() {
    let hotfix = |scene: Scene| scene.after("Recreate".into(), "corrected").interrupting(2);
    let back = || on_the_only_gpu().ours(rolling("25%", "25%"), "given-up").new_pod(crashing());
    let typo = || with_volume(stopped_for(pulling_in_vain()), claim(), json!({}));
    let too_large = || hotfix(Scene::new(1, json!({GPU: "2"}), 1).ours(rolling("25%", 0), "surge")).new_pod(Lacking(GPU));
    check(400, [
        ("the release before never finished", hotfix(back()), &["0: scale app-old to 1"]),
        ("it did", back().after("Recreate".into(), "corrected"), &["0: scale app-mid to 1"]),
        ("the policy did not see the last write", back().after("Recreate".into(), "corrected").interrupting(1), &["0: scale app-mid to 1"]),
        ("it may have run with the claim", hotfix(typo()), &["1: RolloutStuck", "5: CorrectionWithheld"]),
        ("it stopped no pod", typo().after(rolling("25%", 0), "surge").interrupting(2), &["1: RolloutStuck", "5: set maxSurge: 25%, maxUnavailable: 25% as brought-back"]),
        ("its crashing pod stands in the way", too_large().middle_pod(crashing()), &["1: RolloutStuck", "1: set strategy Recreate (downtime until a new pod is Ready) as corrected"]),
        ("its pod may still be loading", too_large().middle_pod(loading()), &["1: RolloutStuck"]),
        ("its pod has run with a claim", with_volume(too_large(), claim(), json!({})).middle_pod(crashing()), &["1: RolloutStuck"]),
    ]);
}

#[test]
#[rustfmt::skip]
fn the_rollout_goes_on_only_once_the_probe_shows_that_a_new_pod_could_start() {
    let with_old = |doing| on_the_only_gpu().ours(rolling("25%", "25%"), "brought-back").old(1, doing);
    let back = || with_old(Serving).new_pod(Lacking(GPU));
    let unable = || with_old(waiting("CreateContainerConfigError", "configmap \"pruned\" not found")).new_pod(Lacking(GPU));
    let finished = on_the_only_gpu().ours(rolling("25%", "25%"), "brought-back").old(1, Terminating).new_pod(Serving);
    let probe = |reason: &str, message: &str| {
        let status = json!({"name": "app", "state": {"waiting": {"reason": reason, "message": message}}});
        let metadata = json!({"name": "app-new-1-probe", "annotations": {"rollout-guard/probe-of": "app"}});
        json!({"metadata": metadata, "spec": {"nodeName": "n0"}, "status": {"phase": "Pending", "containerStatuses": [status]}})
    };
    let probed = |reason, message| back().with(POD, probe(reason, message));
    let passed = || probe("CreateContainerConfigError", "configmap \"rollout-guard-never-starts\" not found");
    let goes_on = ["1: RolloutStuck", "1: nominate app-new-1 for n0", "1: set strategy Recreate (downtime until a new pod is Ready) as retried"];
    check(400, [
        ("there is no probe yet", back(), &["0: create app-new-1-probe"]),
        ("the image is still missing", probed("ImagePullBackOff", "Back-off pulling image"), &[]),
        ("a Secret is", probed("CreateContainerConfigError", "secret \"token\" not found"), &[]),
        ("all is there", back().with(POD, passed()), &goes_on),
        ("the old pod cannot start either", unable(), &["0: create app-new-1-probe"]),
        ("and the new one can now", unable().with(POD, passed()), &goes_on),
        ("the new pod has found room by itself", finished.with(POD, passed()), &["0: delete app-new-1-probe"]),
    ]);
}

#[test]
#[rustfmt::skip]
fn one_old_pod_is_stopped_to_see_whether_it_holds_what_a_new_one_needs() {
    let app = |replicas| Scene::new(replicas, json!({}), 8);
    let tightened = |replicas: usize| app(replicas as i64).ours(rolling("25%", 0), "surge").old(replicas, Serving);
    let on_trial = || app(4).ours(rolling("25%", 1), "trial").old(3, Serving).new_pod(crashing());
    let note = json!({"author": rolling(1, 1), "set": rolling(1, 1), "reason": "trial"});
    let record = json!({"version": 1, "strategy": note}).to_string();
    let only_pod_on_trial = app(1).authors(rolling(1, 1)).annotated("rollout-guard/applied", &record).new_pod(crashing());
    check(400, [
        ("a crash loop", tightened(4).new_pod(crashing()), &["0: RolloutWaiting", "1: RolloutStuck", "60: set maxUnavailable: 1 as trial"]),
        ("a missing image", tightened(4).new_pod(pulling_in_vain()), &["1: RolloutStuck"]),
        ("it had stalled before the upgrade", tightened(4).new_pod(crashing()).enforcing_since(Some(time(1))), &["1: RolloutStuck"]),
        ("the author's strategy stops none either", tightened(3).new_pod(crashing()), &["1: RolloutStuck"]),
        ("the author wrote the 0", app(4).authors(rolling(1, 0)).old(4, Serving).new_pod(crashing()), &["1: RolloutStuck"]),
        ("a new pod has become Ready", on_trial().new_pod(Serving), &["0: RolloutStuck", "0: set maxUnavailable: 25% as corrected"]),
        ("none has", on_trial().new_pod(crashing()), &["1: RolloutStuck", "60: set maxUnavailable: 0 as given-up"]),
        ("the only old pod has gone", only_pod_on_trial, &["1: RolloutStuck", "60: set maxUnavailable: 0 as given-up"]),
        ("the old pod is still stopping", on_trial().old(1, Terminating), &["1: RolloutStuck"]),
        ("an earlier one lingers on a dead node", on_trial().old(1, Lingering), &["1: RolloutStuck", "60: set maxUnavailable: 0 as given-up"]),
        ("the trial has failed", app(4).ours(rolling("25%", 0), "given-up").old(3, Serving).new_pod(crashing()), &["0: scale app-old to 4"]),
        ("and is not repeated", app(4).ours(rolling("25%", 0), "given-up").old(4, Serving).new_pod(crashing()), &[]),
    ]);
}

#[test]
fn the_end_of_a_trial_that_helped_is_not_taken_for_a_repeat_of_its_beginning() {
    let (app, memory) = (Scene::new(4, json!({}), 8), &mut Memory::default());
    let tightened = app.clone().ours(rolling("25%", 0), "surge").old(4, Serving).new_pod(crashing());
    assert_eq!(tightened.run_with(memory, 0, 60).last().unwrap(), "60: set maxUnavailable: 1 as trial");
    memory.note_correction(None);
    let helped = app.ours(rolling("25%", 1), "trial").old(3, Serving).new_pod(Serving);
    assert_eq!(helped.run_with(memory, 70, 99), ["70: set maxUnavailable: 25% as corrected"]);
}

#[test]
fn a_new_leader_does_not_begin_a_trials_patience_anew() {
    let on_trial = Scene::new(4, json!({}), 8).ours(rolling("25%", 1), "trial").old(3, Serving).new_pod(crashing());
    assert_eq!(on_trial.run(70, 400).last().unwrap(), "90: set maxUnavailable: 0 as given-up");
}
