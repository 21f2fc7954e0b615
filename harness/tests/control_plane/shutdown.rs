//! The shutdown delay under real clients. On Kubernetes 1.29, which refuses a sleep, no write may get one.

use harness::plane::minor_version;

use crate::{
    deployer::{APPLY, Client, HELM, SERVER_SIDE},
    support::*,
};

const CLIENTS: [Client; 5] =
    [APPLY, SERVER_SIDE, Client::Kubectl("replace -f -"), HELM, Client::Helm("--server-side=false")];

fn web(bench: &Bench, tag: u8, container: Value) -> Value {
    let serving = json!({"image": format!("app:{tag}"), "readinessProbe": {"tcpSocket": {"port": 80}}});
    bench.0.deployment(2, json!({}), merged(serving, container))
}

/// The `preStop` hook and the grace period.
fn shutdown(bench: &Bench) -> (Value, Value) {
    let mut pod = bench.stored()["spec"]["template"]["spec"].take();
    (pod["containers"][0]["lifecycle"]["preStop"].take(), pod["terminationGracePeriodSeconds"].take())
}

fn undelayed() -> (Value, Value) {
    (Value::Null, json!(30))
}

/// What the policy should give a pod that serves, on this version of Kubernetes.
fn delayed() -> (Value, Value) {
    if minor_version().unwrap() >= 30 { (json!({"sleep": {"seconds": 5}}), json!(35)) } else { undelayed() }
}

#[test]
fn each_client_gets_the_delay_where_kubernetes_has_it_and_repeats_a_write_without_a_restart() {
    let stage = shared_stage();
    for client in CLIENTS {
        let bench = stage.bench(&["deploy"], 2, json!({}));
        for (tag, revisions) in [(1, 1), (1, 1), (2, 2), (2, 2), (1, 2)] {
            let said = client.write(&bench, &web(&bench, tag, json!({})));
            assert_eq!((bench.revisions(), shutdown(&bench)), (revisions, delayed()), "{client:?}: {said}");
            assert!(delayed() != undelayed() || !said.contains("prestop"), "{said}");
        }
        let own = json!({"exec": {"command": ["drain"]}});
        client.write(&bench, &web(&bench, 1, json!({"lifecycle": {"preStop": own}})));
        assert_eq!((bench.revisions(), shutdown(&bench)), (3, (own, json!(30))), "{client:?}");

        client.write(&bench, &web(&bench, 3, json!({})));
        assert_eq!((bench.revisions(), shutdown(&bench)), (4, delayed()), "{client:?}");
        let skip = json!({"metadata": {"annotations": {"rollout-guard/skip": "shutdown"}}});
        for (tag, expected) in [(3, (4, delayed())), (4, (5, undelayed()))] {
            client.write(&bench, &merged(web(&bench, tag, json!({})), skip.clone()));
            assert_eq!((bench.revisions(), shutdown(&bench)), expected, "{client:?}");
        }
    }
}

#[test]
fn an_older_deployment_gets_it_with_its_next_rollout_and_rolls_back_to_the_pods_that_serve() {
    let stage = shared_stage();
    for client in CLIENTS {
        let bench = stage.bench(&[], 2, json!({}));
        let good = web(&bench, 1, json!({}));
        client.write(&bench, &good);
        bench.finish();
        bench.0.install("deploy").unwrap();
        client.write(&bench, &good);
        assert_eq!((bench.revisions(), shutdown(&bench)), (1, undelayed()), "{client:?}");

        client.write(&bench, &web(&bench, 2, json!({"resources": {"requests": {"cpu": 100}}})));
        assert_eq!((bench.stall(), shutdown(&bench)), (2, delayed()), "{client:?}");
        match client {
            Client::Helm(flag) => {
                assert!(bench.0.run("helm", &["rollback", "app", flag], "").unwrap().status.success())
            }
            Client::Kubectl(_) => drop(client.write(&bench, &good)),
        }
        assert_eq!((bench.finish(), bench.revisions(), shutdown(&bench)), (2, 2, undelayed()), "{client:?}");
    }
}

#[test]
fn rollout_undo_reuses_each_replica_set() {
    let stage = shared_stage();
    let bench = stage.bench(&[], 2, json!({}));
    bench.start(&web(&bench, 1, json!({})));
    bench.0.install("deploy").unwrap();
    bench.set_image(2);
    for expected in [delayed(), undelayed(), delayed()] {
        assert_eq!((bench.revisions(), shutdown(&bench)), (2, expected));
        bench.kubectl("rollout undo deployment/app");
    }
}

#[test]
fn a_grace_period_that_an_apply_names_stays_even_if_it_is_the_default() {
    let stage = shared_stage();
    for client in [APPLY, SERVER_SIDE, HELM] {
        let bench = stage.bench(&["deploy"], 2, json!({}));
        let said =
            client.write(&bench, &with_pod(&web(&bench, 1, json!({})), json!({"terminationGracePeriodSeconds": 30})));
        assert_eq!(said.contains("names terminationGracePeriodSeconds"), delayed() != undelayed(), "{said}");
        bench.finish();
        bench.set_image(2);
        assert_eq!(shutdown(&bench), undelayed(), "{client:?}");
    }
}
