use std::{fs, os::unix::fs::PermissionsExt};

use crate::support::*;

const RECREATE: &str = "  strategy:\n    type: Recreate\n  template:";

fn fixed(input: &str, words: &str) -> String {
    let settings = if words.contains("--cluster") { "" } else { "--settings .blind" };
    let run = folder().pipe(input, &format!("fix {words} {settings}"));
    assert_eq!(run.code, 0, "{}", run.errors);
    run.out
}

#[test]
fn it_adds_only_what_is_needed_in_the_files_own_layout() {
    let before = "\
kind: Deployment   # first
apiVersion: 'apps/v1'
metadata: {name: web}
spec:
    replicas: 4
    selector:
        matchLabels: {app: web}

    # The pod.
    template:
        metadata: {labels: {app: web}}
        spec:
            containers:
            - name: web
              args:
              - |
                # not a comment
";
    let strategy = "    strategy:\n        rollingUpdate:\n            maxUnavailable: 0\n    # The pod.";
    let spread = "            topologySpreadConstraints:
            - maxSkew: 1
              topologyKey: kubernetes.io/hostname
              whenUnsatisfiable: DoNotSchedule
              labelSelector:
                  matchLabels:
                      app: web
              matchLabelKeys:
              - pod-template-hash
              nodeTaintsPolicy: Honor
            containers:";
    let run = folder()
        .with("zones.yaml", "{spread: {zones: false, selector: {}}, cluster: {lookups: []}}")
        .pipe(before, "fix --settings zones.yaml");
    assert_eq!(run.out, before.replace("    # The pod.", strategy).replace("            containers:", spread));
}

#[test]
fn each_way_of_writing_a_strategy_is_edited_in_place() {
    for (before, after) in [
        ("  strategy: {}\n", "  strategy:\n    type: Recreate\n"),
        ("  strategy: # later\n", "  strategy: # later\n    type: Recreate\n"),
        ("  strategy: null\n", "  strategy:\n    type: Recreate\n"),
        (
            "  strategy:\n    type: RollingUpdate # why\n    rollingUpdate:\n      maxSurge: 1\n  # next\n",
            "  strategy:\n    type: Recreate # why\n  # next\n",
        ),
        ("  strategy:\n    rollingUpdate: {maxSurge: 1}\n\n", "  strategy:\n    type: Recreate\n\n"),
        ("  strategy: {rollingUpdate: {maxSurge: 1}}\n", "  strategy: {type: Recreate}\n"),
        ("  strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 1}}\n", "  strategy: {type: Recreate}\n"),
        ("  strategy:\n    rollingUpdate: {}\n    type: RollingUpdate\n", "  strategy:\n    type: Recreate\n"),
        (
            "  strategy: {\n    type: RollingUpdate, # why\n    rollingUpdate: {maxSurge: 1}\n  }\n",
            "  strategy: {\n    type: Recreate # why\n  }\n",
        ),
        (
            "  strategy: {\n    rollingUpdate: {maxSurge: 1},\n    # why\n    type: RollingUpdate, # too\n  }\n",
            "  strategy: {\n    # why\n    type: Recreate, # too\n  }\n",
        ),
        (
            "  strategy: {type: RollingUpdate # why\n    , rollingUpdate: {}} # too\n",
            "  strategy: {type: Recreate # why\n    } # too\n",
        ),
        ("  strategy: { # later\n  }\n", "  strategy: {type: Recreate  # later\n  }\n"),
    ] {
        let with = |strategy: &str| GPU.replace("  selector:", &format!("{strategy}  selector:"));
        assert_eq!(fixed(&with(before), ""), with(after));
    }
    for (before, after) in [
        ("{maxSurge: 2}", "{maxUnavailable: 0, maxSurge: 2}"),
        ("{maxUnavailable: '50%'}", "{maxUnavailable: 0}"),
        ("\n      maxSurge: 2 # two", "\n      maxSurge: 2 # two\n      maxUnavailable: 0"),
    ] {
        let with = |rolling: &str| format!("{WEB}  strategy:\n    rollingUpdate: {rolling}");
        assert_eq!(fixed(&with(before), "--only surge"), with(after));
    }
}

#[test]
fn json_lists_and_existing_constraints_end_up_as_the_policy_wants_them() {
    let own = "{topologyKey: rack, maxSkew: 1, whenUnsatisfiable: ScheduleAnyway}";
    let list = json!({"kind": "List", "items": [parse(GPU), {"kind": "Service"}, parse(WEB), parse(APART)]});
    for input in [
        format!("{list:#}\n"),
        format!("{list:#}").replace("  ", "\t"),
        list.to_string(),
        yaml_serde::to_string(&list).unwrap(),
        format!("{WEB}      topologySpreadConstraints:\n      - {own}\n# end\n"),
        format!("{WEB}      topologySpreadConstraints: [{own}]\n"),
        format!("{WEB}      topologySpreadConstraints: []\n"),
        WEB.replace("app: web", "app: 'yes'"),
    ] {
        let output = fixed(&input, "- --cluster cluster.yaml");
        assert_eq!(folder().pipe(&output, "check - --cluster cluster.yaml").code, 0, "{output}");
        assert_eq!(fixed(&output, "- --cluster cluster.yaml"), output);
        assert!(!output.contains("rollout-guard/applied") && !output.contains("25%"));
        assert_eq!(serde_json::from_str::<Value>(&input).is_ok(), serde_json::from_str::<Value>(&output).is_ok());
    }
}

#[test]
fn other_documents_pass_through_and_several_files_make_one_stream() {
    let others = "# header\n---\nkind:   Service\n---\n";
    assert_eq!(
        fixed(&format!("{others}{GPU}---\n"), ""),
        format!("{others}{}---\n", GPU.replace("  template:", RECREATE))
    );
    let run =
        folder().with("a.yaml", "kind: A").with("b.yaml", "---\nkind: B\n").run("fix a.yaml b.yaml --settings .blind");
    assert_eq!(run.out, "---\nkind: A\n---\nkind: B\n");
}

#[test]
fn whatever_files_are_joined_check_reads_the_stream() {
    let (gpu, web) = (parse(GPU), parse(WEB));
    for (first, count) in [
        (format!("{gpu}{web}"), 3),
        (format!("{gpu:#}\n\n{web:#}\n").replace("  ", "\t"), 3),
        (json!({"kind": "List", "items": [gpu, web]}).to_string(), 3),
        (format!("%YAML 1.1\n---\n{GPU}...\n"), 2),
        (GPU.replace('\n', "\r"), 2),
        (format!("{GPU}# no line end"), 2),
    ] {
        let folder = folder().with("first", &first).with("b.yaml", APART);
        for words in ["fix first b.yaml --settings .blind", "fix b.yaml first --settings .blind"] {
            let run = folder.pipe(&folder.run(words).out, "check --format json");
            assert_eq!((run.each(&[]).len(), &*run.errors), (count, ""), "{first}");
        }
    }
    let folder = folder().with("in/a.yaml", format!("replicas: 3\n---\n{GPU}")).with("in/b.json", "[1]").with(
        "in/kustomization.yaml",
        "{apiVersion: kustomize.config.k8s.io/v1beta1, kind: Kustomization, metadata: {}}",
    );
    assert_eq!(folder.run("fix in --settings .blind").out, format!("---\n{}", GPU.replace("  template:", RECREATE)));
}

#[test]
fn a_document_of_many_lines_is_edited() {
    let long = format!("{GPU}          args:\n{}", "            - a\n".repeat(70_000));
    let before = format!("{long}  strategy: {{}}\n");
    assert!(fixed(&before, "") == format!("{long}  strategy:\n    type: Recreate\n"));
}

#[test]
fn changes_can_be_left_out_by_code_and_by_severity() {
    assert_eq!(fixed(WEB, "--ignore spread-added"), fixed(WEB, "--only surge"));
    assert_eq!(fixed(WEB, "--min-severity medium"), fixed(WEB, "--only surge"));
    assert_eq!(fixed(&web(1), ""), web(1));
    folder().pipe(&web(1), "fix --min-severity info --settings .blind").says("(no gain at today's replica count)");
}

#[test]
fn it_says_what_restarts_pods_what_rests_on_the_cluster_and_what_it_cannot_fix() {
    let note = |manifest: &str, code: &str| {
        let run = folder().pipe(manifest, "fix - --cluster cluster.yaml");
        (
            run.code,
            run.errors.lines().find(|line| line.contains(code)).unwrap().split_once(" (").map(|it| it.1.to_owned()),
        )
    };
    assert_eq!(note(GPU, "gpu-recreate"), (0, Some("rests on today's cluster)".into())));
    assert_eq!(note(WEB, "spread-added"), (0, Some("restarts the pods) (rests on today's cluster)".into())));
    assert_eq!(note(APART, "stop-first"), (0, Some("rests on today's cluster)".into())));
    assert_eq!(note(TOO_MANY, "replicas-exceeded"), (1, Some("not fixed: the policy would reject this)".into())));
}

#[test]
fn diff_shows_the_change_and_makes_none() {
    let folder = folder().with("gpu.yaml", GPU);
    let diff = folder.run("fix gpu.yaml --diff --settings .blind").out;
    let changed: Vec<&str> = diff.lines().filter(|line| line.starts_with(['+', '-'])).collect();
    assert_eq!(changed, ["--- gpu.yaml", "+++ gpu.yaml", "+  strategy:", "+    type: Recreate"]);
    assert_eq!(folder.read("gpu.yaml"), GPU.as_bytes());
}

#[test]
fn diff_has_a_hunk_for_each_change_with_the_right_lines() {
    let input = format!("{GPU}---\n{WEB}  strategy: {{rollingUpdate: {{maxUnavailable: 1}}}}");
    let expected = "\
--- <stdin>
+++ <stdin>
@@ -8,6 +8,8 @@
   selector:
     matchLabels:
       app: inference
+  strategy:
+    type: Recreate
   template:
     metadata:
       labels:
@@ -45,4 +47,4 @@
           resources:
             requests:
               cpu: 500m
-  strategy: {rollingUpdate: {maxUnavailable: 1}}
\\ No newline at end of file
+  strategy: {rollingUpdate: {maxUnavailable: 0}}
\\ No newline at end of file
";
    assert_eq!(fixed(&input, "--diff --only gpu,surge"), expected);
}

#[test]
fn write_keeps_encoding_line_ends_permissions_and_links() {
    let forms: [fn(&str) -> Vec<u8>; 6] = [
        |text| text.replace('\n', "\r").into(),
        |text| format!("kind: A\n---\n\u{feff}{text}").into(),
        |text| text.replace('\n', "\r\n").into(),
        |text| format!("\u{feff}# café\n{text}").into(),
        |text| utf16(&text.replace('\n', "\r\n"), u16::to_le_bytes),
        |text| text.trim_end().into(),
    ];
    for form in forms {
        let folder = folder().with("real/gpu.yaml", form(GPU));
        fs::set_permissions(folder.path("real/gpu.yaml"), fs::Permissions::from_mode(0o640)).unwrap();
        std::os::unix::fs::symlink("real/gpu.yaml", folder.path("link.yaml")).unwrap();
        let run = folder.run("fix link.yaml --write --settings .blind");
        assert_eq!((run.code, &*run.out), (0, ""), "{}", run.errors);
        assert_eq!(folder.read("real/gpu.yaml"), form(&GPU.replace("  template:", RECREATE)));
        assert_eq!(fs::metadata(folder.path("real/gpu.yaml")).unwrap().permissions().mode() & 0o777, 0o640);
        assert!(folder.path("link.yaml").is_symlink() && folder.path("real").read_dir().unwrap().count() == 1);
    }
}

#[test]
fn what_cannot_be_edited_safely_is_left_whole_and_the_rest_is_done() {
    let shared =
        GPU.replace("  selector:", "  strategy: &shared {type: RollingUpdate}\n  selector:") + "x-other: *shared\n";
    let twice =
        GPU.replace("  selector:", "  strategy: {type: Recreate}\n  strategy: {type: RollingUpdate}\n  selector:");
    for (content, why) in [
        (shared, "cannot be edited safely"),
        (twice, "cannot be edited safely"),
        (format!("{GPU}---\na: ["), "invalid YAML"),
    ] {
        let folder = folder().with("in/a.yaml", &content).with("in/b.yaml", GPU);
        folder.run("fix in --write --settings .blind").fails_with(why);
        assert_eq!(folder.read("in/a.yaml"), content.as_bytes());
        assert_eq!(folder.read("in/b.yaml"), GPU.replace("  template:", RECREATE).as_bytes());
        assert_eq!(folder.pipe(&content, "fix --settings .blind").out, content);
    }
    let folder = folder().with("gpu.yaml", GPU);
    fs::set_permissions(folder.path("gpu.yaml"), fs::Permissions::from_mode(0o444)).unwrap();
    folder.run("fix gpu.yaml --write --settings .blind").fails_with("read-only");
}

#[test]
fn with_no_cluster_only_what_the_manifests_prove_is_written() {
    let unlabelled = WEB.replace("rollout-guard/highly-available", "tier");
    for (manifest, words) in
        [(&*unlabelled, "pass --live, or --cluster"), (GPU, "nothing proves that no device is free"), (APART, "")]
    {
        let run = folder().pipe(manifest, "fix");
        assert_eq!((run.code, &*run.out), (0, manifest));
        run.says(words);
        run.says("With --live or --cluster it can also set maxUnavailable: 0");
    }
    let spread = folder().pipe(WEB, "fix").out;
    assert!(
        spread.contains("ScheduleAnyway") && !spread.contains("DoNotSchedule") && !spread.contains("maxUnavailable")
    );
    assert!(folder().pipe(&format!("{unlabelled}---\n{}", quota(4)), "fix").out.contains("maxSurge: 0"));
    let asked = GPU.replacen("\nspec:", "\n  annotations: {rollout-guard/gpu-strategy: Recreate}\nspec:", 1);
    assert!(folder().pipe(&asked, "fix").out.contains("type: Recreate"));
}
