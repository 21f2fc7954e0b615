//! The advice of `check` and `fix` on what runs, followed.

use harness::{
    objects::{GPU, ZONE, anti_affinity, rolling},
    plane::{Sandbox, process::eventually},
};
use serde_json::{Value, json};

use crate::{
    deployer::{Deployer, Tool, with_each_tool},
    finish, paste,
    pastes::paste_all,
    run, sandbox, shared_stage,
    stage::{PATIENT, shell},
    stuck, with_image, with_spec,
};

fn report(sandbox: &Sandbox, words: &str) -> Value {
    let output = shell(sandbox.plane, &format!("rollout-guard {words} -n {} --format json", sandbox.name)).unwrap();
    serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"))
}

#[test]
fn recreate_applies_after_the_patch_that_comes_with_it_and_then_passes_the_gate() {
    let stage = shared_stage();
    with_each_tool(|tool| {
        let sandbox = Sandbox::new(&stage.plane, &[]).unwrap();
        sandbox.add_nodes(0, &[json!({"status": {"allocatable": {GPU: "1"}}})]).unwrap();
        let (deployer, manifest) = (
            Deployer::new(&sandbox, tool),
            sandbox.deployment(1, json!({}), json!({"resources": {"limits": {GPU: 1}}})),
        );
        deployer.deploy(&[&manifest]);
        finish(&sandbox);
        deployer.write(&[&with_image(&manifest, "app:2")]);
        let said = match tool {
            Tool::ClientSide | Tool::ServerSide => deployer.guard(&format!("fix {} --write --live", deployer.file())).1,
            Tool::Helm | Tool::HelmClientSide => {
                let (code, said) = deployer.guard(&format!("fix {} --live", deployer.chart.path().display()));
                assert!(code == 1 && said.contains("  spec:\n    strategy:\n      type: Recreate\n"), "{said}");
                deployer
                    .write(&[&with_spec(&with_image(&manifest, "app:2"), json!({"strategy": {"type": "Recreate"}}))]);
                said
            }
        };
        if tool == Tool::ServerSide {
            assert!(run(&stage.plane, &deployer.command()).1.contains("rollingUpdate: Forbidden"));
        }
        paste(&stage.plane, said.split("first run, once: ").nth(1).unwrap().lines().next().unwrap());
        assert_eq!(finish(&sandbox), 1);
        paste(&stage.plane, &deployer.command());
        assert_eq!(finish(&sandbox), 0);
        let (code, said) = deployer
            .guard(&format!("check {} --render --live --fail-on stuck,dip,advice", deployer.chart.path().display()));
        assert_eq!(code, 0, "{said}");
    });
}

#[test]
fn a_manifest_its_deployment_and_a_snapshot_agree_and_a_full_quota_on_replica_sets_sticks() {
    let stage = shared_stage();
    let sandbox = sandbox(&stage, &[], 2);
    let (deployer, manifest) = (Deployer::new(&sandbox, Tool::Helm), sandbox.deployment(4, json!({}), json!({})));
    deployer.deploy(&[&manifest]);
    finish(&sandbox);
    let saved = deployer.chart.path().join("cluster.json").display().to_string();
    let agreed = || {
        paste(&stage.plane, &format!("rollout-guard snapshot > {saved}"));
        let [live, file, offline] =
            ["--live".into(), format!("{} --live", deployer.file()), format!("{} --cluster {saved}", deployer.file())]
                .map(|words: String| report(&sandbox, &format!("check {words}")));
        assert_eq!(offline["unknownKinds"], json!([]));
        let [live, file, offline] =
            [live, file, offline].map(|it| json!([it["deployments"][0]["rollout"], it["deployments"][0]["findings"]]));
        assert_eq!([&live, &live], [&file, &offline]);
        live[0]["outcome"].clone()
    };
    assert_eq!(agreed(), "finishes");
    sandbox.set_quota("count/replicasets.apps", "1").unwrap();
    assert!(eventually(PATIENT, || report(&sandbox, "check --live")["summary"]["stuck"] == 1));
    assert_eq!(agreed(), "stuck");

    deployer.deploy(&[&with_image(&manifest, "app:2")]);
    let explanation = stuck(&sandbox);
    assert!(explanation["lastingFix"][0].to_string().contains("raise the quota") && explanation["otherWay"].is_null());
    paste(&stage.plane, &format!("rollout-guard snapshot > {saved}"));
    let offline = report(&sandbox, &format!("explain app --cluster {saved}"));
    assert_eq!((&offline["deployments"][0]["cause"], &offline["unseen"]), (&explanation["cause"], &json!([])));
    paste_all(&sandbox, &explanation["wayOut"]["commands"]);
    assert_eq!(finish(&sandbox), 4);
}

#[test]
fn under_anti_affinity_by_zone_a_zone_or_a_scoped_rule_is_the_lasting_fix() {
    let stage = shared_stage();
    let sandbox = Sandbox::new(&stage.plane, &[]).unwrap();
    let zone = |number: usize| json!({"metadata": {"labels": {ZONE: format!("{}-{number}", sandbox.name)}}});
    sandbox.add_nodes(0, &[zone(0), zone(0), zone(1), zone(1)]).unwrap();
    let deployer = Deployer::new(&sandbox, Tool::ClientSide);
    let deploy = |replicas, is_scoped, image| {
        let manifest = with_image(&sandbox.deployment(replicas, anti_affinity(ZONE, is_scoped), json!({})), image);
        deployer.deploy(&[&with_spec(&manifest, json!({"strategy": rolling(1, 0)}))]);
    };
    deploy(2, false, "app:1");
    finish(&sandbox);
    deploy(2, false, "app:2");
    assert_eq!(
        stuck(&sandbox)["lastingFix"][0],
        "add a zone, or scope the rule with matchLabelKeys: [pod-template-hash]"
    );
    sandbox.add_nodes(4, &[zone(2)]).unwrap();
    assert_eq!(finish(&sandbox), 2);
    paste(&stage.plane, &format!("kubectl -n {} delete deploy/app --cascade=foreground", sandbox.name));
    deploy(3, true, "app:3");
    finish(&sandbox);
    deploy(3, true, "app:4");
    assert_eq!(finish(&sandbox), 3);
}
