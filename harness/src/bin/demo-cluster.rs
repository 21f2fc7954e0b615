//! Shows the same releases on real nodes, with no policy and with the module, by the requests that fail.

use std::{
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, anyhow};
use harness::{
    nodes::{self, App, Cluster, Guard, Program},
    plane::process::eventually,
};

const WEB_REPLICAS: usize = 4;
const WEB_RELEASES: usize = 2;
/// How long a GPU release gets before the demo calls it stuck.
const GPU_LIMIT: Duration = Duration::from_secs(40);

/// One service's releases under one guard.
struct Story {
    outcome: String,
    /// What kubectl printed for the first apply and for a release.
    said: String,
}

type Service = fn(&Cluster, Guard) -> Result<Story>;

fn main() -> Result<()> {
    nodes::isolate()?;
    let start = Instant::now();
    println!("Starting a control plane, real kubelets, containerd and kube-proxy, in namespaces of their own.");
    let cluster = Cluster::start()?;
    println!("Releasing two services, each with no policy and with it, under 100 requests a second.");

    let web_title =
        format!("A web service: {WEB_RELEASES} releases of {WEB_REPLICAS} nginx pods with a readiness probe");
    let gpu_title =
        "A GPU service: 1 release of the pod that holds the only GPU (an extended resource stands in for it)";
    let services: [(&str, Service); 2] = [(&web_title, web_service), (gpu_title, gpu_service)];
    thread::scope(|scope| {
        let cluster = &cluster;
        let running = services.map(|(title, service)| {
            let guards = [Guard::NoPolicy, Guard::PolicyAlone];
            (title, guards.map(|guard| (guard, scope.spawn(move || service(cluster, guard)))))
        });
        for (title, stories) in running {
            println!("\n{title}");
            for (guard, story) in stories {
                print(guard, &story.join().map_err(|_| anyhow!("a release panicked"))??);
            }
        }
        anyhow::Ok(())
    })?;
    println!("\nThat took {} s. Kubewarden's controller was a stand-in.", start.elapsed().as_secs());
    Ok(())
}

fn print(guard: Guard, story: &Story) {
    println!("  {guard:<14}{}", story.outcome);
    let mut warnings = Vec::new();
    for warning in story.said.lines().filter(|line| line.starts_with("Warning:")) {
        if !warnings.contains(&warning) {
            println!("  {:<14}{warning}", "");
            warnings.push(warning);
        }
    }
}

fn web_service(cluster: &Cluster, guard: Guard) -> Result<Story> {
    let team = cluster.namespace(guard)?;
    let app = App::new(&cluster.images, &cluster.shared_pool)?.replicas(WEB_REPLICAS);
    let mut said = team.release(&app)?;
    let traffic = team.traffic(&app)?;
    for _ in 0..WEB_RELEASES {
        said += &team.release(&app.clone().image(&cluster.images.build(Program::Web)?))?;
    }
    let requests = traffic.stop();
    Ok(Story { outcome: format!("finished; {} of {} requests failed", requests.failed(), requests.sent), said })
}

fn gpu_service(cluster: &Cluster, guard: Guard) -> Result<Story> {
    let pool = cluster.pool(1)?;
    pool.nodes[0].add_gpus(1)?;
    let team = cluster.namespace(guard)?;
    let app = App::new(&cluster.images, &pool)?.with_gpu();
    team.release(&app)?;
    let (traffic, start) = (team.traffic(&app)?, Instant::now());
    let said = team.apply(&app.clone().image(&cluster.images.build(Program::Web)?))?;
    let progress = if eventually(GPU_LIMIT, || team.has_rolled_out(&app).unwrap_or_default()) {
        // The downtime lasts until the Service answers again.
        team.traffic(&app)?;
        format!("finished in {} s", start.elapsed().as_secs())
    } else {
        format!("still on the old version after {} s", GPU_LIMIT.as_secs())
    };
    let requests = traffic.stop();
    Ok(Story { outcome: format!("{progress}; {} of {} requests failed", requests.failed(), requests.sent), said })
}
