//! What comes of following the advice, and of a repository as people keep one.

use crate::support::*;

const EVERY_GATE: &str = "--fail-on stuck,outage,dip,unknown,reject,change,warn,low,advice";

#[test]
fn the_fixed_manifest_passes_every_gate_under_the_baseline_of_the_one_before() {
    let claim =
        "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: a}, spec: {accessModes: [ReadWriteOncePod]}}";
    let mounting =
        format!("{}      volumes: [{{name: a, persistentVolumeClaim: {{claimName: a}}}}]\n---\n{claim}", web(1));
    let many_gpus = CLUSTER.replace("nvidia.com/gpu: \"1\"", "nvidia.com/gpu: \"8\"");
    let eight = GPU.replace("replicas: 1", "replicas: 8");
    let tight = format!("{WEB}---\n{}", quota(4));
    for (manifest, cluster) in [
        (GPU, CLUSTER),
        (APART, CLUSTER),
        (WEB, CLUSTER),
        (&mounting, CLUSTER),
        (&tight, CLUSTER),
        (&eight, &many_gpus),
    ] {
        for settings in ["{}", "gpu: {strategy: Recreate}"] {
            let folder = folder().with("app.yaml", manifest).with("cluster.yaml", cluster).with("own.yaml", settings);
            let run = |words: &str| folder.run(&format!("{words} app.yaml --settings own.yaml --cluster cluster.yaml"));
            run("check --write-baseline known.json");
            // It withholds a change that only a setting asks for, and that `check` still advises.
            if run("fix --write").errors.contains("did not set strategy Recreate") {
                std::fs::write(folder.path("app.yaml"), with_spec(manifest, "strategy: {type: Recreate}")).unwrap();
            }
            assert_ne!(folder.text("app.yaml"), manifest);
            for gate in [format!("{EVERY_GATE} --baseline known.json"), "--fail-on stuck,dip".into()] {
                let after = run(&format!("check {gate}"));
                assert_eq!(after.code, 0, "{settings} {gate}: {}{}", after.out, folder.text("app.yaml"));
            }
        }
    }
}

#[test]
fn advice_that_is_given_with_no_cluster_fails_no_gate_either() {
    assert!(folder().pipe(GPU, "check").out.contains("set strategy Recreate"));
    let run =
        folder().pipe(&with_spec(GPU, "strategy: {type: Recreate}"), &format!("check {EVERY_GATE} --format json"));
    assert_eq!((run.code, run.each(&["/rollout/loss", "/rollout/fewestReady"])), (0, vec!["needed 0".into()]));
}

#[test]
fn a_larger_loss_than_it_takes_still_fails_the_gate() {
    let recreate = APART.replace("rollingUpdate:\n      maxUnavailable: 0", "type: Recreate");
    let run = folder().pipe(&recreate, "check --cluster cluster.yaml --fail-on outage --format json");
    assert_eq!((run.code, run.each(&["/rollout/loss"])), (1, vec!["chosen".into()]));
}

#[test]
fn the_authors_own_recreate_and_the_notes_on_kustomizations_bury_nothing() {
    let own = |folder: Folder, number: u8| {
        let manifest = with_spec(&web(1), "strategy: {type: Recreate}").replace("web", &format!("app{number}"));
        folder
            .with(&format!("in/{number}/app.yaml"), manifest)
            .with(&format!("in/{number}/kustomization.yaml"), "resources: [app.yaml]")
    };
    let folder = (0..5).fold(folder(), own).with("in/cache.yaml", APART);
    let run = folder.run("check in --cluster cluster.yaml");
    assert!(run.out.starts_with("in/cache.yaml") && !run.out.contains("default/app"), "{}", run.out);
    assert!(run.out.contains("5 Deployments whose author chose to lose Ready pods"), "{}", run.out);
    assert_eq!(
        run.errors,
        "skipped: in/0 and 4 more: a kustomization, whose patches do not count; --render checks it\n"
    );
    assert_eq!(folder.run("check in --all").errors.lines().count(), 5);
}

#[test]
fn a_broken_file_is_an_error_only_if_it_may_hold_a_deployment() {
    let unmarked = |text: &str| utf16(text, u16::to_le_bytes)[2..].to_vec();
    for (content, code) in [
        (b"{% for host in hosts %}\n- {{ host }}\n{% endfor %}\n".to_vec(), 0),
        (b"# for the deployment\nkind: Service\nspec: [".to_vec(), 0),
        (b"name: caf\xe9\n".to_vec(), 0),
        (unmarked("kind: Service\n"), 0),
        (unmarked(WEB), 2),
        (format!("{WEB}  bad: [").into(), 2),
        (b"apiVersion: apps/v1\nkind: {{ .kind }}\nspec: [".to_vec(), 2),
        (b"{{ include \"common.deployment\" . }}\n".to_vec(), 2),
    ] {
        let folder = folder().with("in/web.yaml", web(2)).with("in/other.yaml", &content);
        let run = folder.run("check in --fail-on stuck,reject");
        assert_eq!(run.code, code, "{}: {}", String::from_utf8_lossy(&content), run.errors);
        run.says(if code == 0 { "skipped: in/other.yaml" } else { "error: in/other.yaml" });
        assert_eq!(folder.run("check in/other.yaml").code, 2);
    }
}

#[test]
fn a_kustomization_gives_its_namespace_and_an_earlier_baseline_still_holds() {
    let tree = |base: &str, overlays: &[&str]| {
        let folder = folder().with("in/base/web.yaml", WEB).with("in/base/quota.yaml", quota(2));
        let folder = folder.with("in/base/kustomization.yaml", format!("resources: [web.yaml, quota.yaml]\n{base}"));
        let add = |folder: Folder, (at, it)| {
            folder.with(&format!("in/{at}/kustomization.yaml"), format!("resources: [../base]\n{it}"))
        };
        overlays.iter().enumerate().fold(folder, add)
    };
    let (a, b) = ("namespace: a", "namespace: b");
    for (folder, namespace) in [
        (tree(a, &[]), "a"),
        (tree(a, &[""]), "a"),
        (tree(a, &[b]), "b"),
        (tree("", &[b, b]), "b"),
        (tree("", &[a, b]), "default"),
    ] {
        let found = folder.run("check in --format json").each(&["/namespace", "/rollout/outcome"]);
        assert_eq!(found, [format!("{namespace} stuck")]);
    }
    let before = tree("", &[]);
    before.run("check in --write-baseline known.json");
    let run =
        tree(a, &[]).with("known.json", before.text("known.json")).run("check in --baseline known.json --fail-on low");
    assert!(run.code == 0 && !run.errors.contains("did not occur"), "{}{}", run.out, run.errors);
}

#[test]
fn for_a_chart_fix_prints_the_lines_to_add_and_changes_nothing() {
    let chart = || folder().with("in/shop/Chart.yaml", "name: shop").with("in/shop/templates/cache.yaml", APART);
    let folder = chart().with_program("helm", &format!("printf %s '# Source: shop/templates/cache.yaml\n{APART}'"));
    for (path, code) in [("in/shop", 1), ("in", 0)] {
        let run = folder.run(&format!("fix {path} --write --cluster cluster.yaml"));
        run.says(
            "in/shop/templates/cache.yaml:3: default/cache: add these lines to the template or its values:\n  spec:\n    \
             strategy:\n      rollingUpdate:\n        maxSurge: 1\n        maxUnavailable: 1\nin/shop: nothing was changed",
        );
        assert_eq!((run.code, &*folder.text("in/shop/templates/cache.yaml")), (code, APART));
    }
    chart().run("fix in/shop").fails_with("needs helm on PATH");
}
