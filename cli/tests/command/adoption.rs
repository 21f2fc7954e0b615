//! Gates, baselines and exclusions.

use crate::support::*;

#[test]
fn fail_on_gates_on_what_it_names_and_on_nothing_else() {
    let recreate = with_spec(&web(1), "strategy: {type: Recreate}");
    let claim = format!("{}      volumes: [{{name: a, persistentVolumeClaim: {{claimName: a}}}}]\n", web(1));
    let all = ["stuck", "outage", "dip", "unknown", "reject", "change", "warn", "critical", "high", "medium", "low"];
    let folder = folder().with("settings.yaml", "spread: {mode: off}");
    for (manifest, failing) in [
        (GPU, "stuck change warn critical high medium low"),
        (WEB, "dip change medium low"),
        (&recreate, "outage dip"),
        (&claim, "unknown warn low"),
        (TOO_MANY, "dip reject change high medium low"),
        (&web(1), "change"),
    ] {
        let words = |gate| format!("check - --cluster cluster.yaml --settings settings.yaml --fail-on {gate}");
        let failed: Vec<_> = all.into_iter().filter(|gate| folder.pipe(manifest, &words(*gate)).code != 0).collect();
        assert_eq!(failed.join(" "), failing, "{manifest}");
    }
    let run = folder.pipe(WEB, "check --fail-on stuck,dip");
    assert!(run.code == 1 && run.out.ends_with("1 Deployment did not pass --fail-on.\n"), "{}", run.out);
}

#[test]
fn with_fail_on_input_without_a_deployment_fails() {
    for input in ["", "# nothing\n", "kind: Service\n"] {
        assert_eq!(folder().pipe(input, "check").code, 0);
        folder().pipe(input, "check --fail-on stuck").fails_with("<stdin>: the input holds no Deployment");
    }
    folder().with("in/web.yaml", WEB).run("check in --exclude web.* --fail-on stuck").fails_with("holds no Deployment");
}

#[test]
fn ignored_codes_are_counted_but_neither_listed_nor_failed_on() {
    let run = folder().pipe(WEB, "check - --cluster cluster.yaml --ignore surge-first,spread-added");
    assert!(run.code == 0 && !run.out.contains("[s") && run.out.contains("2 ignored problems"), "{}", run.out);
    assert_eq!(folder().pipe(WEB, "check - --cluster cluster.yaml --ignore surge-first").code, 1);
    let run = folder().pipe(
        WEB,
        "check - --cluster cluster.yaml --fail-on dip --ignore rollout-dip --ignore surge-first --format json",
    );
    let marks = run.each(&["/rollout/suppressed", "/findings/0/suppressed", "/findings/1/suppressed", "/severity"]);
    assert_eq!((run.code, marks), (0, vec!["ignore ignore - low".into()]));
}

#[test]
fn a_baseline_outlasts_moves_and_lets_through_only_what_it_knows() {
    let check = |folder: &Folder| folder.run("check ./in --cluster cluster.yaml --baseline known.json --fail-on low");
    let folder = folder().with("in/a.yaml", format!("{GPU}---\n{}", web(1)));
    assert_eq!(folder.run("check in --cluster cluster.yaml --write-baseline known.json").code, 0);
    let folder = folder.with("in/a.yaml", format!("\n\n{}---\n{GPU}", web(1)));
    let run = check(&folder);
    assert!(run.code == 0 && run.errors.is_empty() && !run.out.contains("inference"), "{}{}", run.out, run.errors);

    let folder = folder.with("in/a.yaml", web(1)).with("in/moved/gpu.yaml", GPU);
    assert_eq!(check(&folder).code, 0);

    let folder = folder.with("in/copy.yaml", GPU);
    assert_eq!(check(&folder).out.matches("default/inference").count(), 1, "one known problem covers one");

    let folder = folder.with("in/copy.yaml", "").with("in/a.yaml", web(4));
    let run = check(&folder);
    assert!(run.code == 1 && run.out.contains("[surge-first]"), "it was harmless at 1 replica: {}", run.out);

    let run = check(&folder.with("in/a.yaml", web(1)).with("in/moved/gpu.yaml", ""));
    assert_eq!(run.code, 0);
    run.says("4 problems of the baseline did not occur");
}

#[test]
fn a_baseline_tells_apart_deployments_of_one_name() {
    let healthy = with_spec(GPU, "strategy: {type: Recreate}");
    let folder = folder().with("in/dev.yaml", GPU).with("in/prod.yaml", &healthy);
    folder.run("check in --cluster cluster.yaml --write-baseline known.json");
    let folder = folder.with("in/dev.yaml", &healthy).with("in/prod.yaml", GPU);
    assert_eq!(folder.run("check in --cluster cluster.yaml --baseline known.json --fail-on stuck").code, 1);
}

#[test]
fn writing_a_baseline_loses_nothing() {
    let folder = folder().with("web.yaml", WEB).with("bad.yaml", "a: [");
    folder.run("check web.yaml --write-baseline web.yaml").fails_with("nothing was written");
    assert_eq!(folder.text("web.yaml"), WEB);
    folder.run("check web.yaml --write-baseline known.json");
    let known = folder.text("known.json");
    folder.run("check bad.yaml --write-baseline known.json").fails_with("no baseline was written");
    assert_eq!(folder.text("known.json"), known);
    assert_eq!(folder.pipe("", "check --write-baseline known.json").code, 0);
    assert_eq!(parse(&folder.text("known.json"))["known"], json!([]));
}

#[test]
fn exclude_matches_whole_names_at_any_depth() {
    let files = ["in/a-test.yaml", "in/a.yaml", "in/vendor/x/b.yaml", "in/vendored/c.yaml"];
    let folder = files.iter().fold(folder(), |folder, name| folder.with(name, WEB));
    for (glob, left) in [
        ("vendor", &[0, 1, 3][..]),
        ("./in/vendor/", &[0, 1, 3]),
        ("*-test.yaml", &[1, 2, 3]),
        ("in/*.yaml", &[2, 3]),
        ("in/**/b.yaml", &[0, 1, 3]),
        ("vendor/**", &[0, 1, 3]),
        ("vendor* --exclude a.yaml", &[0]),
    ] {
        let found = folder.run(&format!("check in --format json --exclude {glob}")).each(&["/file"]);
        assert_eq!(found, left.iter().map(|index| files[*index]).collect::<Vec<_>>(), "{glob}");
    }
    folder.run("fix in in/vendor/x/b.yaml --write --exclude vendor").says("3 files changed");
    assert_eq!(folder.text(files[2]), WEB);
}
