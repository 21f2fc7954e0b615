//! `fix` makes nothing worse, in the file or in an overlay.

use crate::support::*;

const TIGHT: &str =
    "{apiVersion: v1, kind: ResourceQuota, metadata: {name: q, namespace: default}, status: {hard: {pods: 4}}}";

#[test]
fn every_known_kind_is_used_unless_the_settings_name_their_own() {
    let folder = folder().with("quota.yaml", TIGHT).with("own.yaml", "cluster: {lookups: [Node]}");
    let cluster = "- --cluster cluster.yaml quota.yaml";
    let first_code =
        |more: &str| folder.pipe(WEB, &format!("check {cluster} --format json {more}")).each(&["/findings/0/code"]);
    assert_eq!([first_code(""), first_code("--settings own.yaml")], [["stop-first"], ["surge-first"]]);
    let fixed = folder.pipe(WEB, &format!("fix {cluster}")).out;
    assert_eq!(
        folder.pipe(&fixed, &format!("check {cluster} --format json")).each(&["/rollout/outcome"]),
        ["finishes"]
    );
}

#[test]
fn a_change_that_makes_the_forecast_worse_is_withheld_and_the_rest_are_made() {
    let folder = folder().with("quota.yaml", TIGHT).with("own.yaml", "cluster: {lookups: [Node]}");
    let run = folder.pipe(WEB, "fix - --cluster cluster.yaml quota.yaml --settings own.yaml");
    run.says("[surge-first] did not set maxUnavailable: 0: then the next rollout will get stuck: quota q allows 4");
    assert_eq!((run.code, run.out), (0, folder.pipe(WEB, "fix - --cluster cluster.yaml --only spread").out));

    let spare = folder.with("spare.yaml", CLUSTER.replace("nvidia.com/gpu: \"1\"", "nvidia.com/gpu: \"2\""));
    let spare = spare.with("pods.yaml", "{kind: Pod, metadata: {name: a, namespace: b}}");
    let run = spare.pipe(GPU, "fix - --cluster spare.yaml pods.yaml --settings .blind");
    run.says("[gpu-recreate] did not set strategy Recreate: then the next rollout will drop to 0 of 1 pods Ready");
    assert_eq!((run.code, &*run.out), (0, GPU));
}

fn tree(base: &str, overlay: &str, patch: &str) -> Folder {
    folder()
        .with("k8s/base/kustomization.yaml", "resources: [app.yaml]")
        .with("k8s/base/app.yaml", base)
        .with("k8s/prod/kustomization.yaml", format!("resources: [../base]\n{overlay}"))
        .with("k8s/prod/patch.yaml", patch)
}

fn patch(name: &str, spec: &str) -> String {
    format!("apiVersion: apps/v1\nkind: Deployment\nmetadata: {{name: {name}}}\nspec: {spec}\n")
}

const BY_PATH: &str = "patches: [{path: patch.yaml}]";
const RECREATE: &str = "{strategy: {type: Recreate}}";

#[test]
fn a_patch_is_never_edited() {
    let base = with_spec(&web(1), "strategy: {type: Recreate}");
    let image = patch("web", "{template: {spec: {containers: [{name: web, image: web:2}]}}}");
    for (overlay, patch) in [
        (BY_PATH, &*image),
        (BY_PATH, WEB),
        ("patchesStrategicMerge: [patch.yaml]", WEB),
        ("transformers: ['{kind: PatchTransformer, path: patch.yaml}']", WEB),
        ("configMapGenerator: [{name: a, files: [app=patch.yaml]}]", WEB),
        ("# it is not in use", &image),
        ("# it is not in use", &patch("web", "{replicas: 2}")),
    ] {
        let folder = tree(&base, overlay, patch);
        for path in ["k8s", "k8s/prod", "k8s/prod/patch.yaml"] {
            let run = folder.run(&format!("fix {path} --write --settings .blind"));
            assert_eq!((run.code, &*folder.text("k8s/prod/patch.yaml")), (0, patch), "{overlay}: {}", run.errors);
        }
        assert_eq!(folder.run("check k8s --format json").each(&["/file"]), ["k8s/base/app.yaml"]);
    }
    let run = folder().pipe(&image, "fix --settings .blind");
    run.says("only a part of a Deployment");
    assert_eq!(run.out, image);
}

#[test]
fn a_base_that_gets_its_selector_from_kustomize_is_edited() {
    let base = WEB.replace("  selector:\n    matchLabels:\n      app: web\n", "");
    tree(&base, "commonLabels: {app: web}", "").run("fix k8s --write --settings .blind").says("1 file changed");
}

#[test]
fn a_base_is_not_edited_where_an_overlay_would_clash() {
    let targeted = |target: &str| format!("patches: [{{path: patch.yaml, target: {target}}}]");
    let rolling = with_spec(GPU, "strategy: {rollingUpdate: {maxSurge: 1}}");
    let apart = json!({"template": {"spec": {"affinity": parse(APART)["spec"]["template"]["spec"]["affinity"]}}});
    let beside = "the API server would refuse rollingUpdate beside Recreate";
    for (base, overlay, patch, why) in [
        (WEB, BY_PATH, patch("web", RECREATE), beside),
        (
            WEB,
            "patches: [{patch: '{kind: Deployment, metadata: {name: web}, spec: {strategy: {type: Recreate}}}'}]",
            String::new(),
            beside,
        ),
        (WEB, &targeted("{kind: Deployment, name: 'w.*'}"), patch("any", RECREATE), beside),
        (WEB, &targeted("{labelSelector: app}"), patch("any", RECREATE), beside),
        (GPU, BY_PATH, patch("inference", "{strategy: {rollingUpdate: {maxSurge: 2}}}"), beside),
        (WEB, BY_PATH, patch("web", "{strategy: {rollingUpdate: {maxSurge: 0}}}"), "the API server would refuse it"),
        (
            &rolling,
            &targeted("{name: inference}"),
            "[{op: remove, path: /spec/strategy/rollingUpdate}]".into(),
            "its JSON patch would no longer apply",
        ),
        (WEB, BY_PATH, patch("web", &apart.to_string().replace("cache", "web")), "then the next rollout may get stuck"),
    ] {
        let folder = tree(base, overlay, &patch);
        for path in ["k8s", "k8s/base", "k8s/base/app.yaml"] {
            let run = folder.run(&format!("fix {path} --write --only gpu,surge --settings .blind"));
            run.says(&format!("it would clash with the overlay k8s/prod/kustomization.yaml: {why}"));
            assert_eq!((run.code, &*folder.text("k8s/base/app.yaml")), (0, base));
        }
    }
}

#[test]
fn a_clash_is_found_through_components_and_renaming_layers_and_stops_only_its_own_rule() {
    let folder = tree(WEB, "namePrefix: prod-", "")
        .with(".git/HEAD", "")
        .with("far/eu/kustomization.yaml", "{resources: [../../k8s/prod], components: [../single]}")
        .with("far/single/kustomization.yaml", format!("kind: Component\n{BY_PATH}"))
        .with("far/single/patch.yaml", patch("prod-web", RECREATE));
    folder
        .run("fix k8s/base --write --settings .blind")
        .says("[surge-first] did not set maxUnavailable: 0: it would clash with the overlay far/single");
    assert_eq!(folder.text("k8s/base/app.yaml"), folder.pipe(WEB, "fix --only spread --settings .blind").out);
    folder.run("fix k8s/base --write --settings .blind").says("0 files changed");
}

#[test]
fn an_overlay_that_does_not_clash_holds_nothing_back() {
    for (overlay, patch) in [
        (BY_PATH, patch("other", RECREATE)),
        (BY_PATH, patch("web", "{strategy: {type: Recreate, rollingUpdate: null}}")),
        (BY_PATH, patch("web", "{strategy: {type: Recreate, $patch: replace}}")),
        (BY_PATH, patch("web", "{replicas: 9, strategy: {rollingUpdate: {maxSurge: 2}}}")),
        (
            "patches: [{path: patch.yaml, target: {name: web}}]",
            "[{op: add, path: /spec/strategy, value: {type: Recreate}}]".into(),
        ),
        ("components: [../prod, ../base]", String::new()),
    ] {
        let folder = tree(WEB, overlay, &patch);
        folder.run("fix k8s --write --settings .blind");
        assert_eq!(folder.text("k8s/base/app.yaml"), folder.pipe(WEB, "fix --settings .blind").out, "{patch}");
    }
}
