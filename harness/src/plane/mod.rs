//! A real Kubernetes control plane. It runs on loopback with simulated kubelets, or serves [`crate::nodes`].

pub mod controller;
pub mod credentials;
pub mod kubelets;
pub mod load;
pub mod ports;
pub mod process;
mod relay;
mod sandbox;
pub mod scripted;
mod server;
pub mod webhooks;

use std::{
    net::Ipv4Addr,
    ops::Deref,
    path::{Path, PathBuf},
    process::Command,
    sync::{Arc, Mutex},
    time::Duration,
};

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::{api::Api, nodes::network, project};
use credentials::{ADMIN, COMPONENTS, Credentials};
pub use kubelets::{Kubelets, UNATTENDED};
use ports::free_port;
use process::Process;
pub use relay::Relay;
pub use sandbox::{Rollout, Sandbox};
pub use server::{PolicyServer, policy_entry, profile_entry};

/// The scheduler tries a pod again within this long of a change that it notices: its longest back-off is 10 s, and it
/// looks once a second for those that have ended.
pub const SCHEDULER_BACK_OFF: Duration = Duration::from_secs(11);

pub const DRA: &str = "resource.k8s.io/v1";

/// What runs a plane's pods.
#[derive(Clone, Copy)]
enum Nodes {
    Simulated,
    Real,
}

/// The simulated kubelets, which a plane for real nodes does not have.
pub struct SimulatedKubelets(Option<Arc<Kubelets>>);

impl Deref for SimulatedKubelets {
    type Target = Arc<Kubelets>;

    fn deref(&self) -> &Self::Target {
        self.0.as_ref().expect("a plane for real nodes has no simulated kubelets")
    }
}

pub struct Plane {
    /// As an administrator.
    pub api: Api,
    pub kubelets: SimulatedKubelets,
    pub url: String,
    pub kubeconfig: PathBuf,
    /// The address of etcd.
    pub etcd: String,
    /// The flag that every component takes, or nothing.
    gates: &'static str,
    /// With its flags and its files.
    server: Mutex<(Option<Process>, String, Vec<String>)>,
    processes: Vec<Process>,
    /// Last, so that the folder goes after the processes that write to it.
    pub credentials: Credentials,
}

impl Plane {
    pub fn start() -> Result<Self> {
        Self::start_with(Nodes::Simulated, "", "")
    }

    /// One that real kubelets can join, with the default admission plugins and every controller. It listens on the
    /// nodes' bridge, which exists only after [`crate::nodes::isolate`].
    pub(crate) fn start_for_real_nodes() -> Result<Self> {
        let plane = Self::start_with(Nodes::Real, "", "")?;
        let files = [
            plane.credentials.flag("root-ca-file", "ca.crt"),
            plane.credentials.flag("service-account-private-key-file", "tls.key"),
        ];
        plane.launch_controllers(ADMIN, "--use-service-account-credentials", &files)
    }

    /// One that does not serve `resource.k8s.io/v1`, as none did before 1.34.
    pub fn start_without_dra() -> Result<Self> {
        // An older one refuses to hear of that version.
        match has_dra()? {
            true => Self::start_with(
                Nodes::Simulated,
                "--feature-gates=DynamicResourceAllocation=false",
                &format!("--runtime-config={DRA}=false"),
            ),
            false => Self::start(),
        }
    }

    fn start_with(nodes: Nodes, gates: &'static str, apis: &str) -> Result<Self> {
        project::require(project::CONTROL_PLANE)?;
        let _turn = process::take_turn();
        let credentials = Credentials::new()?;
        let (client, peer, secure) = (free_port()?, free_port()?, free_port()?);
        let (etcd, peer) = (format!("http://127.0.0.1:{client}"), format!("http://127.0.0.1:{peer}"));
        let (address, for_nodes) = match nodes {
            Nodes::Simulated => (
                Ipv4Addr::LOCALHOST,
                "--endpoint-reconciler-type=none --disable-admission-plugins=ServiceAccount,TaintNodesByCondition",
            ),
            Nodes::Real => (network::BRIDGE, "--kubelet-preferred-address-types=InternalIP"),
        };
        let url = format!("https://{address}:{secure}");
        let kubeconfig = credentials.kubeconfig(&url, ADMIN)?;
        let api = Api::from_kubeconfig(&kubeconfig)?;
        let file = |flag, name| credentials.flag(flag, name);
        let store = [
            format!("--listen-client-urls={etcd} --advertise-client-urls={etcd} --listen-peer-urls={peer}"),
            format!("--initial-advertise-peer-urls={peer} --initial-cluster=default={peer} --unsafe-no-fsync"),
        ];
        let store = launch(&credentials, "etcd", &store.join(" "), &[file("data-dir", "etcd")])?;
        let server = [
            &format!("--etcd-servers={etcd} --secure-port={secure} --service-account-issuer={url}"),
            &format!("--bind-address={address} --advertise-address={address}"),
            &format!("--service-cluster-ip-range={}", network::SERVICES),
            "--authorization-mode=RBAC --enable-priority-and-fairness=false",
            for_nodes,
            "--enable-admission-plugins=ExtendedResourceToleration,PodNodeSelector",
            gates,
            apis,
        ];
        let files = [
            file("tls-cert-file", "tls.crt"),
            file("tls-private-key-file", "tls.key"),
            file("token-auth-file", "tokens.csv"),
            file("service-account-key-file", "tls.pub"),
            file("service-account-signing-key-file", "tls.key"),
        ];
        let server = Mutex::new((None, server.join(" "), files.into()));
        let kubelets = SimulatedKubelets(matches!(nodes, Nodes::Simulated).then(|| Kubelets::start(&api)));
        let this = Self { api, kubelets, url, kubeconfig, etcd, gates, server, processes: vec![store], credentials };
        this.restart_api_server().map(|()| this)
    }

    /// Kills it, if it runs, and waits until a new one is ready.
    pub fn restart_api_server(&self) -> Result<()> {
        let (process, flags, files) = &mut *self.server.lock().unwrap();
        *process = None;
        let process = process.insert(launch(&self.credentials, "kube-apiserver", flags, files)?);
        process.wait_until(|| self.api.get("/readyz").is_ok() && self.api.get("/api/v1/namespaces/default").is_ok())
    }

    /// Starts the controllers and the scheduler, without which the plane only stores objects.
    pub fn with_controllers(self) -> Result<Self> {
        self.with_controllers_and(",resourcequota,garbagecollector,persistentvolume-binder,horizontalpodautoscaling")
    }

    /// Those of Deployments and ReplicaSets, and `more`, each after a comma.
    pub fn with_controllers_and(self, more: &str) -> Result<Self> {
        // They may not write events, which would be most of the API server's work.
        let writable =
            ["pods", "deployments", "replicasets", "persistentvolumes", "persistentvolumeclaims", "resourceclaims"];
        let parts = ["*/status", "*/binding", "*/finalizers", "*/scale"];
        let rules = json!([
            {"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list", "watch"]},
            {"apiGroups": ["", "apps", "autoscaling", "resource.k8s.io"], "resources": ([&writable[..], &parts].concat()), "verbs": ["*"]},
        ]);
        self.grant(COMPONENTS, rules)?;
        let claims = if self.serves(DRA) { ",resourceclaim-controller" } else { "" };
        self.launch_controllers(COMPONENTS, &format!("--controllers=deployment,replicaset{more}{claims}"), &[])
    }

    /// Starts the scheduler, and the controller manager with more `flags` and `files`. Both act as `user`.
    fn launch_controllers(mut self, user: &str, flags: &str, files: &[String]) -> Result<Self> {
        let kubeconfig = self.credentials.kubeconfig(&self.url, user)?;
        let scheduling = json!({
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "leaderElection": {"leaderElect": false},
            "clientConnection": {"kubeconfig": kubeconfig, "qps": 1000, "burst": 2000},
        });
        std::fs::write(self.credentials.file("scheduler.json"), scheduling.to_string())?;
        let shared = &format!("--secure-port=0 {}", self.gates);
        let controllers = &format!("{flags} --leader-elect=false --kube-api-qps=1000 --kube-api-burst=2000 {shared}");
        let files = [&[format!("--kubeconfig={}", kubeconfig.display())], files].concat();
        let config = self.credentials.flag("config", "scheduler.json");
        self.processes.insert(0, launch(&self.credentials, "kube-controller-manager", controllers, &files)?);
        self.processes.insert(0, launch(&self.credentials, "kube-scheduler", shared, &[config])?);
        Ok(self)
    }

    /// Gives `user` a ClusterRole with `rules`.
    pub fn grant(&self, user: &str, rules: Value) -> Result<()> {
        let (version, metadata) = ("rbac.authorization.k8s.io/v1", json!({"name": user}));
        self.api
            .create(&json!({"apiVersion": version, "kind": "ClusterRole", "metadata": metadata, "rules": rules}))?;
        let (role, subjects) = (json!({"kind": "ClusterRole", "name": user}), json!([{"kind": "User", "name": user}]));
        self.api.create(&json!({"apiVersion": version, "kind": "ClusterRoleBinding", "metadata": metadata, "roleRef": role, "subjects": subjects}))?;
        Ok(())
    }

    /// Creates the roles and bindings in one of the project's files.
    pub fn install_rbac(&self, file: &str) -> Result<()> {
        project::objects(&project::path(file))?.iter().try_for_each(|object| self.api.create(object).map(drop))
    }

    /// A command that reaches this plane as an administrator, and keeps its caches out of the home folder.
    pub fn command(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        command.env("KUBECONFIG", &self.kubeconfig).env("HOME", self.credentials.file("home"));
        command
    }

    /// What one of its programs has logged so far.
    pub fn log(&self, program: &str) -> Result<String> {
        project::read(&self.credentials.file(&format!("{program}.log")))
    }

    /// Whether it has an API group in this version.
    pub fn serves(&self, api_version: &str) -> bool {
        self.api.get(&format!("/apis/{api_version}")).is_ok()
    }

    pub fn version(&self) -> Result<String> {
        Ok(self.api.get("/version")?["gitVersion"].as_str().unwrap_or_default().to_owned())
    }
}

/// Whether the Kubernetes that planes run serves [`DRA`] unless it is told not to.
pub fn has_dra() -> Result<bool> {
    Ok(minor_version()? >= 34)
}

/// Of the Kubernetes that planes run.
pub fn minor_version() -> Result<u32> {
    let version = String::from_utf8(Command::new(project::tool("kube-apiserver")?).arg("--version").output()?.stdout)?;
    Ok(version.split('.').nth(1).context("kube-apiserver gave no version")?.parse()?)
}

/// Starts a Kubernetes program, with its log among the credentials.
pub(crate) fn launch(credentials: &Credentials, name: &str, words: &str, files: &[String]) -> Result<Process> {
    // Memory is spent to save CPU, but only so much that a plane with 150,000 pods fits in 20 GiB.
    let memory = if name == "kube-apiserver" { "8GiB" } else { "4GiB" };
    Process::start(&project::tool(name)?, credentials.file(&format!("{name}.log")), |command| {
        command.args(words.split_whitespace()).args(files).envs([("GOGC", "300"), ("GOMEMLIMIT", memory)]);
    })
}
