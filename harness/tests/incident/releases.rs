//! Going back, where that takes more than the revision before.

use std::time::Duration;

use harness::{
    objects::{merged, rolling},
    plane::{Sandbox, process::eventually},
};
use serde_json::{Value, json};

use crate::{
    deployer::{Deployer, Tool, with_each_tool},
    finish, paste,
    pastes::paste_all,
    run, sandbox, shared_stage,
    stage::{PATIENT, commands, explain},
    stuck, with_image, with_spec,
};

/// Deploys a good image and then two bad ones, each with `flags`. No old pod is left.
fn two_bad_upgrades(deployer: &Deployer, strategy: Value, flags: &str) -> Value {
    let sandbox = deployer.sandbox;
    let manifest = with_spec(
        &sandbox.deployment(1, json!({}), json!({"resources": {"limits": {"cpu": 0.5}}})),
        json!({"strategy": strategy}),
    );
    deployer.deploy(&[&manifest]);
    finish(sandbox);
    // Kubernetes counts in seconds.
    std::thread::sleep(Duration::from_secs(2));
    for (image, code) in [("app:crashing", "crash-loop"), ("app:absent", "image-pull")] {
        deployer.write(&[&with_image(&manifest, image)]);
        assert_eq!(run(sandbox.plane, &(deployer.command() + flags)).0, i32::from(!flags.is_empty()));
        let is_alone = |it: Value| it["cause"]["code"] == code && it["pods"]["old"] == 0;
        assert!(eventually(PATIENT, || is_alone(explain(sandbox).unwrap())));
    }
    stuck(sandbox)
}

#[track_caller]
fn assert_goes_back_to_the_first(sandbox: &Sandbox, explanation: &Value) {
    assert!(
        commands(explanation)[0].ends_with([" 1", "=1"][usize::from(explanation["managedBy"] == json!([]))]),
        "{explanation:#}"
    );
    paste_all(sandbox, &explanation["wayOut"]["commands"]);
    finish(sandbox);
}

#[test]
fn after_two_bad_upgrades_the_way_out_is_the_revision_that_served_last() {
    let stage = shared_stage();
    with_each_tool(|tool| {
        let sandbox = sandbox(&stage, &[], 1);
        let explanation = two_bad_upgrades(&Deployer::new(&sandbox, tool), json!({"type": "Recreate"}), "");
        assert_goes_back_to_the_first(&sandbox, &explanation);
    });
}

#[test]
fn where_the_cluster_keeps_no_trace_only_a_helm_that_waits_can_tell() {
    let stage = shared_stage();
    with_each_tool(|tool| {
        let sandbox = sandbox(&stage, &[], 1);
        let flags = if tool == Tool::Helm { " --wait --timeout=3s" } else { "" };
        let explanation = two_bad_upgrades(&Deployer::new(&sandbox, tool), rolling(0, 1), flags);
        if tool == Tool::Helm {
            return assert_goes_back_to_the_first(&sandbox, &explanation);
        }
        assert!(
            commands(&explanation).is_empty()
                && explanation["wayOut"]["summary"].to_string().contains("cannot be told")
        );
        paste_all(&sandbox, &explanation["inspect"]);
    });
}

/// Each pod takes all of a node, unless it is `small`.
fn member(sandbox: &Sandbox, name: &str, image: &str) -> Value {
    let cpu = if name.starts_with("small") { 0 } else { 5 };
    let manifest =
        with_image(&sandbox.deployment(1, json!({}), json!({"resources": {"requests": {"cpu": cpu}}})), image);
    let labels = json!({"app": name});
    let spec = json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}}});
    merged(manifest, json!({"metadata": {"name": name}, "spec": spec}))
}

/// The text of `explain`, once it ends in that count.
#[track_caller]
fn settled(deployer: &Deployer, count: &str) -> String {
    let mut said = String::new();
    let is_so = eventually(PATIENT, || {
        said = deployer.guard("explain").1;
        said.contains(count)
    });
    assert!(is_so, "{said}");
    said
}

/// Pastes each paragraph under "Way out", from the top.
fn paste_the_ways_out(sandbox: &Sandbox, said: &str) {
    let paragraphs = said.split("\n\n").filter_map(|it| it.strip_prefix("Way out")?.split_once('\n'));
    paragraphs.for_each(|(_, lines)| drop(paste(sandbox.plane, &format!("set -e\n{lines}"))));
}

#[test]
fn a_release_has_one_plan_and_its_advice_alone_finishes_every_rollout() {
    let stage = shared_stage();
    with_each_tool(|tool| {
        let sandbox = sandbox(&stage, &[], 2);
        let deployer = Deployer::new(&sandbox, tool);
        let deploy = |images: [&str; 4]| {
            let members =
                ["api", "web", "small-a", "small-b"].iter().zip(images).map(|(name, it)| member(&sandbox, name, it));
            deployer.deploy(&members.collect::<Vec<_>>().iter().collect::<Vec<_>>());
        };
        deploy(["app:1"; 4]);
        settled(&deployer, "4 finished");
        deploy(["app:2", "app:2", "app:absent", "app:2"]);
        let said = settled(&deployer, "3 stuck, 0 progressing");
        if matches!(tool, Tool::Helm | Tool::HelmClientSide) {
            assert!(said.matches("rollback shop 1").count() == 1 && !said.contains("patch"), "{said}");
            assert!(deployer.guard("explain web").1.contains("rollback shop 1"));
        }
        paste_the_ways_out(&sandbox, &said);
        settled(&deployer, "4 finished");
    });
}

#[test]
fn a_rescue_that_the_rollback_leaves_necessary_comes_after_it() {
    let stage = shared_stage();
    let sandbox = sandbox(&stage, &[], 1);
    let deployer = Deployer::new(&sandbox, Tool::Helm);
    for (web, small, count) in
        [("app:1", "app:1", "2 finished"), ("app:2", "app:1", "1 stuck"), ("app:2", "app:absent", "2 stuck")]
    {
        deployer.deploy(&[
            &with_spec(&member(&sandbox, "web", web), json!({"strategy": rolling(1, 0)})),
            &member(&sandbox, "small", small),
        ]);
        settled(&deployer, count);
    }
    let said = settled(&deployer, "2 stuck");
    assert!(said.find("rollback shop 2").is_some_and(|at| Some(at) < said.find("patch")), "{said}");
    paste_the_ways_out(&sandbox, &said);
    settled(&deployer, "2 finished");
}

#[test]
fn a_rollback_names_what_it_deletes_and_is_not_offered_if_that_is_a_volume_claim() {
    let stage = shared_stage();
    let sandbox = sandbox(&stage, &[], 1);
    let deployer = Deployer::new(&sandbox, Tool::Helm);
    let (good, bad) = (member(&sandbox, "small", "app:1"), member(&sandbox, "small", "app:absent"));
    deployer.deploy(&[&good]);
    settled(&deployer, "1 finished");
    deployer.deploy(&[&bad, &member(&sandbox, "small-new", "app:1")]);
    let said = settled(&deployer, "1 stuck");
    assert!(said.contains("rollback shop 1") && said.contains("It deletes: Deployment/small-new."), "{said}");
    let spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    let claim =
        json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data"}, "spec": spec});
    deployer.deploy(&[&bad, &claim]);
    let said = settled(&deployer, "would delete PersistentVolumeClaim/data");
    assert!(said.contains("rollout undo") && !said.contains("rollback shop"), "{said}");
    paste_the_ways_out(&sandbox, &said);
    settled(&deployer, "1 finished");
}
