//! What `wait` and `explain` make of real kubelets. `make waits` runs these releases too, and the slow ones.

#[path = "../../src/bin/waits/real/mod.rs"]
mod real;

use anyhow::{Result, ensure};
use harness::nodes::{APP_PORT, App, Cluster, Guard, Namespace, has_condition};
use serde_json::{Value, json};

use crate::support::{next_version, wait_for_event};
pub use real::plot::Plot;

/// Shorter than the default, so that a crash loop is given up at its third restart.
const PATIENCE: u32 = 10;

/// The releases that take under a minute.
pub fn quick_plots() -> impl Iterator<Item = Plot> {
    real::plot::PLOTS.into_iter().filter(|plot| !matches!(plot, Plot::SlowStart | Plot::Plain | Plot::OutOfCpu))
}

pub fn wait_judges_rightly(cluster: &Cluster, plot: Plot) -> Result<()> {
    let trial = real::run(cluster, plot, PATIENCE)?;
    ensure!(trial.miss.is_none(), "{trial}");
    Ok(())
}

/// Waits until `explain` gives `code`, and gives that explanation.
fn explained_as(team: &Namespace, code: &str) -> Result<Value> {
    let mut explanation = Value::Null;
    let waited = team.wait_until(&format!("explain says {code}"), || {
        std::thread::sleep(std::time::Duration::from_secs(1));
        let output = team.rollout_guard("explain app -o json")?;
        explanation = serde_json::from_slice::<Value>(&output.stdout)?["deployments"][0].take();
        Ok(explanation["cause"]["code"] == code && output.status.code() == Some(1))
    });
    waited.map_err(|error| error.context(format!("{explanation:#}"))).map(|()| explanation)
}

pub fn a_dead_node_is_named_and_no_rollback_is_offered_that_would_stick_too(
    cluster: &Cluster,
    guard: Guard,
) -> Result<()> {
    let pool = cluster.pool(3)?;
    let (single, edge) = (cluster.namespace(guard)?, cluster.namespace(guard)?);
    let alone = App::new(&cluster.images, &pool)?;
    let on_each_node = App::new(&cluster.images, &pool)?
        .replicas(3)
        .container(json!({"ports": [{"containerPort": APP_PORT, "hostPort": APP_PORT}]}))
        .pod(json!({"terminationGracePeriodSeconds": 1}))
        .patched(json!({"spec": {"strategy": {"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}}}}));
    single.release(&alone)?;
    edge.release(&on_each_node)?;
    let node = pool.node_of(&single.pods(&alone)?[0])?;
    node.kill();

    let explanation = explained_as(&single, "nodes-out")?;
    let cause = explanation["cause"].to_string();
    // All 300 s are left only within the second in which the node was found silent.
    let says_when = [4, 5].iter().any(|minutes| cause.contains(&format!("will be replaced in {minutes} min")));
    ensure!(cause.contains(&node.name) && says_when, "{explanation:#}");
    let command = explanation["wayOut"]["commands"][0].as_str().unwrap_or_default();
    single.kubectl(&format!("{} --wait=false", command.split_once(&single.name).unwrap_or_default().1))?;
    single.wait_until("another pod serves", || Ok(single.serving_pods(&alone)?.len() == 1))?;

    edge.wait_until("the dead node's pod is unready", || {
        Ok(edge.pods(&on_each_node)?.iter().any(|pod| !has_condition(pod, "Ready")))
    })?;
    edge.apply(&next_version(cluster, &on_each_node)?)?;
    let explanation = explained_as(&edge, "nodes-out")?;
    let says_why = explanation["lastingFix"].to_string().contains("a rollback would not help");
    ensure!(explanation["wayOut"].is_null() && says_why, "{explanation:#}");
    Ok(())
}

pub fn a_kubelets_rejections_get_an_event_and_the_metric(cluster: &Cluster, guard: Guard) -> Result<()> {
    let team = cluster.namespace(guard)?;
    let app = App::new(&cluster.images, &cluster.shared_pool)?;
    team.release(&app)?;
    team.apply(&Plot::ForbiddenSysctl.release(cluster, &team, app.clone())?)?;
    wait_for_event(&team, &app, "keeps rejecting the new pods (SysctlForbidden)")?;

    let (api, pods) = (&cluster.plane.api, format!("/api/v1/namespaces/{}/pods", harness::kubewarden::NAMESPACE));
    let labels = format!(r#"namespace="{}",deployment="app",cause="not-starting""#, team.name);
    team.wait_until("a controller's metrics show it", || {
        let names = api.list(&pods)?.into_iter().filter_map(|pod| pod["metadata"]["name"].as_str().map(String::from));
        let mut metrics = names.filter_map(|name| api.text(&format!("{pods}/{name}:9465/proxy/metrics")).ok());
        Ok(metrics.any(|text| text.contains(&format!("rollout_guard_rollout_stuck{{{labels}}} 1"))))
    })
}
