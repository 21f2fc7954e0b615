//! A pod is told to stop while kube-proxy still sends it connections, unless something delays that signal.

use anyhow::{Result, ensure};
use harness::nodes::{App, Cluster, Guard};

use crate::support::*;

/// With no policy a release loses requests by a race, which it can win now and then.
const MOST_RELEASES: usize = 10;

pub fn releases_and_a_scale_down_lose_no_request(cluster: &Cluster, guard: Guard) -> Result<()> {
    let team = cluster.namespace(guard)?;
    let single = App::new(&cluster.images, &cluster.shared_pool)?.named("single");
    let proxied = single.clone().named("proxied").replicas(2).behind_proxy(&cluster.images)?;
    team.apply(&single)?;
    team.release(&proxied)?;
    team.wait_for_rollout(&single)?;

    let clients = [team.traffic(&single)?, team.traffic(&proxied)?];
    let proxied = next_version(cluster, &proxied)?;
    team.apply(&next_version(cluster, &single)?)?;
    team.release(&proxied)?;
    team.wait_for_rollout(&single)?;
    team.release(&proxied.replicas(1))?;
    clients.into_iter().try_for_each(expect_no_failed_request)
}

/// This shows that the other test can fail.
pub fn releases_lose_requests(cluster: &Cluster, guard: Guard) -> Result<()> {
    let team = cluster.namespace(guard)?;
    let app = App::new(&cluster.images, &cluster.shared_pool)?.replicas(2);
    team.release(&app)?;

    let traffic = team.traffic(&app)?;
    for _ in 0..MOST_RELEASES {
        team.release(&next_version(cluster, &app)?)?;
        if traffic.so_far().failed() > 0 {
            break;
        }
    }
    let requests = traffic.stop();
    ensure!(requests.failed() > 0, "{requests}");
    Ok(())
}
