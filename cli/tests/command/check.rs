use crate::support::*;

#[test]
fn the_text_report_gives_place_forecast_findings_and_a_summary() {
    let run = folder().with("k8s/gpu.yaml", GPU).with("k8s/web.yml", WEB).run("check k8s --cluster cluster.yaml");
    let expected = "\
k8s/gpu.yaml:2  default/inference
  critical  next rollout  stuck: a pod needs 1 nvidia.com/gpu, and the most free on any of 5 usable nodes is 0
  high      would change  [gpu-recreate] set strategy Recreate because an extra pod lacks nvidia.com/gpu
  medium    advice        [recreate-needs-patch] if it runs already, Helm 4 and server-side apply cannot change it to Recreate; fix: first run, once: kubectl -n default patch deployment/inference -p '{\"spec\":{\"strategy\":{\"type\":\"Recreate\",\"rollingUpdate\":null}}}'
  low       would warn    [surge-blocked] a pod needs 1 nvidia.com/gpu, and the most free on any of 5 usable nodes is 0; fix: free 1 nvidia.com/gpu on one node, lower the request, or add a node

k8s/web.yml:2  default/web
  medium    next rollout  finishes, but drops to 3 of 4 pods Ready
  medium    would change  [surge-first] set maxUnavailable: 0 because 1 of 4 Ready pods would stop early; it did not check for room; pass --live, or --cluster with the Pod and ResourceQuota objects; 4 waves, not 2
  low       would change  [spread-added] set a hard spread on kubernetes.io/hostname because replicas could pile up; it did not check for room; pass --live, or --cluster with the Pod objects

2 Deployments. Next rollout: 1 stuck, 1 losing Ready pods, 0 unknown.
The policy would change 2 and reject 0.
The cluster's pods are not known, so nodes were taken to be empty.
";
    assert_eq!((run.code, &*run.out, &*run.errors), (1, expected, ""));
}

#[test]
fn the_forecast_rests_on_what_is_known() {
    let quota =
        "{apiVersion: v1, kind: ResourceQuota, metadata: {name: q, namespace: default}, status: {hard: {pods: 4}}}";
    let folder = folder().with("quota.yaml", quota);
    let recreate = GPU.replace("  replicas: 1\n", "  strategy: {type: Recreate}\n");
    for (manifest, cluster, outcome, fewest) in [
        (GPU, "", "unknown", None),
        (&recreate, "", "finishes", Some(0)),
        (APART, "", "unknown", None),
        (APART, "--cluster cluster.yaml", "stuck", None),
        (&APART.replace("replicas: 4", "replicas: 3"), "--cluster cluster.yaml", "finishes", Some(3)),
        (&APART.replace("replicas: 4", "replicas: 5"), "--cluster cluster.yaml", "stuck", None),
        (WEB, "", "finishes", Some(3)),
        (WEB, "--cluster cluster.yaml quota.yaml", "stuck", None),
        (&WEB.replace("replicas: 4", "replicas: 0"), "--cluster cluster.yaml", "finishes", Some(0)),
    ] {
        let rollout =
            folder.pipe(manifest, &format!("check - --format json {cluster}")).json()["deployments"][0]["rollout"]
                .take();
        assert_eq!(
            (rollout["outcome"].as_str(), rollout["fewestReady"].as_i64()),
            (Some(outcome), fewest),
            "{manifest}{rollout}"
        );
    }
}

#[test]
fn a_toleration_that_only_the_running_pods_have_keeps_a_manifest_within_the_bound() {
    let node = "{kind: Node, metadata: {name: a}, spec: {taints: [{key: team, effect: NoSchedule}]}, \
                status: {allocatable: {cpu: 8, memory: 8Gi, pods: 110}}}";
    let is_rejected = |tolerations: &str| {
        let pod = format!(
            "{{kind: Pod, metadata: {{name: a, namespace: default, labels: {{app: web}}}}, status: {{phase: Running}}, \
             spec: {{nodeName: a, tolerations: [{tolerations}], containers: [{{name: web}}]}}}}"
        );
        let folder = folder().with("node.yaml", node).with("pod.yaml", pod);
        folder.pipe(&web(1), "check - --cluster node.yaml pod.yaml").out.contains("bound of 0")
    };
    assert_eq!([is_rejected(""), is_rejected("{key: team, operator: Exists}")], [true, false]);
}

#[test]
fn a_webhook_may_give_a_manifest_the_limit_that_its_running_pods_have() {
    // The LimitRange shows that the files hold that kind, and so that no default is missing from them.
    let quota = "{kind: ResourceQuota, metadata: {name: q, namespace: default}, status: {hard: {limits.cpu: 100}}}\n\
                 ---\n{kind: LimitRange, metadata: {name: r, namespace: other}}";
    let outcome = |app: &str| {
        let pod = format!(
            "{{kind: Pod, metadata: {{name: a, namespace: default, labels: {{app: {app}}}}}, \
             spec: {{nodeName: worker-1, containers: [{{name: web, resources: {{limits: {{cpu: 1}}}}}}]}}}}"
        );
        let folder = folder().with("quota.yaml", quota).with("pod.yaml", pod);
        let run = folder.pipe(&web(1), "check - --format json --cluster cluster.yaml quota.yaml pod.yaml");
        run.each(&["/rollout/outcome"]).concat()
    };
    assert_eq!([outcome("other"), outcome("web")], ["stuck", "unknown"]);
}

#[test]
fn json_and_sarif_have_their_documented_shape() {
    let folder = folder()
        .with("a b.yaml", "")
        .with("api.yaml", TOO_MANY)
        .with("bad é.yaml", "kind: [Deployment")
        .with("cluster.yaml", CLUSTER);
    let mut report = folder.run("check . --cluster cluster.yaml --format json").json();
    let summary =
        json!({"deployments": 1, "stuck": 0, "losingPods": 1, "unknown": 0, "changed": 0, "rejected": 1, "errors": 1});
    assert_eq!(
        (&report["version"], &report["summary"], &report["errors"][0]["file"]),
        (&json!(1), &summary, &json!("./bad é.yaml"))
    );
    let findings = report["deployments"][0]["findings"].take();
    let rollout =
        json!({"outcome": "finishes", "fewestReady": 5, "loss": "unasked", "replicas": 6, "severity": "medium"});
    let entry = json!({"file": "./api.yaml", "line": 2, "namespace": "default", "name": "api", "rollout": rollout, "verdict": "reject", "severity": "high", "labels": {"rollout-guard/highly-available": "true"}, "findings": null});
    assert_eq!(report["deployments"][0], entry);
    let problem = "1 of 6 Ready pods would stop early; it did not check for room; \
                   pass --live, or --cluster with the Pod and ResourceQuota objects; 3 waves, not 2";
    assert_eq!(
        findings[1],
        json!({"code": "surge-first", "rule": "surge", "action": "change", "problem": problem, "fix": "set maxUnavailable: 0", "severity": "medium"})
    );

    let sarif = folder.run("check . --cluster cluster.yaml --format sarif").json();
    let results = sarif["runs"][0]["results"].as_array().unwrap();
    let short = |it: &Value| {
        format!(
            "{} {} {}",
            it["ruleId"], it["level"], it["locations"][0]["physicalLocation"]["artifactLocation"]["uri"]
        )
        .replace('"', "")
    };
    let expected = [
        "replicas-exceeded error api.yaml",
        "surge-first warning api.yaml",
        "spread-added warning api.yaml",
        "bad-input error bad%20%C3%A9.yaml",
    ];
    assert_eq!(results.iter().map(short).collect::<Vec<_>>(), expected);
}

#[test]
fn settings_are_bare_or_in_a_policy_whose_selectors_count() {
    let policy = include_str!("../../../deploy/base/policy.yaml");
    let folder = folder()
        .with("policy.yaml", policy)
        .with("warn.yaml", "mode: warn")
        .with("off.yaml", "surge: {mode: off}\nspread: {mode: off}");
    let codes = |words: &str| {
        let run = folder.pipe(WEB, &format!("check - --cluster cluster.yaml --format json {words}"));
        let findings = run.json()["deployments"][0]["findings"].take();
        (
            run.code,
            findings.as_array().unwrap().iter().map(|it| it["code"].as_str().unwrap()).collect::<Vec<_>>().join(" "),
        )
    };
    assert_eq!(codes("--settings policy.yaml"), (1, "surge-first spread-added".into()));
    assert_eq!(codes("--settings policy.yaml --namespace kube-system"), (0, String::new()));
    assert_eq!(codes("--settings warn.yaml"), (0, "surge-first spread-added".into()));
    assert_eq!(codes("--settings off.yaml"), (0, String::new()));
}

#[test]
fn bad_usage_exits_with_2_and_says_why() {
    let folder = folder()
        .with("web.yaml", WEB)
        .with("typo.yaml", "gpu: {stratgy: Adaptive}")
        .with("nodes.yaml", CLUSTER.replace("32Gi", "32GB"));
    for (words, error) in [
        ("check absent.yaml", "absent.yaml: No such file"),
        ("check web.yaml --settings typo.yaml", "typo.yaml: invalid settings: unknown key gpu.stratgy"),
        ("check web.yaml --settings web.yaml", "exactly one ClusterAdmissionPolicy"),
        ("check web.yaml --cluster web.yaml", "holds no Node"),
        ("check web.yaml --cluster nodes.yaml", "nodes.yaml:5: Node worker-1: cannot read status.allocatable.memory"),
        ("check --cluster web.yaml cluster.yaml", "give PATH before"),
        ("check --live", "cannot use the kubeconfig"),
        ("check --live --cluster cluster.yaml", "cannot be used with"),
        ("fix web.yaml --only gpus", "possible values: gpu, surge, spread, replicas"),
        ("check web.yaml --fail-on stuk", "possible values: stuck, outage, dip"),
        ("check web.yaml --ignore surge", "surge-first"),
        ("check web.yaml --exclude a[", "--exclude"),
        ("check web.yaml --group-by namespace", "--group-by needs --format markdown"),
        ("check web.yaml --format markdown --group-by team", "label:KEY"),
        ("check web.yaml --baseline web.yaml", "web.yaml is not a baseline"),
        ("check web.yaml --baseline absent.json", "absent.json: No such file"),
        ("check web.yaml --helm-arg=--debug", "--render"),
        ("fix - --write", "not standard input"),
        ("replay web.yaml --name api", "there are default/web"),
    ] {
        folder.run(words).fails_with(error);
    }
}

#[test]
fn paths_may_follow_the_cluster_files() {
    let folder = folder().with("in/web.yaml", WEB).with("gpu.yaml", GPU);
    let run = folder.pipe(APART, "check --cluster cluster.yaml in gpu.yaml -");
    assert_eq!(run.out, folder.pipe(APART, "check in gpu.yaml - --cluster cluster.yaml").out);
    assert!(run.out.contains("3 Deployments. Next rollout: 2 stuck"), "{}", run.out);
}

#[test]
fn help_version_and_completions() {
    assert_eq!(folder().run("--version").out, format!("rollout-guard {}\n", env!("CARGO_PKG_VERSION")));
    for command in ["", "check", "fix", "replay", "completions"] {
        assert!(folder().run(&format!("{command} --help")).out.contains("Example"), "{command}");
    }
    assert!(folder().run("completions zsh").out.contains("--cluster"));
}

#[test]
fn names_cannot_reach_the_terminal_as_control_codes() {
    let manifest = WEB.replace("  name: web\nspec", "  name: \"web\\e[2J\\nforged\"\nspec");
    let folder = folder().with("in/a\u{1b}[31m.yaml", manifest);
    for run in [folder.run("check in"), folder.run("fix in --write")] {
        let text = run.out + &run.errors;
        assert!(
            text.contains(r"a\u{1b}[31m.yaml") && text.contains(r"web\u{1b}[2J\nforged") && !text.contains('\u{1b}'),
            "{text}"
        );
    }
}

#[test]
fn replay_overwrites_nothing() {
    let folder = folder().with("web.yaml", WEB).with("case/settings.json", "mine");
    folder.run("replay web.yaml --out case").fails_with("case/settings.json exists already");
    assert!(folder.read("case/settings.json") == b"mine" && !folder.path("case/request.json").exists());
}
