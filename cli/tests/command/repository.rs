//! Charts and kustomizations, with stand-ins for the programs. `tests/tools` has the real ones.

use crate::support::*;

const TEMPLATE: &str = "{{- if .Values.on }}\napiVersion: apps/v1\nkind: Deployment\n{{- end }}\n";

fn chart() -> Folder {
    folder()
        .with("in/shop/Chart.yaml", "{apiVersion: v2, name: store, version: 1.0.0}")
        .with("in/shop/values.yaml", "kind: Deployment\nreplicas: 2\n")
        .with("in/shop/templates/web.yaml", TEMPLATE)
}

fn printing(text: &str) -> String {
    format!("echo \"$@\" >> calls\nprintf %s '{text}'")
}

fn from_helm() -> String {
    format!("---\n# Source: store/templates/web.yaml\n{WEB}")
}

#[test]
fn a_chart_is_skipped_with_a_note_and_never_edited() {
    let folder = chart().with("in/shop/examples/gpu.yaml", GPU).with("in/shop/charts/sub/Chart.yaml", "name: sub");
    let run = folder.run("check in --format json");
    assert_eq!(run.errors, "skipped: in/shop: a Helm chart; --render checks it\n");
    assert_eq!(
        (run.each(&["/name"]), &run.json()["skipped"][0]["file"]),
        (vec!["inference".into()], &json!("in/shop"))
    );
    let run = folder.run("fix in --write --settings .blind");
    assert_eq!((run.code, &*folder.text("in/shop/templates/web.yaml")), (0, TEMPLATE));
    folder.run("check in/shop/templates/web.yaml").fails_with("unrendered template");
}

#[test]
fn values_are_no_deployment_wherever_they_lie() {
    for values in ["kind: Deployment", "kind: Deployment\napiVersion: apps/v1", "kind: Deployment\nspec: {replicas: 2}"]
    {
        let folder = chart().with("in/shop/values.yaml", values).with("in/env/prod.yaml", values);
        for words in ["check in", "check in/shop/values.yaml", "check in/env", "fix in --write --settings .blind"] {
            assert_eq!(folder.run(words).code, 0, "{words}: {values}");
        }
    }
    let unversioned = WEB.replace("apiVersion: apps/v1\n", "");
    folder().with("in/web.yaml", unversioned).run("check in").fails_with("needs apiVersion apps/v1");
}

#[test]
fn a_rendered_charts_findings_point_at_the_template() {
    let folder =
        chart().with("in/lib/Chart.yaml", "{name: lib, type: library}").with_program("helm", &printing(&from_helm()));
    let run = folder.run("check in --render -n a --helm-arg --values=x.yaml --format json");
    assert_eq!(
        run.each(&["/file", "/line", "/namespace", "/renderedFrom"]),
        ["in/shop/templates/web.yaml 3 a in/shop"]
    );
    assert_eq!(folder.text("calls"), "template store ./in/shop --namespace=a --values=x.yaml\n");
}

#[test]
fn helms_source_lines_are_followed_from_a_pipe_and_from_a_file() {
    let places = ["/file", "/line", "/source/file", "/source/line"];
    let (with_chart, without) = (chart().with("out.yaml", from_helm()), folder().with("out.yaml", from_helm()));
    let template = "in/shop/templates/web.yaml 3";
    for (folder, path, expected) in [
        (&with_chart, "-", format!("{template} {template}")),
        (&with_chart, "out.yaml", format!("out.yaml 4 {template}")),
        (&without, "-", "store/templates/web.yaml 1 store/templates/web.yaml 1".into()),
        (&without, "out.yaml", "out.yaml 4 - -".into()),
    ] {
        assert_eq!(folder.pipe(&from_helm(), &format!("check {path} --format json")).each(&places), [expected]);
    }
    let sarif = with_chart.pipe(&from_helm(), "check --format sarif").json();
    let place = &sarif["runs"][0]["results"][0]["locations"][0]["physicalLocation"];
    assert_eq!(place["artifactLocation"]["uri"], "in/shop/templates/web.yaml");
}

fn overlay() -> Folder {
    folder()
        .with("in/base/kustomization.yaml", "resources: [all.yaml]")
        .with("in/base/all.yaml", format!("{GPU}---\n{WEB}"))
        .with("in/prod/kustomization.yaml", "{resources: [../base], namePrefix: prod-, components: [../part]}")
        .with("in/part/kustomization.yaml", "kind: Component")
        .with("in/plain.yaml", APART)
}

#[test]
fn only_outermost_kustomizations_are_rendered_and_findings_point_at_the_base() {
    let output = format!("{}---\n{}", WEB.replace("name: web\nspec", "name: prod-web\nspec"), TOO_MANY);
    for (program, call) in [("kustomize", "build ./in/prod\n"), ("kubectl", "kustomize ./in/prod\n")] {
        let folder = overlay().with_program(program, &printing(&output.replace('\'', "")));
        assert_eq!(
            folder.run("check in --render --format json").each(&["/name", "/file", "/line", "/renderedFrom"]),
            [
                "cache in/plain.yaml 2 -",
                "prod-web in/base/all.yaml 27 in/prod",
                "api in/prod/kustomization.yaml 1 in/prod"
            ]
        );
        assert_eq!(folder.text("calls"), call);
    }
    let run = overlay().run("check in --format json");
    assert_eq!(run.each(&["/name"]), ["inference", "web", "cache"]);
    assert_eq!(run.errors, "skipped: in/prod: a kustomization, whose patches do not count; --render checks it\n");
}

#[test]
fn what_cannot_be_rendered_is_an_error_that_names_the_cause() {
    chart().run("check in --render").fails_with("in/shop/Chart.yaml: rendering it needs helm on PATH");
    overlay().run("check in --render").fails_with("needs kustomize or kubectl on PATH");
    let run = overlay().with_program("kustomize", "echo no such base >&2; exit 3").run("check in --render");
    run.fails_with("in/prod/kustomization.yaml: kustomize failed (exit status: 3): no such base");
    assert!(run.out.contains("default/cache"));
    let run = chart().with_program("helm", &printing(&WEB.replace("500m", "half"))).run("check in --render");
    run.fails_with("in/shop/Chart.yaml: line 22 of what helm printed: default/web: cannot read");
}

#[test]
fn settings_may_be_a_folder() {
    let policy = "{kind: ClusterAdmissionPolicy, spec: {settings: {mode: warn}}}";
    let folder = folder()
        .with("plain/policy.yaml", policy)
        .with("plain/rbac.yaml", "kind: ClusterRole")
        .with("empty/.keep", "")
        .with("profile/kustomization.yaml", "resources: [../plain]");
    assert_eq!(folder.pipe(WEB, "check --settings plain").code, 0);
    folder.pipe(WEB, "check --settings empty").fails_with("exactly one ClusterAdmissionPolicy");
    folder.pipe(WEB, "check --settings profile").fails_with("profile: rendering it needs kustomize or kubectl");
    assert_eq!(folder.with_program("kubectl", &printing(policy)).pipe(WEB, "check --settings profile").code, 0);
}
