//! Leaving.

use harness::project;

use crate::*;

/// The exit code, and all that was printed.
fn restore(bench: &Bench, flags: &[&str]) -> (i32, String) {
    let mut command = bench.0.plane.command(&project::sibling("rollout-guard").unwrap());
    let output = command.args(["restore", "-n", &bench.0.name]).args(flags).output().unwrap();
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
fn a_spread_goes_only_when_asked_and_the_authors_own_stays() {
    let stage = shared_stage();
    for (flags, spreads, revisions) in [(&[][..], 2, 1), (&["--remove-spread"], 1, 2)] {
        let bench = Bench::new(&stage.plane, &["conformance"], 3, json!({}));
        let own = json!({"topologyKey": "rack", "maxSkew": 1, "whenUnsatisfiable": "ScheduleAnyway", "labelSelector": {"matchLabels": {"app": "app"}}});
        bench.start(&labelled(with_pod(&bench.app(2), json!({"topologySpreadConstraints": [own]}))));
        leave(&bench);
        let (code, said) = restore(&bench, flags);
        let left = bench.stored()["spec"]["template"]["spec"]["topologySpreadConstraints"].take();
        assert_eq!(
            (code, left.as_array().unwrap().len(), &left[0], bench.revisions()),
            (0, spreads, &own, revisions),
            "{said}"
        );
    }
}
