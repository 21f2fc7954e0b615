//! Leaving.

use harness::project;

use crate::*;

/// The exit code, and all that was printed.
fn restore(bench: &Bench, flags: &[&str]) -> (i32, String) {
    restore_cluster(bench.0.plane, &[&["-n", &bench.0.name], flags].concat())
}

fn restore_cluster(plane: &Plane, flags: &[&str]) -> (i32, String) {
    let mut command = plane.command(&project::sibling("rollout-guard").unwrap());
    let output = command.arg("restore").args(flags).output().unwrap();
    (output.status.code().unwrap(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

/// To the API server, that is the same as uninstalling.
fn leave(bench: &Bench) {
    bench.kubectl(&format!("label namespace {} conformance-", bench.0.name));
    assert!(eventually(PATIENT, || !bench
        .kubectl("create deployment probe --image=probe --dry-run=server")
        .contains("rollout-guard")));
}

#[test]
fn the_authors_strategy_comes_back_with_no_restart_and_their_next_edit_applies() {
    let stage = shared_stage();
    let bench = Bench::new(&stage.plane, &["conformance"], 1, with_gpu());
    bench.kubectl_with("apply --server-side -f -", &bench.gpu_app(1));
    bench.finish();
    let (code, said) = restore(&bench, &[]);
    assert!(code == 1 && said.contains("uninstall it first"), "{said}");
    leave(&bench);

    let (code, said) = restore(&bench, &["--dry-run"]);
    for words in [
        "set Recreate in place of",
        "would get maxSurge: 25%, maxUnavailable: 25% back",
        "will then stick: a pod needs 1 nvidia.com/gpu",
    ] {
        assert!(code == 0 && said.contains(words), "{said}");
    }
    assert_eq!(bench.strategy(), recreate());
    assert_eq!(restore(&bench, &[]).0, 0);
    assert!(!bench.stored().to_string().contains("rollout-guard"), "{:#}", bench.stored());
    assert_eq!((bench.strategy(), bench.revisions()), (rolling("25%", "25%"), 1));
    bench.kubectl_with(
        "apply --server-side -f -",
        &with_strategy(&bench.gpu_app(1), json!({"rollingUpdate": {"maxUnavailable": 0}})),
    );
    assert!(restore(&bench, &[]).1.starts_with("Restored 0 of 0"));
}

#[test]
fn a_spread_goes_only_when_asked_even_after_a_plain_restore_and_the_authors_own_stays() {
    let stage = shared_stage();
    let bench = Bench::new(&stage.plane, &["conformance"], 3, json!({}));
    let own = json!({"topologyKey": "rack", "maxSkew": 1, "whenUnsatisfiable": "ScheduleAnyway", "labelSelector": {"matchLabels": {"app": "app"}}});
    bench.start(&labelled(with_pod(&bench.app(2), json!({"topologySpreadConstraints": [own]}))));
    leave(&bench);
    for (flags, spreads, revisions) in [(&[][..], 2, 1), (&[], 2, 1), (&["--remove-spread"], 1, 2)] {
        let (code, said) = restore(&bench, flags);
        let left = bench.stored()["spec"]["template"]["spec"]["topologySpreadConstraints"].take();
        assert_eq!(
            (code, left.as_array().unwrap().len(), &left[0], bench.revisions()),
            (0, spreads, &own, revisions),
            "{said}"
        );
    }
    assert!(bench.stored()["metadata"]["annotations"]["rollout-guard/applied"].is_null());
}

#[test]
fn the_shutdown_delay_goes_only_when_asked() {
    let stage = shared_stage();
    let bench = Bench::new(&stage.plane, &["conformance"], 2, json!({}));
    let manifest = bench.0.deployment(2, json!({}), json!({"readinessProbe": {"tcpSocket": {"port": 80}}}));
    bench.start(&manifest);
    leave(&bench);
    for (flags, words, grace, revisions) in
        [(&[][..], "the delay stays", 35, 1), (&["--remove-delay"], "restarts its pods", 30, 2)]
    {
        let (code, said) = restore(&bench, flags);
        assert!(code == 0 && said.contains(words), "{said}");
        let pod = bench.stored()["spec"]["template"]["spec"].take();
        assert_eq!(pod["containers"][0]["lifecycle"].is_null(), grace == 30);
        assert_eq!((&pod["terminationGracePeriodSeconds"], bench.revisions()), (&json!(grace), revisions));
    }
    bench.apply(&manifest);
    assert!(bench.revisions() == 2 && bench.stored()["metadata"]["annotations"]["rollout-guard/applied"].is_null());
}

#[test]
fn an_unfinished_rollout_is_left_alone_and_the_dry_run_says_so_too() {
    let stage = shared_stage();
    let bench = Bench::new(&stage.plane, &["conformance"], 2, json!({}));
    bench.start(&bench.app(8));
    leave(&bench);
    bench.kubectl(r#"patch deployment/app -p {"spec":{"template":{"spec":{"nodeSelector":{"pool":"none"}}}}}"#);
    assert_eq!((bench.stall(), bench.strategy()), (8, rolling("25%", 0)));
    for flags in [&["--dry-run"][..], &[]] {
        let (code, said) = restore(&bench, flags);
        assert!(
            code == 1 && said.contains("left alone: its rollout is unfinished") && said.contains("0 of 1"),
            "{said}"
        );
    }
    assert_eq!((bench.stall(), bench.strategy()), (8, rolling("25%", 0)));
}

#[test]
fn a_second_run_finishes_one_that_was_interrupted() {
    let stage = shared_stage();
    let bench = Bench::new(&stage.plane, &["conformance"], 2, json!({}));
    bench.kubectl_with("apply --server-side -f -", &bench.app(4));
    bench.finish();
    leave(&bench);
    // The first of the command's two writes.
    let record = json!({"metadata": {"annotations": {"rollout-guard/applied": null}}});
    let path = format!("{}?fieldManager=rollout-guard", bench.0.path());
    stage.plane.api.patch(&path, &with_strategy(&record, rolling("25%", "25%"))).unwrap();
    let edited = with_strategy(&bench.app(4), rolling("25%", 1));
    assert!(!bench.try_kubectl("apply --server-side -f -", &edited).status.success());

    let (code, said) = restore(&bench, &[]);
    assert!(code == 0 && said.contains("Restored 1 of 1"), "{said}");
    bench.kubectl_with("apply --server-side -f -", &edited);
}

#[test]
fn the_lease_goes_once_the_controller_has_stopped() {
    let (plane, _server) = conformance::stage().unwrap();
    let running = start_controller(&plane).leading().unwrap();
    let renewed = || plane.api.get(controller::LEASE).unwrap()["spec"]["renewTime"].take();
    let first = renewed();
    assert!(eventually(PATIENT, || renewed() != first));
    assert!(restore_cluster(&plane, &[]).1.contains("stays, as the controller still runs"));
    drop(running);

    assert!(restore_cluster(&plane, &["--dry-run"]).1.contains("would be deleted"));
    assert!(plane.api.get(controller::LEASE).is_ok());
    let leases = |namespace: &str| {
        plane.api.list(&format!("/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases")).unwrap().len()
    };
    let others = leases("kube-system");
    let (code, said) = restore_cluster(&plane, &[]);
    assert!(code == 0 && said.contains("The Lease kubewarden/rollout-guard is deleted"), "{said}");
    assert!(others > 0 && (leases("kubewarden"), leases("kube-system")) == (0, others));
}
