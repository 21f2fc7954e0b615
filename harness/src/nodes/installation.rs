//! A release of the project's chart, which covers only the namespaces that are labelled with its name.

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::{Cluster, PATIENCE, POOL_LABEL, Pool};
use crate::{
    api::Api,
    kubewarden::{self, Kubewarden, POLICIES},
    plane::{PolicyServer, process::eventually},
};

/// The namespace label whose value is the release that covers the namespace.
pub(super) const RELEASE_LABEL: &str = "release";

/// How to install the chart. The policy has its default settings.
#[derive(Clone, Copy, Default)]
pub struct Install<'a> {
    /// Where the controller's pods run. Without it, the policy is alone.
    pub controller_on: Option<&'a Pool>,
    /// A kind that is taken out of the policy's `contextAwareResources`, so that the policy server denies its lookup.
    pub denied_lookup: Option<&'a str>,
    /// More of Helm's options.
    pub options: &'a [&'a str],
}

pub struct Installation {
    pub release: String,
    api: Api,
    _server: PolicyServer,
}

impl Installation {
    /// Returns once the policy is active and a controller, if there is one, holds the Lease.
    pub(super) fn new(cluster: &Cluster, release: &str, install: Install) -> Result<Self> {
        let api = &cluster.plane.api;
        let kubewarden = Kubewarden { plane: &cluster.plane, namespace: kubewarden::NAMESPACE, server: None };
        // The controller must not see other releases' namespaces, so it has no node until the policy is narrowed.
        let controller = match install.controller_on {
            Some(_) => json!({"image": cluster.images.controller()?, "nodeSelector": {POOL_LABEL: "none"}}),
            None => json!({"enabled": false}),
        };
        // A busy machine must not let a write slip past the policy.
        let values = json!({"controller": controller, "failurePolicy": "Fail", "timeoutEvalSeconds": 29});
        let file = cluster.plane.credentials.file(&format!("{release}-values.json"));
        std::fs::write(&file, values.to_string())?;
        kubewarden
            .install_release(release, &[&[&*format!("--values={}", file.display())], install.options].concat())?;

        let path = format!("{POLICIES}/{release}");
        let mut lookups: Vec<Value> = serde_json::from_value(api.get(&path)?["spec"]["contextAwareResources"].take())?;
        lookups.retain(|lookup| lookup["kind"].as_str() != install.denied_lookup);
        let own = json!({"matchExpressions": [{"key": RELEASE_LABEL, "operator": "In", "values": [release]}]});
        api.patch(&path, &json!({"spec": {"namespaceSelector": own, "contextAwareResources": lookups}}))?;
        let mut policies = vec![release.to_owned()];
        if install.controller_on.is_some() {
            let evictions = format!("{release}-evictions");
            let patience = json!({"timeoutEvalSeconds": 29, "timeoutSeconds": 30, "namespaceSelector": own});
            api.patch(&format!("{POLICIES}/{evictions}"), &json!({"spec": patience}))?;
            policies.push(evictions);
        }

        let this = Self { release: release.into(), api: api.clone(), _server: kubewarden.activate(&policies)? };
        if let Some(pool) = install.controller_on {
            this.move_controller(pool)?;
            let leads = eventually(PATIENCE, || this.leader().is_ok());
            ensure!(leads, "no controller took the Lease:\n{}", cluster.describe(kubewarden::NAMESPACE));
        }
        Ok(this)
    }

    pub fn controller_path(&self) -> String {
        format!("/apis/apps/v1/namespaces/{}/deployments/{}-controller", kubewarden::NAMESPACE, self.release)
    }

    /// Scaling to zero first spares a rolling update of pods that never ran.
    fn move_controller(&self, pool: &Pool) -> Result<()> {
        let path = self.controller_path();
        let replicas = self.api.get(&path)?["spec"]["replicas"].take();
        self.api.patch(&path, &json!({"spec": {"replicas": 0}}))?;
        let is_empty = || self.controller_pods().is_ok_and(|pods| pods.is_empty());
        ensure!(eventually(PATIENCE, is_empty), "the controller's pods never went");
        let template = json!({"spec": {"nodeSelector": pool.selector()}});
        self.api.patch(&path, &json!({"spec": {"replicas": replicas, "template": template}})).map(drop)
    }

    /// The Lease that tells the policy of a live controller.
    pub fn lease(&self) -> Result<Value> {
        let namespace = kubewarden::NAMESPACE;
        self.api.get(&format!("/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases/{}", self.release))
    }

    pub fn controller_pods(&self) -> Result<Vec<Value>> {
        let (namespace, release) = (kubewarden::NAMESPACE, &self.release);
        self.api
            .list(&format!("/api/v1/namespaces/{namespace}/pods?labelSelector=app.kubernetes.io/instance%3D{release}"))
    }

    /// The pod that the Lease names.
    pub fn leader(&self) -> Result<Value> {
        let lease = self.lease()?;
        let holder = lease["spec"]["holderIdentity"].as_str().context("nothing holds the Lease")?;
        let holds = |pod: &Value| pod["metadata"]["name"].as_str().is_some_and(|name| holder.starts_with(name));
        self.controller_pods()?.into_iter().find(holds).with_context(|| format!("{holder} is no controller's pod"))
    }
}

impl Drop for Installation {
    /// Stops the controller, which would otherwise go on watching the whole cluster.
    fn drop(&mut self) {
        let _ = self.api.send("DELETE", &self.controller_path(), None);
    }
}
