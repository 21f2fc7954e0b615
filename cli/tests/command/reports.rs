//! Severity, order and the forms of the report.

use crate::support::*;

#[test]
fn the_worst_comes_first_and_the_harmless_is_a_count() {
    let healthy = with_spec(&web(1), "strategy: {rollingUpdate: {maxUnavailable: 0}}").replace("web", "fine");
    let input = [&healthy, &web(1).replace("web", "lone"), WEB, TOO_MANY, GPU].join("---\n");
    let folder = folder().with("settings.yaml", "spread: {mode: off}");
    let run = |more: &str| {
        folder.pipe(&input, &format!("check - --cluster cluster.yaml --settings settings.yaml {more}")).out
    };
    let names =
        |out: &str| out.lines().filter_map(|line| Some(line.split_once("default/")?.1.to_owned())).collect::<Vec<_>>();
    assert_eq!(names(&run("")), ["inference", "api", "web"]);
    let count = "Not listed: 1 healthy Deployment, 1 finding with no effect at today's replica count.";
    assert!(run("").contains(count), "{}", run(""));
    assert_eq!(names(&run("--all")), ["inference", "api", "web", "fine", "lone"]);
    assert_eq!(names(&run("--fail-on change")), ["inference", "api", "web", "lone"]);
}

#[test]
fn json_has_labels_and_severities() {
    let labelled = WEB.replace("  name: web\nspec", "  name: web\n  labels: {team: shop}\nspec");
    let run = folder().pipe(&[&labelled, &web(1), GPU].join("---\n"), "check - --cluster cluster.yaml --format json");
    assert_eq!(
        run.each(&["/labels", "/severity", "/rollout/severity", "/findings/0/severity"]),
        [
            "{team:shop} medium medium medium",
            "{rollout-guard/highly-available:true} info info info",
            "{} critical critical high"
        ]
    );
}

#[test]
fn a_spread_that_misses_its_own_pods_matters_from_two_replicas() {
    let spread = "      topologySpreadConstraints: [{topologyKey: kubernetes.io/hostname, maxSkew: 1, \
                  whenUnsatisfiable: ScheduleAnyway, labelSelector: {matchLabels: {app: other}}}]\n";
    for (replicas, severity) in [(1, "info"), (2, "low")] {
        let report = folder().pipe(&(web(replicas) + spread), "check --format json").json();
        let findings = report["deployments"][0]["findings"].as_array().unwrap();
        assert_eq!(findings.iter().find(|it| it["code"] == "spread-misses").unwrap()["severity"], severity);
    }
}

#[test]
fn a_recreate_that_would_wait_for_a_dead_nodes_pod_is_of_high_severity() {
    let node = "{kind: Node, metadata: {name: dead}, spec: {taints: [{key: node.kubernetes.io/unreachable, effect: NoExecute}]}, \
                status: {allocatable: {nvidia.com/gpu: 1}, conditions: [{type: Ready, status: Unknown}]}}";
    let pod = "{kind: Pod, metadata: {name: a, namespace: default, labels: {app: inference}}, spec: {nodeName: dead}}";
    let live = with_spec(GPU, "strategy: {type: Recreate}") + "status: {replicas: 1}\n";
    let folder = folder().with("more.yaml", format!("---\n{node}\n---\n{pod}"));
    let run = folder.pipe(&live, "check - --cluster cluster.yaml more.yaml --format json");
    assert_eq!(
        run.each(&["/rollout/outcome", "/findings/0/code", "/findings/0/severity"]),
        ["stuck recreate-waits high"]
    );
}

#[test]
fn markdown_groups_problems_and_gives_their_patches() {
    let labelled = WEB.replace("  name: web\nspec", "  name: web\n  namespace: a\n  labels: {team: shop}\nspec");
    let folder = folder().with("in/a.yaml", labelled).with("in/b.yaml", GPU);
    let words = "check in --cluster cluster.yaml --format markdown --ignore spread-added";
    let expected = "\
## No label `team`

### `default/inference` (critical)

In `in/b.yaml:2`.

- **critical** `rollout-stuck`: the next rollout will get stuck: a pod needs 1 nvidia.com/gpu, and the most free on any of 5 usable nodes is 0
- **high** `gpu-recreate`: set strategy Recreate because an extra pod lacks nvidia.com/gpu
- **medium** `recreate-needs-patch`: if it runs already, Helm 4 and server-side apply cannot change it to Recreate; fix: first run, once: `kubectl -n default patch deployment/inference -p '{\"spec\":{\"strategy\":{\"type\":\"Recreate\",\"rollingUpdate\":null}}}'`
- **low** `surge-blocked`: a pod needs 1 nvidia.com/gpu, and the most free on any of 5 usable nodes is 0; fix: free 1 nvidia.com/gpu on one node, lower the request, or add a node

The patch for `gpu-recreate`:

```yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: inference
spec:
  strategy:
    type: Recreate
    rollingUpdate: null
```

## `team: shop`

### `a/web` (medium)

In `in/a.yaml:2`.

- **medium** `rollout-dip`: the next rollout will drop to 3 of 4 pods Ready
- **medium** `surge-first`: set maxUnavailable: 0 because 1 of 4 Ready pods would stop early; it did not check for room; pass --live, or --cluster with the Pod and ResourceQuota objects; 4 waves, not 2

The patch for `surge-first`:

```yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  namespace: a
spec:
  strategy:
    rollingUpdate:
      maxUnavailable: 0
```
";
    let run = folder.run(&format!("{words} --group-by label:team"));
    assert_eq!((run.code, &run.out[run.out.find("## ").unwrap()..]), (1, expected));
    let by_namespace = folder.run(words).out;
    let headings: Vec<_> = by_namespace.lines().filter(|line| line.starts_with("## ")).collect();
    assert_eq!(headings, ["## Namespace `default`", "## Namespace `a`"]);
}

#[test]
fn in_markdown_the_users_text_stays_text() {
    let name = r#""a`b\n```\n# <img> @all\u202e""#;
    let manifest = WEB.replace("  name: web\nspec", &format!("  name: {name}\nspec"));
    let claim = "      volumes: [{name: a, persistentVolumeClaim: {claimName: '[x](y) @all www.example.com'}}]\n";
    let out = folder().pipe(&format!("{manifest}---\n{}{claim}", web(1)), "check --format markdown").out;
    assert!(out.contains(r"### ```` default/a`b\n```\n# <img> @all\u{202e} ```` (medium)"), "{out}");
    assert!(out.contains(&format!("  name: {name}\n")), "{out}");
    assert!(out.contains(r#"claim `"[x](y)` `@all` `www.example.com"`"#), "{out}");
    assert_eq!(out.lines().filter(|line| line.starts_with("```")).count(), 2, "{out}");
}

#[test]
fn sarif_has_paths_from_the_top_and_describes_each_rule() {
    let folder = folder().with("in/web.yaml", WEB).with("other/.keep", "");
    for path in [folder.path("in").display().to_string(), "other/../in".into(), "./in".into()] {
        let run = folder
            .run(&format!("check {path} --cluster cluster.yaml --format sarif --fail-on dip --ignore spread-added"))
            .json()["runs"][0]
            .take();
        let results = run["results"].as_array().unwrap();
        assert_eq!(results.iter().map(|it| &it["ruleId"]).collect::<Vec<_>>(), ["rollout-dip", "surge-first"]);
        let place = json!({"artifactLocation": {"uri": "in/web.yaml"}, "region": {"startLine": 2}});
        let rules = run["tool"]["driver"]["rules"].as_array().unwrap();
        for result in results {
            assert_eq!(result["locations"][0]["physicalLocation"], place);
            assert!(rules.iter().any(|rule| rule["id"] == result["ruleId"]));
        }
        for rule in rules {
            assert_ne!(rule["shortDescription"]["text"], rule["id"], "docs/findings.md has no row for it");
        }
    }
}
