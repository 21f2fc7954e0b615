//! One control plane for all the tests that run at a time.

use std::sync::{Arc, Mutex, PoisonError, Weak};

use harness::{
    conformance,
    plane::{Plane, PolicyServer, credentials::POLICY_SERVER, policy_entry, profile_entry},
    project,
};

pub use crate::bench::*;

pub struct Stage {
    pub server: PolicyServer,
    pub plane: Plane,
}

/// It stops when the last test that uses it ends.
pub fn shared_stage() -> Arc<Stage> {
    static SHARED: Mutex<Weak<Stage>> = Mutex::new(Weak::new());
    // After a failed start, each test is to give the cause itself.
    let mut shared = SHARED.lock().unwrap_or_else(PoisonError::into_inner);
    shared.upgrade().unwrap_or_else(|| {
        let stage = Arc::new(Stage::start(Plane::start().unwrap()).unwrap());
        *shared = Arc::downgrade(&stage);
        stage
    })
}

impl Stage {
    /// There is no controller, and the policy server has no other rights than those in `deploy/base`.
    pub fn start(plane: Plane) -> anyhow::Result<Self> {
        plane.serve_load()?;
        let plane = plane.with_controllers()?;
        plane.install_rbac("deploy/base/rbac.yaml")?;
        let control_plane = json!({"replicas": {"nodeSelector": {"node-role.kubernetes.io/control-plane": ""}}});
        let every = |settings| policy_entry(merged(project::every_deployment()?, settings));
        let mut policies = conformance::policies()?;
        policies.insert("deploy".into(), profile_entry("deploy/base")?);
        policies.insert("capacity".into(), profile_entry("deploy/capacity")?);
        policies.insert("control-plane".into(), every(control_plane)?);
        policies.insert("ignore-taints".into(), every(json!({"spread": {"nodeTaintsPolicy": "Ignore"}}))?);
        policies.insert("keep".into(), every(json!({"explicitStrategy": "keep"}))?);
        policies.insert("twin".into(), merged(every(json!({"mode": "validate"}))?, json!({"allowedToMutate": false})));
        let kubeconfig = plane.credentials.kubeconfig(&plane.url, POLICY_SERVER)?;
        let server = PolicyServer::start(&plane.credentials, &kubeconfig, policies, true)?;
        server.register(&plane)?;
        Sandbox::warm_up(&plane)?;
        project::announce(&format!("Kubernetes {}, with {}", plane.version()?, server.name));
        Ok(Self { server, plane })
    }

    /// A sandbox under `policies` with `count` nodes, each patched with `node`.
    pub fn bench(&self, policies: &[&str], count: usize, node: Value) -> Bench<'_> {
        Bench::new(&self.plane, policies, count, node)
    }

    /// Under `examples/every-deployment.yaml`, with its validating twin checking all that it lets through.
    pub fn guarded(&self, count: usize, node: Value) -> Bench<'_> {
        self.bench(&["every", "twin"], count, node)
    }
}
