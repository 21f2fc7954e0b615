//! Deploys under the real HorizontalPodAutoscaler controller.

use crate::{
    deployer::{APPLY, Client, HELM, SERVER_SIDE},
    support::*,
};

const PEAK: i64 = 6;

impl Client {
    /// Gives what it printed.
    fn deploy(self, bench: &Bench, replicas: Option<i64>, tag: u8) -> String {
        let manifest = merged(bench.app(1), json!({"spec": {"replicas": replicas}}));
        let manifest = manifest.to_string().replace("app:1", &format!("app:{tag}"));
        self.write(bench, &manifest.parse().unwrap())
    }
}

/// For each client, a Deployment of 2 replicas that an autoscaler has scaled to `load`.
fn scaled<'s>(stage: &'s Stage, policies: &[&str], clients: &[Client], load: Option<i64>) -> Vec<(Client, Bench<'s>)> {
    let start = |client: &Client| {
        let bench = stage.bench(policies, 2, json!({}));
        client.deploy(&bench, Some(2), 1);
        bench.0.autoscale(load).unwrap();
        (*client, bench)
    };
    let all: Vec<_> = clients.iter().map(start).collect();
    all.iter().for_each(|(_, bench)| bench.0.wait_for_autoscaler(load.unwrap_or(2)).unwrap());
    all
}

fn count(bench: &Bench) -> i64 {
    bench.stored()["spec"]["replicas"].as_i64().unwrap()
}

#[test]
fn no_client_resets_the_count_or_loses_a_ready_pod() {
    let stage = shared_stage();
    let clients = [APPLY, SERVER_SIDE, Client::Kubectl("replace -f -"), HELM, Client::Helm("--server-side=false")];
    for (client, bench) in scaled(&stage, &["deploy"], &clients, Some(PEAK)) {
        let said = client.deploy(&bench, Some(2), 2);
        assert!(said.contains("[replicas-kept] app: set replicas: 6 again"), "{client:?}: {said}");
        assert_eq!((bench.finish() as i64, count(&bench)), (PEAK, PEAK), "{client:?}");

        // With nothing stored anew, there is nothing for a loop to feed on. A replace always drops Kubernetes' own
        // revision annotation, which is one generation.
        let (before, drops) = (bench.stored(), matches!(client, Client::Kubectl("replace -f -")));
        client.deploy(&bench, Some(2), 2);
        let [was, is] =
            [before, bench.stored()].map(|mut it| (it["spec"].take(), it["metadata"]["generation"].as_i64().unwrap()));
        assert_eq!(is, (was.0, was.1 + i64::from(drops)), "{client:?}");

        client.deploy(&bench, None, 2);
        assert_eq!((bench.finish() as i64, count(&bench), bench.revisions()), (PEAK, PEAK, 2), "{client:?}");
        assert!(bench.kubectl("scale deployment/app --replicas=0").contains("scaled"));
        assert_eq!(count(&bench), 0);
    }
}

#[test]
fn with_no_policy_the_advised_steps_keep_the_count_and_a_plain_deploy_does_not() {
    let stage = shared_stage();
    let all = scaled(&stage, &[], &[APPLY, SERVER_SIDE, HELM, APPLY], Some(PEAK));
    let [advised @ .., (_, plain)] = &all[..] else { panic!() };
    let bare = merged(advised[0].1.app(1), json!({"spec": {"replicas": null}}));
    advised[0].1.kubectl_with("apply set-last-applied -f -", &bare);
    for (client, bench) in advised {
        client.deploy(bench, None, 1);
        assert_eq!((bench.finish() as i64, count(bench)), (PEAK, PEAK), "{client:?}");
    }
    let dry_run = "apply --dry-run=server -o jsonpath={.spec.replicas} -f -";
    let counts =
        [Some(2), None].map(|it| plain.kubectl_with(dry_run, &merged(plain.app(1), json!({"spec": {"replicas": it}}))));
    assert_eq!(counts, ["2", "1"]);
}

#[test]
fn an_autoscaler_that_gets_no_metric_holds_nothing() {
    let stage = shared_stage();
    let [(_, bench)] = &scaled(&stage, &["deploy"], &[APPLY], None)[..] else { panic!() };
    bench.kubectl("scale deployment/app --replicas=4");
    // The policy server's cache may be a moment behind.
    let lowers = || {
        let said = bench.kubectl_with("apply --dry-run=server -o jsonpath={.spec.replicas} -f -", &bench.app(3));
        said.starts_with("3Warning: ") && said.contains("drops it from 4 pods") && !said.contains("[replicas-kept]")
    };
    assert!(eventually(PATIENT, lowers));
}

#[test]
fn an_edit_of_the_count_passes_and_so_does_a_count_that_is_new_in_the_manifest() {
    let stage = shared_stage();
    for (client, bench) in scaled(&stage, &["deploy"], &[APPLY, SERVER_SIDE, HELM], Some(PEAK)) {
        let edit = r#"patch deployment/app --dry-run=server -o jsonpath={.spec.replicas} -p {"spec":{"replicas":3}}"#;
        assert_eq!(bench.kubectl(edit), "3");
        // Helm writes the Deployment while the autoscaler that the release takes away is still there.
        let said = client.deploy(&bench, Some(1), 1);
        assert!(
            said.contains("replicas: 1 is new in the manifest") && !said.contains("[replicas-kept]"),
            "{client:?}: {said}"
        );
    }
}
