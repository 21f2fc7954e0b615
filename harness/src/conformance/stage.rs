//! All that a [`super::Rig`] stands on.

use anyhow::Result;

use crate::{
    plane::{Plane, PolicyServer, Sandbox, credentials::POLICY_SERVER},
    project,
};

/// A plane with its controllers, our controller's account, and a server of the [`super::policies`].
pub fn stage() -> Result<(Plane, PolicyServer)> {
    let plane = Plane::start()?.with_controllers()?;
    let server = serve(&plane)?;
    Sandbox::warm_up(&plane)?;
    project::announce(&format!("Kubernetes {}, with {}.", plane.version()?, server.name));
    Ok((plane, server))
}

fn serve(plane: &Plane) -> Result<PolicyServer> {
    plane.install_rbac("deploy/base/rbac.yaml")?;
    plane.install_controller()?;
    let kubeconfig = plane.credentials.kubeconfig(&plane.url, POLICY_SERVER)?;
    let server = PolicyServer::start(&plane.credentials, &kubeconfig, super::policies()?, true)?;
    server.register(plane).map(|()| server)
}
