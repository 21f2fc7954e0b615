//! Whatever dies, rollouts finish, and the policy is bold only while someone is there.

use std::process::Command;

use harness::plane::{Relay, controller::LEASE};

use crate::*;

/// Whether the policy sets `maxUnavailable: 0` in a pool of one node, where proof shows that an extra pod has no room.
fn relies_on_the_controller(probe: &Bench) -> bool {
    probe.kubectl_with("create --dry-run=server -o yaml -f -", &probe.large_app(1)).contains("maxUnavailable: 0")
}

#[test]
fn it_survives_a_kill_and_an_api_server_restart_and_the_policy_follows_the_lease() {
    let (plane, _server) = harness::conformance::stage().unwrap();
    let (bench, probe) = (watched(&plane, 3), watched(&plane, 1));
    let is_bold = || relies_on_the_controller(&probe);
    assert!(!is_bold());
    let (first, second) = (start_controller(&plane).leading().unwrap(), start_controller(&plane));
    assert!(eventually(PATIENT, is_bold) && !second.leads());
    bench.start(&bench.large_app(3));

    bench.set_image(2);
    drop(first);
    assert_eq!((bench.finish(), bench.strategy(), second.leads()), (2, rolling(0, 1), true));

    assert!(eventually(PATIENT, is_bold));
    bench.set_image(3);
    assert_eq!(bench.strategy(), rolling("25%", 0));
    plane.restart_api_server().unwrap();
    // The scheduler and the controller manager back off for up to a minute, twice, before they list again.
    assert!(bench.0.wait(&bench.stored(), PATIENT * 3).finished);
    assert_eq!(bench.finish(), 2);

    // Karpenter comes and goes. The controller's complaint about a pool shows that it watches them.
    harness::conformance::install_node_pools(&plane).unwrap();
    let pool = json!({"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": "bad"}, "spec": 1});
    assert!(eventually(PATIENT, || plane.api.create(&pool).is_ok()));
    let says = |words: &str| second.log().lines().any(|it| it.contains(r#""kind":"nodepools""#) && it.contains(words));
    assert!(eventually(PATIENT, || says("cannot read an object")), "{}", second.log());
    bench.kubectl("delete crd nodepools.karpenter.sh");
    assert!(eventually(PATIENT, || says("cannot watch")), "{}", second.log());
    assert!(eventually(PATIENT, || second.get("readyz").is_ok() && second.leads()), "{}", second.log());

    let role = "/apis/rbac.authorization.k8s.io/v1/clusterroles/rollout-guard-controller";
    let rules = plane.api.get(role).unwrap()["rules"].take();
    let fewer: Value = rules.to_string().replace(r#""watch","patch""#, r#""watch""#).parse().unwrap();
    for (rules, may_act) in [(fewer, false), (rules, true)] {
        plane.api.patch(role, &json!({"rules": rules})).unwrap();
        assert!(eventually(PATIENT, || is_bold() == may_act), "{}", second.log());
    }

    assert!(Command::new("kill").args(["-TERM", &second.process_id().unwrap()]).status().unwrap().success());
    assert!(eventually(PATIENT, || second.log().contains(r#""message":"stopped""#) && second.get("healthz").is_err()));
    assert!(plane.api.get(LEASE).unwrap()["spec"]["holderIdentity"].is_null());
    assert!(second.log().lines().all(|line| line.parse::<Value>().is_ok()), "{}", second.log());

    let third = start_controller(&plane).leading().unwrap();
    assert!(eventually(PATIENT, is_bold));
    drop(third);
    assert!(eventually(PATIENT, || !is_bold()));
}

#[test]
fn a_rollout_finishes_though_the_schedulers_refusal_was_lost() {
    let (plane, _server) = harness::conformance::stage().unwrap();
    let bench = watched(&plane, 3);
    let first = start_controller(&plane).leading().unwrap();
    bench.start(&bench.large_app(3));
    let is_bold =
        || bench.kubectl("set image deployment/app app=app:2 --dry-run=server -o yaml").contains("maxUnavailable: 0");
    assert!(eventually(PATIENT, is_bold));
    drop(first);
    bench.set_image(2);
    let refused = || {
        bench.list("/api/v1", "pods").into_iter().find(|it| it["status"]["conditions"][0]["reason"] == "Unschedulable")
    };
    assert!(eventually(PATIENT, || refused().is_some()));
    let pod = refused().unwrap()["metadata"]["name"].take();
    let path = format!("/api/v1/namespaces/{}/pods/{}/status", bench.0.name, pod.as_str().unwrap());
    plane.api.patch(&path, &json!({"status": {"conditions": null}})).unwrap();
    let _second = start_controller(&plane);
    assert_eq!((bench.finish(), bench.strategy()), (2, rolling(0, 1)));
}

#[test]
fn once_synced_it_frees_a_rollout_with_no_list() {
    let (plane, _server) = harness::conformance::stage().unwrap();
    let relay = Relay::start(&plane, &plane.controller_kubeconfig().unwrap()).unwrap();
    let _controller = start_controller_behind(&relay, &plane).leading().unwrap();
    let lists = || Vec::from_iter(relay.take_requests().into_iter().filter(|request| request.contains("limit=")));
    assert!(lists().iter().any(|request| request.starts_with("GET /api/v1/pods?")));

    let bench = watched(&plane, 3);
    bench.start(&bench.large_app(3));
    bench.set_image(2);
    assert_eq!((bench.finish(), bench.strategy()), (2, rolling(0, 1)));
    assert_eq!(lists(), [""; 0]);
}

fn start_controller_behind(relay: &Relay, plane: &Plane) -> Controller {
    let (program, settings) = (harness::project::sibling("rollout-guard").unwrap(), controller::settings(PATIENCE));
    Controller::start_with(plane, &program, &relay.kubeconfig, WATCHED, &settings.unwrap()).unwrap()
}

#[test]
fn while_its_watch_of_pods_is_throttled_it_is_not_ready_and_lets_the_lease_lapse() {
    let (plane, _server) = harness::conformance::stage().unwrap();
    let probe = watched(&plane, 1);
    let is_bold = || relies_on_the_controller(&probe);
    let relay = Relay::start(&plane, &plane.controller_kubeconfig().unwrap()).unwrap();
    let controller = start_controller_behind(&relay, &plane);
    for status in [429, 503] {
        assert!(eventually(PATIENT, || controller.get("readyz").is_ok() && is_bold()), "{}", controller.log());
        relay.refuse_pods(Some(status));
        assert!(eventually(PATIENT, || controller.get("readyz").is_err() && !is_bold()), "{}", controller.log());
        assert!(controller.log().contains(&status.to_string()), "{}", controller.log());
        relay.refuse_pods(None);
    }
}
