//! Steps and checks that the tests of drains share.

use anyhow::{Context, Result, ensure};
use harness::{
    api::{self, Refused},
    nodes::{App, Cluster, Namespace, Node, Pool, Program},
};
use rollout_guard_core::MOVE;
use serde_json::{Value, json};

pub const KARPENTER: &str = "karpenter.sh/disrupted";

pub fn slow_app(cluster: &Cluster, pool: &Pool, seconds_to_start: u32) -> Result<App> {
    Ok(App::new(&cluster.images, pool)?.image(&cluster.images.build(Program::SlowWeb(seconds_to_start))?))
}

pub fn labelled(app: App) -> App {
    app.patched(json!({"metadata": {"labels": {"rollout-guard/highly-available": "true"}}}))
}

pub fn add_budget(team: &Namespace, app: &App, min_available: Value) -> Result<()> {
    let spec = json!({"minAvailable": min_available, "selector": {"matchLabels": {"app": app.name}}});
    let metadata = json!({"name": app.name});
    team.create(&json!({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": metadata, "spec": spec}))
        .map(drop)
}

pub fn release_all(team: &Namespace, apps: &[&App]) -> Result<()> {
    apps.iter().try_for_each(|app| team.apply(app).map(drop))?;
    apps.iter().try_for_each(|app| team.wait_for_rollout(app))
}

/// Returns what kubectl printed.
pub fn kubectl_drain(team: &Namespace, node: &Node) -> Result<String> {
    team.kubectl(&format!("drain {} --timeout=280s", node.name))
}

/// A stand-in for Karpenter: it taints the node, and evicts each pod there again and again while it gets a 429.
pub fn karpenter_drain(cluster: &Cluster, team: &Namespace, node: &Node) -> Result<()> {
    node.set_taint(Some(KARPENTER))?;
    team.wait_until("the node is empty", || {
        let pods =
            Vec::from_iter(team.list("v1", "Pod")?.into_iter().filter(|pod| pod["spec"]["nodeName"] == node.name));
        for pod in pods.iter().filter(|pod| pod["metadata"]["deletionTimestamp"].is_null()) {
            let (namespace, name) = api::key(pod);
            let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}});
            let path = format!("/api/v1/namespaces/{namespace}/pods/{name}/eviction");
            if let Err(cause) = cluster.plane.api.send("POST", &path, Some(&eviction)) {
                assert!(cause.downcast_ref::<Refused>().is_some_and(|refusal| refusal.code == 429), "{cause:#}");
            }
        }
        std::thread::sleep(std::time::Duration::from_secs(1));
        Ok(pods.is_empty())
    })
}

/// Waits until the app has just its own pods, each in a ReplicaSet and with no mark.
pub fn wait_for_own_pods(team: &Namespace, app: &App) -> Result<()> {
    let is_own = |pod: &Value| {
        let metadata = &pod["metadata"];
        metadata["ownerReferences"][0]["kind"] == "ReplicaSet"
            && metadata["labels"][MOVE].is_null()
            && metadata["annotations"][MOVE].is_null()
    };
    team.wait_until("only the Deployment's own pods are left", || {
        Ok(team.has_rolled_out(app)? && team.pods(app)?.iter().all(is_own))
    })
}

/// One replica on two nodes, which the controller has taken out of its ReplicaSet.
pub struct MidMove<'c> {
    pub team: Namespace<'c>,
    pub app: App,
    pool: Pool,
    first_pod: Value,
}

impl<'c> MidMove<'c> {
    /// `sign` puts the sign of a drain on the pod's node.
    pub fn start(cluster: &Cluster, team: Namespace<'c>, sign: fn(&Node) -> Result<()>) -> Result<Self> {
        let pool = cluster.pool(2)?;
        let app = labelled(App::new(&cluster.images, &pool)?);
        team.release(&app)?;
        let first_pod = team.pods(&app)?.pop().context("there is no pod")?;
        let this = Self { team, app, pool, first_pod };
        sign(this.node()?)?;
        let is_detached = || Ok(this.first_pod_now()?["metadata"]["ownerReferences"][0]["kind"] == "Deployment");
        this.team.wait_until("the pod is detached", is_detached)?;
        Ok(this)
    }

    pub fn node(&self) -> Result<&Node> {
        self.pool.node_of(&self.first_pod)
    }

    fn first_pod_now(&self) -> Result<Value> {
        self.team.get("v1", "Pod", &api::key(&self.first_pod).1)
    }

    pub fn wait_for_phase(&self, phase: &str) -> Result<()> {
        self.team.wait_until(&format!("the move is {phase}"), || {
            Ok(self.first_pod_now()?["metadata"]["labels"][MOVE] == phase)
        })
    }

    pub fn expect_only_the_first_pod(&self) -> Result<()> {
        wait_for_own_pods(&self.team, &self.app)?;
        let serving = self.team.serving_pods(&self.app)?;
        ensure!(serving == [api::key(&self.first_pod).1], "{serving:?} serve in place of the first pod");
        Ok(())
    }
}
