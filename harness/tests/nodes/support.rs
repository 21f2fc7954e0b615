//! Steps and checks that the tests share.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use harness::{
    nodes::{App, Cluster, Guard, Namespace, Program, Traffic},
    plane::process::eventually,
};
use serde_json::Value;

/// How long a test watches for a stop that must not come. The controller acts on a proof within 5 s.
const WATCH: Duration = Duration::from_secs(15);

/// The app with a new image that works.
pub fn next_version(cluster: &Cluster, app: &App) -> Result<App> {
    Ok(app.clone().image(&cluster.images.build(Program::Web)?))
}

/// Stops the client, which must have sent requests and lost none.
pub fn expect_no_failed_request(traffic: Traffic) -> Result<()> {
    let requests = traffic.stop();
    ensure!(requests.sent >= 100 && requests.failed() == 0, "{requests}");
    Ok(())
}

/// Fails if, for [`WATCH`], the pods that serve are ever any but `pods`.
pub fn expect_to_keep_serving(team: &Namespace, app: &App, pods: &[String]) -> Result<()> {
    let (start, mut serving) = (Instant::now(), Ok(Vec::new()));
    eventually(WATCH, || {
        serving = team.serving_pods(app);
        !serving.as_ref().is_ok_and(|serving| serving == pods)
    });
    let serving = serving?;
    ensure!(
        serving == pods,
        "after {:?}, {serving:?} serve in place of {pods:?}: {:#?}",
        start.elapsed(),
        team.events(app)?
    );
    Ok(())
}

/// Checks that the author is told `words`: by the policy in `warnings` where it is alone, and else in an Event.
pub fn expect_to_be_told(team: &Namespace, app: &App, guard: Guard, warnings: &str, words: &str) -> Result<()> {
    if guard == Guard::PolicyAndController {
        return wait_for_event(team, app, words);
    }
    ensure!(warnings.contains(words), "no warning says `{words}`:\n{warnings}");
    Ok(())
}

pub fn wait_for_event(team: &Namespace, app: &App, words: &str) -> Result<()> {
    team.wait_until(&format!("an Event says `{words}`"), || Ok(team.events(app)?.concat().contains(words)))
}

/// Waits until the scheduler has found no node for a pod that has the app's present image.
pub fn wait_until_unschedulable(team: &Namespace, app: &App) -> Result<()> {
    let image = &app.deployment["spec"]["template"]["spec"]["containers"][0]["image"];
    let is_stuck = |pod: &Value| {
        pod["spec"]["containers"][0]["image"] == *image && pod["status"]["conditions"][0]["reason"] == "Unschedulable"
    };
    team.wait_until("a new pod is unschedulable", || Ok(team.pods(app)?.iter().any(is_stuck)))
}

/// Whether a container's status says that its image could not be pulled.
pub fn cannot_pull(container: &Value) -> bool {
    matches!(container["state"]["waiting"]["reason"].as_str(), Some("ErrImagePull" | "ImagePullBackOff"))
}

pub fn strategy(team: &Namespace, app: &App) -> Result<Value> {
    Ok(team.stored(app)?["spec"]["strategy"].take())
}
