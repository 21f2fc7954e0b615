//! What an app team reads.

use crate::support::*;

fn named(object: Value, name: &str) -> Value {
    merged(object, json!({"metadata": {"name": name}}))
}

#[wasm_bindgen_test(unsupported = test)]
fn a_change_takes_one_line_that_names_the_deployment() {
    let world = gpus(3).defaults().set(json!({"shutdown": {"mode": "off"}}));
    for (object, line) in [
        (app(4), "[surge-first] app: set maxUnavailable: 0 because 1 of 4 Ready pods would stop early; 4 waves, not 2"),
        (gpu(3), "[stop-first] app: set maxSurge: 0, maxUnavailable: 1 because an extra pod lacks nvidia.com/gpu"),
        (
            app(3).host_port(),
            "[stop-first] app: set maxSurge: 0, maxUnavailable: 1 because host port 8080/TCP blocks a surge",
        ),
    ] {
        assert_eq!(world.create(&object).warnings, [format!("rollout-guard {line}")]);
        for length in [20, 40] {
            let name = "n".repeat(length);
            let lines = world.create(&named(object.clone(), &name)).warnings;
            let reason = line.split(" because ").nth(1).unwrap().split(';').next().unwrap();
            assert!(lines[0].len() <= 120 && lines[0].contains(&format!("] {name}: set max")), "{lines:?}");
            assert!(lines.iter().any(|line| line.contains(reason)) && !lines.concat().contains("..."), "{lines:?}");
        }
    }
    let warned = world.set(json!({"mode": "warn"})).roll(&app(4)).warnings;
    assert!(matches!(&warned[..], [line] if line.contains("app: would set maxUnavailable: 0 because")), "{warned:?}");
}

#[wasm_bindgen_test(unsupported = test)]
fn advice_comes_again_only_with_a_write_that_bears_on_it() {
    let world = nodes(4).defaults();
    let misses = app(4).hard_spread(
        "rack",
        json!({"whenUnsatisfiable": "ScheduleAnyway", "labelSelector": {"matchLabels": {"app": "x"}}}),
    );
    for manifest in [
        app(4).strategy(rolling(1, 1)),
        app(4).one_per(HOSTNAME),
        app(4).pod(json!({"hostNetwork": true})),
        misses.strategy(rolling(1, 0)),
    ] {
        let created = world.create(&manifest);
        assert!(created.is_untouched() && !created.warnings.is_empty(), "{manifest}");
        let again = world.roll(&manifest);
        assert_eq!((&again.warnings, &again.audit), (&Vec::new(), &created.audit));
        assert_eq!(world.update(&manifest, &manifest.clone().needs("cpu", "2")).warnings, created.warnings);
    }
    let typo = app(2).annotated("rollout-guard/skip", "surg");
    assert_eq!(world.update(&app(2), &typo).warnings.len(), 2, "the problem, and the names of the rules");
    assert_eq!(world.update(&typo, &typo.clone().spec(json!({"replicas": 1}))).warnings, [""; 0]);
}

#[wasm_bindgen_test(unsupported = test)]
fn what_will_stall_this_rollout_is_said_every_time() {
    let stuck = app(4).one_per(HOSTNAME).strategy(rolling(1, 0));
    let keep = nodes(4).defaults().set(json!({"explicitStrategy": "keep"}));
    for (world, object, code) in
        [(keep, stuck, "[stop-first]"), (nodes(3).defaults(), app(4).one_per(HOSTNAME), "[pods-do-not-fit]")]
    {
        let warnings = world.roll(&object).warnings;
        assert!(warnings.iter().any(|line| line.contains(code)), "{warnings:?}");
    }
}

#[wasm_bindgen_test(unsupported = test)]
fn a_change_that_takes_more_waves_says_how_many() {
    let apart = |strategy| app(40).one_per(HOSTNAME).strategy(strategy);
    for (author, price) in
        [(rolling(10, 0), Some("40 waves, not 4")), (rolling("25%", 0), Some("40 waves, not 4")), (rolling(1, 0), None)]
    {
        let warnings = nodes(40).defaults().create(&apart(author)).warnings;
        assert!(warnings[0].contains("[stop-first]") && warnings.iter().all(|line| line.len() <= 120), "{warnings:?}");
        let said = warnings.iter().find(|line| line.contains("waves"));
        assert_eq!(said.map(|line| line.ends_with(price.unwrap_or("none"))), price.map(|_| true), "{warnings:?}");
    }
}

#[wasm_bindgen_test(unsupported = test)]
fn a_missing_grant_takes_whole_sentences() {
    let world = nodes(3).defaults().failing("has not been granted access");
    let warnings = world.create(&named(app(4).one_per(HOSTNAME), "payments-reconciliation-worker")).warnings;
    let lines = Vec::from_iter(warnings.iter().filter(|line| line.contains("[lookup-unavailable]")));
    let is_whole_fix =
        |line: &&String| line.contains("fix: an administrator can add") && line.ends_with("contextAwareResources");
    assert!(lines.len() <= 3 && lines.iter().any(is_whole_fix), "{warnings:#?}");
}

#[wasm_bindgen_test(unsupported = test)]
fn a_strategy_that_is_given_back_before_a_stall_does_not_say_that_all_is_well() {
    let world = gpus(4).each(json!({"metadata": {"labels": {ZONE: "a"}}}));
    let mut new = app(4).one_per(ZONE);
    let term = "/spec/template/spec/affinity/podAntiAffinity/requiredDuringSchedulingIgnoredDuringExecution/0";
    let old = world.stored(&gpu(4));
    new.pointer_mut(term).unwrap()["mismatchLabelKeys"] = json!(["pod-template-hash"]);
    let mut update = old.clone();
    update["spec"]["template"] = new["spec"]["template"].take();
    let reply = world.update(&old, &update);
    reply.says("the rollout will stall").says("the policy's earlier choice no longer fits");
}
