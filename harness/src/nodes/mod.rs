//! A cluster with real kubelets, containerd, kube-proxy and a registry, in which real pods serve behind Services.
//!
//! A program calls [`isolate`] first, so that it and the whole cluster run in namespaces of their own. Scenarios then
//! share one [`Cluster`], each with a [`Namespace`] and, where room matters, a [`Pool`] of nodes to itself.
//!
//! ```no_run
//! # use harness::nodes::{App, Cluster, Guard, Program, isolate};
//! # fn main() -> anyhow::Result<()> {
//! isolate()?;
//! let cluster = Cluster::start()?;
//! let pool = cluster.pool(2)?;
//! let team = cluster.namespace(Guard::PolicyAndController)?;
//! let app = App::new(&cluster.images, &pool)?.replicas(4);
//! team.release(&app)?;
//! let traffic = team.traffic(&app)?;
//! team.release(&app.image(&cluster.images.build(Program::Web)?))?;
//! println!("{}", traffic.stop());
//! # Ok(()) }
//! ```
//!
//! Kubewarden is the stand-in of [`crate::kubewarden`]. There is no cluster DNS, and no resource limit is enforced.

mod app;
mod images;
mod installation;
mod isolation;
mod namespace;
pub mod network;
mod node;
pub mod playground;
mod staging;
mod traffic;

use std::{
    fmt,
    sync::{
        OnceLock,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::{Value, json};

use crate::{
    kubewarden::{self, Kubewarden},
    plane::{
        self, Plane,
        process::{Process, run},
    },
    project,
};
pub use app::App;
pub use images::{APP_PORT, Images, Program};
pub use installation::{Install, Installation};
pub use isolation::isolate;
pub use namespace::{Applier, Namespace};
pub use node::{NODE_MILLICORES, Node};
pub use traffic::{Connections, Requests, Traffic};

/// How long to wait for anything that should come. It is this long for the sake of busy machines.
pub const PATIENCE: Duration = Duration::from_secs(180);
const POOL_LABEL: &str = "pool";

/// How much of the project looks after a namespace.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Guard {
    NoPolicy,
    PolicyAlone,
    PolicyAndController,
}

impl fmt::Display for Guard {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(match self {
            Self::NoPolicy => "no policy",
            Self::PolicyAlone => "policy alone",
            Self::PolicyAndController => "policy and controller",
        })
    }
}

/// Nodes that only the pods which select them run on. They stop when it is dropped.
pub struct Pool {
    name: String,
    pub nodes: Vec<Node>,
}

impl Pool {
    /// A pod's `nodeSelector` for this pool.
    pub fn selector(&self) -> Value {
        json!({POOL_LABEL: self.name})
    }

    pub fn node_of(&self, pod: &Value) -> Result<&Node> {
        self.nodes.iter().find(|node| pod["spec"]["nodeName"] == node.name).context("the pod is not in this pool")
    }
}

/// The fields are in the order in which they stop.
pub struct Cluster {
    policy_alone: OnceLock<Result<Installation>>,
    policy_and_controller: OnceLock<Result<Installation>>,
    _kube_proxy: Process,
    /// One node, for the controller and for apps that request no resources.
    pub shared_pool: Pool,
    pub images: Images,
    pub plane: Plane,
}

impl Cluster {
    pub fn start() -> Result<Self> {
        ensure!(isolation::is_isolated(), "a cluster starts only after `isolate`");
        let plane = Plane::start_for_real_nodes()?;
        let images = Images::start()?;
        let shared_pool = boot_pool(&plane, &images, 1)?;
        let kube_proxy = start_kube_proxy(&plane, &shared_pool.nodes[0])?;
        Kubewarden::install(&plane, kubewarden::NAMESPACE)?;
        Ok(Self {
            policy_alone: OnceLock::new(),
            policy_and_controller: OnceLock::new(),
            _kube_proxy: kube_proxy,
            shared_pool,
            images,
            plane,
        })
    }

    /// Boots new nodes, and waits until they take pods.
    pub fn pool(&self, size: usize) -> Result<Pool> {
        boot_pool(&self.plane, &self.images, size)
    }

    /// A new namespace. The first one under a guard installs the chart for all of them.
    pub fn namespace(&self, guard: Guard) -> Result<Namespace<'_>> {
        let (installed, release, controller_on) = match guard {
            Guard::NoPolicy => return self.namespace_under("none"),
            Guard::PolicyAlone => (&self.policy_alone, "alone", None),
            Guard::PolicyAndController => (&self.policy_and_controller, "rollout-guard", Some(&self.shared_pool)),
        };
        match installed.get_or_init(|| self.install(release, Install { controller_on, ..Install::default() })) {
            Ok(_) => self.namespace_under(release),
            Err(cause) => Err(anyhow!("cannot install the chart: {cause:#}")),
        }
    }

    /// A new namespace that only this release covers, once [`Self::install`] has installed it.
    pub fn namespace_under(&self, release: &str) -> Result<Namespace<'_>> {
        Namespace::new(self, release)
    }

    /// Installs the chart for a scenario that needs a release to itself.
    pub fn install(&self, release: &str, install: Install) -> Result<Installation> {
        Installation::new(self, release, install)
    }

    /// A namespace's workloads and Events, for the report of a failure.
    fn describe(&self, namespace: &str) -> String {
        let get = |kinds: &str| {
            let mut kubectl = self.plane.command(&project::tool("kubectl")?);
            run(kubectl.args(["get", "--namespace", namespace]).args(kinds.split(' ')))
        };
        let parts = ["deployments,replicasets,pods --output=wide", "events --sort-by=.metadata.creationTimestamp"];
        parts.map(|kinds| get(kinds).unwrap_or_else(|cause| format!("{cause:#}"))).join("\n")
    }

    /// The log of each node that is down, or whose kubelet or containerd has exited, for the report of a failure.
    pub fn describe_failed_nodes(&self) -> String {
        let describe = |node: &Value| {
            let name = node["metadata"]["name"].as_str()?;
            let log = project::read(&self.plane.credentials.file(name).join("log")).ok()?;
            let lines = Vec::from_iter(log.lines());
            let is_crash = |line: &&str| ["panic:", "fatal error:", "starts again"].iter().any(|it| line.contains(it));
            let last = lines.iter().position(is_crash).or((!has_condition(node, "Ready")).then_some(lines.len()))?;
            let excerpt = &lines[last.saturating_sub(20)..lines.len().min(last + 10)];
            Some(format!("\n{name} has failed:\n{}", excerpt.join("\n")))
        };
        self.plane.api.list("/api/v1/nodes").unwrap_or_default().iter().filter_map(describe).collect()
    }
}

fn boot_pool(plane: &Plane, images: &Images, size: usize) -> Result<Pool> {
    let name = unique("pool");
    let label = format!("{POOL_LABEL}={name}");
    let nodes = (0..size).map(|_| Node::boot(plane, images, &label)).collect::<Result<Vec<_>>>()?;
    nodes.iter().try_for_each(Node::wait_until_schedulable)?;
    Ok(Pool { name, nodes })
}

/// All Service traffic starts at the bridge or is routed through it, so one kube-proxy there serves the whole cluster.
/// It needs some node's name.
///
/// The mode is kube-proxy's default. The nftables mode can refuse a connection whenever a Service's endpoints change,
/// even if no pod stops, so a count of failed requests would not be the release's alone.
fn start_kube_proxy(plane: &Plane, node: &Node) -> Result<Process> {
    let flags = format!(
        "--proxy-mode=iptables --cluster-cidr={} --hostname-override={} --oom-score-adj=0 --conntrack-max-per-core=0 \
         --conntrack-tcp-timeout-established=0 --conntrack-tcp-timeout-close-wait=0",
        network::PODS,
        node.name,
    );
    let access = format!("--kubeconfig={}", plane.kubeconfig.display());
    let process = plane::launch(&plane.credentials, "kube-proxy", &flags, &[access])?;
    let api_service = (network::API_SERVICE, 443).into();
    process.wait_until(|| std::net::TcpStream::connect_timeout(&api_service, Duration::from_secs(1)).is_ok())?;
    // The kernel sends a connection that reuses an unanswered one's port to the same pod, by default for two minutes. A
    // release that lost requests would so spoil the count of the next. This is still longer than a client waits.
    std::fs::write("/proc/sys/net/netfilter/nf_conntrack_tcp_timeout_syn_sent", "6")
        .context("cannot set the timeout of connection tracking")?;
    Ok(process)
}

/// Whether a pod's or a node's condition is true.
pub fn has_condition(object: &Value, name: &str) -> bool {
    let mut conditions = object["status"]["conditions"].as_array().into_iter().flatten();
    conditions.any(|condition| condition["type"] == name && condition["status"] == "True")
}

fn unique(prefix: &str) -> String {
    static COUNT: AtomicUsize = AtomicUsize::new(0);
    format!("{prefix}-{}", COUNT.fetch_add(1, Ordering::Relaxed))
}
