//! Claims and quotas among the manifests.

use crate::support::*;

fn outcomes(folder: &Folder, words: &str) -> Vec<String> {
    folder.run(&format!("check {words} --format json")).each(&["/rollout/outcome"])
}

#[test]
fn a_claim_among_the_manifests_counts() {
    let app = format!("{}      volumes: [{{name: a, persistentVolumeClaim: {{claimName: data}}}}]\n", web(1));
    for (claim, expected) in [
        ("metadata: {name: data}, spec: {accessModes: [ReadWriteOncePod]}", "stuck volume-recreate"),
        ("metadata: {name: data}, spec: {accessModes: [ReadWriteMany]}", "finishes spread-added"),
        ("metadata: {name: data, namespace: other}, spec: {accessModes: [ReadWriteMany]}", "unknown -"),
        ("metadata: {name: data}, spec: {storageClassName: fast}", "unknown -"),
    ] {
        let folder = folder()
            .with("in/a.yaml", &app)
            .with("in/b.yaml", format!("{{apiVersion: v1, kind: PersistentVolumeClaim, {claim}}}"));
        let run = folder.run("check in --format json");
        assert_eq!(run.each(&["/rollout/outcome", "/findings/0/code"]), [expected]);
        assert!(run.json()["unknownKinds"].as_array().unwrap().contains(&json!("PersistentVolumeClaim")));
        assert_eq!(folder.run("fix in").out.contains("Recreate"), expected.starts_with("stuck"));
    }
}

#[test]
fn a_quota_among_the_manifests_replaces_the_limits_and_keeps_the_use() {
    let stored = "{apiVersion: v1, kind: ResourceQuota, metadata: {name: q, namespace: default}, \
                  spec: {hard: {pods: 3}}, status: {hard: {pods: 3}, used: {pods: 2}}}";
    for (pods, outcome) in [(3, "stuck"), (4, "finishes")] {
        let folder = folder().with("stored.yaml", stored).with("app.yaml", format!("{}---\n{}", web(1), quota(pods)));
        assert_eq!(outcomes(&folder, "app.yaml --cluster cluster.yaml stored.yaml"), [outcome]);
    }
}

#[test]
fn of_quotas_with_one_name_each_deployment_gets_the_nearest() {
    let folder = folder()
        .with("in/dev/app.yaml", web(1))
        .with("in/dev/quota.yaml", quota(1))
        .with("in/prod/app.yaml", web(1))
        .with("in/prod/quota.yaml", quota(9));
    assert_eq!(outcomes(&folder, "in"), ["stuck", "finishes"]);
}

#[test]
fn a_kustomizations_quota_with_no_namespace_is_only_for_its_own_folder() {
    let folder = folder()
        .with("in/a/kustomization.yaml", "{namespace: a, resources: [app.yaml, quota.yaml]}")
        .with("in/a/app.yaml", web(1))
        .with("in/a/quota.yaml", quota(1))
        .with("in/b/app.yaml", web(1));
    assert_eq!(outcomes(&folder, "in"), ["stuck", "finishes"]);
}

#[test]
fn one_that_cannot_be_read_is_named_and_fails_nothing() {
    let run = folder().pipe(&format!("{}---\n{}", quota(1).replace(": 1", ": $PODS"), web(1)), "check --fail-on stuck");
    assert_eq!(run.code, 0);
    run.says("skipped: <stdin>:1: ResourceQuota q: cannot read spec.hard.pods");
}

#[test]
fn a_limit_range_among_the_manifests_gives_the_pod_its_requests() {
    let quota = quota(0).replace("pods: 0", "requests.memory: 1Gi");
    for (memory, outcome) in [("512Mi", "finishes"), ("1Gi", "stuck")] {
        let limits = format!("[{{type: Container, defaultRequest: {{memory: {memory}}}}}]");
        let range = format!("{{apiVersion: v1, kind: LimitRange, metadata: {{name: a}}, spec: {{limits: {limits}}}}}");
        let folder = folder().with("in/app.yaml", web(1)).with("in/quota.yaml", &quota).with("in/range.yaml", range);
        assert_eq!(outcomes(&folder, "in"), [outcome], "{memory}");
    }
}

#[test]
fn an_autoscaler_whose_maximum_is_past_the_bound_is_named() {
    let autoscaler = |version: &str, target: &str, most: u32| {
        let spec = format!("{{scaleTargetRef: {{kind: Deployment, name: {target}}}, maxReplicas: {most}}}");
        format!(
            "{{apiVersion: autoscaling/{version}, kind: HorizontalPodAutoscaler, metadata: {{name: h, namespace: default}}, spec: {spec}}}"
        )
    };
    let said = |manifest: &str, autoscaler: String, words: &str| {
        let folder = folder()
            .with("web.yaml", manifest)
            .with("hpa.yaml", autoscaler)
            .with("clamp.yaml", "replicas: {onExcess: clamp}");
        folder.run(&format!("check web.yaml {words}")).out
    };
    let (beside, saved) = ("hpa.yaml --cluster cluster.yaml", "--cluster cluster.yaml hpa.yaml");
    let words =
        "[autoscaler-past-bound] at the maximum of HorizontalPodAutoscaler h, 15 replicas exceed the bound of 4";
    assert!(said(WEB, autoscaler("v2", "web", 15), beside).contains(&format!("{words}; it may pass that")));
    let clamped = said(WEB, autoscaler("v1", "web", 15), &format!("{saved} --settings clamp.yaml"));
    assert!(clamped.contains(&format!("{words}; onExcess: clamp holds it there")), "{clamped}");
    let scaled = said(&format!("{}status: {{replicas: 9}}\n", web(9)), autoscaler("v2", "web", 15), saved);
    assert!(scaled.contains(words) && scaled.contains("reject 0"), "{scaled}");
    let unlabelled = WEB.replace("rollout-guard/highly-available", "tier");
    for (manifest, target, most) in [(WEB, "web", 4), (WEB, "web-2", 15), (&unlabelled, "web", 15)] {
        let said = said(manifest, autoscaler("v2", target, most), beside);
        assert!(said.contains("1 Deployment.") && !said.contains("autoscaler-past-bound"), "{said}");
    }
}
