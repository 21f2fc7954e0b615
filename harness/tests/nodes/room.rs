//! A new pod lacks CPU. A Job ends and a node comes back, so no pod is stopped for that room.

use anyhow::{Result, ensure};
use harness::nodes::{App, Cluster, Guard, NODE_MILLICORES, Namespace, Pool, Traffic};
use serde_json::Value;

use crate::support::*;

const REPLICA_MILLICORES: usize = 150;

/// An app that serves on a node whose spare CPU a Job holds.
struct Crowded<'c> {
    app: App,
    old_pods: Vec<String>,
    traffic: Traffic,
    team: Namespace<'c>,
    _pool: Pool,
}

impl<'c> Crowded<'c> {
    fn new(cluster: &'c Cluster, guard: Guard, replicas: usize) -> Result<Self> {
        let (team, pool) = (cluster.namespace(guard)?, cluster.pool(1)?);
        let app =
            App::new(&cluster.images, &pool)?.replicas(replicas).millicores(REPLICA_MILLICORES).with_own_pre_stop();
        team.release(&app)?;
        team.start_job(&pool, NODE_MILLICORES - replicas * REPLICA_MILLICORES)?;
        Ok(Self { old_pods: team.serving_pods(&app)?, traffic: team.traffic(&app)?, app, team, _pool: pool })
    }

    /// Applies `next`, sees it wait with no pod stopped, and gives the warnings.
    fn apply_and_see_it_wait(&self, next: &App) -> Result<String> {
        let warnings = self.team.apply(next)?;
        wait_until_unschedulable(&self.team, next)?;
        expect_to_keep_serving(&self.team, next, &self.old_pods).map(|()| warnings)
    }

    fn finish_at_full_strength(self) -> Result<()> {
        self.team.finish_job()?;
        let mut fewest = self.old_pods.len();
        self.team.wait_until("the rollout finishes", || {
            fewest = fewest.min(self.team.serving_pods(&self.app)?.len());
            self.team.has_rolled_out(&self.app)
        })?;
        ensure!(fewest == self.old_pods.len(), "only {fewest} of {} pods served", self.old_pods.len());
        expect_no_failed_request(self.traffic)
    }

    fn outlast_a_bad_image(self, cluster: &Cluster) -> Result<()> {
        self.apply_and_see_it_wait(&self.app.clone().image(&cluster.images.missing()))?;
        self.team.finish_job()?;
        let has_failed = |pod: &Value| cannot_pull(&pod["status"]["containerStatuses"][0]);
        self.team.wait_until("the pull fails", || Ok(self.team.pods(&self.app)?.iter().any(has_failed)))?;
        expect_to_keep_serving(&self.team, &self.app, &self.old_pods)?;
        expect_no_failed_request(self.traffic)
    }
}

pub fn the_last_pod_serves_until_a_job_frees_its_room(cluster: &Cluster, guard: Guard) -> Result<()> {
    let crowded = Crowded::new(cluster, guard, 1)?;
    let warnings = crowded.apply_and_see_it_wait(&next_version(cluster, &crowded.app)?)?;
    expect_to_be_told(&crowded.team, &crowded.app, guard, &warnings, "allow-downtime")?;
    for command in ["explain app", "wait app --timeout 5s"] {
        let said = String::from_utf8(crowded.team.rollout_guard(command)?.stdout)?;
        ensure!(said.contains("allow-downtime"), "`{command}` does not say how to allow downtime:\n{said}");
    }
    crowded.finish_at_full_strength()
}

pub fn the_last_pod_outlasts_a_job_and_a_bad_image(cluster: &Cluster, guard: Guard) -> Result<()> {
    Crowded::new(cluster, guard, 1)?.outlast_a_bad_image(cluster)
}

pub fn three_replicas_serve_until_a_job_frees_their_room(cluster: &Cluster, guard: Guard) -> Result<()> {
    let crowded = Crowded::new(cluster, guard, 3)?;
    crowded.apply_and_see_it_wait(&next_version(cluster, &crowded.app)?)?;
    crowded.finish_at_full_strength()
}

pub fn three_replicas_outlast_a_job_and_a_bad_image(cluster: &Cluster, guard: Guard) -> Result<()> {
    Crowded::new(cluster, guard, 3)?.outlast_a_bad_image(cluster)
}

/// The Job never ends here, so only stopping the old pod lets the rollout finish.
pub fn allowing_downtime_frees_the_last_pods_room(cluster: &Cluster, guard: Guard) -> Result<()> {
    let crowded = Crowded::new(cluster, guard, 1)?;
    let next = next_version(cluster, &crowded.app)?.annotated("rollout-guard/allow-downtime", "true");
    let warnings = crowded.team.release(&next)?;
    expect_to_be_told(&crowded.team, &next, guard, &warnings, "downtime")?;
    let requests = crowded.traffic.stop();
    ensure!(requests.failed() > 0, "the client did not notice the downtime: {requests}");
    Ok(())
}

pub fn the_last_pod_serves_until_a_cordoned_node_is_back(cluster: &Cluster, guard: Guard) -> Result<()> {
    let pool = cluster.pool(2)?;
    let team = cluster.namespace(guard)?;
    let app = App::new(&cluster.images, &pool)?.millicores(NODE_MILLICORES / 2 + 1);
    let spare = &pool.nodes[1];
    spare.cordon()?;
    team.release(&app)?;

    let (old_pods, traffic) = (team.serving_pods(&app)?, team.traffic(&app)?);
    let next = next_version(cluster, &app)?;
    team.apply(&next)?;
    wait_until_unschedulable(&team, &next)?;
    expect_to_keep_serving(&team, &next, &old_pods)?;
    spare.uncordon()?;
    team.wait_for_rollout(&next)?;
    expect_no_failed_request(traffic)
}
