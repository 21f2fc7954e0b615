//! The shutdown delay in `check` and `fix`, and a Service that selects one version.

use crate::support::*;

const SERVING: &str = "\
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 2
  strategy: {rollingUpdate: {maxUnavailable: 0, maxSurge: 1}}
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web, app.kubernetes.io/version: v1, tier: front}}
    spec:
      terminationGracePeriodSeconds: 20 # to drain
      containers:
        - name: web # the application
          ports: [{containerPort: 80}]
          readinessProbe: {tcpSocket: {port: 80}}
        - {name: proxy, lifecycle: {postStart: {exec: {command: [up]}}}}
        - name: own
          lifecycle: {preStop: {exec: {command: [drain]}}}
";

fn service(selector: &str) -> String {
    format!(
        "---\napiVersion: v1\nkind: Service\nmetadata: {{name: web}}\nspec: {{selector: {selector}, ports: [{{port: 80}}]}}\n"
    )
}

fn node(version: &str) -> String {
    let status = json!({"allocatable": {"cpu": "8", "pods": "110"}, "nodeInfo": {"kubeletVersion": version}});
    json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "a"}, "status": status}).to_string()
}

/// The action and the code of each finding.
fn findings(input: &str) -> Vec<String> {
    let report = folder().pipe(input, "check --format json").json();
    let words = |finding: &Value| format!("{} {}", finding["action"], finding["code"]).replace('"', "");
    report["deployments"][0]["findings"].as_array().unwrap().iter().map(words).collect()
}

#[test]
fn check_reports_the_delay_once_as_advice_which_fails_a_gate_only_where_a_service_selects_the_pods() {
    let plain = SERVING
        .split("        - {name: proxy")
        .next()
        .unwrap()
        .replace("      terminationGracePeriodSeconds: 20 # to drain\n", "");
    for (input, on_advice) in [(SERVING.to_owned(), 0), (plain.clone(), 0), (plain + &service("{app: web}"), 1)] {
        assert_eq!(findings(&input), ["advise no-prestop-delay"], "{input}");
        let code = |flags: &str| folder().pipe(&input, &format!("check --ignore rollout-unknown {flags}")).code;
        assert_eq!(["", "--fail-on change,warn,low", "--fail-on advice"].map(code), [0, 0, on_advice], "{input}");
    }
}

#[test]
fn fix_writes_the_sleep_and_the_longer_grace_period_in_place() {
    let run = folder().with("new.json", node("v1.30.2-eks-1")).pipe(SERVING, "fix --cluster new.json");
    let expected = SERVING
        .replace("Seconds: 20", "Seconds: 25")
        .replace("{port: 80}}\n", "{port: 80}}\n          lifecycle:\n            preStop:\n              sleep:\n                seconds: 5\n")
        .replace("{postStart", "{preStop: {sleep: {seconds: 5}}, postStart");
    assert_eq!(run.out, expected, "{}", run.errors);
    run.says("(restarts the pods)");
    assert_eq!(folder().pipe(&expected, "fix --only shutdown").out, expected);
    assert_eq!(folder().pipe(SERVING, "fix --only shutdown").out, expected);
}

#[test]
fn fix_writes_no_sleep_for_a_cluster_that_may_refuse_it() {
    let folder = folder().with("old.json", node("v1.29.4"));
    assert_eq!(folder.pipe(SERVING, "fix --only shutdown --cluster old.json").out, SERVING);
    let unknown = folder.pipe(SERVING, "fix");
    assert_eq!(unknown.out, SERVING);
    unknown.says("it needs Kubernetes 1.30");
}

#[test]
fn the_markdown_patch_names_only_the_containers_that_change() {
    let report =
        folder().with("new.json", node("v1.34.0")).pipe(SERVING, "check --format markdown --cluster new.json").out;
    let patch = parse(report.split("```yaml\n").nth(1).expect(&report).split("```").next().unwrap());
    let sleeps = |name: &str| json!({"name": name, "lifecycle": {"preStop": {"sleep": {"seconds": 5}}}});
    let pod = json!({"terminationGracePeriodSeconds": 25, "containers": [sleeps("web"), sleeps("proxy")]});
    assert_eq!(patch["spec"]["template"]["spec"], pod);
}

#[test]
fn a_service_that_selects_a_version_which_can_change_is_named() {
    let versioned = "{app: web, app.kubernetes.io/version: v1}";
    let fixed = SERVING.replace("{matchLabels: {app: web}}", &format!("{{matchLabels: {versioned}}}"));
    for (manifest, selector, is_named) in
        [(SERVING, versioned, true), (SERVING, "{tier: front}", false), (&fixed, versioned, false)]
    {
        let found = findings(&format!("{manifest}{}", service(selector)));
        assert_eq!(found.contains(&"advise service-selects-version".into()), is_named, "{selector}: {found:?}");
    }
}
