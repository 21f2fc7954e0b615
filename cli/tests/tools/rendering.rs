//! Charts, overlays and profiles, through the real programs.

use crate::{folder_with, kubectl, support::*};

#[test]
fn a_chart_and_an_overlay_are_judged_as_rendered_each_with_its_own_quota() {
    let folder = folder_with(&["helm", "kubectl"]);
    let folder = folder
        .with("in/chart/Chart.yaml", "{apiVersion: v2, name: Shop_1, version: 1.0.0}")
        .with("in/chart/values.yaml", "{kind: Deployment, replicas: 8}")
        .with("in/chart/templates/web.yaml", WEB.replace("replicas: 4", "replicas: {{ .Values.replicas }}"))
        .with("in/base/kustomization.yaml", "resources: [web.yaml]")
        .with("in/base/web.yaml", WEB)
        .with("in/dev/kustomization.yaml", "{resources: [../base, quota.yaml], nameSuffix: -dev}")
        .with("in/dev/quota.yaml", quota(2))
        .with(
            "in/prod/kustomization.yaml",
            "{resources: [../base], namespace: prod, replicas: [{name: web, count: 2}]}",
        );
    let run = folder.run("check in --render --format json");
    assert_eq!(
        run.each(&["/renderedFrom", "/file", "/line", "/namespace", "/name", "/rollout/outcome", "/rollout/replicas"]),
        [
            "in/chart in/chart/templates/web.yaml 3 default web finishes 8",
            "in/dev in/base/web.yaml 2 default web-dev stuck -",
            "in/prod in/base/web.yaml 2 prod web finishes 2",
        ],
        "{}",
        run.errors
    );
}

#[test]
fn a_base_is_held_back_exactly_where_kustomize_would_break() {
    let merge =
        |spec: &str| format!("{{apiVersion: apps/v1, kind: Deployment, metadata: {{name: web}}, spec: {spec}}}");
    for patch in [
        merge("{strategy: {type: Recreate}}"),
        merge("{strategy: {type: Recreate, rollingUpdate: null}}"),
        merge("{strategy: {type: Recreate, $patch: replace}}"),
        merge("{strategy: {type: Recreate, rollingUpdate: {$patch: delete}}}"),
        merge("{strategy: {rollingUpdate: {maxSurge: 0}}}"),
        merge("{strategy: {rollingUpdate: {maxSurge: 0, maxUnavailable: 1}}}"),
        "[{op: add, path: /spec/strategy, value: {type: Recreate}}]".into(),
        "[{op: replace, path: /spec/strategy, value: {type: Recreate}}]".into(),
        "[{op: replace, path: /spec/strategy/type, value: Recreate}]".into(),
    ] {
        let folder = folder_with(&["kubectl"]);
        let base = with_spec(WEB, "strategy: {type: RollingUpdate}");
        let folder = folder
            .with("in/base/kustomization.yaml", "resources: [web.yaml]")
            .with("in/base/web.yaml", &base)
            .with(
                "in/prod/kustomization.yaml",
                "{resources: [../base], patches: [{path: patch.yaml, target: {name: web}}]}",
            )
            .with("in/prod/patch.yaml", format!("---\n{patch}"));
        folder.run("fix in --write --only surge --settings .blind");
        let is_held = folder.text("in/base/web.yaml") == base;
        let regardless = folder.pipe(&base, "fix --only surge --settings .blind").out;
        let strategy =
            parse(&kubectl(&folder.with("in/base/web.yaml", regardless), "kustomize in/prod"))["spec"]["strategy"]
                .take();
        let is_broken = (strategy["type"] == "Recreate" && !strategy["rollingUpdate"].is_null())
            || strategy["rollingUpdate"] == json!({"maxSurge": 0, "maxUnavailable": 0});
        assert_eq!(is_held, is_broken, "{patch} gives {strategy}");
    }
}

#[test]
fn a_spread_is_held_back_exactly_where_an_overlay_would_have_it_select_no_pod() {
    let renamed = "{selector: {matchLabels: {app: prod}}, template: {metadata: {labels: {app: prod}}}}";
    let target = "{select: {kind: Deployment}, fieldPaths: [spec.template.metadata.labels.app]}";
    let fields = "[{kind: Deployment, path: spec/template/metadata/labels}]";
    let mut held = 0;
    for overlay in [
        "commonLabels: {app: prod}".into(),
        "commonLabels: {tier: prod}".into(),
        "labels: [{pairs: {app: prod}}]".into(),
        "labels: [{pairs: {app: prod}, includeSelectors: true}]".into(),
        "labels: [{pairs: {app: prod}, includeTemplates: true}]".into(),
        "labels: [{pairs: {tier: prod}, includeTemplates: true}]".into(),
        format!("labels: [{{pairs: {{app: prod}}, fields: {fields}}}]"),
        format!("transformers: ['{{apiVersion: builtin, kind: LabelTransformer, metadata: {{name: a}}, labels: {{app: prod}}, fieldSpecs: {fields}}}']"),
        format!("patches: [{{patch: '{{apiVersion: apps/v1, kind: Deployment, metadata: {{name: web}}, spec: {renamed}}}'}}]"),
        "patches: [{target: {name: web}, patch: '- {op: replace, path: /spec/template/metadata/labels/app, value: prod}'}]".into(),
        format!("replacements: [{{source: {{kind: Deployment, fieldPath: kind}}, targets: [{target}]}}]"),
    ] {
        let folder = folder_with(&["kubectl"])
            .with("in/base/kustomization.yaml", "resources: [web.yaml]")
            .with("in/base/web.yaml", WEB)
            .with("in/prod/kustomization.yaml", format!("resources: [../base]\n{overlay}"));
        let said = folder.run("fix in --write --only spread --settings .blind").errors;
        let is_held = folder.text("in/base/web.yaml") == WEB;
        let regardless = folder.pipe(WEB, "fix --only spread --settings .blind").out;
        let pod = &parse(&kubectl(&folder.with("in/base/web.yaml", regardless), "kustomize in/prod"))["spec"]["template"];
        let wanted = pod["spec"]["topologySpreadConstraints"][0]["labelSelector"]["matchLabels"].as_object().unwrap();
        let misses = wanted.iter().any(|(key, value)| pod["metadata"]["labels"][key] != *value);
        assert_eq!([is_held, said.contains("clash with the overlay in/prod")], [misses; 2], "{overlay}: {said}");
        held += usize::from(is_held);
    }
    assert_eq!(held, 6);
}

#[test]
fn the_shipped_profiles_serve_as_settings() {
    let folder = folder_with(&["kubectl"]);
    std::os::unix::fs::symlink(concat!(env!("CARGO_MANIFEST_DIR"), "/../deploy"), folder.path("deploy")).unwrap();
    for (profile, action) in
        [("deploy", "change"), ("deploy/warn", "warn"), ("deploy/audit", "reject"), ("deploy/capacity", "change")]
    {
        let run = folder.pipe(WEB, &format!("check --settings {profile} --format json"));
        assert_eq!(run.each(&["/findings/0/action", "/findings/1"]), [format!("{action} -")], "{profile}");
    }
}

#[test]
fn what_a_kustomization_does_not_list_has_no_bearing_on_what_it_renders() {
    let quota = "{apiVersion: v1, kind: ResourceQuota, metadata: {name: q}, spec: {hard: {pods: 0}}}";
    let checked = |listed: &str, place: &str| {
        let folder = folder_with(&["kubectl"]).with("in/kustomization.yaml", format!("resources: [{listed}]"));
        let folder = folder.with("in/web.yaml", WEB).with("in/draft.yaml", WEB.replace("name: web", "name: draft"));
        folder.with(place, quota).run("check in --render --format json").each(&["/name", "/rollout/outcome"])
    };
    assert_eq!(checked("web.yaml", "in/quota.yaml"), ["web finishes"]);
    assert_eq!(checked("web.yaml", "in/optional/quota.yaml"), ["web finishes"]);
    assert_eq!(checked("web.yaml, quota.yaml", "in/quota.yaml"), ["web stuck"]);
}
