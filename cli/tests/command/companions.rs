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
        ("metadata: {name: data}, spec: {accessModes: [ReadWriteMany]}", "finishes surge-first"),
        ("metadata: {name: data, namespace: other}, spec: {accessModes: [ReadWriteMany]}", "unknown surge-unknown"),
        ("metadata: {name: data}, spec: {storageClassName: fast}", "unknown surge-unknown"),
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
