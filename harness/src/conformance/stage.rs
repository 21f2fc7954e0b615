//! The control plane and the policy server that every differential run stands on.

use anyhow::Result;
use serde_json::{Map, Value, json};

use crate::{
    objects::merged,
    plane::{Plane, PolicyServer, Sandbox, credentials::POLICY_SERVER, policy_entry, profile_entry},
    project,
};

/// The id of the policy as it is in `deploy/`.
pub const SHIPPED: &str = "shipped";
/// The id of the policy with `examples/every-deployment.yaml`, which looks up neither pods nor quotas. Replicas may
/// share nodes.
pub const BLIND: &str = "blind";

/// A plane with its controllers and a policy server, ready for sandboxes.
pub struct Stage {
    pub server: PolicyServer,
    pub plane: Plane,
}

impl Stage {
    /// With the policies [`SHIPPED`] and [`BLIND`], and nothing of the rollout-guard controller.
    pub fn start() -> Result<Self> {
        let blind = merged(project::every_deployment()?, json!({"replicas": {"maxPerNode": 110}}));
        let policies = Map::from_iter([
            ("every".into(), policy_entry(project::every_deployment()?)?),
            (SHIPPED.into(), profile_entry("deploy")?),
            (BLIND.into(), policy_entry(blind)?),
        ]);
        Self::serve(Plane::start()?.with_controllers()?, policies)
    }

    fn serve(plane: Plane, policies: Map<String, Value>) -> Result<Self> {
        plane.install_rbac("deploy/base/rbac.yaml")?;
        let kubeconfig = plane.credentials.kubeconfig(&plane.url, POLICY_SERVER)?;
        let server = PolicyServer::start(&plane.credentials, &kubeconfig, policies, true)?;
        server.register(&plane)?;
        Sandbox::warm_up(&plane)?;
        Ok(Self { server, plane })
    }
}

/// The parts of a stage that has the [`super::policies`] and the account of the rollout-guard controller.
pub fn stage() -> Result<(Plane, PolicyServer)> {
    let plane = Plane::start()?.with_controllers()?;
    plane.install_controller()?;
    let Stage { server, plane } = Stage::serve(plane, super::policies()?)?;
    project::announce(&format!("Kubernetes {}, with {}.", plane.version()?, server.name));
    Ok((plane, server))
}
