//! New versions that do not work, or not at once.

use anyhow::Result;
use harness::nodes::{App, Cluster, Guard, Program};
use serde_json::Value;

use crate::support::*;

/// With no policy, one of the four pods would stop at the first of these releases.
pub fn broken_versions_stop_no_pod_and_a_late_slow_one_rolls_out(cluster: &Cluster, guard: Guard) -> Result<()> {
    let (team, images) = (cluster.namespace(guard)?, &cluster.images);
    let app = App::new(images, &cluster.shared_pool)?.replicas(4);
    team.release(&app)?;
    let (old_pods, traffic) = (team.serving_pods(&app)?, team.traffic(&app)?);

    let apply_and_see = |image: &str, what: &str, shows_it: fn(&Value) -> bool| {
        team.apply(&app.clone().image(image))?;
        let is_the_one = |pod: &Value| {
            pod["spec"]["containers"][0]["image"] == image && shows_it(&pod["status"]["containerStatuses"][0])
        };
        team.wait_until(what, || Ok(team.pods(&app)?.iter().any(is_the_one)))
    };
    let late = images.missing();
    apply_and_see(&images.build(Program::Crashing)?, "a new pod crashes", |container| {
        container["lastState"]["terminated"]["exitCode"] == 1
    })?;
    apply_and_see(&images.build(Program::Unready)?, "a new pod runs and is not Ready", |container| {
        container["started"] == true && container["ready"] == false
    })?;
    apply_and_see(&late, "the pull fails", cannot_pull)?;
    expect_to_keep_serving(&team, &app, &old_pods)?;

    images.push(&late, Program::SlowWeb(2))?;
    team.wait_for_rollout(&app)?;
    expect_no_failed_request(traffic)
}
