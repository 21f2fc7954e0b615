//! Manifests as people keep them.

use crate::support::*;

/// The Deployments of a report, without their places.
fn results(content: &[u8]) -> Vec<Value> {
    let run = folder().with("in", content).run("check in --cluster cluster.yaml --format json");
    assert_eq!(run.errors, "");
    let judged = |it: &Value| json!([it["name"], it["rollout"], it["findings"]]);
    run.json()["deployments"].as_array().unwrap().iter().map(judged).collect()
}

#[test]
fn however_it_was_saved_it_reads_the_same() {
    let plain = format!("{GPU}---\n{APART}");
    let (gpu, apart) = (parse(GPU), parse(APART));
    let list = json!({"apiVersion": "v1", "kind": "List", "items": [gpu, {"kind": "List", "items": [apart]}]});
    let bare = |it: &Value| json!({"metadata": it["metadata"], "spec": it["spec"]});
    let anchored = plain
        .replace("      labels:\n        app: cache", "      labels: *labels")
        .replace("    matchLabels:\n      app: cache", "    matchLabels: &labels\n      app: cache");
    let expected = results(plain.as_bytes());
    assert_eq!(expected.len(), 2);
    for (name, content) in [
        ("empty documents", format!("---\n# none\n---\n{GPU}...\n--- # next\n\n---\n{APART}---").into_bytes()),
        ("other kinds", format!("kind: Service\n---\n{plain}---\napiVersion: example.com/v1\nkind: Deployment").into()),
        ("a directive", format!("%YAML 1.1\n---\n{plain}").into()),
        ("CRLF", plain.replace('\n', "\r\n").into()),
        ("CR", plain.replace('\n', "\r").into()),
        ("a byte-order mark", format!("\u{feff}{plain}").into()),
        ("marked files joined", format!("\u{feff}{GPU}---\n\u{feff}{APART}").into()),
        ("UTF-16LE", utf16(&plain.replace('\n', "\r\n"), u16::to_le_bytes)),
        ("UTF-16BE", utf16(&plain, u16::to_be_bytes)),
        ("a control character", plain.replace("# One", "# \u{1b}\u{80}One").into()),
        ("a comment that touches ---", plain.replace("---", "---# next").into()),
        (
            "a ] at its key's column",
            plain.replace("    spec:\n", "    spec:\n      x: [\n        a,\n      ]\n").into(),
        ),
        (
            "a quote that goes on at the left",
            plain.replace("\nspec:", "\n  annotations:\n    a: '{\n  \"b\": 1\n}'\nspec:").into(),
        ),
        ("comments that touch", plain.replace("\nspec:", "\nx: [\"a\"]# c\ny: 'a'# c\nz: |# c\n  a\nspec:").into()),
        ("a lone dash in a list", plain.replace("\nspec:", "\nx: [cat, -]\nspec:").into()),
        ("JSON with tabs", format!("{list:#}").replace("  ", "\t").into()),
        ("a JSON stream", format!("{gpu}{apart}").into()),
        ("a point in a whole number", format!("{gpu}{apart}").replace(r#""replicas":4"#, r#""replicas":4.0"#).into()),
        ("a List in YAML", yaml_serde::to_string(&list).unwrap().into()),
        (
            "a typed list",
            json!({"apiVersion": "apps/v1", "kind": "DeploymentList", "items": [bare(&gpu), bare(&apart)]})
                .to_string()
                .into(),
        ),
        ("anchors", anchored.into()),
        ("a merge key", plain.replace("  replicas: 4\n", "  <<: {replicas: 4}\n").into()),
        ("a duplicate key", plain.replace("  replicas: 4\n", "  replicas: 1\n  replicas: 4\n").into()),
        ("an unquoted quantity", plain.replace("500m", "0.5").into()),
        ("defaults left out", plain.replace("  replicas: 1\n", "  strategy:\n").into()),
    ] {
        assert_eq!(results(&content), expected, "{name}");
    }
}

#[test]
fn a_broken_document_gets_its_line_and_cause_and_hides_nothing() {
    let bomb = (1..12).fold("a0: &a0 [x, x]\n".to_owned(), |text, level| {
        format!("{text}a{level}: &a{level} [{}]\n", format!("*a{}, ", level - 1).repeat(9))
    });
    for (content, error) in [
        (WEB.replace("  replicas", "\treplicas").into_bytes(), "bad.yaml:8: invalid YAML"),
        (
            WEB.replace("replicas: 4", "replicas: {{ .Values.replicas }}").into(),
            "bad.yaml:8: this is an unrendered template",
        ),
        (format!("{{{{- if .Values.on }}}}\n{WEB}{{{{- end }}}}").into(), "bad.yaml:1: this is an unrendered template"),
        (WEB.replace("replicas: 4", "replicas: ${COUNT}").into(), "bad.yaml:8: default/web: cannot read spec.replicas"),
        (
            format!("---\n---\n{}", WEB.replace("500m", "half")).into(),
            "bad.yaml:24: default/web: cannot read spec.template.spec.containers[0].resources.requests.cpu",
        ),
        (
            WEB.replace("app: web", "app: yes").into(),
            "bad.yaml:11: default/web: cannot read spec.selector.matchLabels.app: expected a string",
        ),
        (WEB.replace("500m", "half").replace('\n', "\r").into(), "bad.yaml:22: default/web: cannot read"),
        (b"kind: A\r---\ra: b\rc: {{ d }}\r".into(), "bad.yaml:4: this is an unrendered template"),
        (b"a: b\rc: \xe9\r".into(), "bad.yaml:2: this is not UTF-8"),
        ("a: 1\n---\n".repeat(2000).into(), "bad.yaml:2001: it has more errors than the limit of 1000"),
        (WEB.replace("Deployment", "deployment").into(), "bad.yaml:2: apps/v1 has no kind \"deployment\""),
        (WEB.replace("apps/v1", "extensions/v1beta1").into(), "bad.yaml:2: a Deployment needs apiVersion apps/v1"),
        (
            APART.replace("maxUnavailable: 0", "maxUnavailable: 0\n      maxSurge: 0").into(),
            "bad.yaml:9: default/cache: cannot read spec.strategy.rollingUpdate",
        ),
        (b"a: b\nc: \xe9\n".into(), "bad.yaml:2: this is not UTF-8"),
        (b"a: b\n\0kind: Deployment".into(), "bad.yaml:2: this is not UTF-8 text"),
        (utf16(WEB, u16::to_le_bytes)[2..].into(), "bad.yaml:1: this is not UTF-8 text, or UTF-16 with a byte-order"),
        (b"just some words".into(), "bad.yaml:1: this is not a Kubernetes object"),
        (b"a: &a [*a]".into(), "bad.yaml:1: an alias stands inside its own anchor"),
        (bomb.into(), "aliases expand past the limit of 64 MiB"),
        (format!("a: {}", "[".repeat(100_000)).into(), "nested deeper than the limit of 100"),
        (format!("{}x", "- ".repeat(100_000)).into(), "nested deeper than the limit of 100"),
        (
            format!("{}1{}", r#"{"a":"#.repeat(100_000), "}".repeat(100_000)).into(),
            "nested deeper than the limit of 100",
        ),
    ] {
        let run = folder().with("bad.yaml", content).with("gpu.yaml", GPU).run("check bad.yaml gpu.yaml");
        run.fails_with(error);
        assert!(run.out.contains("default/inference"), "{error}");
    }
    let run = folder().pipe(&format!("a: [\n---\n{GPU}"), "check");
    assert!(run.code == 2 && run.out.contains("<stdin>:4  default/inference"), "{}", run.out);
}

#[test]
fn a_file_past_the_size_limit_is_refused_unread() {
    let folder = folder();
    std::fs::File::create(folder.path("huge.yaml")).unwrap().set_len(1 << 40).unwrap();
    folder.run("check huge.yaml").fails_with("larger than the limit of 256 MiB");
}

#[test]
fn past_the_limit_of_values_an_object_is_refused_and_mere_data_is_passed_over() {
    let (yaml, json) = (format!("x: [{}]\n", "1,".repeat(1_000_000)), format!(r#""x":[{}1]"#, "1,".repeat(1_000_000)));
    let folder = folder()
        .with("in/a.yaml", &yaml)
        .with("in/b.json", format!("{{{json}}}"))
        .with("in/c.yaml", format!("{yaml}{WEB}"))
        .with("in/d.json", format!(r#"{{"kind":"List","items":[{{{json},"kind":"Deployment"}}]}}"#));
    let limit = ":1: this object is past the limit of 1000000 keys and values";
    assert_eq!(folder.run("check in").errors, format!("error: in/c.yaml{limit}\nerror: in/d.json{limit}\n"));
}

#[test]
fn a_folder_yields_its_manifests_once_each_and_in_order() {
    let folder = folder()
        .with("in/b/web.YML", WEB)
        .with("in/a.yaml", GPU)
        .with("in/.git/x.yaml", APART)
        .with("in/values.yaml", "replicas: 3")
        .with("in/notes.txt", "[");
    let report = folder.run("check in in/a.yaml --format json").json();
    let files: Vec<&Value> = report["deployments"].as_array().unwrap().iter().map(|it| &it["file"]).collect();
    assert_eq!((files, &report["errors"]), (vec![&json!("in/a.yaml"), &json!("in/b/web.YML")], &json!([])));
}

#[test]
fn what_pasting_leaves_is_named() {
    for (text, line, cause) in [
        (WEB.replace("apiVersion: ", "apiVersion:\u{a0}"), 2, "there is a no-break space"),
        (format!("```yaml\n{WEB}```\n"), 1, "this is a Markdown fence"),
        ("// a note\n{\n  \"kind\": \"Pod\"\n}".into(), 1, "// starts no comment"),
    ] {
        let run = folder().pipe(&text, "check");
        run.fails_with(&format!("<stdin>:{line}: invalid YAML"));
        run.says(cause);
    }
}
