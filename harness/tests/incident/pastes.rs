//! Each way out, pasted under each tool, which then deploys again.

use harness::{
    conformance::queue,
    objects::{HOSTNAME, anti_affinity, rolling},
    plane::{
        Sandbox,
        process::eventually,
        scripted::{Doing, scripted},
    },
};
use serde_json::{Value, json};

use crate::{
    deployer::{Deployer, Tool, with_each_tool},
    finish, paste, sandbox, shared_stage,
    stage::{PATIENT, explain},
    stuck, with_image, with_spec,
};

#[track_caller]
pub fn paste_all(sandbox: &Sandbox, lines: &Value) {
    lines.as_array().unwrap().iter().for_each(|line| drop(paste(sandbox.plane, line.as_str().unwrap())));
}

/// Pastes the way out of `code`, which must cost no more than it says. Gives that way.
#[track_caller]
fn follow(sandbox: &Sandbox, code: &str) -> Value {
    let mut explanation = stuck(sandbox);
    assert_eq!(explanation["cause"]["code"], code, "{explanation:#}");
    paste_all(sandbox, &explanation["inspect"]);
    paste_all(sandbox, &explanation["wayOut"]["commands"]);
    assert!(Some(finish(sandbox) as u64) >= explanation["wayOut"]["fewestReady"].as_u64(), "{explanation:#}");
    explanation["wayOut"].take()
}

#[test]
fn a_change_of_strategy_or_an_uncordon_frees_the_rollout_and_the_next_deploy_goes_through() {
    let stage = shared_stage();
    with_each_tool(|tool| {
        let sandbox = sandbox(&stage, &[], 2);
        let deployer = Deployer::new(&sandbox, tool);
        let deploy = |pod: Value, tag: &str| {
            let manifest = with_spec(&sandbox.deployment(2, pod, json!({})), json!({"strategy": rolling(1, 0)}));
            deployer.deploy(&[&with_image(&manifest, tag)]);
        };
        deploy(json!({}), "app:1");
        finish(&sandbox);
        sandbox.set_quota("pods", "2").unwrap();
        deploy(json!({}), "app:2");
        follow(&sandbox, "quota");
        sandbox.set_quota("pods", "9").unwrap();

        let port = json!({"containers": [{"name": "app", "image": "app:1", "ports": [{"containerPort": 80, "hostPort": 80}]}]});
        deploy(port.clone(), "app:3");
        finish(&sandbox);
        deploy(port.clone(), "app:4");
        follow(&sandbox, "no-room");
        paste(&stage.plane, &format!("kubectl cordon {}", sandbox.node_name(1)));
        deploy(port, "app:5");
        follow(&sandbox, "nodes-out");
        deploy(json!({}), "app:6");
        assert_eq!(finish(&sandbox), 2);
    });
}

#[test]
fn a_rollback_or_a_resume_does_too() {
    let stage = shared_stage();
    with_each_tool(|tool| {
        let sandbox = sandbox(&stage, &[], 3);
        let (deployer, manifest) =
            (Deployer::new(&sandbox, tool), sandbox.deployment(2, anti_affinity(HOSTNAME, true), json!({})));
        deployer.deploy(&[&manifest]);
        finish(&sandbox);
        deployer.deploy(&[&with_image(&manifest, "app:absent")]);
        let way = follow(&sandbox, "image-pull");
        let is_helm = matches!(tool, Tool::Helm | Tool::HelmClientSide);
        assert!(way["commands"][0].as_str().unwrap().ends_with(if is_helm {
            "rollback shop 1"
        } else {
            "--to-revision=1"
        }));
        let is_forced = way["notes"].to_string().contains("--force-conflicts");
        assert_eq!(is_forced, tool == Tool::ServerSide);

        paste(&stage.plane, &format!("kubectl -n {} rollout pause deploy/app", sandbox.name));
        deployer.write(&[&with_image(&manifest, "app:2")]);
        paste(&stage.plane, &(deployer.command() + if is_forced { " --force-conflicts" } else { "" }));
        follow(&sandbox, "paused");
        deployer.deploy(&[&with_image(&manifest, "app:3")]);
        assert_eq!(finish(&sandbox), 2);
    });
}

/// One replica, of which one pod at a time has a lock, an address or the lead. The others do `otherwise`.
fn behind_an_old_pod(tool: Tool, code: &str, otherwise: Doing) {
    let stage = shared_stage();
    let sandbox = sandbox(&stage, &[], 1);
    let (deployer, manifest) = (Deployer::new(&sandbox, tool), scripted(sandbox.deployment(1, json!({}), json!({}))));
    let image = |pod: &Value| pod["spec"]["containers"][0]["image"].clone();
    let attend = || {
        let script = |pod: &Value, all: &[Value]| {
            let waits = image(pod) != "app:1" && all.iter().any(|it| image(it) != image(pod));
            if waits && matches!(otherwise, Doing::Waiting(..)) {
                sandbox.report(pod, "FailedCreatePodSandBox", "the address is in use");
            }
            if waits { otherwise } else { Doing::Serving }
        };
        sandbox.attend(script).unwrap();
    };
    deployer.deploy(&[&manifest]);
    assert!(sandbox.wait_while(&sandbox.stored().unwrap(), PATIENT, attend).finished);
    // A pod that has never been Ready counts as starting for minutes, unless the deadline passes.
    let deadline = json!({"progressDeadlineSeconds": if code == "not-ready" { 30 } else { 600 }});
    deployer.deploy(&[&with_spec(&with_image(&manifest, "app:2"), deadline)]);
    assert!(eventually(PATIENT * 3, || {
        attend();
        std::thread::sleep(PATIENT / 20);
        explain(&sandbox).unwrap()["state"] == "stuck"
    }));
    let it = explain(&sandbox).unwrap();
    assert_eq!(
        [&it["cause"]["code"], &it["wayOut"]["fewestReady"], &it["otherWay"]["fewestReady"]],
        [&json!(code), &json!(1), &json!(0)]
    );
    paste_all(&sandbox, &it["otherWay"]["commands"]);
    assert!(sandbox.wait_while(&sandbox.stored().unwrap(), PATIENT, attend).finished, "{it:#}");
    // The lasting fix.
    deployer.deploy(&[&with_spec(&with_image(&manifest, "app:3"), json!({"strategy": rolling(0, "100%")}))]);
    assert!(sandbox.wait_while(&sandbox.stored().unwrap(), PATIENT, attend).finished, "{it:#}");
}

#[test]
fn where_an_old_pod_holds_a_lock_an_address_or_the_lead_the_other_way_finishes() {
    with_each_tool(|tool| {
        std::thread::scope(|scope| {
            let creating = Doing::Waiting("ContainerCreating", "");
            for (code, doing) in
                [("crash-loop", Doing::Crashing(3)), ("not-starting", creating), ("not-ready", Doing::Starting(0))]
            {
                scope.spawn(move || behind_an_old_pod(tool, code, doing));
            }
        });
    });
}

#[test]
fn so_it_does_under_a_queue() {
    let stage = shared_stage();
    with_each_tool(|tool| {
        let sandbox = sandbox(&stage, &[], 1);
        let gated = sandbox.deployment(2, json!({"schedulingGates": [{"name": "queue"}]}), json!({}));
        let queue = || queue::admit(&sandbox, 2).unwrap();
        let deployer = Deployer::new(&sandbox, tool);
        deployer.deploy(&[&gated]);
        assert!(sandbox.wait_while(&sandbox.stored().unwrap(), PATIENT, queue).finished);
        sandbox.start_watching();
        deployer.deploy(&[&with_image(&gated, "app:2")]);
        let it = stuck(&sandbox);
        paste_all(&sandbox, &it["otherWay"]["commands"]);
        let rollout = sandbox.wait_while(&sandbox.stored().unwrap(), PATIENT, queue);
        assert_eq!((rollout.finished, rollout.fewest_ready, &it["otherWay"]["fewestReady"]), (true, 1, &json!(1)));
    });
}
